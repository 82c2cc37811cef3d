#include "client/fuse/unmount.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

namespace rdmafs::client::fuse {

std::optional<dev_t> device_at(const std::string& mountpoint) {
  struct statx status{};
  if (::statx(AT_FDCWD, mountpoint.c_str(), AT_STATX_DONT_SYNC, 0, &status) != 0)
    return std::nullopt;
  return makedev(status.stx_dev_major, status.stx_dev_minor);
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
