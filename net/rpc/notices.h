#pragma once

#include <string>
#include <vector>

#include "net/rpc/rpc.h"

// The one-way messages that manage a session and its links. Ids are on the wire: never renumber.

namespace rdmafs {

/// From the client, answered by a Pong on the same link.
struct Ping : Empty {
  static constexpr uint16_t kId = 1;
};

struct Pong : Empty {
  static constexpr uint16_t kId = 2;
};

/// From the client: end the session now, rather than after its lease.
struct Goodbye : Empty {
  static constexpr uint16_t kId = 3;
};

/// The RDMA links that one session can have. Each is a *rail*, and has a number below this.
constexpr size_t kMaxRails = 8;

/// From the client, over TCP: asks for an RdmaOffer. It also says that any earlier RDMA link on
/// that rail is finished.
struct RdmaWanted {
  static constexpr uint16_t kId = 4;
  uint64_t number = 0;
  uint8_t rail = 0;
  static auto fields(auto& m) { return std::tie(m.number, m.rail); }
};

/// The answer to RdmaWanted: where to dial and a ticket for one connection, or else why not.
struct RdmaOffer {
  static constexpr uint16_t kId = 5;
  static constexpr size_t kMaxAddresses = 16;
  uint64_t number = 0;
  Token ticket{};
  std::vector<Address> addresses;
  std::string refusal;
  /// One for each address. A server that sends none has only rail 0.
  std::vector<RdmaPort> ports;
  /// Never sent: each side has it from Link::secret_for().
  std::optional<Secret> secret;
  static auto fields(auto& m) {
    return std::tie(m.number, m.ticket, m.addresses, m.refusal, m.ports);
  }
};

/// From the server: send no new request, so that none is left in doubt when it has gone.
struct Stopping : Empty {
  static constexpr uint16_t kId = 6;
};

/// From the server: a request on this link did not match its checksum, and was dropped. The client
/// closes the link, and so sends the request again.
struct Damaged : Empty {
  static constexpr uint16_t kId = 7;
};

/// Fails with the server's reason if the offer has no address.
Result<RdmaOffer> check_offer(RdmaOffer offer);
/// The error for an offer that does not come.
Failure no_offer();

/// Sends Goodbye, and gives it a moment to leave. Nobody else may be reading the link.
Task<> say_goodbye(Loop& loop, Link& link);

}  // namespace rdmafs
