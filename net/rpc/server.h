#pragma once

#include <functional>
#include <map>
#include <memory>

#include "net/loop/throttle.h"
#include "net/rpc/server_session.h"

namespace rdmafs {

/// Turns incoming links into sessions with a Service.
class Server final : public TicketRegistry {
 public:
  /// Each session costs about 10 KiB and a descriptor, besides its RDMA link and its requests.
  static constexpr size_t kMaxSessions = 8192;
  /// The limit on connections that have not proved the key yet. Past it, the oldest is closed.
  static constexpr size_t kMaxUnauthenticated = 512;

  /// For Config::rdma_addresses while the options forbid RDMA.
  static Task<Result<std::vector<RdmaAddress>>> tcp_only();

  struct Config {
    Duration lease = 30s;
    /// Where clients can dial RDMA at the moment, or why they cannot.
    std::function<Task<Result<std::vector<RdmaAddress>>>()> rdma_addresses = tcp_only;
  };

  Server(Loop& loop, Service& service, Config config);

  /// Takes a new TCP link, and runs the handshake on it.
  void accept(LinkPtr link);

  /// Refuses new work, and waits until the running requests have been answered. The service is
  /// not told that the clients depart, since they will reclaim their state from the next server.
  Task<> stop();

  [[nodiscard]] size_t session_count() const { return sessions_.size(); }

  [[nodiscard]] bool is_valid(const Token& ticket) const override;
  void redeem(const Token& ticket, LinkPtr link) override;

 private:
  struct Client {
    std::shared_ptr<ServerSession> session;
    Token ticket{};
    /// That the ticket is for.
    uint8_t rail = 0;
  };

  Task<> authenticate(LinkPtr link);
  /// Sets the id in `join` to that of the session.
  Result<Welcome> admit(Join& join, const KeyIdentity& key, const Link& link);
  Task<> host(Token client, std::shared_ptr<ServerSession> session);
  Task<RdmaOffer> make_offer(Token client, uint8_t rail);

  Loop& loop_;
  Service& service_;
  const Config config_;

  std::map<Token, Client> sessions_;           // By client.
  std::map<Token, Token> tickets_;             // To client.
  std::map<uint64_t, Link*> unauthenticated_;  // By order of arrival.
  uint64_t arrivals_ = 0;
  Throttle refusal_log_{1s};  // Anybody who can reach the port can cause a refusal.
  bool stopping_ = false;
  Scope tasks_;
};

}  // namespace rdmafs
