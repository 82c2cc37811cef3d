#include "fs/store/contents.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <xxhash.h>

#include <algorithm>

#include "fs/store/id_names.h"

namespace rdmafs::fs {
namespace {

/// One request holds a worker and the file's lock for no longer than this takes.
constexpr uint64_t kMaxCopyBytes = uint64_t{64} << 20;

constexpr size_t kStreamingBytes = size_t{512} << 10;

Result<uint64_t> count_of(ssize_t returned) {
  if (returned < 0) return fail(errno);
  return static_cast<uint64_t>(returned);
}

Result<uint64_t> no_bytes(const Result<>& done) {
  if (!done) return propagate(done);
  return 0;
}

Result<> check_xattr_name(const std::string& name, int if_private) {
  if (name.find('\0') != std::string::npos) return fail(EINVAL);
  if (name.starts_with(kPrivateXattrPrefix)) return fail(if_private);
  return {};
}

Result<> edit_xattr(const File& file, const SetXattr::Request& request) {
  const std::string_view value = request.payload.view();
  switch (request.mode) {
    case SetXattr::Mode::kSet:
      return file->set_xattr(request.name, value, 0);
    case SetXattr::Mode::kCreate:
      return file->set_xattr(request.name, value, XATTR_CREATE);
    case SetXattr::Mode::kReplace:
      return file->set_xattr(request.name, value, XATTR_REPLACE);
    case SetXattr::Mode::kRemove:
      return file->remove_xattr(request.name);
  }
  return fail(EINVAL);
}

}  // namespace

Result<Changed> Contents::change(FileId id,
                                 const std::function<Result<uint64_t>(const File&)>& edit) {
  const auto file = files_.open(id);
  if (!file) return propagate(file);
  const BootToken boot = ledger_.boot();  // Before: a loss during the edit may include the edit.
  retain(*file);
  const auto bytes = edit(*file);
  if (bytes.code() == kStaleLayout) return propagate(bytes);
  const auto attributes = files_.changed(*file);  // Even a failure may have changed something.
  if (!bytes) return propagate(bytes);
  if (!attributes) return propagate(attributes);
  return Changed{*attributes, boot, *bytes};
}

void Contents::retain(const File& file) {
  constexpr size_t kMostObjects = 4096;
  if (!is_object(file.id)) return open_files_.retain(file.id, file.local);
  const std::lock_guard lock(retaining_);
  if (unsynced_objects_.size() < kMostObjects || unsynced_objects_.contains(file.id)) {
    unsynced_objects_[file.id] = {file.local};
  }
}

void Contents::sync_idle_objects() {
  std::vector<File> idle;
  {
    const std::lock_guard lock(retaining_);
    for (auto& [id, entry] : unsynced_objects_) {
      if (!std::exchange(entry.written_lately, false)) idle.push_back({id, entry.object});
    }
    for (const File& object : idle) unsynced_objects_.erase(object.id);
  }
  // A failure changes the boot token.
  for (const File& object : idle) std::ignore = sync(object, true);
}

void Contents::forget_object(FileId object) {
  const std::lock_guard lock(retaining_);
  unsynced_objects_.erase(object);
}

Result<Open::Reply> Contents::open(const Open::Request& request, const Buffer& room) {
  open_files_.await_removal(request.file);
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const auto attributes = files_.attributes(*file);
  if (!attributes) return propagate(attributes);

  Open::Reply reply{*attributes};
  if (attributes->size <= room.size() && attributes->change != request.cached) {
    // A failure is left for the client's read to meet.
    const auto size = (*file)->read(0, {room.data(), attributes->size});
    if (size == attributes->size) reply.payload = room.slice(0, *size);
  }
  return reply;
}

Result<Read::Reply> Contents::read(const Read::Request& request, const Buffer& room) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  if (auto admitted = guard_.admit_read(*file, request.offset, room.size()); !admitted) {
    return propagate(admitted);
  }
  const auto size = (*file)->read(request.offset, {room.data(), room.size()});
  if (!size) return propagate(size);
  return Bytes{{}, room.slice(0, *size)};
}

