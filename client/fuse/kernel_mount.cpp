#include "client/fuse/kernel_mount.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "fs/options/mount_words.h"

namespace rdmafs::client::fuse {
namespace {

/// As in libfuse, set-id programs and devices have to be asked for.
unsigned long bits_of(const std::vector<std::string>& flags) {
  unsigned long bits = MS_NOSUID | MS_NODEV;
  for (const std::string& name : flags) {
    if (const fs::MountFlag* flag = fs::find_mount_flag(name))
      bits = (bits & ~flag->clears) | flag->sets;
  }
  return bits;
}

std::string contexts_in(const std::vector<std::string>& flags) {
  std::string contexts;
  for (const std::string& flag : flags) {
    if (fs::find_mount_flag(flag) == nullptr) contexts += "," + flag;
  }
  return contexts;
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == ',' || c == '\\') result += '\\';
    result += c;
  }
  return result;
}

}  // namespace

// Requests carry no supplementary groups, so only the kernel can check permissions.
Result<Fd> mount_as_root(const std::string& source, const std::string& mountpoint,
                         const std::vector<std::string>& flags) {
  if (::geteuid() != 0) return fail(EPERM);
  auto device = check_fd(::open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (!device) return device;
  const std::string contexts = contexts_in(flags);
  const std::string data =
      fmt::format("fd={},rootmode={:o},user_id={},group_id={},default_permissions,allow_other{}",
                  device->get(), S_IFDIR, ::getuid(), ::getgid(), contexts);
  if (::mount(source.c_str(), mountpoint.c_str(), "fuse.rdmafs", bits_of(flags), data.c_str()) == 0)
    return device;
  if (errno == EINVAL && !contexts.empty())
    return fail(EINVAL, "the kernel refuses {}; see dmesg, and whether SELinux is on",
                contexts.substr(1));
  return fail(errno);
}

Result<std::string> options_for_user(const std::string& source,
                                     const std::vector<std::string>& flags) {
  std::string options = "-osubtype=rdmafs,default_permissions,fsname=" + escaped(source);
  if (::geteuid() == 0 || std::ranges::count(flags, "allow_other") != 0) options += ",allow_other";
  const unsigned long bits = bits_of(flags);
  for (const char* name : {"ro", "noexec", "sync", "dirsync", "noatime"}) {
    if ((bits & fs::find_mount_flag(name)->sets) != 0) options += fmt::format(",{}", name);
  }
  if ((bits & MS_NOSUID) == 0) options += ",suid";
  if ((bits & MS_NODEV) == 0) options += ",dev";
  if ((bits & fs::find_mount_flag("nosymfollow")->sets) != 0)
    return fail(EPERM, "only root can have nosymfollow");
  for (const std::string& flag : flags) {
    if (fs::find_mount_flag(flag) == nullptr) options += "," + escaped(flag);
  }
  return options;
}

Result<> remount(const std::string& mountpoint, const std::vector<std::string>& flags) {
  if (::mount(nullptr, mountpoint.c_str(), nullptr, MS_REMOUNT | bits_of(flags), nullptr) == 0)
    return {};
  const int code = errno;
  return fail(
      code, "cannot remount {}: {}; {}", mountpoint, errno_text(code),
      code == EBUSY ? "close the files that are open for writing" : "name its top, as root");
}

std::optional<dev_t> device_at(const std::string& mountpoint) {
  struct statx status{};
  if (::statx(AT_FDCWD, mountpoint.c_str(), AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &status) != 0)
    return std::nullopt;
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

// Once a mount is gone, the next may get its device number. One that was only cut off, as by
// `umount -f`, is still there and fails every call.
bool is_mounted_at(const std::string& mountpoint, int fuse, dev_t device) {
  if (fuse < 0 || device_at(mountpoint) != device) return false;
  pollfd connection{fuse};
  const bool has_ended = ::poll(&connection, 1, 0) == 1 && (connection.revents & POLLERR) != 0;
  struct statfs unused{};
  return !has_ended || (::statfs(mountpoint.c_str(), &unused) != 0 && errno == ENOTCONN);
}

void unmount(const std::string& mountpoint) {
  if (::umount2(mountpoint.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) return;
  std::array<std::string, 4> words{"fusermount3", "-uqz", "--", mountpoint};
  const std::array<char*, 5> argv{words[0].data(), words[1].data(), words[2].data(),
                                  words[3].data()};
  pid_t helper = 0;
  if (::posix_spawnp(&helper, argv[0], nullptr, nullptr, argv.data(), environ) == 0)
    ::waitpid(helper, nullptr, 0);
}

}  // namespace rdmafs::client::fuse
