#include "fs/brick/client_admin.h"

#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

/// A client that has been cut off may trust its delegations for this long.
constexpr Duration kQuietBeforeEviction = with_drift(kDelegationPeriod);
/// For the requests that it has under way.
constexpr Duration kLongestEviction = 30s;

}  // namespace

std::string ClientAdmin::describe_client(const Peer& peer) const {
  const SessionReport& report = peer.report();
  const std::string key = access_.key_name(peer.key());
  return fmt::format("the client {} at {} ({}{}rdmafs {}{}{})", short_name(peer.id()),
                     peer.address().host, printable(report.host), report.host.empty() ? "" : ", ",
                     printable(report.version), key.empty() ? "" : ", key ", key);
}

void ClientAdmin::note_joined(const Peer& peer) {
  if (joined_.insert(peer.id()).second) loop_.log().info("{} has joined", describe_client(peer));
}

void ClientAdmin::note_left(const Peer& peer) {
  if (joined_.erase(peer.id()) != 0) loop_.log().info("{} has left", describe_client(peer));
  if (leaving_.erase(peer.id()) != 0) left_.notify_all();
}

void ClientAdmin::close() {
  is_closed_ = true;
  left_.notify_all();
}

Peer* ClientAdmin::find(const Token& client) const {
  const auto found = std::ranges::find(peers_, client, &Peer::id);
  return found == peers_.end() ? nullptr : *found;
}

Bytes ClientAdmin::list(const ListClients::Request& request) const {
  std::map<Token, ClientEntry> all;
  for (const Token& client : registry_.awaited()) all[client] = {.id = client, .holds_state = true};
  std::map<Token, size_t> locks = locks_.counts();
  for (const Peer* peer : peers_) {
    const Token& id = peer->id();
    const bool holds_state = joined_.contains(id) || registry_.may_reclaim(id);
    all[id] = {id,          peer->address().host,          peer->report(),
               holds_state, handles_.count(*peer),         locks[id],
               peer->key(), access_.key_name(peer->key()), access_.has_given_pass(id)};
  }
  std::vector<ClientEntry> entries;
  for (auto& [id, entry] : all) {
    if (id > request.after && entries.size() < ListClients::kMaxAtOnce)
      entries.push_back(std::move(entry));
  }
  return {{}, Buffer::copy_of(encode(entries))};
}

Task<Result<>> ClientAdmin::evict(Token client) {
  if (find(client) == nullptr && registry_.may_reclaim(client)) {
    rare<"a client is evicted before it is back from a restart">();
    co_await sleep_for(loop_, kQuietBeforeEviction);
  }
  if (is_closed_) co_return fail(kNotServing);
  Peer* peer = find(client);
  if (peer == nullptr) co_return co_await registry_.give_up_on(client);

  loop_.log().warn("evicting {}, as an administrator has asked", describe_client(*peer));
  leaving_.insert(client);
  peer->evict(kQuietBeforeEviction);
  const TimePoint deadline = loop_.now() + kLongestEviction;
  while (leaving_.contains(client) && !is_closed_ && loop_.now() < deadline)
    co_await left_.wait_until(deadline);
  if (is_closed_) co_return fail(kNotServing);
  if (!leaving_.contains(client)) co_return {};
  co_return fail(ETIMEDOUT, "it is cut off, but keeps its locks until its last request has ended");
}

}  // namespace rdmafs::fs
