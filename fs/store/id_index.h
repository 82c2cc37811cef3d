#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "fs/store/disk_handle.h"
#include "fs/types.h"
#include "net/immovable.h"

struct MDB_env;
struct MDB_txn;

namespace rdmafs::fs {

/// A map from ids to handles, in LMDB. It is only a hint: its users check what it says, and can
/// rebuild it from the tree. It outlasts the process but not a power cut. Any thread may call.
class IdIndex : Immovable {
 public:
  /// Opens the index in the file at `path`, or starts a new one. Fails with EBADMSG if the file is
  /// no index, or has been cut short.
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
