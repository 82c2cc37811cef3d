#pragma once

namespace rdmafs::fs {

/// Reading this extended attribute of a mount gives its status. The kernel checks no permission for
/// it and the mount asks no brick, so it answers while every other call is waiting.
constexpr const char* kStatusXattr = "system.rdmafs.status";

/// Reading this one restarts the mount. It is empty if that has worked, and otherwise says why not.
/// Setting an attribute would lock the top directory meanwhile, and could give no reason.
constexpr const char* kRestartXattr = "system.rdmafs.restart";

}  // namespace rdmafs::fs
