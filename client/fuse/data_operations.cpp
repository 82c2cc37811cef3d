#include <fcntl.h>

#include "client/fuse/adapter.h"

namespace rdmafs::client::fuse {
namespace {

// If another client has shortened a file, the kernel learns its size from the first cached read
// that comes back short, and ignores the others. Were that read wholly past the end, the kernel
// would show zeros up to it. So an empty reply waits for the reads below it.
Task<Result<>> read_file(Call& call, fuse_ino_t node, size_t size, off_t offset,
                         fuse_file_info info) {
  call.adapter.nodes.note_pages(node);
  const FileRef file = file_of(call, info);
  const Range below{0, static_cast<uint64_t>(offset)};
  std::optional<fs::PerFileLocks::Guard> cached;
  if (!has(info, O_DIRECT))
    cached.emplace(call.adapter.cached_reads, file->inode().id(), Range{below.end, below.end + 1});
  std::optional<Nodes::LockedPages> locked;
  if (cached) locked.emplace(call.adapter.nodes, file->inode());
  const auto data = co_await files_of(call).read(file, offset, size);
  if (data) count_of(call).read_bytes += data->size();
  if (cached && data && data->empty()) co_await cached->wait_until_free(below);
  if (data && call.adapter.loop.is_bulk(data->size())) {
    co_await call.reply_with_bulk(*data);
  } else if (data) {
    call.reply(fuse_reply_buf, data->data(), data->size());
  }
  co_return without_value(data);
}

/// Returns how much was written.
Task<Result<uint64_t>> store(FileRef file, Buffer data, off_t offset, int flags,
                             bool drops_set_id) {
  if ((flags & O_APPEND) != 0)
    co_return co_await Files::append(file, std::move(data), drops_set_id);
  const uint64_t size = data.size();
  auto writing = (flags & O_DIRECT) != 0
                     ? Files::write_through(file, offset, std::move(data), drops_set_id)
                     : Files::write_behind(file, offset, std::move(data), drops_set_id);
  const auto written = co_await writing;
  co_return written ? Result<uint64_t>(size) : propagate(written);
}

// The brick clears the bits that this client has not heard of, unless it is of release 1.
Task<Result<>> drop_known_set_id(Call& call, fuse_ino_t node, InodeRef inode) {
  const fs::AttributeChanges changes{.mode = without_set_id(call, inode->attributes())};
  if (!changes.mode) co_return {};
  auto dropped = co_await call.adapter.volume.metadata().set(inode, changes);
  call.adapter.nodes.drop_attributes(node);
  co_return dropped;
}

Task<Result<>> sync_for(Call& call, FileRef file, bool data_only) {
  auto synced = co_await Files::sync(file, data_only);
  if (!synced && call.abandoned()) file->writer->report_again(synced.error());
  co_return synced;
}

Task<Result<>> write_file(Call& call, fuse_ino_t node, Buffer data, off_t offset,
                          fuse_file_info info) {
  const FileRef file = file_of(call, info);
  const bool uncached = file->uncached && !info.writepage;
  const int flags = info.writepage ? 0 : info.flags;
  const bool direct = uncached || (flags & O_DIRECT) != 0;
  Nodes& nodes = call.adapter.nodes;
  const InodeRef inode = file->writer->inode();
  // The kernel lets fcntl take O_APPEND away.
  if (uncached && (flags & O_APPEND) == 0 && (inode->attributes().flags() & fs::kAppendOnly) != 0)
    co_return fail(EPERM);
  std::optional<Nodes::LockedPages> locked;
  if (!direct) {
    nodes.note_pages(node);
    locked.emplace(nodes, *inode);
  }
  // Kernels before 5.2 do not mark an uncached write.
  const bool unprivileged = call.drops_set_id || (uncached && call.caller.uid != 0);
  if (unprivileged && (inode->attributes().mode & (S_ISUID | S_ISGID)) != 0) {
    auto dropped = co_await drop_known_set_id(call, node, inode);
    if (!dropped) co_return dropped;
  }
  const auto written = co_await store(file, std::move(data), offset, flags, unprivileged);
  // fcntl has turned O_APPEND on, and the kernel has cached the data at its guess of the end.
  if (!uncached && (flags & O_APPEND) != 0) nodes.outdate(*inode);
  if (!written) co_return propagate(written);
  if (uncached) {  // Here the kernel leaves its own page cache to us.
    inode->outdate_data();
    co_await nodes.drop_stale_pages(node);
  }
  if (direct && (flags & O_DSYNC) != 0) {  // It sends no fsync after an asynchronous write.
    auto synced = co_await sync_for(call, file, (flags & O_SYNC) != O_SYNC);
    if (!synced) co_return synced;
  }
  count_of(call).written_bytes += *written;
  call.reply(fuse_reply_write, *written);
  co_return {};
}

Task<Result<>> sync_file(Call& call, fuse_ino_t /*node*/, int data_only, fuse_file_info info) {
  return sync_for(call, file_of(call, info), data_only != 0);
}

Task<Result<>> allocate(Call& call, fuse_ino_t /*node*/, int flags, off_t offset, off_t size,
                        fuse_file_info info) {
  const FileRef file = file_of(call, info);
  auto done = co_await Files::allocate(file, flags, offset, size, call.caller.uid != 0);
  if (call.abandoned()) call.adapter.nodes.outdate(file->inode());
  co_return done;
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
  const auto copied =
      co_await Files::copy(from, from_offset, to, offset, size, call.caller.uid != 0);
  if (call.abandoned()) call.adapter.nodes.outdate(to->inode());
  if (copied && to->syncs_writes) {
    auto synced = co_await sync_for(call, to, false);
    if (!synced) co_return synced;
  }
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
