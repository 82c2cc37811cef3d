#include "net/rpc/client_session.h"

#include <algorithm>

#include "net/loop/backoff.h"

namespace rdmafs {
namespace {

constexpr Duration kTcpDialLimit = 3s;
constexpr Duration kTcpSilenceLimit = 10s;
constexpr Duration kLongestPingInterval = 2s;

/// A mount waits for the first attempt at RDMA, so that one is short if TCP may stand in. A slow
/// fabric gets more time from the later ones.
constexpr Duration kFirstRdmaLimit = 1500ms;
constexpr Duration kSettleLimit = 2s;

}  // namespace

ClientSession::ClientSession(Loop& loop, Dialer& tcp, Address address, Keyring keys, Join join,
                             Hooks hooks)
    : loop_(loop),
      tcp_dialer_(tcp),
      address_(std::move(address)),
      keys_(std::move(keys)),
      join_(std::move(join)),
      hooks_(std::move(hooks)),
      calls_(loop, [this](Link& link) { drop_damaging(link); }),
      changed_(loop),
      tick_(loop, [this] { tick(); }),
      rails_(loop, *this),
      tcp_task_(loop) {
  calls_.number_from(join_.first_sequence);
}

Task<Result<>> ClientSession::open() {
  auto link = co_await connect_tcp();
  if (!link) co_return propagate(link);
  tcp_task_.spawn(keep_tcp(std::move(*link)));
  tick_.start(IdleTimer::kTick);
  co_return {};
}

void ClientSession::set_policy(LinkPolicy policy) {
  const bool same_dialer = policy_ && policy_->rdma == policy.rdma;
  policy_ = policy;
  calls_.set_checksums(policy.checksums);
  if (!same_dialer || (policy.encryption && !is_encrypted_)) restart_rdma();
  apply_policy_to_tcp();
  reroute();
}

void ClientSession::apply_policy_to_tcp() {
  if (!tcp_ || !policy_) return;
  tcp_->set_compression(policy_->compression);
  if (policy_->encryption && !is_encrypted_)
    tcp_->abort({ECONNABORTED, "encryption has been turned on"});
}

Task<Result<>> ClientSession::settle() {
  const TimePoint deadline = loop_.now() + (policy_->fallback ? kSettleLimit : 60s);
  while (policy_->rdma != nullptr && !rails_.have_settled() && loop_.now() < deadline) {
    co_await changed_.wait_until(deadline);
  }
  settled_ = true;
  if (policy_->rdma == nullptr || rails_.are_up()) co_return {};
  // A mount does not wait for every address, and should be able to say why it uses TCP.
  if (rdma_trouble_.empty()) rdma_trouble_ = rails_.first_trouble();
  if (!policy_->fallback) co_return fail(ENETUNREACH, "fallback is off, and {}", status().reason);
  loop_.log().warn("using TCP for {}: {}", address_.text(), status().reason);
  co_return {};
}

Task<> ClientSession::close() {
  tick_.stop();
  rails_.freeze();
  tcp_task_.cancel();
  Link* link = tcp_ || !rails_.are_up() ? tcp_.get() : rails_.links().front();
  if (link != nullptr) co_await say_goodbye(loop_, *link);
  rails_.stop();
  discard_tcp();
}

// Either link may have failed without our knowing.
void ClientSession::notify(const Frame& notice) {
  if (rails_.are_up()) rails_.links().front()->send(notice);
  if (tcp_) tcp_->send(notice);
}

SessionStatus ClientSession::status() const {
  SessionStatus status{.address = address_,
                       .is_encrypted = is_encrypted_,
                       .failovers = rails_.losses(),
                       .calls_sent = calls_.calls_sent(),
                       .calls_open = calls_.calls_open()};
  if (is_up()) status.link = rails_.are_up() ? LinkInUse::kRdma : LinkInUse::kTcp;
  if (rails_.are_up()) {
    for (const Link* link : rails_.links()) status.rails.push_back(*link->rdma_details());
    status.idle_port_reason = rails_.idle_port_reason();
  } else if (!tcp_) {
    status.reason = tcp_trouble_;
  } else if (policy_ && policy_->rdma != nullptr) {
    status.reason = rdma_trouble_.empty() ? "RDMA has not answered yet; run `rdmafs doctor` on "
                                            "the volume if this lasts"
                                          : rdma_trouble_;
  }
  return status;
}

bool ClientSession::may_use_tcp() const {
  return tcp_ && policy_ && (policy_->rdma == nullptr || policy_->fallback);
}

void ClientSession::reroute() {
  if (rails_.are_up() && !std::exchange(rdma_trouble_, {}).empty() && settled_)
    loop_.log().info("using RDMA for {}", address_.text());
  std::vector<Link*> routes;
  if (is_up()) routes = rails_.are_up() ? rails_.links() : std::vector{tcp_.get()};
  calls_.route_to(std::move(routes));
  changed_.notify_all();
}

void ClientSession::handle(Link& link, Frame frame) {
  if (frame.kind != FrameKind::kNotice) {
    calls_.complete(link, std::move(frame));
  } else if (notice_in<Damaged>(frame)) {
    drop_damaging(link);
  } else if (auto offer = notice_in<RdmaOffer>(frame)) {
    offer->secret = link.secret_for(offer->ticket);
    rails_.take_offer(std::move(*offer));
  } else if (notice_in<Pong>(frame)) {
    rails_.note_pong(link);
  } else if (notice_in<Stopping>(frame)) {
    server_stopping_ = true;
    reroute();
  } else if (hooks_.notice) {
    hooks_.notice(frame);
  }
}

// Its open requests are then sent again, on the other link or on a new one.
void ClientSession::drop_damaging(Link& link) {
  const Error why{EBADMSG, std::string(kDamagedInTransit)};
  ++loop_.stats().damaged_messages;
  loop_.log().warn("on the {} link to {}, {}", link.is_rdma() ? "RDMA" : "TCP", address_.text(),
                   why.message);
  link.abort(why);
}

// Logs each new kind of trouble once. What comes up before settle() returns is left to it.
void ClientSession::report(std::string& last_trouble, std::string trouble) {
  changed_.notify_all();
  if (std::exchange(last_trouble, trouble) == trouble || !settled_) return;
  const char* effect = is_up() ? (rails_.are_up() ? "no standby" : "using TCP") : "waiting";
  loop_.log().warn("{} for {}: {}", effect, address_.text(), trouble);
}

void ClientSession::rdma_failed(std::string trouble) { report(rdma_trouble_, std::move(trouble)); }

void ClientSession::tick() {
  tick_.start(IdleTimer::kTick);
  since_ping_ += IdleTimer::kTick;
  const Duration lease = std::chrono::milliseconds(welcome_->lease_ms);
  const bool ping_due = since_ping_ >= std::min(kLongestPingInterval, lease / 4);
  if (ping_due) since_ping_ = {};

  if (tcp_) {
    if (tcp_idle_.tick(*tcp_) >= kTcpSilenceLimit)
      tcp_->abort({ETIMEDOUT, "it has stopped answering"});
    if (ping_due) tcp_->send(notice_frame(Ping{}));
  }
  rails_.tick(ping_due || calls_.calls_open() > 0, may_use_tcp());
}

// A rotation may have put the next key in force, or an administrator another in the key's file.
Task<Result<LinkPtr>> ClientSession::connect_tcp() {
  const Key first = keys_.current();
  auto link = co_await dial_and_join(first);
  if (link.code() != EACCES) co_return link;
  if (const std::optional<Key> next = keys_.next()) {
    auto with_next = co_await dial_and_join(*next);
    if (with_next) keys_.rotate_to(*next);
    if (with_next.code() != EACCES) co_return with_next;
  }
  if (keys_.current() != first) co_return co_await dial_and_join(keys_.current());
  const auto in_file = co_await keys_.read_file(loop_);
  if (!in_file) co_return link;
  auto with_file = co_await dial_and_join(*in_file);
  if (with_file && *in_file != keys_.from_file()) {
    keys_.take_from_file(*in_file);
    loop_.log().info("{} has a new key, which is used from now on", in_file->path());
  }
  co_return with_file;
}

Task<Result<LinkPtr>> ClientSession::dial_and_join(Key key) {
  const Token no_ticket{};
  auto link = co_await tcp_dialer_.dial(address_, no_ticket, kTcpDialLimit);
  if (!link) co_return propagate(link);
  const bool must_encrypt =
      (policy_ && policy_->encryption) || (hooks_.must_encrypt && hooks_.must_encrypt());
  auto welcome = co_await shake_hands(loop_, *link, key, join_, must_encrypt);
  if (!welcome) co_return propagate(welcome);
  if (hooks_.greeted) {
    if (auto accepted = hooks_.greeted(welcome->greeting); !accepted) co_return propagate(accepted);
  }
  if (welcome_ && welcome_->session != welcome->session) start_over();
  // The server closes the session's other links, which are not like this one.
  if (is_encrypted_ != (*link)->is_encrypted()) restart_rdma();
  is_encrypted_ = (*link)->is_encrypted();
  welcome_ = std::move(*welcome);
  server_stopping_ = false;
  co_return link;
}

// Puts a link to work until it fails, and returns why it did.
Task<Error> ClientSession::carry_tcp(LinkPtr link) {
  tcp_ = std::move(link);
  tcp_idle_ = {};
  tcp_trouble_.clear();
  apply_policy_to_tcp();
  reroute();
  rails_.note_tcp_change();
  while (true) {
    auto frame = co_await tcp_->receive();
    if (!frame) {
      discard_tcp();
      co_return frame.error();
    }
    handle(*tcp_, std::move(*frame));
  }
}

void ClientSession::discard_tcp() {
  if (!tcp_) return;
  calls_.recall_from(tcp_.get());
  tcp_.reset();
  reroute();
  rails_.note_tcp_change();
}

Task<> ClientSession::keep_tcp(LinkPtr link) {
  Backoff backoff(loop_, 20ms, 1s);
  while (true) {
    const TimePoint since = loop_.now();
    const Error lost = co_await carry_tcp(std::move(link));
    report(tcp_trouble_,
           fmt::format("lost the brick at {}: {}; check that it is running and reachable",
                       address_.text(), lost.text()));
    if (loop_.now() - since >= 100ms) backoff.reset();
    link = nullptr;
    while (!link) {
      co_await backoff.pause();
      auto attempt = co_await connect_tcp();
      if (attempt) {
        link = std::move(*attempt);
      } else {
        report(tcp_trouble_, attempt.error().text());
      }
    }
    loop_.log().info("connected to {} again", address_.text());
  }
}

// The RDMA links go first, so that no call is still on one when it ends.
void ClientSession::start_over() {
  restart_rdma();
  calls_.fail_all();
  if (hooks_.forgotten) hooks_.forgotten();
}

void ClientSession::restart_rdma() {
  rails_.stop();
  if (!policy_ || policy_->rdma == nullptr) return;
  rails_.start(*policy_->rdma, policy_->fallback ? kFirstRdmaLimit : Rails::kAttemptLimit);
}

}  // namespace rdmafs
