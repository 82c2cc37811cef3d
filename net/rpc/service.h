#pragma once

#include <string>

#include "net/rpc/handshake.h"
#include "net/rpc/rpc.h"

namespace rdmafs {

/// What a session knows of its client.
struct SessionReport {
  std::string host;
  std::string version;
  /// Whether its last request came over RDMA.
  bool uses_rdma = false;
  uint64_t requests = 0;
  /// The payloads of its replies, and of its requests.
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  /// All its links are, or none.
  bool is_encrypted = false;
  /// Whether it asked for a volume by name, as clients do and bricks do not. It is not sent.
  bool has_named_volume = false;

  static auto fields(auto& m) {
    return std::tie(m.host, m.version, m.uses_rdma, m.requests, m.read_bytes, m.written_bytes,
                    m.is_encrypted);
  }
};

/// A client, as a Service sees it. It lives until Service::depart() has returned.
class Peer : Immovable {
 public:
  virtual ~Peer() = default;

  [[nodiscard]] virtual const Token& id() const = 0;
  /// The highest volume level that the client's software knows.
  [[nodiscard]] virtual uint32_t level() const = 0;
  [[nodiscard]] virtual const Address& address() const = 0;

  /// The key that it has proved on all its links.
  [[nodiscard]] virtual const KeyIdentity& key() const = 0;
  [[nodiscard]] virtual const SessionReport& report() const = 0;

  /// Closes its links, and drops the requests that have not begun. The session stays, for a client
  /// that can pass the handshake again.
  virtual void disconnect() = 0;

  /// Closes its links and takes no more requests. Service::depart() follows, but not before `quiet`
  /// has passed. The client may then begin a new session.
  virtual void evict(Duration quiet) = 0;

  /// Whether the session is waiting for its last requests to finish.
  [[nodiscard]] virtual bool ending() const = 0;

  /// Sends a notice. It may be lost, or arrive twice.
  virtual void notify(Frame notice) = 0;

  /// Memory for the payload of the reply in this slot, which its link may be able to send without
  /// a copy.
  virtual Buffer allocate(uint16_t slot, size_t size) = 0;
};

/// The application behind a Server: it admits clients and runs their requests.
class Service : Immovable {
 public:
  virtual ~Service() = default;

  struct Greeted {
    /// The id of its session. Keys with different rights never lead to the same one.
    Token client{};
    std::string greeting;
  };

  /// The key that a client is to prove, if it has named this one.
  [[nodiscard]] virtual Result<Key> find_key(const std::optional<KeyIdentity>& named) const = 0;
  [[nodiscard]] virtual bool requires_encryption() const = 0;
  /// Decides whether a client that has proved this key may join, and what to tell it.
  virtual Result<Greeted> greet(const Join& join, const KeyIdentity& key) = 0;

  /// The client has a new TCP link, and may have missed notices since its greeting.
  virtual void attached(Peer& /*peer*/) {}

  /// The client has sent a notice that is not the session's own. It may have arrived twice.
  virtual void notice(Peer& /*peer*/, const Frame& /*frame*/) {}

  /// Runs a request, whose payload has all arrived. It is cancelled only with the Server.
  virtual Task<Result<Packed>> serve(Peer& peer, PackedRequest request) = 0;

  /// Whether a resent request may simply run again. Otherwise its reply goes into the ReplyCache.
  [[nodiscard]] virtual bool is_repeatable(uint16_t rpc) const = 0;

  /// The client has said goodbye or outlasted its lease, and none of its requests is running.
  virtual Task<> depart(Peer& peer) = 0;
};

}  // namespace rdmafs
