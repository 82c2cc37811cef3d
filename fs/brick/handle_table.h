#pragma once

#include <functional>
#include <map>
#include <set>

#include "fs/store/store.h"
#include "net/rpc/service.h"

namespace rdmafs::fs {

/// Which client has which file open. Nothing here blocks.
class HandleTable : Immovable {
 public:
  /// Files in `deleting` cannot be opened. `closed` is called for each orphan that a client closes.
  HandleTable(Store& store, const std::set<FileId>& deleting, std::function<void(FileId)> closed)
      : store_(store), deleting_(deleting), closed_(std::move(closed)) {}
  ~HandleTable();

  /// These two do nothing for handle 0.
  Result<> open(const Peer& peer, Handle handle, FileId file);
  [[nodiscard]] bool has_open(const Peer& peer, FileId file) const;
  void release(const Peer& peer, Handle handle);
  void drop(const Peer& peer);
  [[nodiscard]] size_t count(const Peer& peer) const {
    return handles_.contains(&peer) ? handles_.at(&peer).size() : 0;
  }

  /// In between these two, the file counts as open.
  void pin(FileId file) { store_.open_files.pin(file); }
  void unpin(FileId file);

 private:
  Store& store_;
  const std::set<FileId>& deleting_;
  const std::function<void(FileId)> closed_;
  std::map<const Peer*, std::unordered_map<Handle, FileId>> handles_;
};

}  // namespace rdmafs::fs
