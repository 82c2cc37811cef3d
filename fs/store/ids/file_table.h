#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "fs/store/disk/id_index.h"
#include "fs/store/format/brick_directory.h"
#include "fs/store/format/superblock.h"
#include "fs/store/ids/file_cache.h"
#include "fs/store/ids/id_labels.h"
#include "fs/store/ids/id_mutexes.h"
#include "fs/store/ids/inode_info_cache.h"
#include "fs/store/ids/intents.h"
#include "fs/store/open_files.h"
#include "fs/store/unsynced_files.h"

namespace rdmafs::fs {

/// A local file together with its id.
struct File {
  FileId id{};
  FilePtr local;

  const LocalFile* operator->() const { return local.get(); }
};

/// Gives files their ids, and finds them again by id. This is the only way from a request to a
/// descriptor, and it leads only to files that were once found by name inside the brick.
///
/// Any thread may call. Calls block unless they say otherwise.
class FileTable : Immovable {
 public:
  FileTable(const BrickDirectory& directory, Superblock& superblock, OpenFiles& open_files,
            const Log& log);

  /// Opens the index, rebuilds it if it cannot be trusted, and finishes creations that a crash
  /// cut short. Begins the superblock's run.
  Result<> load();

  /// Opens a file for I/O. Fails with ESTALE for an id that no file has.
  Result<File> open(FileId id);

  /// Like open(), if that takes no system call. Never blocks.
  std::optional<File> cached(FileId id);

  /// What a message calls a file that was just in use. Never blocks.
  std::string name_of(FileId id);

  /// Finds the file that has this name, without opening it for I/O. A file that is seen for the
  /// first time, or is a copy of another, gets a new id.
  Result<File> find(const File& directory, const std::string& name);

  /// Whether the index leads from the id to this file.
  bool is_indexed(FileId id, const LocalFile& file);

  /// Runs `make`, which creates a file under a name that is free, and gives that file the id. Not
  /// even a crash lets anybody see it with another.
  Result<File> create(const File& directory, const std::string& name, FileId id,
                      const std::function<Result<LocalFile>()>& make);

  /// Drops a file that is gone. A small one is left for dispose() to free, so that no request
  /// waits.
  void forget(const File& file);
  void dispose();
  [[nodiscard]] bool has_disposals() const { return !gone_is_empty_; }

  /// Fails with ESTALE if the file is gone.
  Result<Attributes> attributes(const File& file);

  /// Returns an entry's attributes if the InodeInfoCache and one stat suffice for them.
  std::optional<Attributes> recall(const File& directory, const LocalEntry& entry);

  /// Like attributes(), for a caller who has just changed the file.
  Result<Attributes> changed(const File& file);

  /// Whether no change to the file has been counted since these attributes. Never blocks.
  bool is_current(const Attributes& file) {
    return file.change == superblock_.first_change() + counter(file.id);
  }

  /// Counts a change whose attributes nobody needs, such as one that failed half-way.
  uint64_t count_change(FileId id) {
    unsynced_.note_change();
    return ++counter(id);
  }

  IdLabels& labels() { return labels_; }
  UnsyncedFiles& unsynced() { return unsynced_; }

  /// See FileCache::sweep().
  void close_idle() { cache_.sweep(); }

 private:
  Result<> check_labels_were_kept();
  Result<> open_index();
  Result<> finish_creation(const Intent& intent);

  [[nodiscard]] Result<LocalFile> open_object(FileId id) const;
  Result<LocalFile> open_indexed(FileId id);
  [[nodiscard]] bool lies_inside(const LocalFile& directory) const;
  Result<FileId> identify(const File& directory, const LocalFile& file);
  Result<FileId> read_id_in(FileId directory, const LocalFile& file);
  Result<FileId> settle_identity(FileId directory, const LocalFile& file, const DiskHandle& handle);
  [[nodiscard]] GroupIndex home_inside(FileId directory) const {
    return directory_.is_junction(directory) ? 0 : home_of(directory);
  }
  Result<> label(const LocalFile& file, FileId id);

  /// What was last learnt of the file, if it has not changed since.
  std::optional<InodeInfoCache::Info> cached_info(const struct stat& status);
  Result<Attributes> describe(const File& file, uint64_t change);
  std::atomic<uint64_t>& counter(FileId id) { return changes_[number(id) % changes_.size()]; }

  const BrickDirectory& directory_;
  Superblock& superblock_;
  OpenFiles& open_files_;
  const Log& log_;

  int mount_ = 0;
  std::string private_handle_;
  std::unique_ptr<IdIndex> index_;
  IdLabels labels_;
  UnsyncedFiles unsynced_;
  FileCache cache_;
  InodeInfoCache inode_info_;
  /// Changes in this run. Files share counters, which at worst costs a client its cache.
  std::vector<std::atomic<uint64_t>> changes_;

  std::mutex disposing_;
  std::vector<File> gone_;
  std::atomic<bool> gone_is_empty_ = true;

  /// By directory. It is held while a new file there has no id yet, or is not in the index.
  IdMutexes creating_;
  Intents intents_;
  /// Held while a file that was found is given its id. It is taken after `creating_`.
  std::mutex labelling_;
};

}  // namespace rdmafs::fs
