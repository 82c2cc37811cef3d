#pragma once

#include <map>

#include "fs/cluster/brick_connection.h"

namespace rdmafs::fs {

/// A client's part in a key rotation: it fetches the pass with which the client carries on, and
/// makes that the keyring's next key. See fs/protocol/key_rpcs.h.
class PassFetcher : Immovable {
 public:
  /// For the client whose id comes from `client_secret`.
  PassFetcher(Loop& loop, const Network& network, const Token& client_secret)
      : loop_(loop), network_(network), client_secret_(client_secret), fetches_(loop) {
    network_.requires_encryption = true;
  }

  /// Call whenever the connection may have news. Every brick is asked, so that each can tell the
  /// command that this client is ready, whichever of them restarts.
  void review(const std::shared_ptr<BrickConnection>& brick);
  void stop() { fetches_.cancel(); }

 private:
  /// A brick's next key, and the number of the session in which it said so.
  using Occasion = std::pair<std::optional<Token>, uint64_t>;

  static Occasion occasion_of(const BrickConnection& brick);
  Task<> keep_asking(std::weak_ptr<BrickConnection> brick, Occasion occasion);
  Task<Result<GetPass::Reply>> ask(Member brick);

  Loop& loop_;
  Network network_;
  const Token client_secret_;
  /// By brick.
  std::map<Token, Occasion> last_seen_;
  Scope fetches_;
};

}  // namespace rdmafs::fs
