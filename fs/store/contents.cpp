#include "fs/store/contents.h"

#include <sys/xattr.h>
#include <xxhash.h>

#include <algorithm>

#include "fs/protocol/internal_changes.h"
#include "fs/store/format/stripe_labels.h"
#include "fs/store/ids/id_names.h"

namespace rdmafs::fs {
namespace {

/// One request holds a worker and the file's lock for no longer than this takes.
constexpr uint64_t kMaxCopyBytes = uint64_t{64} << 20;

/// Has the disk work while the rest of a file arrives, so that less is left for an fsync or a power
/// cut. Records from several writers come out of order, so the disk follows those at a distance.
void write_behind(const File& file, uint64_t offset, uint64_t size) {
  constexpr uint64_t kStreamingBytes = 512 << 10;
  constexpr uint64_t kSmallestRecordBytes = 16 << 10;
  constexpr uint64_t kStretchBytes = 8 << 20;
  if (size >= kStreamingBytes) return file->start_writeback(offset, size);
  const uint64_t stretch = (offset + size) / kStretchBytes;
  if (size >= kSmallestRecordBytes && stretch >= 2 && stretch != offset / kStretchBytes)
    file->start_writeback((stretch - 2) * kStretchBytes, kStretchBytes);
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

Result<Changed> Contents::change(FileId id, const Edit& edit, bool drops_set_id,
                                 uint64_t most_bytes) {
  Digests::Write writing(digests_, id);
  if (auto begun = writing.begin(); !begun) return propagate(begun);
  auto changed = run_edit(id, edit, drops_set_id, most_bytes);
  if (changed && changed->attributes.size == 0 && digests_.health_of(id) != Health::kSound)
    std::ignore = digests_.forget(id);
  return changed;
}

// A damaged file with another time would pass for one that has been replaced from outside.
Result<Changed> Contents::change_attributes(FileId id, const Edit& edit, bool drops_set_id,
                                            uint64_t most_bytes) {
  if (digests_.is_rotten(id) && !directory_.is_mirrored())
    return change(id, edit, drops_set_id, most_bytes);
  return run_edit(id, edit, drops_set_id, most_bytes);
}

Result<Changed> Contents::run_edit(FileId id, const Edit& edit, bool drops_set_id,
                                   uint64_t most_bytes) {
  const auto file = files_.open(id);
  if (!file) return propagate(file);
  if (drops_set_id && (*file)->is_regular()) {
    const auto status = (*file)->status();
    if (!status) return propagate(status);
    if (set_id_bits(status->st_mode) != 0) return fail(kHasSetId);
  }
  const WriteVerifier verifier =
      superblock_.verifier();  // Before: a loss during the edit may include the edit.
  open_files_.retain(id, file->local);
  if ((*file)->is_regular() && (is_object(id) || directory_.is_mirrored()))
    files_.unsynced().hold(id, file->local);
  Result<uint64_t> bytes = 0;
  reserve_.spare(*file->local, most_bytes, [&] { bytes = edit(*file); });
  if (bytes.is(kStaleLayout)) return propagate(bytes);
  const auto attributes = files_.changed(*file);  // Even a failure may have changed something.
  if (!bytes) return propagate(bytes);
  if (!attributes) return propagate(attributes);
  return Changed{*attributes, verifier, *bytes};
}

Result<> Contents::check_expected(const File& object,
                                  const std::optional<ExpectedObject>& expected) const {
  return expected ? fs::check_expected(*object.local, *expected, superblock_.verifier())
                  : Result<>();
}

Result<uint64_t> Contents::raise_version(const File& object) {
  const auto lock = versioning_.lock(object.id);
  auto label = read_object_label(*object.local);
  if (!label) return propagate(label);
  ++label->version;
  if (auto written = write_object_label(*object.local, *label); !written) return propagate(written);
  return label->version;
}

// A write would hide that an object has lost data, so that is checked first.
Result<Changed> Contents::change_bytes(const auto& request, uint64_t size, uint64_t least_size,
                                       const Edit& edit) {
  uint64_t version = 0;
  const auto guarded = [&](const File& file) -> Result<uint64_t> {
    if (auto writable = file->check_writable(); !writable) return propagate(writable);
    const auto admitted = guard_.admit_write(file, request.offset, size, request.generation);
    if (!admitted) return propagate(admitted);
    if (auto whole = check_expected(file, request.expected); !whole) return propagate(whole);
    auto bytes = subvolumes_.count(file, {least_size}, [&] { return edit(file); });
    if (!bytes || !request.versioned) return bytes;
    auto raised = raise_version(file);
    version = raised.value_or(0);
    return raised ? bytes : raised;
  };
  auto changed = change(request.file, guarded, request.drops_set_id, size);
  if (changed) changed->version = version;
  return changed;
}

Result<Open::Reply> Contents::open(const Open::Request& request, const Buffer& room) {
  open_files_.await_removal(request.file);
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const auto attributes = files_.attributes(*file);
  if (!attributes) return propagate(attributes);

  Open::Reply reply{*attributes};
  if (attributes->size <= room.size() && attributes->change != request.cached &&
      !digests_.is_rotten(request.file)) {
    // A failure is left for the client's read to meet.
    const auto size = (*file)->read(0, {room.data(), attributes->size});
    if (size == attributes->size) reply.payload = room.slice(0, *size);
  }
  return reply;
}

Result<Read::Reply> Contents::read(const Read::Request& request, const Buffer& room) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const auto size = (*file)->read(request.offset, {room.data(), room.size()});
  if (auto admitted = guard_.admit_read(*file, request.offset, room.size()); !admitted) {
    return propagate(admitted);
  }
  if (!size) return propagate(size);
  if (digests_.is_rotten(request.file))
    return fail(EIO, "the file is damaged; `rdmafs volume status` names it");
  if (auto whole = check_expected(*file, request.expected); !whole) return propagate(whole);
  return Bytes{{}, room.slice(0, *size)};
}

std::optional<Read::Reply> Contents::read_cached(const Read::Request& request, const Buffer& room) {
  if (!guard_.is_plain(request.file, request.offset, room.size())) return std::nullopt;
  const auto file = files_.cached(request.file);
  if (!file || !(*file)->is_regular() || digests_.is_rotten(request.file)) return std::nullopt;
  const auto size = (*file)->read_cached(request.offset, {room.data(), room.size()});
  if (!size || !check_expected(*file, request.expected)) return std::nullopt;
  if (*size < room.size() && request.offset + *size < (*file)->size().value_or(UINT64_MAX))
    return std::nullopt;  // Short because the rest is on the disk.
  return Bytes{{}, room.slice(0, *size)};
}

Result<Attributes> Contents::handle(const GetAttributes::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  return files_.attributes(*file);
}

Result<SetAttributes::Reply> Contents::handle(const SetAttributes::Request& request) {
  const auto edit = [&](const File& file) {
    // chown(-1, -1) arrives with nothing to set. It moves the change time, and clears set-id bits.
    const bool idle = request.changes == AttributeChanges{};
    const auto apply = [&] {
      return no_bytes(file->apply(idle ? AttributeChanges{.uid = UINT32_MAX} : request.changes));
    };
    return request.changes.size ? subvolumes_.count(file, {*request.changes.size}, apply) : apply();
  };
  return request.changes.size ? change(request.file, edit, request.drops_set_id)
                              : change_attributes(request.file, edit, request.drops_set_id);
}

Result<ReadLink::Reply> Contents::handle(const ReadLink::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const auto target = (*file)->read_link();
  if (!target) return fail(target.code() == ENOENT ? EINVAL : target.code());
  return Bytes{{}, Buffer::copy_of(*target)};
}

Result<GetXattr::Reply> Contents::handle(const GetXattr::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  if (request.name) {
    if (auto allowed = check_xattr_name(*request.name, ENODATA); !allowed)
      return propagate(allowed);
    const auto value = (*file)->get_xattr(*request.name);
    // The client's kernel asks for ACLs to check permissions, and takes any other errno for a no.
    if (value.code() == EOPNOTSUPP && xattr_kind(*request.name) != kOtherXattr)
      return fail(ENODATA);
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
  auto changed = change_attributes(
      request.file, [&](const File& file) { return no_bytes(edit_xattr(file, request)); }, false,
      request.payload.size());
  const bool maybe_ours = changed.code() == EEXIST ||
                          (changed.code() == ENODATA && request.mode == SetXattr::Mode::kRemove);
  if (request.in_doubt && maybe_ours) return fail_in_doubt();
  return changed;
}

Result<GetSpace::Reply> Contents::handle(const GetSpace::Request& /*request*/) {
  const auto space = directory_.top().space();
  const auto top = space ? directory_.top().status() : propagate(space);
  if (!top) return propagate(top);
  const std::string filesystem = fmt::format("{}{}", superblock_.host_boot(), top->st_dev);
  return GetSpace::Reply{space->f_blocks * space->f_frsize,
                         space->f_bfree * space->f_frsize,
                         space->f_bavail * space->f_frsize,
                         space->f_files,
                         space->f_ffree,
                         XXH3_64bits(filesystem.data(), filesystem.size())};
}

Result<Write::Reply> Contents::handle(const Write::Request& request) {
  const uint64_t size = request.payload.size();
  const uint64_t least_size = std::max(size == 0 ? 0 : request.offset + size,
                                       request.then ? request.then->size.value_or(0) : 0);
  return change_bytes(request, size, least_size, [&](const File& file) -> Result<uint64_t> {
    Result<> done = file->write(request.offset, request.payload.view());
    if (done) write_behind(file, request.offset, size);
    if (done && request.then) done = file->apply(*request.then);
    if (!done) return propagate(done);
    return size;
  });
}

Result<Append::Reply> Contents::handle(const Append::Request& request) {
  const auto append = [&](const File& file) -> Result<uint64_t> {
    if (auto writable = file->check_writable(); !writable) return propagate(writable);
    const auto admitted = guard_.admit_append(file, request.payload.size());
    if (!admitted) return propagate(admitted);
    if (request.in_doubt && !request.has_not_run(file->attributes().value_or(Attributes()))) {
      return fail_in_doubt();
    }
    return subvolumes_.count(file, {.appended_bytes = request.payload.size()},
                             [&] { return file->append(request.payload.view()); });
  };
  return change(request.file, append, request.drops_set_id, request.payload.size());
}

Result<Sync::Reply> Contents::handle(const Sync::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  if (!(*file)->is_regular() && !(*file)->is_directory()) return fail(EINVAL);
  // Without its layout or its generation, which are metadata, a striped file's data is not found.
  auto synced = sync(*file, request.data_only && !directory_.is_striped());
  if (!synced || !is_object(file->id)) return synced;
  const auto named = unsynced_shards_.sync_name(file->id, [&] {
    const auto shard = directory_.open_private(shard_path(number(file->id)));
    return shard ? shard->sync() : propagate(shard);
  });
  return named ? synced : propagate(named);
}

// The kernel reports a write-back error once per descriptor, and clients share ours. So the error
// changes the write verifier, which tells the others.
Result<Sync::Reply> Contents::sync(const File& file, bool data_only) {
  const Result<> outcome = syncs_.run(file.id, [&] {
    auto synced = file->sync(data_only ? SyncScope::kData : SyncScope::kFile);
    if (synced) return synced;
    std::ignore = superblock_.note_lost_writes();  // The verifier changes in any case.
    log_.error("the disk failed to store {}: {}; check the disk and the kernel's log",
               name_of(*file.local, file.id), synced.error().text());
    return synced;
  });
  if (!outcome) return propagate(outcome);
  return Sync::Reply{superblock_.verifier()};
}

Result<Allocate::Reply> Contents::handle(const Allocate::Request& request) {
  constexpr uint32_t kAllowed = FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
  if ((request.flags & ~kAllowed) != 0) return fail(EOPNOTSUPP);
  const auto found = files_.open(request.file);
  if (auto fits = found ? subvolumes_.check(*found, request) : propagate(found); !fits)
    return propagate(fits);
  const bool keeps_size = (request.flags & FALLOC_FL_KEEP_SIZE) != 0;
  const uint64_t least_size = keeps_size ? 0 : request.offset + request.size_bytes;
  return change_bytes(request, request.size_bytes, least_size, [&](const File& file) {
    return no_bytes(
        file->allocate(static_cast<int>(request.flags), request.offset, request.size_bytes));
  });
}

Result<Seek::Reply> Contents::handle(const Seek::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  if (auto readable = (*file)->check_readable(); !readable) return propagate(readable);
  // What has been lost must not pass for a hole.
  if (auto whole = check_expected(*file, request.expected); !whole) return propagate(whole);
  const auto admitted = guard_.admit_read(*file, 0, UINT64_MAX);
  if (!admitted && !admitted.is(kStaleLayout)) return propagate(admitted);
  const auto found = (*file)->seek(request.offset, request.hole ? SEEK_HOLE : SEEK_DATA);
  if (!found) return propagate(found);
  return Seek::Reply{*found};
}

Result<CopyRange::Reply> Contents::handle(const CopyRange::Request& request) {
  const auto source = files_.open(request.from);
  if (!source) return propagate(source);
  if (auto readable = (*source)->check_readable(); !readable) return propagate(readable);
  if (digests_.is_rotten(request.from)) return fail(EOPNOTSUPP);  // The client then reads it.
  const auto end = (*source)->size();
  if (!end) return propagate(end);
  const uint64_t size =
      std::min({request.size_bytes, kMaxCopyBytes, *end - std::min(*end, request.from_offset)});
  const auto copy = [&](const File& file) -> Result<uint64_t> {
    if (auto writable = file->check_writable(); !writable) return propagate(writable);
    if (size == 0) return 0;
    const auto readable = guard_.admit_read(*source, request.from_offset, size);
    if (!readable) return propagate(readable);
    const auto admitted = guard_.admit_write(file, request.offset, size, request.generation);
    if (!admitted) return propagate(admitted);
    auto bytes = subvolumes_.count(file, {request.offset + size}, [&] {
      return file->copy_from(*source->local, request.from_offset, request.offset, size);
    });
    // With mirrors, no other change can have run meanwhile.
    if (!bytes || directory_.is_mirrored()) return bytes;
    const auto was_readable = guard_.admit_read(*source, request.from_offset, size);
    return was_readable ? bytes : propagate(was_readable);
  };
  auto copied = change(request.file, copy, request.drops_set_id, size);
  return copied.is(kStaleLayout) ? fail(EOPNOTSUPP) : copied;
}

// The digest stays, so that the next check can tell whether these are the right bytes.
Result<Rewrite::Reply> Contents::handle(const Rewrite::Request& request) {
  const auto file = files_.open(request.file);
  const auto attributes = file ? files_.attributes(*file) : propagate(file);
  if (!attributes) return propagate(attributes);
  if (request.change && *request.change != attributes->change) return fail(EAGAIN);
  if (digests_.health_of(request.file) == Health::kSound) return Empty();

  const uint64_t hole = request.offset + request.payload.size();
  Result<> done = (*file)->keeping_attributes([&] {
    auto written = (*file)->write(request.offset, request.payload.view());
    if (!written || hole >= request.end) return written;
    return (*file)->allocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole, request.end - hole);
  });
  files_.count_change(request.file);
  if (!done || !digests_.note_rewritten(request.file, request.offset, request.end) ||
      !request.is_last)
    return as_reply(done);
  done = without_value(sync(*file, false));
  const auto digest = done ? digests_.find(request.file) : propagate(done);
  if (!digest) return propagate(digest);
  return as_reply(*digest && (*digest)->hash ? Result<>() : digests_.forget(request.file));
}

}  // namespace rdmafs::fs
