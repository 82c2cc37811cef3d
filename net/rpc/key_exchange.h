#pragma once

#include <memory>
#include <string>

#include "net/base/result.h"
#include "net/link/sealed_link.h"

struct ssl_st;

namespace rdmafs {

/// One end of a TLS 1.3 handshake with a pre-shared key and an ephemeral X25519 exchange. Its only
/// product is a fresh secret for seal(). It does no I/O: the caller carries its messages.
class KeyExchange : Immovable {
 public:
  KeyExchange(const Secret& pre_shared_key, LinkEnd end);

  /// Takes what the peer has sent, which at the client's first step is nothing. Returns what to
  /// send. It fails with EACCES, for a peer with another key as for a changed message.
  Result<std::string> step(std::string_view received);

  /// Empty until the handshake is complete.
  [[nodiscard]] std::optional<Secret> secret() const;

 private:
  struct Free {
    void operator()(ssl_st* connection) const;
  };

  Secret pre_shared_key_;
  std::unique_ptr<ssl_st, Free> connection_;
};

}  // namespace rdmafs
