#include "net/tcp.h"
#include "tests/net/sim_rig.h"
#include "tests/sim/memory_network.h"

// The kinds of link that run on any host. tests/lab has those on real verbs.

namespace rdmafs::test {
namespace {

class TcpRig final : public LinkRig {
 public:
  ~TcpRig() override {
    client.reset();
    server.reset();
  }

  sim::Driver& driver() override { return driver_; }

  Result<> connect() override {
    const auto listener =
        TcpListener::open(driver_.loop(), *SocketAddress::from_numeric({"127.0.0.1", 0}),
                          [this](LinkPtr link) { server = std::move(link); });
    if (!listener) return propagate(listener);
    TcpDialer dialer(driver_.loop());
    auto link = driver_.wait(dialer.dial((*listener)->address().numeric(), {}, 10s));
    if (!link) return propagate(link);
    client = std::move(*link);
    return driver_.until([&] { return server != nullptr; }) ? Result<>() : fail(ETIMEDOUT);
  }

 private:
  sim::RealDriver driver_;
};

class MemoryRig final : public LinkRig {
 public:
  ~MemoryRig() override {
    client.reset();
    server.reset();
  }

  sim::Driver& driver() override { return loop_; }

  Result<> connect() override {
    network_.listen([this](LinkPtr link) { server = std::move(link); });
    client = loop_.wait(network_.dial({}, {}, 1s)).value();
    return {};
  }

 private:
  sim::SimLoop loop_{1};
  sim::MemoryNetwork network_{loop_};
};

INSTANTIATE_TEST_SUITE_P(
    Links, LinkContract,
    testing::Values(LinkKind{"Tcp", [] { return std::make_unique<TcpRig>(); }},
                    LinkKind{"Memory", [] { return std::make_unique<MemoryRig>(); }},
                    LinkKind{"SimulatedRoce", [] { return std::make_unique<SimRig>(); }},
                    LinkKind{"SimulatedIwarpWithSmallestPools",
                             [] {
                               return std::make_unique<SimRig>(sim::Profile::iwarp(),
                                                               kSmallestPools, kSmallestPools);
                             }},
                    LinkKind{"SimulatedWithUnequalEnds",
                             [] {
                               return std::make_unique<SimRig>(sim::Profile(), rdma::Config(),
                                                               kSmallestPools);
                             }}),
    LinkContract::name);

}  // namespace
}  // namespace rdmafs::test
