#pragma once

#include <string>

#include "client/volume.h"

namespace rdmafs::tools {

/// What a mount says of itself, for `rdmafs status`.
std::string status_json(const client::Volume& volume, const std::string& mountpoint);

}  // namespace rdmafs::tools
