#include "fs/store/open_files.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <charconv>

namespace rdmafs::fs {

OpenFiles::OpenFiles(Fd orphans) : directory_(std::move(orphans)) {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  retainable_ = descriptors.rlim_cur / 4;
}

std::string OpenFiles::name_of(FileId id) { return fmt::format("{:016x}", number(id)); }

Result<> OpenFiles::load() {
  return for_each_entry(directory(), 0, [&](const LocalEntry& entry) {
    uint64_t id = 0;
    std::from_chars(entry.name.data(), entry.name.data() + entry.name.size(), id, 16);
    struct stat status{};
    if (entry.name != name_of(FileId{id}) ||
        ::fstatat(directory(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      return true;
    }
    if (status.st_nlink > 1) {
      ::unlinkat(directory(), entry.name.c_str(), 0);  // The removal itself never happened.
    } else {
      orphans_[FileId{id}] = nullptr;
    }
    return true;
  });
}

void OpenFiles::pin(FileId id) {
  const std::lock_guard lock(mutex_);
  ++pins_[id].count;
}

OpenFiles::Unpinned OpenFiles::unpin(FileId id) {
  const std::lock_guard lock(mutex_);
  if (--pins_.at(id).count > 0) return {};
  FilePtr retained = std::move(pins_.extract(id).mapped().retained);
  if (retained) ++retainable_;
  return {!in_grace_ && orphans_.contains(id) ? id : FileId::kNone, std::move(retained)};
}

void OpenFiles::retain(FileId id, const FilePtr& file) {
  const std::lock_guard lock(mutex_);
  const auto pin = pins_.find(id);
  if (pin == pins_.end() || pin->second.retained || retainable_ == 0) return;
  pin->second.retained = file;
  --retainable_;
}

std::vector<FileId> OpenFiles::end_grace() {
  const std::lock_guard lock(mutex_);
  in_grace_ = false;
  std::vector<FileId> unneeded;
  for (const auto& orphan : orphans_) {
    if (!pins_.contains(orphan.first)) unneeded.push_back(orphan.first);
  }
  return unneeded;
}

bool OpenFiles::is_orphan(FileId id) {
  const std::lock_guard lock(mutex_);
  return orphans_.contains(id);
}

Result<> OpenFiles::unlink(FileId id, const FilePtr& file,
                           const std::function<Result<>()>& remove) {
  const std::lock_guard turn(removal_);
  struct stat status{};
  if (::fstat(file->fd(), &status) != 0) return fail(errno);
  const bool adopt = S_ISREG(status.st_mode) && status.st_nlink == 1 && needed_or_doom(id);
  const bool named = adopt && file->link_at(directory(), name_of(id));
  Result<> removed = remove();
  doomed_ = FileId::kNone;
  if (named && !removed) ::unlinkat(directory(), name_of(id).c_str(), 0);
  if (adopt && removed) {
    const std::lock_guard lock(mutex_);
    orphans_[id] = named ? nullptr : file;
  }
  return removed;
}

bool OpenFiles::reap(FileId id) {
  FilePtr last_use;  // Closing it frees the blocks, which is slow, so it outlives the locks.
  const std::lock_guard turn(removal_);
  if (!is_orphan(id) || needed_or_doom(id)) return false;
  if (auto file = LocalFile::at(directory(), name_of(id))) {
    last_use = std::make_shared<LocalFile>(std::move(*file));
    ::unlinkat(directory(), name_of(id).c_str(), 0);
  } else {
    last_use = held(id);
  }
  const std::lock_guard lock(mutex_);
  orphans_.erase(id);
  doomed_ = FileId::kNone;
  return true;
}

void OpenFiles::await_removal(FileId id) {
  if (doomed_ == id) const std::lock_guard turn(removal_);
}

FilePtr OpenFiles::held(FileId id) {
  const std::lock_guard lock(mutex_);
  const auto orphan = orphans_.find(id);
  return orphan == orphans_.end() ? nullptr : orphan->second;
}

bool OpenFiles::needed_or_doom(FileId id) {
  const std::lock_guard lock(mutex_);
  if (in_grace_ || pins_.contains(id)) return true;
  doomed_ = id;
  return false;
}

}  // namespace rdmafs::fs
