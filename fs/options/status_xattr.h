#pragma once

namespace rdmafs::fs {

/// Reading this extended attribute of a mount gives its status. The kernel checks no permission for
/// it and the mount asks no brick, so it answers while every other call is waiting.
constexpr const char* kStatusXattr = "system.rdmafs.status";

}  // namespace rdmafs::fs
