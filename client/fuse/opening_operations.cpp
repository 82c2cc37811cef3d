#include <fcntl.h>

#include "client/fuse/adapter.h"

namespace rdmafs::client::fuse {
namespace {

bool is_writable(const fuse_file_info& info) { return (info.flags & O_ACCMODE) != O_RDONLY; }

/// Fills in the reply to an open.
fuse_file_info describe_opening(Call& call, OpenFile& file, fuse_file_info info) {
  call.adapter.calls.end_attempts(call);
  info.fh = file.handle;
  info.keep_cache = true;
  file.syncs_writes = has(info, O_DSYNC);
  // The kernel splits a cached append at page boundaries, which would let others tear it.
  info.direct_io = file.uncached = has(info, O_APPEND) && is_writable(info);
  return info;
}

/// Whether the kernel should look the name up again before it uses a file that we have opened.
bool needs_lookup(Call& call, fuse_ino_t number, const Inode& inode, uint32_t version_before) {
  // The name may belong to a newer file by now.
  if (inode.attributes().links == 0) return !call.adapter.calls.has_settled_on(call, inode.id());
  // mmap and sendfile go by the size that the kernel has, valid or not, and no notice changes that.
  const Node* node = call.adapter.nodes.find(number);
  return node != nullptr && inode.data_version() != version_before &&
         inode.attributes().size != node->told_size && !call.adapter.calls.is_last_attempt(call);
}

Task<Result<>> open_file(Call& call, fuse_ino_t node, fuse_file_info info) {
  const InodeRef inode = inode_of(call, node);
  const bool writable = is_writable(info);
  const Prefetch prefetch = writable || has(info, O_DIRECT)         ? Prefetch::kNever
                            : call.adapter.nodes.at(node).has_pages ? Prefetch::kIfChanged
                                                                    : Prefetch::kAlways;
  const uint32_t version = inode->data_version();
  const auto file = co_await files_of(call).open(inode, writable, prefetch);
  if (!file) co_return propagate(file);
  if (needs_lookup(call, node, *inode, version)) {
    call.adapter.calls.settle_on(call, inode->id());
    files_of(call).close(*file);
    co_return fail(ESTALE);
  }
  if (auto allowed = files_of(call).check_flags(*file, info.flags); !allowed) co_return allowed;
  co_await call.adapter.nodes.catch_up(node);
  if (Files::is_sole_opening(**file))
    call.adapter.nodes.offer_pages(node, Files::valid_contents(**file));
  info = describe_opening(call, **file, info);
  if (!call.reply(fuse_reply_open, &info)) files_of(call).close(*file);
  co_return {};
}

/// What the kernel would check, had it found the file. With an ACL, only the owner passes.
bool may_open(const Call& call, const fs::Attributes& file, const fuse_file_info& info) {
  if (call.caller.uid == 0) return true;
  const bool owner = call.caller.uid == file.uid;
  if (!owner && (file.xattr_kinds & fs::kAccessAcl) != 0) return false;
  const uint32_t granted = file.mode >> (owner ? 6 : call.in_group(file.gid) ? 3 : 0);
  const uint32_t wanted = ((info.flags & O_ACCMODE) != O_WRONLY ? R_OK : 0) |
                          (is_writable(info) || has(info, O_TRUNC) ? W_OK : 0);
  return (granted & wanted) == wanted;
}

/// Opens a file that another client made between the kernel's lookup and our create.
Task<Result<FileRef>> open_existing(Call& call, InodeRef directory, std::string name,
                                    fuse_file_info info) {
  Volume& volume = call.adapter.volume;
  const auto inode = co_await volume.names().lookup_and_hold(directory, std::move(name));
  if (!inode) co_return propagate(inode);
  const fs::Attributes& found = (*inode)->attributes();
  if (!S_ISREG(found.mode)) co_return fail(S_ISDIR(found.mode) ? EISDIR : EEXIST);
  if (!may_open(call, found, info)) co_return fail(EACCES);
  const bool writable = is_writable(info);
  if (has(info, O_TRUNC))
    co_return co_await volume.files().open_emptied(*inode, writable, call.caller.uid != 0);
  co_return co_await volume.files().open(*inode, writable, Prefetch::kNever);
}

Task<Result<FileRef>> create_or_open(Call& call, InodeRef directory, std::string name, mode_t mode,
                                     fuse_file_info info) {
  const NewFile wanted = new_file(call, mode);
  while (true) {
    auto created = co_await files_of(call).create(directory, name, wanted);
    if (created.code() != EEXIST || has(info, O_EXCL)) co_return created;
    // If the kernel will look again, it is better placed to check permissions and follow links.
    if (!call.adapter.calls.is_last_attempt(call)) co_return fail(ESTALE);
    auto opened = co_await open_existing(call, directory, name, info);
    if (opened.code() != ENOENT) co_return opened;
  }
}

Task<Result<>> create_file(Call& call, fuse_ino_t parent, std::string name, mode_t mode,
                           fuse_file_info info) {
  const InodeRef directory = inode_of(call, parent);
  if ((info.flags & O_TMPFILE) == O_TMPFILE) name.clear();
  const auto file = co_await create_or_open(call, directory, std::move(name), mode, info);
  if (!file) co_return propagate(file);
  if (auto allowed = files_of(call).check_flags(*file, info.flags); !allowed) co_return allowed;
  const fuse_ino_t node = call.adapter.nodes.number_of((*file)->inode());
  co_await call.adapter.nodes.drop_stale_pages(node);  // It may not be a new file after all.
  const fuse_entry_param entry = call.adapter.nodes.entry((*file)->writer->inode());
  info = describe_opening(call, **file, info);
  if (!call.reply(fuse_reply_create, &entry, &info)) {
    call.adapter.nodes.forget(entry.ino, 1);
    files_of(call).close(*file);
  }
  co_return {};
}

Task<Result<>> flush_file(Call& call, fuse_ino_t /*node*/, fuse_file_info info) {
  const FileRef file = file_of(call, info);
  auto flushed = co_await Files::flush(file);
  co_await call.adapter.volume.locks().drop_owner(file, info.lock_owner);
  co_return flushed;
}

Task<Result<>> release_file(Call& call, fuse_ino_t /*node*/, fuse_file_info info) {
  const FileRef file = file_of(call, info);
  call.reply(fuse_reply_err, 0);
  co_await call.adapter.volume.locks().drop_opening(file);
  files_of(call).close(file);
  co_return {};
}

}  // namespace

void add_opening_operations(fuse_lowlevel_ops& operations) {
  operations.open = dispatch<open_file>;
  operations.create = dispatch<create_file>;
  operations.flush = dispatch<flush_file>;
  operations.release = dispatch<release_file>;
}

}  // namespace rdmafs::client::fuse
