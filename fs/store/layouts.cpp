#include "fs/store/layouts.h"

#include <algorithm>

#include "fs/store/format/stripe_labels.h"

namespace rdmafs::fs {
namespace {

Result<Layout> layout_of(const File& file) {
  if (auto writable = file->check_writable(); !writable) return propagate(writable);
  auto layout = read_layout(*file.local, file.id);
  if (!layout) return propagate(layout);
  if (!*layout) return fail(kStaleLayout);
  return std::move(**layout);
}

void note_written(Layout& layout, size_t object, const Commit::Request& request,
                  const Commit::Stored& stored) {
  ObjectHistory& history = layout.histories[object];
  // What the group took under another verifier may have gone with a power cut.
  if (std::exchange(history.verifier, stored.where.verifier) != stored.where.verifier)
    history.written = history.synced;
  const uint64_t begin = layout.object_offset(object, request.offset);
  const uint64_t end = layout.object_offset(object, request.offset + request.size_bytes);
  const bool has_data = request.kind != Commit::Kind::kAllocate && begin < end;
  history.written.raise_to({stored.version, has_data ? end : 0});
}

/// Commits come in any order, so only one that may have freed blocks lowers their count.
void note_stored(Layout& layout, const Commit::Request& request) {
  if (request.versioned) layout.histories.resize(layout.objects.size());
  for (const Commit::Stored& stored : request.stored) {
    const auto object = layout.find(stored.place());
    if (!object) continue;
    uint64_t& blocks = layout.objects[*object].blocks;
    blocks =
        request.kind == Commit::Kind::kAllocate ? stored.blocks : std::max(blocks, stored.blocks);
    if (request.versioned) note_written(layout, *object, request, stored);
  }
}

// A power cut here can undo the note that an object exists, after a client was told to write to it.
bool has_forgotten_object(const Commit::Request& request, const Layout& layout) {
  return std::ranges::any_of(request.stored, [&](const Commit::Stored& stored) {
    const auto object = layout.find(stored.place());
    return object && !layout.objects[*object].exists;
  });
}

// After a power cut here, the objects may hold bytes past the size that the file fell back to. A
// hole would show them, unless they were cut off under the present fence id.
bool is_stale(const Commit::Request& request, const Layout& layout, uint64_t size) {
  return layout.generation != request.generation || layout.cut_at ||
         has_forgotten_object(request, layout) ||
         (request.kind == Commit::Kind::kAppend && size != request.offset) ||
         (request.fence_id != 0 && request.fence_id != layout.fence_id && request.offset > size);
}

Result<> commit(const File& file, const Commit::Request& request) {
  const auto before = layout_of(file);
  const auto size = before ? file->size() : Result<uint64_t>(propagate(before));
  if (!size) return propagate(size);
  if (is_stale(request, *before, *size)) return fail(kStaleLayout);
  Layout layout = *before;
  note_stored(layout, request);
  const uint64_t end = request.offset + request.size_bytes;
  Result<> done = file->write(request.offset, request.payload.view());
  if (done && request.versioned) done = mark_as_striped(*file.local, std::max(end, *size));
  // As a write to the file itself would.
  if (done && file->get_xattr(kCapabilityXattr)) done = file->remove_xattr(kCapabilityXattr);

  if (done) {
    done = file->apply(end > *size ? AttributeChanges{.size = end}
                                   : AttributeChanges{.mtime = Time{0, UTIME_NOW}});
  }
  if (done && request.then) done = file->apply(*request.then);
  // Last, since backups hear of all else that a failure leaves behind.
  if (!done || layout == *before) return done;
  done = write_layout(*file.local, layout);
  // A layout from level 1 has kept no room to grow. It only stays less exact.
  return lacks_xattr_room(done.code()) && before->histories.empty() ? Result<>() : done;
}

}  // namespace

Result<GetLayout::Reply> Layouts::handle(const GetLayout::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const auto lock = guard_.exclude(file->id);
  const auto attributes = files_.attributes(*file);
  if (!attributes) return propagate(attributes);
  auto layout = read_layout(*file->local, file->id);
  if (!layout) return propagate(layout);
  const auto record = request.as_stored ? read_move_record(*file->local, *layout) : MoveRecord();
  if (!record) return propagate(record);
  return GetLayout::Reply{*attributes, std::move(*layout), record->objects};
}

Result<SetLayout::Reply> Layouts::handle(const SetLayout::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  if (auto writable = (*file)->check_writable(); !writable) return propagate(writable);
  const auto lock = guard_.exclude(file->id);
  const auto attributes = files_.attributes(*file);
  if (!attributes) return propagate(attributes);
  const auto before = read_layout(*file->local, file->id);
  if (!before) return propagate(before);

  Layout layout = request.layout;
  const bool fits = *before ? (*before)->generation == layout.generation &&
                                  (*before)->objects.size() == layout.objects.size()
                            : attributes->size <= kStripeUnit;
  if (!fits) return GetLayout::Reply{*attributes, *before};
  if (*before && !(*before)->cut_at) {  // Commits have gone on meanwhile.
    for (size_t n = 0; n < layout.objects.size(); ++n)
      layout.objects[n].blocks = (*before)->objects[n].blocks;
    layout.histories = (*before)->histories;
  }
  // An id that is spilled would not survive a move of the brick, and the layout depends on it.
  const auto stored =
      *before || (*file)->read_id() != FileId::kNone ? store(*file, layout) : fail(ENOSPC);
  if (!*before) guard_.keep_whole(file->id, lacks_xattr_room(stored.code()));
  if (!stored) return propagate(stored);
  if (*before && (*before)->cut_at && !layout.cut_at) cuts_.remove(file->id);
  return GetLayout::Reply{*attributes, layout};
}

// Objects are cut at the lesser of the mark and the file's size. So the mark can come first, at the
// old size, and cuts nothing if a crash keeps the size from changing.
Result<RaiseGeneration::Reply> Layouts::handle(const RaiseGeneration::Request& request) {
  const auto lock = guard_.exclude(request.file);
  const auto reshape = [&](const File& file) -> Result<uint64_t> {
    auto layout = layout_of(file);
    const auto size = layout ? file->size() : Result<uint64_t>(propagate(layout));
    if (!size) return propagate(size);
    const Layout before = *layout;
    ++layout->generation;
    layout->fence_id = request.fence_id;
    layout->cut_at = std::min(layout->cut_at.value_or(*size), *size);
    Result<> done = store(file, *layout);
    if (done && request.changes) done = file->apply(*request.changes);
    if (done) return 0;
    std::ignore = write_layout(*file.local, before);  // Backups do not hear of a failure.
    return propagate(done);
  };
  if (request.changes) {
    return contents_.change(request.file, [&](const File& file) {
      return subvolumes_.count(file, {request.changes->size.value_or(0)},
                               [&] { return reshape(file); });
    });
  }

  const auto file = files_.open(request.file);
  const auto done = file ? reshape(*file) : Result<uint64_t>(propagate(file));
  if (!done) return propagate(done);
  return Changed();
}

Result<Commit::Reply> Layouts::handle(const Commit::Request& request) {
  if (request.offset > INT64_MAX || request.size_bytes > INT64_MAX - request.offset) {
    return fail(EFBIG);
  }
  if (!request.payload.empty() && !in_first_unit(request.offset, request.payload.size())) {
    return fail(EINVAL);
  }
  if (request.stored.size() > kMaxStripeWidth || (request.then && request.then->size)) {
    return fail(EINVAL);
  }
  const auto lock = guard_.exclude(request.file);
  const auto edit = [&](const File& file) -> Result<uint64_t> {
    const auto done = subvolumes_.count(file, {request.offset + request.size_bytes},
                                        [&] { return no_bytes(commit(file, request)); });
    return done ? request.size_bytes : done;
  };
  auto changed = contents_.change(request.file, edit, request.drops_set_id, request.payload.size());
  if (!changed) return changed;
  for (const Commit::Stored& stored : request.stored) changed->objects.push_back(stored.where);
  return changed;
}

Result<NoteSynced::Reply> Layouts::handle(const NoteSynced::Request& request) {
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const auto lock = guard_.exclude(file->id);
  auto layout = layout_of(*file);
  if (!layout) return propagate(layout);
  if (layout->generation != request.generation || layout->cut_at ||
      layout->histories.size() != request.marks.size()) {
    return fail(kStaleLayout);
  }
  for (size_t n = 0; n < request.marks.size(); ++n) {
    // Such a mark is from before a cut, which ends in the same generation as it begins.
    ObjectHistory& history = layout->histories[n];
    if (request.marks[n].length > history.written.length ||
        request.marks[n].version > history.written.version) {
      return fail(kStaleLayout);
    }
    history.synced.raise_to(request.marks[n]);
  }
  if (auto written = write_layout(*file->local, *layout); !written) return propagate(written);
  return Empty();
}

Result<QuotaIds> Layouts::quota_ids(FileId id) {
  const auto file = files_.open(id);
  if (!file) return propagate(file);
  const auto status = (*file)->status();
  if (!status) return propagate(status);
  const auto project = (*file)->project();
  const auto usual = project ? directory_.top().project() : project;
  if (!usual) return propagate(usual);
  return QuotaIds{status->st_uid, status->st_gid,
                  *project == *usual ? std::nullopt : std::optional(*project)};
}

// On a full disk a truncation must work without its note. The next use of the file finishes it.
Result<> Layouts::store(const File& file, const Layout& layout) const {
  if (layout.cut_at) cuts_.add(file.id);
  return write_layout(*file.local, layout);
}

}  // namespace rdmafs::fs
