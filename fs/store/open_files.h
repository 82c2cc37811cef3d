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
///
/// An open and a removal may race. The opener pins first and looks at the file afterwards; the
/// remover, finding no pin, marks the file as doomed in the same step. So either the remover sees
/// the pin and adopts the file, or the opener sees the mark, waits, and finds the file gone.
class OpenFiles : Immovable {
 public:
  /// What is left to do, on a thread that may block, once a file has lost its last user.
  struct Unpinned {
    /// kNone unless it is an orphan to reap.
    FileId orphan{};
    FilePtr to_close;
  };

  explicit OpenFiles(Fd orphans);

  /// Takes stock of the orphans that the last run left. Blocks.
  Result<> load();

  // These never block.
  void pin(FileId id);
  [[nodiscard]] Unpinned unpin(FileId id);
  /// Keeps a descriptor for as long as the file is open. Without one, the kernel may forget a
  /// write-back error before the client's fsync comes.
  void retain(FileId id, const FilePtr& file);
  /// Until this is called, clients may be about to reclaim any file, so all count as open. Returns
  /// the orphans that nobody needs.
  [[nodiscard]] std::vector<FileId> end_grace();
  [[nodiscard]] bool is_orphan(FileId id);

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
  struct Pin {
    uint32_t count = 0;
    FilePtr retained;
  };

  /// Returns whether the file is needed. If not, it is doomed until the removal ends.
  bool needed_or_doom(FileId id);

  Fd directory_;
  std::mutex removal_;  // Held across system calls, unlike the next.
  std::mutex mutex_;
  std::unordered_map<FileId, Pin> pins_;
  size_t retainable_;
  std::unordered_map<FileId, FilePtr> orphans_;  // Null for one that has its name.
  bool in_grace_ = true;
  std::atomic<FileId> doomed_ = FileId::kNone;
};

}  // namespace rdmafs::fs
