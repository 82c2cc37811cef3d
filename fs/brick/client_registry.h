#pragma once

#include <set>

#include "fs/brick/replicated_store.h"
#include "net/loop/range_lock.h"

namespace rdmafs::fs {

/// The stored list of the clients that may hold locks or open files. As in NFSv4, a restart or a
/// failover is followed by a *grace period*, in which those clients reclaim what they held and no
/// new lock is granted. It ends when all of them are back, or after `lease-timeout`, which is the
/// clients' lease and far longer than the primary's.
class ClientRegistry : Immovable {
 public:
  /// The clients in the stored list.
  struct Known {
    std::set<Token> clients;
    /// Not so if the list was unreadable, or has been restored from a backup.
    bool is_complete = true;
  };

  ClientRegistry(ReplicatedStore& store, const Known& known);

  /// Returns when the grace period is over.
  Task<> hold_grace(Duration lease);
  [[nodiscard]] bool in_grace() const { return in_grace_; }

  /// Whether every client of the last term or run has reclaimed what it held.
  [[nodiscard]] bool are_all_back() const { return knows_all_ && awaited_.empty(); }
  /// Notified when one has.
  Condition& changed() { return changed_; }
  /// Whether the client has reclaimed, and will be waited for after the next restart.
  [[nodiscard]] bool is_on_record(const Token& client) const { return added_.contains(client); }

  /// Whether nobody else can have been given this client's locks since it held them.
  [[nodiscard]] bool may_reclaim(const Token& client) const { return awaited_.contains(client); }

  [[nodiscard]] const std::set<Token>& awaited() const { return awaited_; }
  /// Ends the wait for one client, if there is any. It fails only when the term ends.
  Task<Result<>> give_up_on(Token client);

  /// Call when the client has reclaimed all that it had. It is waited for after the next restart.
  Task<Result<>> add(Token client);
  /// Call before granting a lock. It makes up for an add() that the disk refused, or fails with
  /// ENOLCK.
  Task<Result<>> ensure_recorded(Token client);
  /// Call before freeing a client's locks, so that it cannot reclaim them after a restart. It fails
  /// only when the term ends.
  Task<Result<>> remove(Token client);

 private:
  void stop_awaiting(const Token& client);

  ReplicatedStore& store_;
  Loop& loop_;
  std::set<Token> recorded_;
  std::set<Token> awaited_;
  /// Those whose records have been written in this term, and those whose could not be.
  std::set<Token> added_;
  std::set<Token> unrecorded_;
  bool knows_all_;
  bool in_grace_ = true;
  RangeLock removing_absent_;
  Condition changed_;
};

}  // namespace rdmafs::fs
