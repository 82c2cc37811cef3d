#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "fs/protocol/lock_set.h"
#include "fs/protocol/rpcs.h"
#include "net/rpc/service.h"

namespace rdmafs::fs {

/// Every lock on a brick, and who is waiting to hear that one was freed.
class LockTable {
 public:
  /// Each request looks at all of a file's locks, which is what bounds them.
  static constexpr size_t kMaxLocksPerFile = 4096;
  /// Counts the files on which a client holds or awaits a lock.
  static constexpr size_t kMaxFilesPerClient = 65536;

  /// Fails with ENOLCK past a limit.
  Result<Lock::Reply> handle(Peer& peer, const Lock::Request& request);

  /// Returns whether the peer held or awaited any.
  bool drop(Peer& peer);
  /// Whether the client has this lock, or one that takes it in.
  [[nodiscard]] bool is_held(const Peer& peer, FileId file, const FileLock& lock) const;
  /// Of the locks that are held, by client.
  [[nodiscard]] std::map<Token, size_t> counts() const;

 private:
  struct Locked {
    LockSet locks;
    /// In the order of their asking.
    std::vector<Peer*> waiting;
  };

  void wake_and_tidy(FileId id, Peer& actor);

  std::unordered_map<FileId, Locked> files_;
  std::map<Peer*, std::set<FileId>> involved_;
};

}  // namespace rdmafs::fs
