#include "fs/store/layouts.h"

#include <sys/stat.h>

#include <algorithm>

#include "fs/store/id_names.h"
#include "fs/store/stripe_labels.h"

namespace rdmafs::fs {
namespace {

Result<Layout> layout_of(const File& file) {
  if (auto writable = file->check_writable(); !writable) return propagate(writable);
  auto layout = read_layout(*file.local, file.id);
  if (!layout) return propagate(layout);
  if (!*layout) return fail(kStaleLayout);
  return std::move(**layout);
}

/// Commits come in any order, so only one that may have freed blocks lowers their count.
void count_blocks(Layout& layout, const Commit::Request& request) {
  for (const Commit::Stored& stored : request.stored) {
    const auto object =
        std::ranges::find(layout.objects, stored.where.group, &Layout::Object::group);
    if (object == layout.objects.end()) continue;
    const bool exact = request.kind == Commit::Kind::kAllocate;
    object->blocks = exact ? stored.blocks : std::max(object->blocks, stored.blocks);
  }
}

Result<> commit(const File& file, const Commit::Request& request) {
  const auto before = layout_of(file);
  const auto size = before ? file->size() : Result<uint64_t>(propagate(before));
  if (!size) return propagate(size);
  if (before->generation != request.generation || before->cut_at ||
      (request.kind == Commit::Kind::kAppend && *size != request.offset)) {
    return fail(kStaleLayout);
  }
  Layout layout = *before;
  count_blocks(layout, request);
  const uint64_t end = request.offset + request.size_bytes;
  Result<> done = file->write(request.offset, request.payload.view());
  // As a write to the file itself would.
  constexpr const char* kCapabilities = "security.capability";
  if (done && file->get_xattr(kCapabilities)) done = file->remove_xattr(kCapabilities);

  if (done) {
    done = file->apply(end > *size ? AttributeChanges{.size = end}
                                   : AttributeChanges{.mtime = Time{0, UTIME_NOW}});
  }
  if (done && request.then) done = file->apply(*request.then);
  // Last, since backups hear of all else that a failure leaves behind.
  return done && layout != *before ? write_layout(*file.local, layout) : done;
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
  return GetLayout::Reply{*attributes, std::move(*layout)};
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
  for (size_t n = 0; *before && !(*before)->cut_at && n < layout.objects.size(); ++n) {
    layout.objects[n].blocks = (*before)->objects[n].blocks;  // Commits have gone on meanwhile.
  }
  if (auto stored = store(*file, layout); !stored) return propagate(stored);
  if (*before && (*before)->cut_at && !layout.cut_at) forget_cut(file->id);
  return GetLayout::Reply{*attributes, layout};
}

// Objects are cut at the lesser of the mark and the file's size. So the mark can come first, at the
// old size, and cuts nothing if a crash keeps the size from changing.
Result<Reshape::Reply> Layouts::handle(const Reshape::Request& request) {
  const auto lock = guard_.exclude(request.file);
  const auto reshape = [&](const File& file) -> Result<uint64_t> {
    auto layout = layout_of(file);
    const auto size = layout ? file->size() : Result<uint64_t>(propagate(layout));
    if (!size) return propagate(size);
    const Layout before = *layout;
    ++layout->generation;
    layout->era = request.era;
    layout->cut_at = std::min(layout->cut_at.value_or(*size), *size);
    Result<> done = store(file, *layout);
    if (done && request.changes) done = file->apply(*request.changes);
    if (done) return 0;
    std::ignore = write_layout(*file.local, before);  // Backups do not hear of a failure.
    return propagate(done);
  };
  if (request.changes) return contents_.change(request.file, reshape);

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
  auto changed = contents_.change(request.file, [&](const File& file) -> Result<uint64_t> {
    if (auto done = commit(file, request); !done) return propagate(done);
    return request.size_bytes;
  });
  if (!changed) return changed;
  for (const Commit::Stored& stored : request.stored) changed->objects.push_back(stored.where);
  return changed;
}

// On a full disk a truncation must work without its note. The next use of the file finishes it.
Result<> Layouts::store(const File& file, const Layout& layout) const {
  if (layout.cut_at) std::ignore = note_cut(file.id);
  return write_layout(*file.local, layout);
}

Result<std::vector<FileId>> Layouts::list_cuts() const {
  std::vector<FileId> files;
  const auto cuts = LocalFile::at(directory_.private_directory(), "cuts");
  if (cuts.code() == ENOENT) return files;
  if (!cuts) return propagate(cuts);
  const auto listed = for_each_entry(cuts->fd(), 0, [&](const LocalEntry& entry) {
    if (const auto id = parse_id_name(entry.name)) files.push_back(*id);
    return true;
  });
  if (!listed) return propagate(listed);
  return files;
}

Result<> Layouts::note_cut(FileId file) const {
  const auto cuts = directory_.open_private("cuts");
  if (!cuts) return propagate(cuts);
  const auto made = check(::mknodat(cuts->get(), id_name(file).c_str(), S_IFREG | 0600, 0));
  return made.code() == EEXIST ? Result<>() : made;
}

void Layouts::forget_cut(FileId file) const {
  ::unlinkat(directory_.private_directory(), ("cuts/" + id_name(file)).c_str(), 0);
}

}  // namespace rdmafs::fs
