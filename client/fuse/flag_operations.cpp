// chattr and lsattr, which arrive as ioctls.

#include <linux/fs.h>

#include <cstring>

#include "client/fuse/adapter.h"

namespace rdmafs::client::fuse {
namespace {

/// The two ioctls have their own bits for the flags.
struct FlagBits {
  uint32_t immutable;
  uint32_t append_only;

  [[nodiscard]] uint32_t of(const fs::Attributes& file) const {
    return ((file.flags() & fs::kImmutable) != 0 ? immutable : 0) |
           ((file.flags() & fs::kAppendOnly) != 0 ? append_only : 0);
  }
  [[nodiscard]] Result<uint8_t> to_flags(uint32_t bits) const {
    if ((bits & ~(immutable | append_only)) != 0) return fail(EOPNOTSUPP);
    return ((bits & immutable) != 0 ? fs::kImmutable : 0) |
           ((bits & append_only) != 0 ? fs::kAppendOnly : 0);
  }
};
constexpr FlagBits kInodeFlags{FS_IMMUTABLE_FL, FS_APPEND_FL};
constexpr FlagBits kExtendedFlags{FS_XFLAG_IMMUTABLE, FS_XFLAG_APPEND};

Result<uint8_t> wanted_flags(unsigned command, const std::string& input) {
  fsxattr extended{};
  std::memcpy(&extended, input.data(), std::min(input.size(), sizeof extended));
  if (command == FS_IOC_SETFLAGS) return kInodeFlags.to_flags(extended.fsx_xflags);
  if (extended.fsx_projid != 0 || extended.fsx_extsize != 0) return fail(EOPNOTSUPP);
  return kExtendedFlags.to_flags(extended.fsx_xflags);
}

Task<Result<>> control(Call& call, fuse_ino_t node, unsigned command, std::string input,
                       size_t room) {
  const InodeRef inode = inode_of(call, node);
  Metadata& metadata = call.adapter.volume.metadata();
  if (command == FS_IOC_GETFLAGS || command == FS_IOC_FSGETXATTR) {
    auto fresh = co_await metadata.refresh(inode);
    if (!fresh) co_return fresh;
    // Either answer begins with its 32 bits.
    const fsxattr answer{
        (command == FS_IOC_GETFLAGS ? kInodeFlags : kExtendedFlags).of(inode->attributes())};
    call.reply(fuse_reply_ioctl, 0, static_cast<const void*>(&answer),
               std::min(room, sizeof answer));
    co_return {};
  }
  if (command != FS_IOC_SETFLAGS && command != FS_IOC_FSSETXATTR) co_return fail(ENOTTY);
  if (call.caller.uid != 0) co_return fail(EPERM);  // Before 5.13, the kernel checks nothing.
  const auto flags = wanted_flags(command, input);
  if (!flags) co_return propagate(flags);
  auto set = co_await metadata.set_flags(inode, *flags);
  if (set) call.reply(fuse_reply_ioctl, 0, static_cast<const void*>(nullptr), size_t{0});
  co_return set;
}

}  // namespace

void add_flag_operations(fuse_lowlevel_ops& operations) {
  operations.ioctl = [](fuse_req_t request, fuse_ino_t node, unsigned command, void* /*address*/,
                        fuse_file_info* /*info*/, unsigned /*flags*/, const void* input,
                        size_t input_size, size_t room) {
    dispatch<control>(request, node, command,
                      std::string(std::string_view(static_cast<const char*>(input), input_size)),
                      room);
  };
}

}  // namespace rdmafs::client::fuse
