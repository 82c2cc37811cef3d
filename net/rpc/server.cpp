#include "net/rpc/server.h"

#include <algorithm>

namespace rdmafs {
namespace {

/// Time for a last frame to arrive before its link is closed.
constexpr Duration kLinger = 50ms;

}  // namespace

Server::Server(Loop& loop, Service& service, Config config)
    : loop_(loop), service_(service), config_(std::move(config)), tasks_(loop) {}

void Server::accept(LinkPtr link) {
  if (stopping_) return;
  if (unauthenticated_.size() >= kMaxUnauthenticated) {
    const auto oldest = unauthenticated_.extract(unauthenticated_.begin());
    oldest.mapped()->abort({EUSERS, "too many connections are waiting to prove the key"});
  }
  tasks_.spawn(authenticate(std::move(link)));
}

Task<> Server::authenticate(LinkPtr link) {
  const uint64_t arrival = arrivals_++;
  unauthenticated_[arrival] = link.get();
  Join join;
  KeyIdentity key;
  const Admission admission{service_.requires_encryption(),
                            std::bind_front(&Service::find_key, &service_),
                            [&](const Join& asked, const KeyIdentity& proved) {
                              join = asked;
                              key = proved;
                              return admit(join, key, *link);
                            }};
  auto handshake = answer_handshake(loop_, link, admission);
  const auto admitted = co_await within(loop_, kHandshakeLimit, std::move(handshake));
  if (admitted && *admitted) {
    const auto found = sessions_.find(join.client);
    if (found != sessions_.end()) found->second.session->attach_tcp(std::move(link), key);
  } else {
    ++loop_.stats().refused_connections;
    if (refusal_log_.admit(loop_.now())) {
      loop_.log().warn("refused {}: {}", link->peer().text(),
                       admitted ? admitted->error().text() : "it did not prove the key");
    }
    co_await sleep_for(loop_, kLinger);
  }
  unauthenticated_.erase(arrival);
}

Result<Welcome> Server::admit(Join& join, const KeyIdentity& key, const Link& link) {
  if (service_.requires_encryption() && !link.is_encrypted())
    return fail(EAGAIN, "it has just begun to require encryption; try again");
  auto greeted = service_.greet(join, key);
  if (!greeted) return propagate(greeted);
  join.client = greeted->client;
  if (stopping_) return fail(ESHUTDOWN, "it is stopping; start it again");
  if (!sessions_.contains(join.client)) {
    if (sessions_.size() >= kMaxSessions) {
      return fail(EUSERS, "it has its limit of {} clients; unmount some", kMaxSessions);
    }
    const auto session = std::make_shared<ServerSession>(
        loop_, service_, join, config_.lease,
        [this, client = join.client](uint8_t rail) { return make_offer(client, rail); });
    sessions_[join.client].session = session;
    tasks_.spawn(host(join.client, session));
  }
  ServerSession& session = *sessions_[join.client].session;
  session.note_software(join);
  if (session.ending()) return fail(EAGAIN, "it is still closing this client's last session; wait");
  return Welcome{session.token(), static_cast<uint32_t>(config_.lease / 1ms),
                 std::move(greeted->greeting)};
}

Task<> Server::host(Token client, std::shared_ptr<ServerSession> session) {
  co_await session->run();
  tickets_.erase(sessions_[client].ticket);
  sessions_.erase(client);
}

Task<Result<std::vector<RdmaAddress>>> Server::tcp_only() {
  co_return fail(ENODEV, "it runs with transport=tcp; remove that option");
}

Task<RdmaOffer> Server::make_offer(Token client, uint8_t rail) {
  auto found = co_await config_.rdma_addresses();
  RdmaOffer offer;
  if (!found) {
    offer.refusal = found.error().text().substr(0, kMaxHeadBytes / 2);
    co_return offer;
  }
  while (found->size() > RdmaOffer::kMaxAddresses) {
    const auto speed = [](const RdmaAddress& each) { return each.port.speed_mbit; };
    found->erase(std::ranges::min_element(*found, {}, speed));
  }
  for (RdmaAddress& each : *found) {
    offer.addresses.push_back(std::move(each.address));
    offer.ports.push_back(std::move(each.port));
  }
  Client& asking = sessions_[client];
  tickets_.erase(asking.ticket);
  offer.ticket = asking.ticket = loop_.token();
  asking.rail = rail;
  tickets_[offer.ticket] = client;
  co_return offer;
}

bool Server::is_valid(const Token& ticket) const { return !stopping_ && tickets_.contains(ticket); }

void Server::redeem(const Token& ticket, LinkPtr link) {
  if (const auto entry = tickets_.extract(ticket)) {
    const Client& client = sessions_[entry.mapped()];
    client.session->attach_rdma(client.rail, std::move(link));
  }
}

Task<> Server::stop() {
  stopping_ = true;
  std::vector<std::shared_ptr<ServerSession>> sessions;
  sessions.reserve(sessions_.size());
  for (const auto& entry : sessions_) sessions.push_back(entry.second.session);
  for (const auto& session : sessions) session->notify(notice_frame(Stopping{}));
  co_await sleep_for(loop_, kLinger);
  for (const auto& session : sessions) co_await session->drain();
  co_await sleep_for(loop_, kLinger);
  tasks_.cancel();
  unauthenticated_.clear();
  tickets_.clear();
  sessions_.clear();
}

}  // namespace rdmafs
