#include "fs/store/subvolume/recount.h"

namespace rdmafs::fs {
namespace {

/// Changes to the directory wait for this long.
constexpr std::chrono::milliseconds kStepTime(10);

bool is_gone(int code) { return code == ENOENT || code == ESTALE; }

/// A full disk passes. But ext4 also gives ENOSPC for a file whose own attributes leave no room.
bool is_disk_full(const LocalFile& file, int code) {
  constexpr uint64_t kLeastBytes = 1 << 20;
  if (code != ENOSPC) return false;
  const auto space = file.space();
  return !space || space->f_bavail * space->f_frsize < kLeastBytes;
}

}  // namespace

Result<std::optional<Declaration>> declaration_of(const BrickDirectory& brick,
                                                  const File& directory) {
  if (brick.is_junction(directory.id)) return Declaration();
  return read_declaration(*directory.local);
}

Result<> Recount::step() {
  const auto next = accounts_.next_place();
  if (!next) return {};
  const auto& [walk, place] = *next;
  const auto position =
      place.directory.bytes.empty() ? list_root(walk, place.position) : list_inner(walk, place);
  if (!position && !is_gone(position.code())) return propagate(position);
  accounts_.leave_place(walk, position.value_or(std::nullopt));
  return {};
}

// The account is only a record of the root's declaration, which a crash or a heal may have changed.
Result<std::optional<uint64_t>> Recount::list_root(const Accounts::WalkId& walk,
                                                   uint64_t position) {
  const FileId id = walk.label.root;
  const auto lock = name_locks_.lock(id);
  const auto root = files_.open(id);
  const auto present = root ? without_value(files_.attributes(*root)) : propagate(root);
  const auto declaration = present ? declaration_of(directory_, *root) : propagate(present);
  if (!declaration && !is_gone(declaration.code())) return propagate(declaration);
  if (!declaration || !*declaration) {
    accounts_.drop(id);
    return std::nullopt;
  }
  if (auto declared = accounts_.declare(id, **declaration); !declared) return propagate(declared);
  if (!accounts_.is_live(walk.label)) return std::nullopt;
  return list(walk, *root->local, position);
}

Result<std::optional<uint64_t>> Recount::list_inner(const Accounts::WalkId& walk,
                                                    const Accounts::Place& place) {
  const auto directory = directory_.top().open_by_handle(place.directory);
  const auto id = directory ? files_.labels().read(*directory) : propagate(directory);
  if (!id) return propagate(id);
  const auto lock = name_locks_.lock(*id);
  return list(walk, *directory, place.position);
}

Result<std::optional<uint64_t>> Recount::list(const Accounts::WalkId& walk,
                                              const LocalFile& directory, uint64_t position) {
  const auto own = directory.status();
  if (!own) return propagate(own);
  std::optional<uint64_t> next;
  Result<> visited;
  const auto deadline = directory_.host().now() + kStepTime;
  const auto listed = directory.list(position, [&](const LocalEntry& entry) {
    const auto file = directory.find(entry.name);
    const auto status = file ? file->status() : propagate(file);
    visited = status && status->st_dev == own->st_dev ? visit(walk, *file) : without_value(status);
    if (is_gone(visited.code())) visited = {};
    if (directory_.host().now() >= deadline) next = entry.next;
    return visited && !next;
  });
  if (!listed || !visited) return propagate(listed ? visited : listed);
  return next;
}

Result<> Recount::visit(const Accounts::WalkId& walk, const LocalFile& file) {
  const auto id = files_.labels().read(file);
  if (!id) return propagate(id);
  const auto lock = size_locks_.lock(*id);
  const auto status = file.status();
  const auto label = status ? read_subvolume_label(file) : propagate(status);
  if (!label) return propagate(label);
  if (status->st_nlink == 0) return {};
  const bool is_directory = S_ISDIR(status->st_mode);
  const bool lacks_label = *label != walk.label;
  const bool has_other_label = lacks_label && *label && accounts_.is_live(**label);
  // Only a race with an adoption, or a change on the brick itself, leads to these.
  if (is_directory ? accounts_.find(*id).has_value() : has_other_label && status->st_nlink > 1)
    return {};
  std::optional<DiskHandle> directory;
  if (is_directory) {
    auto handle = file.handle();
    if (!handle) return propagate(handle);
    directory = std::move(*handle);
  }

  Result<> labelled;
  if (lacks_label) labelled = write_subvolume_label(file, walk.label);
  if (is_inconclusive(labelled.code()) || is_disk_full(file, labelled.code())) return labelled;
  if (!labelled) {
    log_.warn(
        "{} cannot be labelled, so its subvolume does not count it: {}; make room in its "
        "extended attributes or its owner's quota, and run `rdmafs fsck --repair`",
        name_of(file, *id), labelled.error().text());
  }
  accounts_.enter(walk, status->st_ino, labelled ? usage_of(*status) : Usage(), lacks_label,
                  std::move(directory));
  return has_other_label && labelled ? accounts_.doubt((*label)->root) : Result<>();
}

}  // namespace rdmafs::fs
