#pragma once

#include "tools/admin/admin.h"

namespace rdmafs::tools {

/// Returns once no file changes on any brick, and all are synced. If it fails, nothing is frozen.
Result<> freeze_volume(Admin& admin, const fs::VolumeAddress& volume, Duration limit);
/// Fails, having thawed it all the same, unless the volume has been frozen throughout.
Result<> thaw_volume(Admin& admin, const fs::VolumeAddress& volume);

}  // namespace rdmafs::tools
