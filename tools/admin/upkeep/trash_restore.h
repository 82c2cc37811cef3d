#pragma once

#include "tools/admin/upkeep/trash_view.h"

namespace rdmafs::tools {

struct Restored {
  uint64_t files = 0;
  uint64_t directories = 0;
  /// One line for each name that stays in the trash.
  std::vector<std::string> faults;
};

/// Restores the newest of each name that was at or below the path `from`, as `to`. It overwrites
/// nothing, and may be run again after an interruption.
Result<Restored> restore_from_trash(GroupSession& session, const std::string& from,
                                    const std::string& to);

}  // namespace rdmafs::tools
