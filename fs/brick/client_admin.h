#pragma once

#include "fs/brick/access/access_control.h"
#include "fs/brick/client_registry.h"
#include "fs/brick/handle_table.h"
#include "fs/brick/lock_table.h"

namespace rdmafs::fs {

/// What an administrator sees of a serving brick's clients, and can do to them: it logs who comes
/// and goes, lists them, and evicts one.
class ClientAdmin : Immovable {
 public:
  /// `peers` are the brick's sessions.
  ClientAdmin(Loop& loop, const std::vector<Peer*>& peers, const AccessControl& access,
              ClientRegistry& registry, const HandleTable& handles, const LockTable& locks)
      : loop_(loop),
        peers_(peers),
        access_(access),
        registry_(registry),
        handles_(handles),
        locks_(locks),
        left_(loop) {}

  /// Call when the client has reclaimed what it held.
  void note_joined(const Peer& peer);
  /// Call once all that it held is free.
  void note_left(const Peer& peer);
  /// Evictions fail from now on.
  void close();

  [[nodiscard]] Bytes list(const ListClients::Request& request) const;
  Task<Result<>> evict(Token client);

 private:
  [[nodiscard]] std::string describe_client(const Peer& peer) const;
  [[nodiscard]] Peer* find(const Token& client) const;

  Loop& loop_;
  const std::vector<Peer*>& peers_;
  const AccessControl& access_;
  ClientRegistry& registry_;
  const HandleTable& handles_;
  const LockTable& locks_;
  std::set<Token> joined_;
  std::set<Token> leaving_;
  bool is_closed_ = false;
  Condition left_;
};

}  // namespace rdmafs::fs
