#include "net/rpc/rails.h"

#include <algorithm>

#include "net/link/sealed_link.h"
#include "net/rpc/probe.h"

namespace rdmafs {
namespace {

/// With the tick and the resend, a call pauses for well under 5 s when RDMA goes quiet.
constexpr Duration kSilenceLimit = 2500ms;
constexpr Duration kOfferLimit = 10s;
/// A link that dies younger than this is flapping, and the pauses between attempts keep growing.
constexpr Duration kStableAfter = 30s;
/// How often to ask for new ports while nothing is known to be missing.
constexpr Duration kSurveyInterval = 30s;

/// Such a failure says only that this address is not the way, so another's is more worth telling.
bool is_wrong_way(int code) {
  return code == ENODEV || code == ENETUNREACH || code == EHOSTUNREACH;
}

std::string_view fallback_reason(int code) {
  if (code == ENODEV || code == ENOENT || code == ENOSYS) return "no_adapter";
  if (code == ENOMEM) return "memory";
  if (code == ETIMEDOUT) return "no_answer";
  if (code == EBUSY) return "busy";
  return is_wrong_way(code) || code == ENETDOWN ? "no_route" : "other";
}

/// The fastest first. Among those of one speed `favourite` leads, and the rest keep their order.
std::vector<RdmaAddress> addresses_in(const RdmaOffer& offer, std::string_view favourite = {}) {
  const auto rank = [&](const RdmaAddress& each) {
    return std::pair(each.port.speed_mbit, each.address.host == favourite);
  };
  std::vector<RdmaAddress> all;
  for (size_t n = 0; n < offer.addresses.size(); ++n) {
    const RdmaAddress next{offer.addresses[n],
                           n < offer.ports.size() ? offer.ports[n] : RdmaPort()};
    all.insert(std::ranges::upper_bound(all, rank(next), std::greater(), rank), next);
  }
  return all;
}

/// Dials one address from an offer and runs every probe on the link, allowing `limit` for each
/// step.
Task<Result<LinkPtr>> dial_and_probe(Loop& loop, Dialer& rdma, Address address, RdmaOffer offer,
                                     Duration limit) {
  auto link = co_await rdma.dial(address, offer.ticket, limit);
  if (!link) co_return link;
  *link = seal(loop, std::move(*link), offer.secret, LinkEnd::kDialled);
  static constexpr std::array kProbes{Probe::kSmallSend, Probe::kLargeRead, Probe::kLargeWrite};
  for (const Probe kind : kProbes) {
    auto passed = co_await probe(loop, **link, kind, limit);
    if (!passed) co_return propagate(passed);
  }
  co_return link;
}

}  // namespace

uint32_t Rails::Ends::speed_mbit() const {
  return peer.name.empty() ? own.speed_mbit : std::min(own.speed_mbit, peer.speed_mbit);
}

Rails::Rails(Loop& loop, Session& session)
    : loop_(loop),
      session_(session),
      backoff_(loop, 1s, 16s),
      changed_(loop),
      carriers_(loop),
      keeper_(loop) {}

void Rails::start(Dialer& dialer, Duration first_limit) {
  dialer_ = &dialer;
  best_total_mbit_ = 0;
  idle_port_reason_.clear();
  backoff_.reset();
  keeper_.spawn(keep_up(first_limit));
}

void Rails::freeze() {
  keeper_.cancel();
  carriers_.cancel();
  last_tcp_pong_.reset();
}

void Rails::stop() {
  freeze();
  for (Rail& rail : rails_) {
    if (rail.link) session_.recall_from(*rail.link);
    rail = {};
  }
  list_links();
}

void Rails::list_links() {
  links_.clear();
  total_mbit_ = 0;
  for (const Rail& rail : rails_) {
    if (!rail.is_up()) continue;
    links_.push_back(rail.link.get());
    total_mbit_ += rail.ends.speed_mbit();
  }
  best_total_mbit_ = std::max(best_total_mbit_, total_mbit_);
}

// ---- Memory

Buffer Rails::allocate(size_t size) {
  for (size_t tried = 1; tried <= links_.size(); ++tried) {
    Link& link = *links_[next_lender_++ % links_.size()];
    if (tried == links_.size() || link.can_lend(size)) return link.allocate(size);
  }
  return Buffer::allocate(size);
}

bool Rails::can_lend(size_t size) {
  return !are_up() || std::ranges::any_of(links_, [&](Link* link) { return link->can_lend(size); });
}

uint64_t Rails::window_bytes() const {
  uint64_t bytes = 0;
  for (const Link* link : links_) bytes += link->rdma_details()->window_bytes;
  return bytes;
}

// ---- Watching

void Rails::note_pong(const Link& link) {
  for (Rail& rail : rails_) {
    if (rail.link.get() == &link) rail.ping_age.reset();
  }
  if (link.is_rdma() || !last_tcp_pong_) return;
  longest_tcp_silence_ = std::max(longest_tcp_silence_, loop_.now() - *last_tcp_pong_);
  last_tcp_pong_ = loop_.now();
}

// A link that loses many packets is never silent, yet holds each call up for many seconds. A ping
// queues behind the same traffic, so its age shows that. A slow link is still better than none.
void Rails::tick(bool wants_ping, bool tcp_can_stand_in) {
  Link* tcp = session_.tcp_link();
  if (last_tcp_pong_ && tcp != nullptr) tcp->send(notice_frame(Ping{}));
  size_t left = links_.size();
  for (Rail& rail : rails_) {
    if (!rail.is_up()) continue;
    const Duration silence = rail.idle.tick(*rail.link);
    if (rail.ping_age) *rail.ping_age += IdleTimer::kTick;
    if (silence >= kSilenceLimit) {
      --left;
      rail.link->abort({ETIMEDOUT,
                        "the RDMA link went silent; check the cables, the ports and the switches "
                        "between the two hosts"});
    } else if (rail.ping_age >= kSilenceLimit && (tcp_can_stand_in || left > 1)) {
      --left;
      rail.link->abort({ETIMEDOUT,
                        "the RDMA link takes seconds to answer; look for lost packets with `rdma "
                        "statistic`, and check the cables and the fabric's flow control"});
    } else if (!rail.ping_age && (wants_ping || silence > 0s)) {
      rail.link->send(notice_frame(Ping{}));
      rail.ping_age = Duration::zero();
    }
  }
}

Task<> Rails::carry(Rail& rail) {
  const TimePoint since = loop_.now();
  std::optional<Error> lost;
  while (!lost) {
    auto frame = co_await rail.link->receive();
    if (frame) {
      session_.handle(*rail.link, std::move(*frame));
    } else {
      lost = frame.error();
    }
  }
  const Address peer = rail.link->peer();
  session_.recall_from(*rail.link);
  const bool was_outpaced = std::exchange(rail, {}).is_outpaced;
  list_links();
  session_.reroute();
  if (was_outpaced) co_return;

  ++losses_;
  ++loop_.stats().fallbacks["link_lost"];
  if (loop_.now() - since >= kStableAfter) backoff_.reset();
  changed_.notify_all();
  are_up() ? note_idle_port(peer, *lost) : session_.rdma_failed(lost->text());
}

void Rails::note_idle_port(const Address& peer, const Error& why) {
  if (std::exchange(idle_port_reason_, why.text()) != idle_port_reason_)
    loop_.log().warn("using RDMA without the path to {}: {}", peer.host, idle_port_reason_);
}

// ---- Dialling

Task<> Rails::keep_up(Duration first_limit) {
  for (Duration limit = first_limit;; limit = kAttemptLimit) {
    while (session_.tcp_link() == nullptr) co_await changed_.wait();
    if (!are_up()) {
      const auto connected = co_await connect_first(limit);
      if (!connected && session_.tcp_link() != nullptr) {
        has_tried_all_ = true;
        ++loop_.stats().fallbacks[fallback_reason(connected.code())];
        session_.rdma_failed(connected.error().text());
      }
    }
    co_await improve();
    co_await pause();
  }
}

// A loss begins the pause anew, which is then the short one.
Task<> Rails::pause() {
  for (bool is_due = false; !is_due;) {
    const bool is_whole = are_up() && total_mbit_ == best_total_mbit_ && idle_port_reason_.empty();
    const TimePoint deadline = loop_.now() + (is_whole ? kSurveyInterval : backoff_.next());
    const uint64_t losses = losses_;
    while (losses_ == losses && loop_.now() < deadline) co_await changed_.wait_until(deadline);
    is_due = losses_ == losses;
  }
}

// Tries each address that the server has, with a fresh ticket each. Among those of one speed, the
// first is the one that worked last time, or else the one that TCP reached.
Task<Result<>> Rails::connect_first(Duration limit) {
  const std::string favourite =
      last_good_host_.empty() ? session_.tcp_link()->peer().host : last_good_host_;
  const auto usable = co_await dialer_->check_host();
  if (!usable) co_return usable;
  std::optional<Error> telling;
  for (size_t index = 0;; ++index) {
    const auto offer = co_await ask_for_offer(0);
    if (!offer) co_return propagate(offer);
    const std::vector<RdmaAddress> all = addresses_in(*offer, favourite);
    const RdmaAddress where = all.at(std::min(index, all.size() - 1));
    const auto connected = co_await connect(0, where, *offer, limit);
    if (connected) {
      last_good_host_ = where.address.host;
      co_return {};
    }
    if (!telling || is_wrong_way(telling->code)) telling = connected.error();
    if (index + 1 >= all.size()) co_return fail(*telling);
    first_trouble_ = telling->text();
  }
}

bool Rails::would_improve(const Ends& ends) const {
  return are_up() && std::ranges::all_of(rails_, [&](const Rail& rail) {
           const Ends& used = rail.ends;
           return !rail.is_up() || ends.speed_mbit() > used.speed_mbit() ||
                  (ends.speed_mbit() == used.speed_mbit() && ends.own.name != used.own.name &&
                   ends.peer.name != used.peer.name);
         });
}

// Empty too if the server has only rail 0, since asking for another would close that.
std::optional<uint8_t> Rails::free_rail() const {
  const auto is_nameless = [](const Rail& rail) {
    return rail.link && rail.ends.peer.name.empty();
  };
  const auto* const found =
      std::ranges::find_if(rails_, [](const Rail& rail) { return !rail.link; });
  if (!are_up() || found == rails_.end() || std::ranges::any_of(rails_, is_nameless)) return {};
  return found - rails_.begin();
}

Task<> Rails::improve() {
  if (!free_rail()) co_return;
  const auto listed = co_await ask_for_offer(*free_rail());
  if (!listed) co_return;
  const std::vector<RdmaAddress> all = addresses_in(*listed);
  bool has_failed = false;
  for (const RdmaAddress& where : all) {
    if (!would_improve({{"", UINT32_MAX}, where.port})) continue;
    const auto own = co_await dialer_->find_port(where.address, kAttemptLimit);
    if (!own && !is_wrong_way(own.code())) {
      note_idle_port(where.address, own.error());
      has_failed = true;
    }
    const auto rail = free_rail();
    if (!own || !rail || !would_improve({*own, where.port})) continue;
    const auto offer = co_await ask_for_offer(*rail);
    if (!offer) co_return;
    const auto connected = co_await connect(*rail, where, *offer, kAttemptLimit);
    if (!connected) note_idle_port(where.address, connected.error());
    has_failed |= !connected;
  }
  if (!has_failed && total_mbit_ == best_total_mbit_) idle_port_reason_.clear();
}

void Rails::take_offer(RdmaOffer offer) {
  if (offer.number == offers_asked_) offer_ = std::move(offer);
  changed_.notify_all();
}

Task<Result<RdmaOffer>> Rails::ask_for_offer(uint8_t rail) {
  const TimePoint deadline = loop_.now() + kOfferLimit;
  offer_.reset();
  if (Link* tcp = session_.tcp_link()) tcp->send(notice_frame(RdmaWanted{++offers_asked_, rail}));
  while (!offer_ && session_.tcp_link() != nullptr && loop_.now() < deadline)
    co_await changed_.wait_until(deadline);
  co_return offer_ ? check_offer(std::move(*offer_)) : no_offer();
}

// TCP is pinged meanwhile. If that is slow too, the fabric is not to blame for a timeout.
Task<Result<>> Rails::connect(uint8_t rail, RdmaAddress where, RdmaOffer offer, Duration limit) {
  last_tcp_pong_ = loop_.now();
  longest_tcp_silence_ = {};
  auto link = co_await dial_and_probe(loop_, *dialer_, where.address, offer, limit);
  const Duration silence = std::max(longest_tcp_silence_, loop_.now() - *last_tcp_pong_);
  last_tcp_pong_.reset();
  if (!link && link.code() == ETIMEDOUT && silence > 2 * IdleTimer::kTick) {
    co_return fail(EBUSY,
                   "RDMA with {} was not set up in time, and TCP was as slow; see whether either "
                   "host is overloaded",
                   where.address.host);
  }
  if (!link) co_return propagate(link);

  const Ends ends{(*link)->rdma_details()->port, where.port};
  for (Rail& other : rails_) {
    if (!other.is_up() || other.ends.speed_mbit() >= ends.speed_mbit()) continue;
    other.is_outpaced = true;
    other.link->abort({ECONNABORTED, "a faster link has replaced it"});
    best_total_mbit_ = 0;
  }
  rails_.at(rail) = {std::move(*link), ends};
  list_links();
  session_.reroute();
  carriers_.spawn(carry(rails_.at(rail)));
  co_return {};
}

}  // namespace rdmafs
