#pragma once

#include "tools/admin/admin.h"

// Draining and rebalancing. Each only begins the work; see await_reshaping(). Release 1 cannot read
// a file that has been moved, and `force` accepts that while such clients are connected.

namespace rdmafs::tools {

/// Moves all objects out of these bricks' groups, which are then dropped.
Result<> drain_groups(Admin& admin, const fs::VolumeAddress& volume,
                      const std::vector<Address>& bricks, bool force);

/// Spreads the large files over all groups. Returns what Definition::completed_move_id is to be.
Result<uint64_t> rebalance(Admin& admin, const fs::VolumeAddress& volume, bool force);

}  // namespace rdmafs::tools
