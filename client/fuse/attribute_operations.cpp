#include <linux/limits.h>
#include <sys/xattr.h>

#include "client/fuse/adapter.h"
#include "fs/options/status_xattr.h"

namespace rdmafs::client::fuse {
namespace {

using XattrMode = fs::SetXattr::Mode;

Metadata& metadata_of(Call& call) { return call.adapter.volume.metadata(); }

Result<> reply_attributes(Call& call, Inode& inode) {
  const Nodes::Described described = call.adapter.nodes.describe(inode);
  call.reply(fuse_reply_attr, &described.status, described.seconds_to_live);
  return {};
}

Task<Result<>> get_attributes(Call& call, fuse_ino_t node, fuse_file_info /*info*/) {
  const InodeRef inode = inode_of(call, node);
  auto refreshed = co_await metadata_of(call).refresh(inode);
  co_return refreshed ? reply_attributes(call, *inode) : refreshed;
}

/// A lookup does not wait for a subvolume's home, so the kernel may have checked a change to its
/// root against an owner of long ago. With ESTALE, it checks again.
Task<Result<>> confirm_owner(Call& call, InodeRef root) {
  const uint32_t known = root->attributes().uid;
  auto fresh = co_await metadata_of(call).refresh(root);
  co_return fresh && root->attributes().uid != known&& call.caller.uid != 0 ? fail(ESTALE) : fresh;
}

fs::AttributeChanges to_changes(const struct stat& values, int which) {
  constexpr fs::Time kNow{0, UTIME_NOW};
  const auto has = [which](int flag) { return (which & flag) != 0; };
  fs::AttributeChanges changes;
  if (has(FUSE_SET_ATTR_SIZE)) changes.size = values.st_size;
  if (has(FUSE_SET_ATTR_UID)) changes.uid = values.st_uid;
  if (has(FUSE_SET_ATTR_GID)) changes.gid = values.st_gid;
  if (has(FUSE_SET_ATTR_MODE)) changes.mode = values.st_mode;
  if (has(FUSE_SET_ATTR_ATIME)) changes.atime = fs::Time::from(values.st_atim);
  if (has(FUSE_SET_ATTR_MTIME)) changes.mtime = fs::Time::from(values.st_mtim);
  if (has(FUSE_SET_ATTR_ATIME_NOW)) changes.atime = kNow;
  if (has(FUSE_SET_ATTR_MTIME_NOW)) changes.mtime = kNow;
  return changes;
}

Task<Result<>> set_attributes(Call& call, fuse_ino_t node, struct stat values, int which,
                              fuse_file_info info) {
  const InodeRef inode = inode_of(call, node);
  if (inode->is_behind_junction()) {
    auto confirmed = co_await confirm_owner(call, inode);
    if (!confirmed) co_return confirmed;
  }
  fs::AttributeChanges changes = to_changes(values, which);
  // The brick's kernel drops set-id bits for a new owner, and for the empty change that ours sends
  // before a write or an allocation. It keeps them when root truncates.
  const fs::Attributes before = metadata_of(call).view(*inode).attributes;
  const bool truncates = call.drops_set_id && changes.size;
  const bool may_drop =
      call.caller.uid != 0 && (changes.uid || changes.gid || changes == fs::AttributeChanges());
  if (!changes.mode && (truncates || (may_drop && is_outsider(call, before)))) {
    changes.mode = without_set_id(call, before);
  }
  const FileRef through = changes.size ? file_of(call, info) : nullptr;
  const auto done = co_await metadata_of(call).set(inode, changes, through, truncates);
  co_return done ? reply_attributes(call, *inode) : done;
}

Task<Result<>> read_link(Call& call, fuse_ino_t node) {
  const InodeRef inode = inode_of(call, node);
  const auto target = co_await metadata_of(call).read_link(inode);
  if (target) call.reply(fuse_reply_readlink, target->c_str());
  co_return without_value(target);
}

/// A caller that offers no room is asking how much it needs.
Result<> reply_sized(Call& call, std::string_view bytes, size_t room) {
  if (room == 0) {
    call.reply(fuse_reply_xattr, bytes.size());
  } else if (bytes.size() <= room) {
    call.reply(fuse_reply_buf, bytes.data(), bytes.size());
  } else {
    return fail(ERANGE);
  }
  return {};
}

Task<Result<>> restart(Call& call, size_t room) {
  if (room == 0) {
    call.reply(fuse_reply_xattr, size_t{XATTR_SIZE_MAX});
    co_return {};
  }
  if (call.caller.uid != 0 && call.caller.uid != ::geteuid())
    co_return reply_sized(call, "only root or the user who mounted it may restart it", room);
  if (std::exchange(call.adapter.is_restarting, true))
    co_return reply_sized(call, "another restart is under way", room);
  const std::function<void()> answer = [&call, room] { std::ignore = reply_sized(call, "", room); };
  const auto failed = co_await call.adapter.hooks.restart(answer);
  call.adapter.is_restarting = false;
  call.adapter.loop.log().error("cannot restart: {}", failed.error().text());
  co_return reply_sized(call, failed.error().text(), room);
}

Task<Result<>> get_xattr(Call& call, fuse_ino_t node, std::string name, size_t room) {
  if (name == fs::kRestartXattr) co_return co_await restart(call, room);
  if (name == fs::kStatusXattr) co_return reply_sized(call, call.adapter.hooks.status(), room);
  if (name == kCallersXattr) {
    auto callers = call.adapter.callers.last_second(call.since);
    const uid_t asker = call.caller.uid;
    std::erase_if(callers, [&](const CallerCount& one) { return asker != 0 && one.uid != asker; });
    co_return reply_sized(call, encode(callers), room);
  }
  const InodeRef inode = inode_of(call, node);
  std::optional<std::string> wanted = std::move(name);
  const auto value = co_await metadata_of(call).get_xattr(inode, std::move(wanted));
  co_return value ? reply_sized(call, value->view(), room) : propagate(value);
}

Task<Result<>> list_xattrs(Call& call, fuse_ino_t node, size_t room) {
  const InodeRef inode = inode_of(call, node);
  const std::optional<std::string> all;
  const auto names = co_await metadata_of(call).get_xattr(inode, all);
  if (!names) co_return propagate(names);
  std::string visible;
  for (std::string_view rest = names->view(); !rest.empty();) {
    const std::string_view name = rest.substr(0, std::min(rest.find('\0'), rest.size() - 1) + 1);
    if (call.caller.uid == 0 || !name.starts_with("trusted.")) visible += name;
    rest.remove_prefix(name.size());
  }
  co_return reply_sized(call, visible, room);
}

Task<Result<>> set_xattr(Call& call, fuse_ino_t node, std::string name, Buffer value, int flags) {
  const InodeRef inode = inode_of(call, node);
  if (inode->is_behind_junction()) {
    auto confirmed = co_await confirm_owner(call, inode);
    if (!confirmed) co_return confirmed;
  }
  const XattrMode mode = (flags & XATTR_CREATE) != 0    ? XattrMode::kCreate
                         : (flags & XATTR_REPLACE) != 0 ? XattrMode::kReplace
                                                        : XattrMode::kSet;
  auto done = co_await metadata_of(call).set_xattr(inode, name, std::move(value), mode);
  // An ACL is a chmod in effect, and like one it costs an outsider the set-group-id bit. The brick
  // acts as root, so it keeps that.
  const fs::Attributes& after = inode->attributes();
  if (!done || fs::xattr_kind(name) != fs::kAccessAcl || (after.mode & S_ISGID) == 0 ||
      call.caller.uid == 0 || call.in_group(after.gid)) {
    co_return done;
  }
  const fs::AttributeChanges changes{.mode = after.mode & ~S_ISGID};
  co_return co_await metadata_of(call).set(inode, changes);
}

Task<Result<>> remove_xattr(Call& call, fuse_ino_t node, std::string name) {
  return metadata_of(call).set_xattr(inode_of(call, node), std::move(name), {}, XattrMode::kRemove);
}

Task<Result<>> get_space(Call& call, fuse_ino_t node) {
  constexpr uint64_t kBlockBytes = 4096;
  const FileId file = inode_of(call, node)->id();
  const auto space = co_await metadata_of(call).space(file);
  if (!space) co_return propagate(space);
  struct statvfs reply{};
  reply.f_bsize = reply.f_frsize = kBlockBytes;
  reply.f_blocks = space->total_bytes / kBlockBytes;
  reply.f_bfree = space->free_bytes / kBlockBytes;
  reply.f_bavail = space->available_bytes / kBlockBytes;
  reply.f_files = space->total_files;
  reply.f_ffree = reply.f_favail = space->free_files;
  reply.f_namemax = NAME_MAX;
  call.reply(fuse_reply_statfs, &reply);
  co_return {};
}

}  // namespace

void add_attribute_operations(fuse_lowlevel_ops& operations) {
  operations.getattr = dispatch<get_attributes>;
  operations.setattr = dispatch<set_attributes>;
  operations.readlink = dispatch<read_link>;
  operations.getxattr = dispatch<get_xattr>;
  operations.listxattr = dispatch<list_xattrs>;
  operations.removexattr = dispatch<remove_xattr>;
  operations.statfs = dispatch<get_space>;
  operations.setxattr = [](fuse_req_t request, fuse_ino_t node, const char* name, const char* value,
                           size_t size, int flags) {
    dispatch<set_xattr>(request, node, name, Buffer::copy_of({value, size}), flags);
  };
}

}  // namespace rdmafs::client::fuse
