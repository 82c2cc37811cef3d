#pragma once

#include <optional>
#include <span>

#include "fs/options/options.h"

// The words of a mount's -o that are not in the option table: mount(8)'s generic options, and those
// of NFS and GlusterFS.

namespace rdmafs::fs {

/// A generic option that the kernel acts on. It sets these MS_ flags, and clears those.
struct MountFlag {
  std::string_view name;
  unsigned long sets = 0;
  unsigned long clears = 0;
};

std::span<const MountFlag> mount_flags();
/// Null if there is none such. Case does not count.
const MountFlag* find_mount_flag(std::string_view name);
/// Whether the kernel takes this as NAME=CONTEXT, for SELinux.
bool is_context_option(std::string_view name);

/// What an fstab line or the system's own table may hold that is mount(8)'s business, always true
/// of rdmafs, or without effect on it.
std::span<const std::string_view> ignored_mount_words();

/// For an option of NFS or GlusterFS: ours that do the same, as NAME=VALUE,... and perhaps none, or
/// a failure that says what to do instead. Empty for any other word.
std::optional<Result<std::string>> translate_foreign(std::string_view name,
                                                     const std::optional<std::string>& value);

}  // namespace rdmafs::fs
