#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

// Neither function sends the mount a request, so the process that serves it may call them.

namespace rdmafs::client::fuse {

/// The device number of the filesystem that the path leads to now.
std::optional<dev_t> device_at(const std::string& mountpoint);

/// Detaches whatever is mounted there, as libfuse does for a mount that it has made itself.
void unmount(const std::string& mountpoint);

}  // namespace rdmafs::client::fuse
