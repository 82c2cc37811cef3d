#pragma once

#include <functional>
#include <map>
#include <memory>

#include "net/server_session.h"
#include "net/throttle.h"

namespace rdmafs {

/// Turns incoming links into sessions with a Service.
class Server final : public TicketOffice {
 public:
  /// Each session costs about 10 KiB and a descriptor, besides its RDMA link and its requests.
  static constexpr size_t kMaxSessions = 8192;
  /// Connections that have not proved the key yet. Past this, the oldest makes room.
  static constexpr size_t kMaxStrangers = 512;

  struct Config {
    Duration lease = 30s;
    /// Where clients can dial RDMA at the moment, or why they cannot.
    std::function<Result<std::vector<Address>>()> rdma_addresses;
  };

  Server(Loop& loop, Service& service, Key key, Config config);

  /// Takes a TCP link that nobody has spoken on.
  void accept(LinkPtr link);

  /// Refuses new work, and waits until the running requests have been answered. Clients do not
  /// depart: they will want their state back from the next server.
  Task<> stop();

  [[nodiscard]] size_t session_count() const { return sessions_.size(); }

  [[nodiscard]] bool is_valid(const Token& ticket) const override;
  void redeem(const Token& ticket, LinkPtr link) override;

 private:
  struct Client {
    std::shared_ptr<ServerSession> session;
    Token ticket{};
  };

  Task<> vet(LinkPtr link);
  Result<Welcome> admit(const Join& join);
  Task<> host(Token client, std::shared_ptr<ServerSession> session);
  RdmaOffer make_offer(const Token& client);

  Loop& loop_;
  Service& service_;
  const Key key_;
  const Config config_;

  std::map<Token, Client> sessions_;     // By client.
  std::map<Token, Token> tickets_;       // To client.
  std::map<uint64_t, Link*> strangers_;  // By order of arrival.
  uint64_t arrivals_ = 0;
  Throttle refusal_log_{1s};  // Anybody who can reach the port can cause a refusal.
  bool stopping_ = false;
  Scope tasks_;
};

}  // namespace rdmafs
