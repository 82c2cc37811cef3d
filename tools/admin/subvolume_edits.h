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

struct SubvolumeReport : fs::Subvolume {
  enum class State : uint8_t {
    kReady,
    /// Its home does not answer.
    kAway,
    /// It has a junction, but its home does not list it.
    kUnfinished,
  };
  /// Only one that is ready has its use and limits.
  State state = State::kReady;
};

/// Makes the directory or adopts it, and returns once its files are counted. With no `home`, a new
/// one goes to the group with most room.
Result<SubvolumeReport> create_subvolume(Admin& admin, const fs::VolumeAddress& address,
                                         const SubvolumeLimits& limits,
                                         std::optional<fs::GroupIndex> home);
Result<SubvolumeReport> limit_subvolume(Admin& admin, const fs::VolumeAddress& address,
                                        const SubvolumeLimits& limits);
/// Fails unless it is empty.
Result<> remove_subvolume(Admin& admin, const fs::VolumeAddress& address);
/// Those at or below the address's directory, by path.
Result<std::vector<SubvolumeReport>> list_subvolumes(Admin& admin,
                                                     const fs::VolumeAddress& address);

}  // namespace rdmafs::tools
