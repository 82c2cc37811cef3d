#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "fs/protocol/name_rpcs.h"
#include "fs/store/disk/local_file.h"
#include "fs/store/format/brick_directory.h"
#include "fs/store/ids/id_mutexes.h"
#include "net/base/immovable.h"

namespace rdmafs::fs {

/// Counts the clients' opens of each file, as *pins*, and keeps the *orphans*: files that have lost
/// their last name but cannot be deleted yet. An orphan has a name in .rdmafs/orphans, so it
/// survives a restart. Any thread may call.
///
/// An open and a removal may race. The opener pins first, and then waits for the file's mutex,
/// which the remover holds throughout. So either the remover sees the pin and keeps an orphan, or
/// the opener finds the file gone.
class OpenFiles : Immovable {
 public:
  OpenFiles(const BrickDirectory& brick, LocalFile orphans);

  /// Takes stock of the orphans that the last run left. Blocks.
  Result<> load();

  // These never block.
  void pin(FileId id);
  /// Returns the descriptor that was retained, if this was the last user. Closing it may block.
  [[nodiscard]] FilePtr unpin(FileId id);
  /// Keeps a descriptor for as long as the file is open. Without one, the kernel may forget a
  /// write-back error before the client's fsync comes.
  void retain(FileId id, const FilePtr& file);
  /// In a grace period clients may be about to reclaim any file, so all count as open.
  void set_grace(bool in_grace);
  [[nodiscard]] bool is_orphan(FileId id);
  [[nodiscard]] bool is_needed(FileId id);
  [[nodiscard]] std::vector<FileId> orphans();

  /// Runs `remove`, which takes one name from the file. If that is its last, the file becomes an
  /// orphan if it is open, has objects to delete, or would take long to free.
  /// Blocks.
  Result<> unlink(FileId id, const FilePtr& file, OrphanPolicy orphan_policy,
                  const std::function<Result<>()>& remove);
  /// Makes the file an orphan, whatever names it has. Blocks.
  Result<> adopt(FileId id, const LocalFile& file);
  /// Deletes the orphan, and returns its last descriptor, if it is one. Blocks.
  FilePtr delete_orphan(FileId id);
  /// Tries again to remove the *strays*: names in .rdmafs/orphans that an error has left behind.
  /// Blocks.
  Result<> remove_strays();
  /// After pin(): waits out a removal that had already found the file unused. Blocks.
  void await_removal(FileId id);

  /// The orphan, if it had to be held by descriptor because the disk had no room for its name.
  [[nodiscard]] FilePtr held(FileId id);

 private:
  struct Pin {
    uint32_t count = 0;
    FilePtr retained;
  };

  // These two need the file's mutex in `removing_`.
  Result<> remove_name(FileId id);
  Result<> remove_stray(FileId id);
  [[nodiscard]] bool is_slow_to_free(FileId id, const LocalFile& file, uint64_t blocks) const;

  const BrickDirectory& brick_;
  LocalFile directory_;
  IdMutexes removing_;  // Held across system calls, unlike `mutex_`.
  std::mutex mutex_;
  std::set<FileId> strays_;
  std::unordered_map<FileId, Pin> pins_;
  size_t retainable_;
  std::unordered_map<FileId, FilePtr> orphans_;  // Null for one that has its name.
  bool in_grace_ = true;
};

}  // namespace rdmafs::fs
