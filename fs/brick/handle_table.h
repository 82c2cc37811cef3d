#pragma once

#include <functional>
#include <map>
#include <set>

#include "fs/store/store.h"
#include "net/service.h"

namespace rdmafs::fs {

/// Which client has which file open. Nothing here blocks.
class HandleTable : Immovable {
 public:
  static constexpr size_t kMaxHandlesPerClient = 1 << 18;

  /// Files in `condemned` cannot be opened. `closed` hears of each orphan that a client lets go.
  HandleTable(Store& store, const std::set<FileId>& condemned, std::function<void(FileId)> closed)
      : store_(store), condemned_(condemned), closed_(std::move(closed)) {}
  ~HandleTable();

  /// Handle 0 stands for none in both.
  Result<> open(const Peer& peer, Handle handle, FileId file);
  void release(const Peer& peer, Handle handle);
  void drop(const Peer& peer);

 private:
  void unpin(FileId file);

  Store& store_;
  const std::set<FileId>& condemned_;
  const std::function<void(FileId)> closed_;
  std::map<const Peer*, std::unordered_map<Handle, FileId>> handles_;
};

}  // namespace rdmafs::fs
