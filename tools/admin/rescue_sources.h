#pragma once

#include <map>

#include "fs/store/format/brick_directory.h"

// The stopped bricks from which `rdmafs rescue` reads.

namespace rdmafs::tools {

using Sources = std::map<fs::GroupIndex, std::unique_ptr<fs::BrickDirectory>>;

/// Opens these directories, and keeps the best copy of each group.
Result<Sources> open_sources(const std::vector<std::string>& paths);
/// Prints which brick a group comes from.
void announce(fs::GroupIndex group, const fs::BrickDirectory& brick);
/// The subvolumes of a brick outside group 0.
std::vector<fs::FileId> list_roots(const fs::BrickDirectory& brick);

}  // namespace rdmafs::tools
