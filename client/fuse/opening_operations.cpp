#include <fcntl.h>

#include "client/fuse/adapter.h"

namespace rdmafs::client::fuse {
namespace {

bool is_writable(const fuse_file_info& info) { return (info.flags & O_ACCMODE) != O_RDONLY; }

/// Fills in the reply to an open, and brings the kernel's caches in line with what it found.
void describe_opening(Call& call, fuse_ino_t number, OpenFile& file, fuse_file_info& info) {
  Adapter& adapter = call.adapter;
  adapter.calls.end_attempts(call);
  info.fh = file.handle;
  // The kernel splits a cached append at page boundaries, which would let others tear it.
  info.direct_io = file.uncached = has(info, O_APPEND) && is_writable(info);
  const Node* node = adapter.nodes.find(number);
  if (node == nullptr) return;
  info.keep_cache = !node->pages_are_stale();
  if (!info.keep_cache) adapter.dropping_pages[file.handle] = file.inode().data_version();
  if (!info.keep_cache || node->told != Node::stamp(file.inode().attributes())) {
    adapter.nodes.drop_attributes(number);
  }
}

void abandon(Call& call, const FileRef& file) {
  call.adapter.dropping_pages.erase(file->handle);
  files_of(call).close(file);
}

Task<Result<>> open_file(Call& call, fuse_ino_t node, fuse_file_info info) {
  const InodeRef inode = inode_of(call, node);
  const bool writable = is_writable(info);
  const Prefetch prefetch = writable || has(info, O_DIRECT)         ? Prefetch::kNever
                            : call.adapter.nodes.at(node).has_pages ? Prefetch::kIfChanged
                                                                    : Prefetch::kAlways;
  const auto file = co_await files_of(call).open(inode, writable, prefetch);
  if (!file) co_return propagate(file);
  // The name that led here may belong to a newer file by now.
  if (inode->attributes().links == 0 && !call.adapter.calls.is_last_attempt(call)) {
    files_of(call).close(*file);
    co_return fail(ESTALE);
  }
  describe_opening(call, node, **file, info);
  if (!call.reply(fuse_reply_open, &info)) abandon(call, *file);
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
  auto file = co_await volume.files().open(*inode, writable, Prefetch::kNever);
  if (!file || !has(info, O_TRUNC)) co_return file;
  const fs::AttributeChanges changes{.size = 0};
  const auto emptied = co_await volume.metadata().set(*inode, changes, *file);
  if (emptied) co_return file;
  volume.files().close(*file);
  co_return propagate(emptied);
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
  const auto file = co_await create_or_open(call, directory, std::move(name), mode, info);
  if (!file) co_return propagate(file);
  const fuse_entry_param entry = call.adapter.nodes.entry((*file)->writer->inode());
  describe_opening(call, entry.ino, **file, info);
  if (!call.reply(fuse_reply_create, &entry, &info)) {
    call.adapter.nodes.forget(entry.ino, 1);
    abandon(call, *file);
  }
  co_return {};
}

Task<Result<>> flush_file(Call& call, fuse_ino_t node, fuse_file_info info) {
  note_opened(call, node, info);
  const FileRef file = file_of(call, info);
  auto flushed = co_await Files::flush(file);
  co_await call.adapter.volume.locks().drop_owner(file, info.lock_owner);
  co_return flushed;
}

Task<Result<>> release_file(Call& call, fuse_ino_t /*node*/, fuse_file_info info) {
  const FileRef file = file_of(call, info);
  call.reply(fuse_reply_err, 0);
  co_await call.adapter.volume.locks().drop_opening(file);
  abandon(call, file);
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
