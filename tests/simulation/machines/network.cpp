#include "tests/simulation/machines/network.h"

#include "net/rpc/rpc.h"

namespace rdmafs::simulation {
namespace {

constexpr Duration kLongestRetransmission = 600ms;

}  // namespace

struct Network::Connection {
  struct Side {
    Machine* machine = nullptr;
    uint64_t boot = machine->boot();
    /// Null once this side has been closed.
    End* end = nullptr;
    /// On the way to this side. An empty one ends the connection.
    std::vector<std::optional<Frame>> inbound;
  };
  std::array<Side, 2> sides;
  /// Its heads can then not be read.
  bool is_encrypted = false;
};

class Network::End final : public Link, public ListNode {
 public:
  End(Network& network, Process& process, std::shared_ptr<Connection> connection, size_t side)
      : Link(process),
        network_(network),
        process_(process),
        connection_(std::move(connection)),
        side_(side) {
    connection_->sides.at(side_).end = this;
    network_.ends_.push_back(*this);
  }
  ~End() override { End::shut_down(); }

  void send(Frame frame) override {
    if (failed() || process_.is_killed()) return;
    frame.payload = Buffer::copy_of(frame.payload.view());
    if (!frame.payload.empty() && network_.dice_.percent(network_.damage_percent))
      frame.payload.data()[network_.dice_.below(frame.payload.size())] ^= 1;
    RequestHeader header;
    if (frame.kind == FrameKind::kRequest && !connection_->is_encrypted &&
        Decoder(frame.head).get(header)) {
      connection_->is_encrypted = header.rpc == ExchangeKeys::kId;
      network_.note_request(header.rpc, {&process_.machine(), other().machine});
    }
    transmit(std::move(frame));
  }

  [[nodiscard]] Address peer() const override { return {other().machine->address}; }
  [[nodiscard]] const Machine& machine() const { return process_.machine(); }

  void take(std::optional<Frame> frame) {
    if (!frame) return abort({ECONNRESET, "the peer closed the TCP connection"});
    deliver(std::move(*frame));
  }

  void reset() {
    other().inbound.clear();
    abort({ECONNRESET, "the TCP connection broke"});
  }

 private:
  [[nodiscard]] Connection::Side& other() const { return connection_->sides.at(1 - side_); }

  void shut_down() override {
    if (std::exchange(connection_->sides.at(side_).end, nullptr) != nullptr) transmit(std::nullopt);
  }

  void transmit(std::optional<Frame> frame) {
    other().inbound.push_back(std::move(frame));
    if (other().inbound.size() == 1)
      network_.carry_later(connection_, 1 - side_, network_.latency(machine(), *other().machine));
  }

  Network& network_;
  Process& process_;
  const std::shared_ptr<Connection> connection_;
  const size_t side_;
};

bool Network::passes(const Machine& from, const std::string& to) const {
  const auto target = machines_.find(to);
  return from.is_running() && (target == machines_.end() || target->second->is_running()) &&
         (cuts.empty() || !cuts.contains({from.address, to}));
}

void Network::reset_connections(const Machine& machine) {
  List<End> seen;
  while (!ends_.empty()) {
    End& end = ends_.front();
    end.unlink();
    seen.push_back(end);
    if (&end.machine() == &machine) end.reset();
  }
  while (!seen.empty()) {
    End& end = seen.front();
    end.unlink();
    ends_.push_back(end);
  }
}

Task<std::optional<Network::Sighting>> Network::await_request(uint16_t rpc, Duration limit) {
  const auto lookout = std::make_shared<Lookout>(time_, rpc);
  lookouts_.push_back(lookout);
  const TimePoint deadline = time_.now() + limit;
  co_await lookout->seen.wait_until(deadline);
  co_return lookout->sighting;
}

void Network::note_request(uint16_t rpc, Sighting sighting) {
  std::erase_if(lookouts_, [](const auto& lookout) { return lookout.expired(); });
  for (const auto& each : lookouts_) {
    const auto lookout = each.lock();
    if (lookout->rpc != rpc || lookout->sighting) continue;
    lookout->sighting = sighting;
    lookout->seen.notify_all();
  }
}

Duration Network::latency(const Machine& from, const Machine& to) {
  Duration most = most_latency_;
  for (const auto& [address, delay] : delays) {
    if (address == from.address || address == to.address) most += delay;
  }
  return dice_.up_to(most);
}

void Network::carry_later(const std::shared_ptr<Connection>& connection, size_t side,
                          Duration delay) {
  time_.after(delay, [=, this] { carry(connection, side); });
}

void Network::carry(const std::shared_ptr<Connection>& connection, size_t side) {
  Connection::Side& to = connection->sides.at(side);
  Connection::Side& from = connection->sides.at(1 - side);
  // A machine that has lost power sends nothing of an old connection, except to reset it.
  if (from.boot != from.machine->boot()) return to.inbound.clear();
  if (to.inbound.empty() || (to.end == nullptr && from.end == nullptr)) return;
  if (!passes(*from.machine, to.machine->address))
    return carry_later(connection, side, dice_.up_to(kLongestRetransmission));
  if (to.boot != to.machine->boot() && from.end != nullptr) return from.end->reset();
  for (auto& frame : std::exchange(to.inbound, {})) {
    if (to.end != nullptr) to.end->take(std::move(frame));
  }
}

// ---- Socket

Network::Socket::Socket(Network& network, Process& process)
    : network_(network), process_(process), accepting_(process, [this] {
        for (LinkPtr& link : std::exchange(backlog_, {})) accepted_(std::move(link));
      }) {}

void Network::Socket::listen(std::function<void(LinkPtr)> accepted) {
  if (accepted_) network_.listeners_.erase(process_.machine().address);
  backlog_.clear();
  accepted_ = std::move(accepted);
  if (accepted_) network_.listeners_[process_.machine().address] = this;
}

Task<Result<LinkPtr>> Network::Socket::dial(Address address, Token /*ticket*/, Duration limit) {
  Machine& own = process_.machine();
  Machine& other = *network_.machines_.at(address.host);
  const TimePoint deadline = process_.now() + limit;
  Duration pause = network_.latency(own, other);
  do {
    const Duration wait = std::min(std::exchange(pause, 1s), deadline - process_.now());
    co_await sleep_for(process_, wait);
    if (process_.now() >= deadline) co_return fail(ETIMEDOUT, "cannot reach {}", address.text());
  } while (!network_.passes(own, other.address) || !network_.passes(other, own.address));

  const auto listener = network_.listeners_.find(address.host);
  if (listener == network_.listeners_.end())
    co_return fail(ECONNREFUSED, "no brick listens at {}", address.text());
  const auto connection = std::make_shared<Connection>(Connection{{{{&own}, {&other}}}});
  Socket& server = *listener->second;
  server.backlog_.push_back(std::make_unique<End>(network_, server.process_, connection, 1));
  server.accepting_.schedule();
  co_return std::make_unique<End>(network_, process_, connection, 0);
}

}  // namespace rdmafs::simulation
