#pragma once

#include <set>

#include "fs/store/brick_directory.h"
#include "net/scope.h"

namespace rdmafs::fs {

/// The clients that may hold locks or open files, kept in .rdmafs/clients, and the grace period
/// after a restart in which they take those back. It ends when all of them have, or after a lease.
class Roster : Immovable {
 public:
  /// Reads the directory, blocking.
  static Result<std::unique_ptr<Roster>> open(Loop& loop, const BrickDirectory& directory);

  Roster(Loop& loop, Fd directory, std::set<Token> known);

  /// Returns when the grace period is over.
  Task<> hold_grace(Duration lease);

  [[nodiscard]] bool in_grace() const { return in_grace_; }

  /// Whether nobody else can have been given this client's locks since it held them.
  [[nodiscard]] bool may_reclaim(const Token& client) const { return awaited_.contains(client); }

  /// The client has reclaimed all that it had. From now on it is waited for after a restart.
  Task<> enrol(Token client);

  /// Call before freeing a client's locks, so that it cannot reclaim them after a restart.
  Task<> strike(Token client);

 private:
  void stop_awaiting(const Token& client);
  Task<> erase_record(Token client);

  Loop& loop_;
  Fd directory_;
  std::set<Token> awaited_;
  bool in_grace_ = true;
  bool erasing_the_absent_ = false;
  Condition changed_;
};

}  // namespace rdmafs::fs
