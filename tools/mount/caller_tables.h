#pragma once

#include <string>

#include "client/fuse/caller_counts.h"

namespace rdmafs::tools {

/// For `rdmafs top`: a table of the busiest users, and one of the busiest processes.
std::string caller_tables(const std::vector<client::fuse::CallerCount>& threads);

}  // namespace rdmafs::tools
