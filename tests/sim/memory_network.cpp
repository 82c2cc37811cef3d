#include "tests/sim/memory_network.h"

namespace rdmafs::sim {

class MemoryNetwork::End final : public Link {
 public:
  End(MemoryNetwork& network, Address peer)
      : Link(network.loop_),
        network_(network),
        number_(++network.last_number_),
        peer_(std::move(peer)),
        arrival_(network.loop_, [this] { take_arrivals(); }) {
    network_.links_[number_] = this;
  }
  ~End() override {
    hang_up();
    network_.links_.erase(number_);
  }

  void send(Frame frame) override {
    if (failed()) return;
    if (frame.kind == FrameKind::kRequest) ++network_.requests_carried_;
    frame.payload = Buffer::copy_of(frame.payload.view());
    transmit(std::move(frame));
  }

  [[nodiscard]] Address peer() const override { return peer_; }

  void expect_arrivals() {
    if (!arrival_.running()) arrival_.start(network_.loop_.up_to(network_.most_latency));
  }

 private:
  void shut_down() override { hang_up(); }
  void hang_up() { transmit(std::nullopt); }

  void transmit(std::optional<Frame> frame) {
    const auto other = network_.links_.find(number_ ^ 1);
    if (other == network_.links_.end()) return;
    other->second->on_the_way_.push_back(std::move(frame));
    other->second->expect_arrivals();
  }

  void take_arrivals() {
    if (network_.stalled_) return;
    for (auto& frame : std::exchange(on_the_way_, {})) {
      if (!frame) return abort({ECONNRESET, "the peer closed the TCP connection"});
      deliver(std::move(*frame));
    }
  }

  MemoryNetwork& network_;
  const uint64_t number_;
  const Address peer_;
  std::vector<std::optional<Frame>> on_the_way_;  // An empty one is the end.
  Timer arrival_;
};

Task<Result<LinkPtr>> MemoryNetwork::dial(Address address, Token /*ticket*/, Duration limit) {
  const Duration delay = stalled_ ? limit : loop_.up_to(most_latency);
  co_await sleep_for(loop_, delay);
  if (stalled_ || !accepted_) {
    co_return fail(stalled_ ? ETIMEDOUT : ECONNREFUSED, "cannot reach {}", address.text());
  }
  LinkPtr ours = std::make_unique<End>(*this, address);
  accepted_(std::make_unique<End>(*this, Address{"192.0.2.1"}));
  co_return ours;
}

void MemoryNetwork::reset_connections() {
  for (const auto& [number, link] : links_) link->abort({ECONNRESET, "the TCP connection broke"});
}

void MemoryNetwork::set_stalled(bool stalled) {
  stalled_ = stalled;
  for (const auto& [number, link] : links_) link->expect_arrivals();
}

}  // namespace rdmafs::sim
