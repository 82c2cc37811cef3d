#include "client/volume/files.h"

#include <fcntl.h>

#include <algorithm>

namespace rdmafs::client {
namespace {

/// Up to here, sending a file takes less time than asking for it a second time would.
constexpr uint32_t kSmallFileBytes = 128 << 10;
constexpr size_t kMaxPrefetchedBytes = size_t{32} << 20;

Result<uint64_t> bytes_of(const Result<fs::Changed>& changed) {
  if (!changed) return propagate(changed);
  return changed->bytes;
}

}  // namespace

Task<Result<FileRef>> Files::open(InodeRef inode, bool writable, Prefetch prefetch) {
  if (writable && context_.volume.rights().is_read_only) co_return fail(EROFS);
  if (open_.size() >= fs::Open::kMaxHandlesPerClient) co_return fail(ENFILE);
  const uint64_t size = inode->attributes().size;
  const bool fits = size > 0 && size <= kSmallFileBytes && prefetched_bytes_ < kMaxPrefetchedBytes;
  if (!fits) prefetch = Prefetch::kNever;
  // The brick must know of a writer, to keep its errors. Contents take a request in any case.
  if (!writable && prefetch != Prefetch::kAlways) {
    const auto held = co_await context_.delegations.confirm(inode->id());
    if (held != nullptr) {
      inode->revalidate();
      co_return add(context_.handles.take_unreported(inode->id()), writers_.of(inode), false);
    }
  }
  co_return co_await ask_to_open(std::move(inode), writable, prefetch);
}

Task<Result<FileRef>> Files::ask_to_open(InodeRef inode, bool writable, Prefetch prefetch) {
  Delegations& delegations = context_.delegations;
  const auto writer = writers_.of(inode);
  fs::Open::Request request{inode->id(), context_.handles.take()};
  request.wants_delegation = delegations.are_wanted();
  if (prefetch != Prefetch::kNever && writer->idle()) {
    request.contents_bytes = std::min<uint64_t>(inode->attributes().size, kSmallFileBytes);
    if (prefetch == Prefetch::kIfChanged) request.cached = inode->expected_change();
  }
  const uint64_t changes = writer->changes_begun();
  const Delegations::Ticket ticket = delegations.ticket(inode->id());
  auto opened = co_await context_.home(request.file).call<fs::Open>(request);
  if (!opened) {
    delegations.give_up(inode->id());
    co_return propagate(opened);
  }
  inode->update(opened->attributes, context_.loop.now());
  inode->revalidate();
  if (opened->delegated) delegations.accept(ticket, inode);

  FileRef file = add(request.handle, writer, writable);
  if (opened->attributes == inode->attributes()) {
    file->contents = std::move(opened->payload);
    file->contents_version = inode->data_version();
    file->contents_changes = changes;
    prefetched_bytes_ += file->contents.size();
  }
  co_return file;
}

Task<Result<FileRef>> Files::open_emptied(InodeRef inode, bool writable, bool drops_set_id) {
  auto opened = co_await open(inode, writable, Prefetch::kNever);
  if (!opened) co_return opened;
  const FileRef file = *opened;
  const Range everything;
  const fs::SetAttributes::Request request{inode->id(), {.size = 0}, drops_set_id};
  const auto emptied =
      co_await file->writer->change<fs::SetAttributes>(file->cursor, everything, request);
  if (emptied) co_return opened;
  close(file);
  co_return propagate(emptied);
}

Task<Result<FileRef>> Files::create(InodeRef parent, std::string name, NewFile file) {
  if (open_.size() >= fs::Open::kMaxHandlesPerClient) co_return fail(ENFILE);
  const fs::Handle handle = context_.handles.take();
  const auto inode = co_await names_.create(parent, std::move(name), std::move(file), handle);
  if (!inode) co_return propagate(inode);
  FileRef created = add(handle, writers_.of(*inode), true);
  created->writer->set_just_created(true);
  co_return created;
}

Result<> Files::check_flags(const FileRef& file, int open_flags) {
  const bool only_appends = (open_flags & (O_APPEND | O_TRUNC)) == O_APPEND;
  const uint8_t forbidding = only_appends ? fs::kImmutable : fs::kImmutable | fs::kAppendOnly;
  if (!file->writable || (file->inode().attributes().flags() & forbidding) == 0) return {};
  close(file);
  return fail(EPERM);
}

FileRef Files::add(fs::Handle handle, std::shared_ptr<Writer> writer, bool writable) {
  const Writer::Cursor cursor = writer->cursor();
  return open_[handle] =
             std::make_shared<OpenFile>(OpenFile{handle, std::move(writer), cursor, writable});
}

FileRef Files::find(fs::Handle handle) const {
  const auto found = open_.find(handle);
  return found == open_.end() ? nullptr : found->second;
}

Task<Result<>> Files::flush(FileRef file) {
  if (!file->writable) co_return {};
  co_return co_await file->writer->flush(file->cursor);
}

void Files::close(const FileRef& file) {
  ++closing_;
  context_.background.spawn(release(file));
}

// Pages of a mapping can be written after the last flush, and need the file to stay until they are.
Task<> Files::release(FileRef file) {
  drop_contents(*file);
  if (file->writable) file->writer->set_just_created(false);
  co_await file->writer->drain();
  open_.erase(file->handle);
  co_await context_.handles.release(file->inode().id(), file->handle);
  if (file->inode().attributes().links == 0) context_.handles.flush();
  --closing_;
}

void Files::drop_contents(OpenFile& file) {
  prefetched_bytes_ -= std::exchange(file.contents, {}).size();
}

Buffer Files::valid_contents(const OpenFile& file) {
  const bool valid = file.contents_version == file.inode().data_version() &&
                     file.contents_changes == file.writer->changes_begun();
  return valid ? file.contents : Buffer();
}

Task<Result<Buffer>> Files::read(FileRef file, uint64_t offset, uint32_t size) {
  if (valid_contents(*file).empty()) drop_contents(*file);
  if (const Buffer contents = file->contents; offset < contents.size()) {
    if (offset + size >= contents.size()) drop_contents(*file);
    co_return contents.slice(offset, std::min<uint64_t>(size, contents.size() - offset));
  }
  const Range range{offset, offset + size};
  if (!file->writer->idle()) co_await file->writer->drain(range);
  const uint64_t promised = file->writer->promised_size();
  auto got = co_await file->writer->data().read(offset, size);
  if (!got || got->size() == size || offset + got->size() >= promised) co_return got;
  // The file is shorter than this client knew, so a write further on makes it longer after all.
  co_await file->writer->drain();
  co_return co_await file->writer->data().read(offset, size);
}

Task<Result<>> Files::write_behind(const FileRef& file, uint64_t offset, Buffer data,
                                   bool drops_set_id) {
  return file->writer->write_behind(file->cursor, offset, std::move(data), drops_set_id);
}

Task<Result<>> Files::write_through(FileRef file, uint64_t offset, Buffer data, bool drops_set_id) {
  const Range range{offset, offset + data.size()};
  fs::Write::Request request{.file = file->inode().id(),
                             .offset = offset,
                             .payload = std::move(data),
                             .drops_set_id = drops_set_id};
  const auto written =
      co_await file->writer->change<fs::Write>(file->cursor, range, std::move(request));
  co_return without_value(written);
}

Task<Result<uint64_t>> Files::append(FileRef file, Buffer data, bool drops_set_id) {
  const Range everything;
  fs::Append::Request request{
      .file = file->inode().id(), .payload = std::move(data), .drops_set_id = drops_set_id};
  const auto written =
      co_await file->writer->change<fs::Append>(file->cursor, everything, std::move(request));
  co_return bytes_of(written);
}

Task<Result<>> Files::sync(FileRef file, bool data_only) {
  Writer::Cursor* cursor = &file->cursor;
  co_return co_await file->writer->sync(cursor, data_only);
}

Task<Result<>> Files::allocate(FileRef file, uint32_t flags, uint64_t offset, uint64_t size,
                               bool drops_set_id) {
  const Range everything;
  const fs::Allocate::Request request{file->inode().id(), flags, offset, size, 0, drops_set_id};
  const auto done = co_await file->writer->change<fs::Allocate>(file->cursor, everything, request);
  co_return without_value(done);
}

Task<Result<uint64_t>> Files::seek(FileRef file, uint64_t offset, bool hole) {
  co_await file->writer->drain();
  const fs::Seek::Request request{file->inode().id(), offset, hole};
  const auto found = co_await context_.home(request.file).call<fs::Seek>(request);
  if (!found) co_return propagate(found);
  co_return found->offset;
}

Task<Result<uint64_t>> Files::copy(FileRef from, uint64_t from_offset, FileRef to, uint64_t offset,
                                   uint64_t size, bool drops_set_id) {
  if (fs::home_of(from->inode().id()) != fs::home_of(to->inode().id())) co_return fail(EXDEV);
  co_await from->writer->drain();
  const Range everything;
  const fs::CopyRange::Request request{
      from->inode().id(), from_offset, to->inode().id(), offset, size, 0, drops_set_id};
  const auto copied = co_await to->writer->change<fs::CopyRange>(to->cursor, everything, request);
  co_return bytes_of(copied);
}

std::vector<SavedFile> Files::save() const {
  std::vector<SavedFile> all;
  for (const auto& [handle, file] : open_) {
    all.push_back(
        {file->inode().save(), handle, file->writable, file->uncached, file->syncs_writes});
    file->writer->save(file->cursor, all.back());
  }
  return all;
}

void Files::restore(const SavedFile& saved) {
  const FileRef file =
      add(saved.handle, writers_.of(context_.inodes.restore(saved.inode)), saved.writable);
  file->cursor = file->writer->restore(saved);
  file->uncached = saved.uncached;
  file->syncs_writes = saved.syncs_writes;
}

void Files::list_held(std::vector<fs::Reclaim::Item>& items) const {
  for (const auto& [handle, file] : open_) items.push_back({file->inode().id(), handle});
}

}  // namespace rdmafs::client
