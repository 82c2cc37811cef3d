#pragma once

#include <gmock/gmock.h>

#include <functional>

#include "rdma/link/listener.h"
#include "tests/sim/driver.h"

namespace rdmafs::test {

/// Passes if the Result holds a value, and otherwise shows its error.
MATCHER(Succeeds, "") {
  if (!arg) *result_listener << "which failed: " << arg.error().text();
  return arg.has_value();
}

/// Passes if the Result is an error whose text has these words.
MATCHER_P(FailsSaying, words, "") {
  *result_listener << (arg ? "which succeeded" : "which says: " + arg.error().text());
  return !arg && arg.error().text().find(words) != std::string::npos;
}

/// The two ends of one link, and the loop under them.
class LinkRig : Immovable {
 public:
  virtual ~LinkRig() = default;

  virtual sim::Driver& driver() = 0;
  /// Sets `client` and `server`.
  virtual Result<> connect() = 0;

  Result<Frame> receive(Link& link) { return driver().wait(link.receive()); }

  /// One request and its reply, with payloads of these sizes, which are checked.
  Result<> exchange(size_t request_bytes, size_t reply_bytes, size_t head_bytes = 24);

  /// Runs `rounds` exchanges on every slot at once. `size` draws their sizes.
  Result<> exchange_on_all_slots(int rounds, const std::function<size_t()>& size);

  /// A sealed link needs some of a head for itself.
  size_t largest_head = kMaxHeadBytes;

  // A subclass resets both before its own members go.
  LinkPtr client;
  LinkPtr server;
};

/// Gives out one ticket at a time, and keeps the link that comes with it.
class OneTicket final : public TicketRegistry {
 public:
  const Token& issue() {
    ++ticket_[0];
    return ticket_;
  }
  [[nodiscard]] bool is_valid(const Token& ticket) const override { return ticket == ticket_; }
  void redeem(const Token& /*ticket*/, LinkPtr link) override {
    issue();
    redeemed = std::move(link);
  }

  LinkPtr redeemed;

 private:
  Token ticket_{1, 2, 3};
};

/// A client's Transport, and a brick's with a Listener.
class RdmaRig : public LinkRig {
 public:
  RdmaRig(sim::Driver& driver, std::unique_ptr<rdma::Transport> client_side,
          std::unique_ptr<rdma::Transport> brick_side, const std::string& listen_host);
  ~RdmaRig() override;

  sim::Driver& driver() override { return driver_; }
  Result<> connect() override;
  /// Sets `server`, once the brick has accepted.
  Result<> take_server_link();
  /// Where the brick listens.
  Result<std::vector<Address>> addresses();

  std::unique_ptr<rdma::Transport> client_transport;
  std::unique_ptr<rdma::Transport> brick_transport;
  OneTicket tickets;
  rdma::Listener listener;

 private:
  sim::Driver& driver_;
};

/// The least of everything that the options allow.
inline const rdma::Config kSmallestPools{
    .send_count = 4, .recv_count = 4, .buffer_bytes = 4096, .cq_size = 8, .bulk_bytes = 1 << 20};

/// What every kind of link promises; the cases are in link_contract.cpp.
struct LinkKind {
  std::string name;
  std::function<std::unique_ptr<LinkRig>()> make;
};

class LinkContract : public testing::TestWithParam<LinkKind> {
 public:
  static std::string name(const testing::TestParamInfo<LinkKind>& info) { return info.param.name; }

 protected:
  void SetUp() override { ASSERT_THAT(rig_->connect(), Succeeds()); }

  std::unique_ptr<LinkRig> rig_ = GetParam().make();
};

inline void PrintTo(const LinkKind& kind, std::ostream* out) { *out << kind.name; }

}  // namespace rdmafs::test
