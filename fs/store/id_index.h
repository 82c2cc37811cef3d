#pragma once

#include <fcntl.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "fs/types.h"
#include "net/fd.h"
#include "net/immovable.h"

struct MDB_env;
struct MDB_txn;

namespace rdmafs::fs {

/// The local filesystem's own name for an inode, from name_to_handle_at(2). It survives renames
/// and restarts, but not a copy to another disk.
struct DiskHandle {
  /// The handle's type in one byte, then its bytes.
  std::string bytes;
  /// Not stored: it tells a file of the brick's filesystem from one mounted inside the brick.
  int mount = 0;

  static Result<DiskHandle> of(int fd);

  /// Fails with ESTALE if the inode is gone. Use O_PATH until the file's type is known.
  [[nodiscard]] Result<Fd> open(int any_on_filesystem, int flags = O_PATH) const;
};

/// A map from ids to handles, in LMDB. It is only a hint: its users check what it says, and can
/// rebuild it from the tree. It outlasts the process but not a power cut. Any thread may call.
class IdIndex : Immovable {
 public:
  /// Opens the index in the file at `path`, or starts a new one.
  static Result<std::unique_ptr<IdIndex>> open(const std::string& path);

  /// With no environment, it lives in memory alone.
  IdIndex(std::string path, MDB_env* environment)
      : path_(std::move(path)), environment_(environment) {}
  ~IdIndex();

  [[nodiscard]] std::optional<DiskHandle> find(FileId id);

  /// What a full disk refuses is kept in memory, so that files can still be found and deleted.
  /// The file is then incomplete, so it loses its name and the next run builds another.
  void put(FileId id, const DiskHandle& handle);
  void erase(std::span<const FileId> ids);

 private:
  /// Runs `edit`, which returns LMDB's status, in one transaction.
  bool commit(const std::function<int(MDB_txn*)>& edit);

  const std::string path_;
  std::mutex mutex_;
  MDB_env* environment_;
  unsigned table_ = 0;
  MDB_txn* reader_ = nullptr;
  std::unordered_map<FileId, std::string> overflow_;
};

}  // namespace rdmafs::fs
