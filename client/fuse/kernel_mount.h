#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "net/base/fd.h"

// The kernel's side of a mount. `flags` are Options::mount_flags. No function here sends the mount
// a request, so the process that serves it may call them.

namespace rdmafs::client::fuse {

/// Mounts with mount(2), which takes options that libfuse does not, and returns /dev/fuse. Fails
/// with EPERM for an ordinary user.
Result<Fd> mount_as_root(const std::string& source, const std::string& mountpoint,
                         const std::vector<std::string>& flags);
/// The -o with which libfuse mounts for such a user, through fusermount3.
Result<std::string> options_for_user(const std::string& source,
                                     const std::vector<std::string>& flags);

/// A flag that is not named is cleared.
Result<> remount(const std::string& mountpoint, const std::vector<std::string>& flags);

/// The device number of the filesystem that the path leads to now.
std::optional<dev_t> device_at(const std::string& mountpoint);
/// Whether the path still leads to the mount that has this /dev/fuse and this device number.
bool is_mounted_at(const std::string& mountpoint, int fuse, dev_t device);

/// Detaches whatever is mounted there.
void unmount(const std::string& mountpoint);

}  // namespace rdmafs::client::fuse
