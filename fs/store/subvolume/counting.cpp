// The part of Subvolumes that every change passes through.

#include "fs/store/subvolume/subvolumes.h"

namespace rdmafs::fs {

// ---- Where a file is

Result<Subvolumes::Inside> Subvolumes::label_of(const LocalFile& file) {
  if (!are_in_use_) return std::nullopt;
  auto label = read_subvolume_label(file);
  if (label && *label && !accounts_.is_live(**label)) return std::nullopt;
  return label;
}

Result<Subvolumes::Inside> Subvolumes::around_entries(const File& directory) {
  if (!are_in_use_) return std::nullopt;
  if (const auto own = accounts_.find(directory.id)) return own;
  auto label = label_of(*directory.local);
  return label && !*label && accounts_.has_walks() ? search_upwards(directory) : label;
}

Result<Subvolumes::Inside> Subvolumes::around(const File& file) {
  return file->is_directory() ? around_entries(file) : label_of(*file.local);
}

Result<FindSubvolume::Reply> Subvolumes::handle(const FindSubvolume::Request& request) {
  const auto likely = accounts_.describe(request.likely);
  const auto file = files_.open(request.file);
  if (file.code() == ESTALE) return FindSubvolume::Reply();
  const auto inside = file ? around(*file) : propagate(file);
  if (!inside) return propagate(inside);
  if (*inside) return FindSubvolume::Reply{(*inside)->root};
  if (likely && likely->counted_files && !(*file)->is_directory()) return fail(kGroupAway);
  return FindSubvolume::Reply();
}

// For a directory that a walk may have yet to label.
Result<Subvolumes::Inside> Subvolumes::search_upwards(const File& directory) {
  auto above = directory->find(".");
  ino_t below = 0;
  for (FileId id = directory.id; id != FileId::kRoot;) {
    if (above) above = above->find("..");
    if (above.code() == ENOENT) break;
    const auto status = above ? above->status() : propagate(above);
    const auto found = status ? files_.labels().read(*above) : propagate(status);
    if (!found) return propagate(found);
    if (std::exchange(below, status->st_ino) == status->st_ino) break;  // It has left the brick.
    id = *found;
    if (const auto label = accounts_.find(id)) return label;
  }
  return std::nullopt;
}

// ---- Sizes

Usage Subvolumes::usage_now(FileId id, const struct stat& status) {
  return status.st_nlink == 0 || open_files_.is_orphan(id) ? Usage() : usage_of(status);
}

Result<uint64_t> Subvolumes::count(const File& file, Growth growth,
                                   const std::function<Result<uint64_t>()>& change) {
  if (is_object(file.id)) return change();
  if (!are_in_use_) {
    const std::shared_lock uncounted(uncounted_changes_);
    if (!are_in_use_) return change();
  }
  const auto lock = size_locks_.lock(file.id);
  const auto label = label_of(*file.local);
  if (!label) return propagate(label);
  if (!*label) return change();
  const auto status = file->status();
  if (!status) return propagate(status);

  const Usage before = usage_now(file.id, *status);
  const uint64_t size = status->st_size;
  const uint64_t wanted = std::max(growth.least_size, size + growth.appended_bytes);
  // A file that has lost its name is not counted, but may only grow to what would still fit.
  const Usage more{wanted > size ? wanted - before.bytes : 0};
  if (auto begun = accounts_.begin_change(**label, more, enforces_); !begun)
    return propagate(begun);
  auto outcome = change();
  std::optional<Accounts::Effect> effect;
  if (const auto after = file->status())
    effect = {status->st_ino, before, usage_now(file.id, *after)};
  accounts_.end_change(**label, more, effect);
  return outcome;
}

Result<> Subvolumes::check(const File& file, const Allocate::Request& request) {
  if (!enforces_ || is_object(file.id) || (request.flags & FALLOC_FL_PUNCH_HOLE) != 0) return {};
  const auto label = label_of(*file.local);
  if (!label || !*label) return without_value(label);
  const auto size = file->size();
  if (!size) return propagate(size);
  const uint64_t end = request.offset + request.size_bytes;
  if (end <= *size) return {};
  if ((request.flags & FALLOC_FL_KEEP_SIZE) == 0)
    return accounts_.check_room(**label, {end - *size});
  const auto account = accounts_.describe((*label)->root);
  if (!account || account->limit.bytes == kNoLimit) return {};
  return fail(EOPNOTSUPP, "a subvolume's limit cannot count space past the end of a file");
}

// ---- Names

Result<File> Subvolumes::count_creation(const File& parent, FileId id,
                                        const std::function<Result<File>()>& create) {
  constexpr Usage kNewFile{.files = 1};
  if (directory_.is_junction(id)) return add_junction(parent, id, create);
  if (is_being_healed_) return create();  // The parent may not be in its place yet.
  const auto label = around_entries(parent);
  if (!label) return propagate(label);
  if (!*label) return create();
  if (auto begun = accounts_.begin_change(**label, kNewFile, enforces_); !begun)
    return propagate(begun);
  const auto lock = size_locks_.lock(id);
  auto file = create();
  std::optional<Accounts::Effect> effect;  // If it stays unknown, a walk labels the file.
  if (!file && !is_inconclusive(file.code())) effect.emplace();
  if (file && write_subvolume_label(*file->local, **label)) {
    if (const auto status = (*file)->status()) effect = {status->st_ino, {}, kNewFile};
  }
  accounts_.end_change(**label, kNewFile, effect);
  return file;
}

Result<> Subvolumes::check_room_for_file(const File& parent) {
  const auto label = around_entries(parent);
  return label && *label && enforces_ ? accounts_.check_room(**label, {.files = 1})
                                      : without_value(label);
}

Result<Subvolumes::Inside> Subvolumes::admit_rename(const File& from, const File& to) {
  auto target = around_entries(to);
  if (!target || !enforces_ || from.id == to.id) return target;
  const auto source = around_entries(from);
  if (!source) return propagate(source);
  return *source == *target ? target : fail(EXDEV);
}

Result<Subvolumes::Inside> Subvolumes::admit_link(const File& file, const File& to) {
  auto target = around_entries(to);
  if (!target || !enforces_) return target;
  const bool is_being_adopted = *target && accounts_.is_being_adopted(**target);
  const bool is_being_walked = *target && accounts_.walk_of((*target)->root);
  const auto source = label_of(*file.local);
  if (!source) return propagate(source);
  // Nothing says where a file is that an adoption has yet to label.
  if (*source == *target || (!*source && is_being_adopted)) return target;
  if (*source || !is_being_walked) return fail(EXDEV);

  // A crash or an error in its creation leaves a file for the walk to label. Unless the kernel
  // knows its path, the request waits for that.
  const auto root = files_.open((*target)->root);
  const std::string above = root ? (*root)->path().value_or("") : "";
  const std::string path = file->path().value_or("");
  if (above.empty() || path.size() <= 1) return fail(kGroupAway);
  return path.starts_with(above + "/") ? target : fail(EXDEV);
}

// One that is in no subvolume may enter any: its own may have been removed with it, and made anew.
Result<Subvolumes::Inside> Subvolumes::admit_restore(const File& orphan, const File& to) {
  auto target = around_entries(to);
  const auto source = target ? label_of(*orphan.local) : target;
  if (!source) return propagate(source);
  if (enforces_ && *source && *source != *target) return fail(EXDEV);
  if (!*target) return target;
  const auto status = orphan->status();
  Result<> done = without_value(status);
  if (done && enforces_) done = accounts_.check_room(**target, usage_of(*status));
  if (done && *source != *target) done = write_subvolume_label(*orphan.local, **target);
  return done ? target : propagate(done);
}

// The file may have gone from where a walk has yet to look to where it has looked.
void Subvolumes::note_named(const Inside& inside, const File& file) {
  if (!are_in_use_) return;
  if (!inside) {
    const auto status = file->status();
    if (!status || S_ISDIR(status->st_mode)) paths_are_stale_ = true;
    return;
  }
  const auto walk = accounts_.walk_of(inside->root);
  if (walk && !recount_.visit(*walk, *file.local)) std::ignore = accounts_.doubt(inside->root);
}

}  // namespace rdmafs::fs
