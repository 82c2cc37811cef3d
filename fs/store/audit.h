#pragma once

#include "fs/admin_rpcs.h"
#include "fs/store/file_table.h"

namespace rdmafs::fs {

/// Blocks.
Result<Audit::Reply> audit(FileTable& files, const Audit::Request& request);

}  // namespace rdmafs::fs
