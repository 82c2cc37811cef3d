#include <fcntl.h>

#include "client/fuse/adapter.h"

namespace rdmafs::client::fuse {
namespace {

Task<Result<>> read_file(Call& call, fuse_ino_t node, size_t size, off_t offset,
                         fuse_file_info info) {
  note_opened(call, node, info);
  call.adapter.nodes.note_pages(node);
  const FileRef file = file_of(call, info);
  const auto data = co_await files_of(call).read(file, offset, size);
  if (data) call.reply(fuse_reply_buf, data->data(), data->size());
  co_return without_value(data);
}

// For an uncached write the kernel leaves the set-id bits, the page cache and O_SYNC to us.
Task<Result<>> append(Call& call, fuse_ino_t node, Buffer data, fuse_file_info info) {
  const FileRef file = file_of(call, info);
  const InodeRef inode = file->writer->inode();
  const uint32_t mode = inode->attributes().mode;
  const uint32_t set_id = S_ISUID | ((mode & S_IXGRP) != 0 ? S_ISGID : 0);
  if (call.caller.uid != 0 && (mode & set_id) != 0) {
    const fs::AttributeChanges changes{.mode = mode & ~set_id};
    auto cleared = co_await call.adapter.volume.metadata().set(inode, changes);
    if (!cleared) co_return cleared;
    call.adapter.nodes.drop_attributes(node);
  }
  const auto written = co_await Files::append(file, std::move(data));
  if (!written) co_return propagate(written);
  if (has(info, O_DSYNC)) {
    auto synced = co_await Files::sync(file, false);
    if (!synced) co_return synced;
  }
  // If this write came through the page cache after all, the kernel holds a page of it locked.
  if (file->uncached) {
    co_await call.adapter.nodes.drop_stale_pages(node);
  } else {
    call.adapter.background.spawn(call.adapter.nodes.drop_stale_pages(node));
  }
  call.reply(fuse_reply_write, *written);
  co_return {};
}

Task<Result<>> write_file(Call& call, fuse_ino_t node, Buffer data, off_t offset,
                          fuse_file_info info) {
  note_opened(call, node, info);
  const FileRef file = file_of(call, info);
  const bool direct = has(info, O_DIRECT) && !info.writepage;
  if (!direct && !file->uncached) call.adapter.nodes.note_pages(node);
  if (has(info, O_APPEND) && !info.writepage)
    co_return co_await append(call, node, std::move(data), info);

  const size_t size = data.size();
  auto writing = direct ? Files::write_through(file, offset, std::move(data))
                        : Files::write_behind(file, offset, std::move(data));
  auto written = co_await writing;
  if (!written) co_return written;
  if (file->uncached &&
      !info.writepage) {  // It was opened for appending, and fcntl has changed that since.
    file->inode().outdate_data();
    co_await call.adapter.nodes.drop_stale_pages(node);
  }
  call.reply(fuse_reply_write, size);
  co_return {};
}

Task<Result<>> sync_file(Call& call, fuse_ino_t /*node*/, int data_only, fuse_file_info info) {
  return Files::sync(file_of(call, info), data_only != 0);
}

Task<Result<>> allocate(Call& call, fuse_ino_t /*node*/, int flags, off_t offset, off_t size,
                        fuse_file_info info) {
  return Files::allocate(file_of(call, info), flags, offset, size);
}

Task<Result<>> seek(Call& call, fuse_ino_t /*node*/, off_t offset, int whence,
                    fuse_file_info info) {
  if (offset < 0) co_return fail(ENXIO);
  const FileRef file = file_of(call, info);
  const bool hole = whence == SEEK_HOLE;
  const auto found = co_await files_of(call).seek(file, offset, hole);
  if (found) call.reply(fuse_reply_lseek, static_cast<off_t>(*found));
  co_return without_value(found);
}

Task<Result<>> copy_range(Call& call, fuse_ino_t /*from_node*/, off_t from_offset,
                          fuse_file_info from_info, fuse_ino_t /*node*/, off_t offset,
                          fuse_file_info info, size_t size, int /*flags*/) {
  const FileRef from = file_of(call, from_info);
  const FileRef to = file_of(call, info);
  const auto copied = co_await Files::copy(from, from_offset, to, offset, size);
  if (copied) call.reply(fuse_reply_write, *copied);
  co_return without_value(copied);
}

}  // namespace

void add_data_operations(fuse_lowlevel_ops& operations) {
  operations.read = dispatch<read_file>;
  operations.fsync = dispatch<sync_file>;
  operations.fallocate = dispatch<allocate>;
  operations.lseek = dispatch<seek>;
  operations.copy_file_range = dispatch<copy_range>;
  operations.write = [](fuse_req_t request, fuse_ino_t node, const char* bytes, size_t size,
                        off_t offset, fuse_file_info* info) {
    dispatch<write_file>(request, node, adapter_of(request).channel->keep(bytes, size), offset,
                         info);
  };
}

}  // namespace rdmafs::client::fuse