std::optional<Read::Reply> Contents::read_cached(const Read::Request& request, const Buffer& room) {
  if (!guard_.is_plain(request.file, request.offset, room.size())) return std::nullopt;
  const auto file = files_.cached(request.file);
  const auto offset = static_cast<off_t>(request.offset);
  if (!file || !(*file)->is_regular() || offset < 0) return std::nullopt;
  const iovec into{room.data(), room.size()};
  const ssize_t size = ::preadv2((*file)->fd(), &into, 1, offset, RWF_NOWAIT);
  if (size < 0) return std::nullopt;
  struct stat status{};
  if (static_cast<size_t>(size) < room.size() &&
      (::fstat((*file)->fd(), &status) != 0 || offset + size < status.st_size)) {
    return std::nullopt;  // Short because the rest is on the disk.
  }
  return Bytes{{}, room.slice(0, size)};
}

Result<GetAttributes::Reply> Contents::handle(const GetAttributes::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  return files_.attributes(*file);
}

Result<SetAttributes::Reply> Contents::handle(const SetAttributes::Request& request) {
  return change(request.file, [&](const File& file) {
    // chown(-1, -1) arrives with nothing to set, and still moves the change time.
    const bool idle = request.changes == AttributeChanges{};
    return no_bytes(file->apply(idle ? AttributeChanges{.uid = UINT32_MAX} : request.changes));
  });
}

Result<ReadLink::Reply> Contents::handle(const ReadLink::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const Buffer target = Buffer::allocate(ReadLink::kMaxTargetBytes);
  const auto size = count_of(::readlinkat((*file)->fd(), "", target.data(), target.size()));
  if (!size) return fail(size.code() == ENOENT ? EINVAL : size.code());
  return Bytes{{}, target.slice(0, *size)};
}

Result<GetXattr::Reply> Contents::handle(const GetXattr::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  if (request.name) {
    if (auto allowed = check_xattr_name(*request.name, ENODATA); !allowed)
      return propagate(allowed);
    const auto value = (*file)->get_xattr(*request.name);
    if (!value) return propagate(value);
    return Bytes{{}, Buffer::copy_of(*value)};
  }
  const auto names = (*file)->xattr_names();
  if (!names) return propagate(names);
  std::string list;
  for (const std::string& name : *names) list.append(name).push_back('\0');
  return Bytes{{}, Buffer::copy_of(list)};
}

Result<SetXattr::Reply> Contents::handle(const SetXattr::Request& request) {
  if (auto allowed = check_xattr_name(request.name, EPERM); !allowed) return propagate(allowed);
  auto changed =
      change(request.file, [&](const File& file) { return no_bytes(edit_xattr(file, request)); });
  const bool maybe_ours = changed.code() == EEXIST ||
                          (changed.code() == ENODATA && request.mode == SetXattr::Mode::kRemove);
  if (request.in_doubt && maybe_ours) return fail_in_doubt();
  return changed;
}

Result<GetSpace::Reply> Contents::handle(const GetSpace::Request& /*request*/) {
  struct statvfs space{};
  struct stat top{};
  if (::fstatvfs(directory_.top(), &space) != 0 || ::fstat(directory_.top(), &top) != 0) {
    return fail(errno);
  }
  const std::string filesystem = fmt::format("{}{}", ledger_.host_boot(), top.st_dev);
  return GetSpace::Reply{space.f_blocks * space.f_frsize,
                         space.f_bfree * space.f_frsize,
                         space.f_bavail * space.f_frsize,
                         space.f_files,
                         space.f_ffree,
                         XXH3_64bits(filesystem.data(), filesystem.size())};
}

Result<Write::Reply> Contents::handle(const Write::Request& request) {
  return change(request.file, [&](const File& file) -> Result<uint64_t> {
    const auto admitted =
        guard_.admit_write(file, request.offset, request.payload.size(), request.generation);
    if (!admitted) return propagate(admitted);
    Result<> done = file->write(request.offset, request.payload.view());
    if (done && request.payload.size() >= kStreamingBytes) {
      // The disk works while the rest arrives, and less is left for an fsync or a power cut.
      ::sync_file_range(file->fd(), static_cast<off_t>(request.offset),
                        static_cast<off_t>(request.payload.size()), SYNC_FILE_RANGE_WRITE);
    }
    if (done && request.then) done = file->apply(*request.then);
    if (!done) return propagate(done);
    return request.payload.size();
  });
}

