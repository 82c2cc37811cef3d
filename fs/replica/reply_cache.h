#pragma once

#include <map>
#include <set>

#include "fs/replica/replica_rpcs.h"

namespace rdmafs::fs {

/// The reply to the last change in each slot of each client. Every member keeps it, so that a
/// change which is sent again to a new primary runs once.
class ReplyCache {
 public:
  /// Call for each change, in order.
  void note(const Replay::Request& change);

  [[nodiscard]] std::optional<Packed> find(const Origin& origin) const;
  /// See Reclaim::Reply.
  [[nodiscard]] uint64_t memory_of(const Token& client) const;

  /// One entry for each of these clients.
  [[nodiscard]] std::vector<Rejoin::Client> copy(const std::set<Token>& clients) const;
  void replace(const std::vector<Rejoin::Client>& clients);

 private:
  std::map<Token, Rejoin::Client> clients_;
};

}  // namespace rdmafs::fs
