#pragma once

#include "tools/admin/admin.h"

// What `rdmafs subvolume` does. An address names the subvolume's directory. Each of these can be
// run again after an interruption.

namespace rdmafs::tools {

/// Those that are empty stay as they are.
struct SubvolumeLimits {
  std::optional<uint64_t> bytes;
  std::optional<uint64_t> files;
};

/// Makes the directory or adopts it, and returns once its files are counted.
Result<fs::Subvolume> create_subvolume(Admin& admin, const fs::VolumeAddress& address,
                                       const SubvolumeLimits& limits);
Result<fs::Subvolume> limit_subvolume(Admin& admin, const fs::VolumeAddress& address,
                                      const SubvolumeLimits& limits);
/// Fails unless it is empty.
Result<> remove_subvolume(Admin& admin, const fs::VolumeAddress& address);
/// Those at or below the address's directory, by path.
Result<std::vector<fs::Subvolume>> list_subvolumes(Admin& admin, const fs::VolumeAddress& address);

}  // namespace rdmafs::tools