Result<Append::Reply> Contents::handle(const Append::Request& request) {
  return change(request.file, [&](const File& file) -> Result<uint64_t> {
    if (auto writable = file->check_writable(); !writable) return propagate(writable);
    const auto admitted = guard_.admit_append(file, request.payload.size());
    if (!admitted) return propagate(admitted);
    if (request.in_doubt && !request.has_not_run(file->attributes().value_or(Attributes()))) {
      return fail_in_doubt();
    }
    const iovec bytes{request.payload.data(), request.payload.size()};
    return count_of(::pwritev2(file->fd(), &bytes, 1, 0, RWF_APPEND));
  });
}

Result<Sync::Reply> Contents::handle(const Sync::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  if (!(*file)->is_regular() && !(*file)->is_directory()) return fail(EINVAL);
  // Without its layout or its generation, which are metadata, a striped file's data is not found.
  auto synced = sync(*file, request.data_only && !directory_.is_striped());
  if (!synced || !is_object(file->id)) return synced;
  const auto shard = directory_.open_private(shard_path(number(file->id)));
  if (!shard) return propagate(shard);
  if (::fsync(shard->get()) != 0) return fail(errno);
  return synced;
}

// The kernel reports a write-back error once per descriptor, and clients share ours. So the error
// changes the boot token, and the lock keeps another client's sync from slipping in before that.
Result<Sync::Reply> Contents::sync(const File& file, bool data_only) {
  const std::lock_guard lock(syncing_[number(file.id) % syncing_.size()]);
  const auto synced = check(data_only ? ::fdatasync(file->fd()) : ::fsync(file->fd()));
  if (synced) return Sync::Reply{ledger_.boot()};
  log_.error("the disk failed to store file {}: {}; check the disk and the kernel's log",
             number(owner_of(file.id)), synced.error().text());
  std::ignore = ledger_.note_lost_writes();  // The token changes even if it cannot be stored.
  return propagate(synced);
}

Result<Allocate::Reply> Contents::handle(const Allocate::Request& request) {
  constexpr uint32_t kAllowed = FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
  if ((request.flags & ~kAllowed) != 0) return fail(EOPNOTSUPP);
  return change(request.file, [&](const File& file) -> Result<uint64_t> {
    if (auto writable = file->check_writable(); !writable) return propagate(writable);
    const auto admitted =
        guard_.admit_write(file, request.offset, request.size_bytes, request.generation);
    if (!admitted) return propagate(admitted);
    return count_of(::fallocate(file->fd(), static_cast<int>(request.flags),
                                static_cast<off_t>(request.offset),
                                static_cast<off_t>(request.size_bytes)));
  });
}

Result<Seek::Reply> Contents::handle(const Seek::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  if (auto readable = (*file)->check_readable(); !readable) return propagate(readable);
  const auto found = count_of(::lseek((*file)->fd(), static_cast<off_t>(request.offset),
                                      request.hole ? SEEK_HOLE : SEEK_DATA));
  if (!found) return propagate(found);
  return Seek::Reply{*found};
}

Result<CopyRange::Reply> Contents::handle(const CopyRange::Request& request) {
  const auto source = files_.open(request.from);
  if (!source) return propagate(source);
  if (auto readable = (*source)->check_readable(); !readable) return propagate(readable);
  const auto end = (*source)->size();
  if (!end) return propagate(end);
  const uint64_t size =
      std::min({request.size_bytes, kMaxCopyBytes, *end - std::min(*end, request.from_offset)});
  auto copied = change(request.file, [&](const File& file) -> Result<uint64_t> {
    if (auto writable = file->check_writable(); !writable) return propagate(writable);
    if (size == 0) return 0;
    const auto readable = guard_.admit_read(*source, request.from_offset, size);
    if (!readable) return propagate(readable);
    const auto admitted = guard_.admit_write(file, request.offset, size, request.generation);
    if (!admitted) return propagate(admitted);
    auto from = static_cast<off_t>(request.from_offset);
    auto to = static_cast<off_t>(request.offset);
    return count_of(::copy_file_range((*source)->fd(), &from, file->fd(), &to, size, 0));
  });
  return copied.code() == kStaleLayout ? fail(EOPNOTSUPP) : copied;
}

}  // namespace rdmafs::fs
