#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "fs/store/local_file.h"
#include "net/immovable.h"

namespace rdmafs::fs {

using FilePtr = std::shared_ptr<const LocalFile>;

/// Counts who has each file open, and keeps an open file that loses its last name: such an orphan
/// gets a name in .rdmafs/orphans, so it also survives a restart. Any thread may call.
class OpenFiles : Immovable {
 public:
  explicit OpenFiles(Fd orphans) : directory_(std::move(orphans)) {}

  /// Takes stock of the orphans that the last run left. Blocks.
  Result<> load();

  // These never block.
  void pin(FileId id);
  /// Returns whether the file is an orphan that nobody needs any more.
  [[nodiscard]] bool unpin(FileId id);
  /// Until this is called, clients may be about to reclaim any file, so all count as open. Returns
  /// the orphans that nobody needs.
  [[nodiscard]] std::vector<FileId> end_grace();
  /// The link count that clients see, given the disk's. Empty if the file is gone.
  [[nodiscard]] std::optional<uint32_t> visible_links(FileId id, uint32_t on_disk);

  /// Runs `remove`, which takes one name from the file, and adopts the file if that is its last
  /// and it is open. Callers take turns. Blocks.
  Result<> unlink(FileId id, const FilePtr& file, const std::function<Result<>()>& remove);

  /// Deletes the orphan if it is still not needed, and returns whether it did. Blocks.
  bool reap(FileId id);

  /// After pin(): waits out a removal that had already found the file unused. Blocks.
  void await_removal(FileId id);

  /// The orphan, if it had to be held by descriptor because the disk had no room for its name.
  [[nodiscard]] FilePtr held(FileId id);

  [[nodiscard]] int directory() const { return directory_.get(); }
  static std::string name_of(FileId id);

 private:
  /// Returns whether the file is needed. If not, it is doomed until the removal ends.
  bool needed_or_doom(FileId id);

  Fd directory_;
  std::mutex removal_;  // Held across system calls, unlike the next.
  std::mutex mutex_;
  std::unordered_map<FileId, uint32_t> pins_;
  std::unordered_map<FileId, FilePtr> orphans_;  // Null for one that has its name.
  bool in_grace_ = true;
  std::atomic<FileId> doomed_ = FileId::kNone;
};

}  // namespace rdmafs::fs
