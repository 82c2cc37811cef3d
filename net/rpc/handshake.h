#pragma once

#include <functional>
#include <string>

#include "net/rpc/key.h"
#include "net/rpc/rpc.h"

// The first exchanges on a TCP link: agree on a version and on encryption, start encrypting if so
// agreed, then prove the key both ways.

namespace rdmafs {

/// The versions of the protocol that this release speaks.
constexpr uint32_t kOldestProtocol = 1;
constexpr uint32_t kNewestProtocol = 1;

/// How long either side waits for the whole handshake.
constexpr Duration kHandshakeLimit = 4s;

struct Hello {
  static constexpr uint16_t kId = 1;
  /// Bits of `features`. A brick replies with kMustEncrypt if either side requires it.
  static constexpr uint64_t kCanEncrypt = 1;
  static constexpr uint64_t kMustEncrypt = 2;

  struct Request {
    uint32_t oldest_version = kOldestProtocol;
    uint32_t newest_version = kNewestProtocol;
    uint64_t features = 0;
    Token nonce{};
    /// The key that the client will prove. Release 1 names none, and has the volume key.
    std::optional<KeyIdentity> key;
    static auto fields(auto& m) {
      return std::tie(m.oldest_version, m.newest_version, m.features, m.nonce, m.key);
    }
  };
  struct Reply {
    uint32_t version = 0;
    uint64_t features = 0;
    Token nonce{};
    static auto fields(auto& m) { return std::tie(m.version, m.features, m.nonce); }
  };
};

/// Carries a KeyExchange's messages, there and back twice. Every later frame is sealed.
struct ExchangeKeys {
  static constexpr uint16_t kId = 4;
  struct Request : Empty {
    Buffer payload;
    static uint32_t reply_capacity() { return 16 << 10; }
  };
  using Reply = Request;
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
  /// The client's id, which it picks and never changes. If the server has a session with this id
  /// and a key with the same rights, the new link joins it.
  Token client{};
  std::string volume;
  /// The highest level of volume that the client's software knows. Release 1 sends none.
  uint32_t level = 1;
  /// As the client gives them, for an administrator to see.
  std::string host;
  std::string version = "0.1.0";
  /// It is not sent. A process that carries on another's session numbers its requests from here.
  uint64_t first_sequence = 0;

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

/// The client's side of the handshake. It replaces `link` with a sealed one if either side requires
/// encryption. Every error names the server, the cause and the remedy.
Task<Result<Welcome>> shake_hands(Loop& loop, LinkPtr& link, Key key, Join join, bool must_encrypt);

/// What the server's side of the handshake has to ask. Each refusal is passed on to the client.
struct Admission {
  bool requires_encryption = false;
  std::function<Result<Key>(const std::optional<KeyIdentity>&)> find_key;
  /// Called only for a peer that has proved that key.
  std::function<Result<Welcome>(const Join&, const KeyIdentity&)> admit;
};

/// The server's side, which may replace `link` likewise.
Task<Result<>> answer_handshake(Loop& loop, LinkPtr& link, Admission admission);

}  // namespace rdmafs
