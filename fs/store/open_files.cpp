#include "fs/store/open_files.h"

#include "fs/store/format/stripe_labels.h"
#include "fs/store/ids/id_names.h"
#include "net/base/rare.h"

namespace rdmafs::fs {

OpenFiles::OpenFiles(const BrickDirectory& brick, LocalFile orphans)
    : brick_(brick),
      directory_(std::move(orphans)),
      retainable_(brick.host().descriptor_limit() / 4) {}

Result<> OpenFiles::load() {
  return directory_.list(0, [&](const LocalEntry& entry) {
    const auto id = parse_id_name(entry.name);
    const auto status = directory_.status(entry.name);
    if (!id || !status) return true;
    if (status->st_nlink > 1) {
      rare<"a restart undoes half a removal">();
      std::ignore = remove_name(*id);  // The removal itself never happened.
    } else {
      orphans_[*id] = nullptr;
    }
    return true;
  });
}

void OpenFiles::pin(FileId id) {
  const std::lock_guard lock(mutex_);
  ++pins_[id].count;
}

FilePtr OpenFiles::unpin(FileId id) {
  const std::lock_guard lock(mutex_);
  if (--pins_.at(id).count > 0) return {};
  FilePtr retained = std::move(pins_.extract(id).mapped().retained);
  if (retained) ++retainable_;
  return retained;
}

void OpenFiles::retain(FileId id, const FilePtr& file) {
  const std::lock_guard lock(mutex_);
  const auto pin = pins_.find(id);
  if (pin == pins_.end() || pin->second.retained || retainable_ == 0) return;
  pin->second.retained = file;
  --retainable_;
}

void OpenFiles::set_grace(bool in_grace) {
  const std::lock_guard lock(mutex_);
  in_grace_ = in_grace;
}

bool OpenFiles::is_needed(FileId id) {
  const std::lock_guard lock(mutex_);
  return in_grace_ || pins_.contains(id);
}

std::vector<FileId> OpenFiles::orphans() {
  const std::lock_guard lock(mutex_);
  std::vector<FileId> ids;
  for (const auto& orphan : orphans_) ids.push_back(orphan.first);
  return ids;
}

bool OpenFiles::is_orphan(FileId id) {
  const std::lock_guard lock(mutex_);
  return orphans_.contains(id);
}

bool OpenFiles::is_slow_to_free(FileId id, const LocalFile& file, uint64_t blocks) const {
  constexpr uint64_t kManyBlocks = (uint64_t{1} << 30) / 512;
  return blocks > kManyBlocks ||
         (brick_.is_striped() &&
          (read_layout(file, id).value_or(std::nullopt) || file.get_xattr(kMoveXattr)));
}

Result<> OpenFiles::unlink(FileId id, const FilePtr& file, OrphanPolicy orphan_policy,
                           const std::function<Result<>()>& remove) {
  const auto serial = removing_.lock(id);
  if (auto cleared = remove_stray(id); !cleared) return cleared;
  const auto status = file->status();
  if (!status) return propagate(status);
  const bool keep = S_ISREG(status->st_mode) && status->st_nlink == 1 &&
                    orphan_policy != OrphanPolicy::kFree &&
                    (orphan_policy == OrphanPolicy::kKeep ||
                     is_slow_to_free(id, *file, status->st_blocks) || is_needed(id));
  // Removing must work on a full disk, so there the file is only held open.
  Result<> linked = keep ? file->link_at(directory_, id_name(id)) : Result<>();
  if (is_inconclusive(linked.code())) return linked;
  const bool named = keep && linked;
  Result<> removed = remove();
  if (named && !removed) std::ignore = remove_name(id);
  if (keep && removed) {
    const std::lock_guard lock(mutex_);
    orphans_[id] = named ? nullptr : file;
  }
  return removed;
}

Result<> OpenFiles::adopt(FileId id, const LocalFile& file) {
  const auto serial = removing_.lock(id);
  if (auto cleared = remove_stray(id); !cleared) return cleared;
  const auto linked = file.link_at(directory_, id_name(id));
  if (!linked && linked.code() != EEXIST) return propagate(linked);
  const std::lock_guard lock(mutex_);
  orphans_[id] = nullptr;
  return {};
}

FilePtr OpenFiles::delete_orphan(FileId id) {
  const auto serial = removing_.lock(id);
  FilePtr last_use = held(id);
  auto file = directory_.find(id_name(id));
  if (file) last_use = std::make_shared<LocalFile>(std::move(*file));
  if (file.code() != ENOENT) std::ignore = remove_name(id);
  const std::lock_guard lock(mutex_);
  orphans_.erase(id);
  return last_use;
}

Result<> OpenFiles::remove_strays() {
  std::unique_lock lock(mutex_);
  const std::set<FileId> strays = strays_;
  lock.unlock();
  for (const FileId id : strays) {
    const auto serial = removing_.lock(id);
    if (auto removed = remove_stray(id); !removed) return removed;
  }
  return {};
}

Result<> OpenFiles::remove_stray(FileId id) {
  if (const std::lock_guard lock(mutex_); !strays_.contains(id)) return {};
  return remove_name(id);
}

Result<> OpenFiles::remove_name(FileId id) {
  auto removed = directory_.unlink(id_name(id));
  const std::lock_guard lock(mutex_);
  if (!removed && removed.code() != ENOENT) {
    strays_.insert(id);
    return removed;
  }
  strays_.erase(id);
  return {};
}

void OpenFiles::await_removal(FileId id) { std::ignore = removing_.lock(id); }

FilePtr OpenFiles::held(FileId id) {
  const std::lock_guard lock(mutex_);
  const auto orphan = orphans_.find(id);
  return orphan == orphans_.end() ? nullptr : orphan->second;
}

}  // namespace rdmafs::fs
