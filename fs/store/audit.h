#pragma once

#include "fs/protocol/admin_rpcs.h"
#include "fs/store/subvolume/subvolumes.h"

namespace rdmafs::fs {

/// Handles Audit, for `rdmafs fsck`. Blocks.
Result<Audit::Reply> audit(FileTable& files, Subvolumes& subvolumes, const Audit::Request& request);

}  // namespace rdmafs::fs
