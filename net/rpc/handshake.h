#pragma once

#include <functional>
#include <string>

#include "net/rpc/key.h"
#include "net/rpc/rpc.h"

// The first two exchanges on a TCP link: agree on a version, then prove the key both ways.

namespace rdmafs {

/// The versions of the protocol that this release speaks.
constexpr uint32_t kOldestProtocol = 1;
constexpr uint32_t kNewestProtocol = 1;

/// How long either side waits for the whole handshake.
constexpr Duration kHandshakeLimit = 4s;

struct Hello {
  static constexpr uint16_t kId = 1;
  struct Request {
    uint32_t oldest_version = kOldestProtocol;
    uint32_t newest_version = kNewestProtocol;
    /// Optional abilities, a bit each. None is defined yet.
    uint64_t features = 0;
    Token nonce{};
    static auto fields(auto& m) {
      return std::tie(m.oldest_version, m.newest_version, m.features, m.nonce);
    }
  };
  struct Reply {
    uint32_t version = 0;
    /// Those that both sides have.
    uint64_t features = 0;
    Token nonce{};
    static auto fields(auto& m) { return std::tie(m.version, m.features, m.nonce); }
  };
};

/// Proves that the sender has the key. The client goes first, so a stranger never sees anything
/// that was made with the key.
struct Prove {
  static constexpr uint16_t kId = 2;
  struct Request {
    Signature signature{};
    Buffer payload;  // A Join; in the reply, a Welcome.
    static uint32_t reply_capacity() { return kMaxPayloadBytes / 2; }
    static auto fields(auto& m) { return std::tie(m.signature); }
  };
  using Reply = Request;
};

/// What a client asks for, once it has proved the key.
struct Join {
  /// The client's id, which it picks and never changes. If the server has a session with this id,
  /// the new link joins it.
  Token client{};
  std::string volume;
  /// The highest level of volume that the client's software knows. Release 1 sends none.
  uint32_t level = 1;
  /// As the client gives them, for an administrator to see.
  std::string host;
  std::string version = "0.1.0";

  static auto fields(auto& m) { return std::tie(m.client, m.volume, m.level, m.host, m.version); }
};

struct Welcome {
  /// Another value than last time means that the server has forgotten all about this client.
  Token session{};
  /// How long the server keeps a silent client's session.
  uint32_t lease_ms = 0;
  /// From the service, for its client.
  std::string greeting;
  static auto fields(auto& m) { return std::tie(m.session, m.lease_ms, m.greeting); }
};

/// The client's side of the handshake. Every error names the server, the cause and the remedy.
Task<Result<Welcome>> shake_hands(Loop& loop, Link& link, const Key& key, Join join);

/// The server's side. `admit` is called only for a peer that has the key, and its answer is passed
/// on. Returns the Join that was admitted.
using Admit = std::function<Result<Welcome>(const Join&)>;
Task<Result<Join>> answer_handshake(Loop& loop, Link& link, const Key& key, Admit admit);

}  // namespace rdmafs
