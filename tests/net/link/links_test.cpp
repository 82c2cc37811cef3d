#include "net/link/frame_cipher.h"
#include "net/link/sealed_link.h"
#include "net/link/tcp.h"
#include "tests/net/link/sim_rig.h"
#include "tests/sim/memory_network.h"

// The kinds of link that run on any host. tests/lab has those on real verbs.

namespace rdmafs::test {
namespace {

class TcpRig : public LinkRig {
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

TEST(Tcp, ExpandsPayloadsOnlyForAPeerThatHasProvedTheKey) {
  const auto send_compressed = [](bool trusted) {
    TcpRig rig;
    if (auto connected = rig.connect(); !connected) return connected;
    if (trusted) rig.server->trust_peer();
    rig.client->set_compression(Compression::kZstd);
    rig.client->send({FrameKind::kRequest, 0, 0, "", Buffer::copy_of(std::string(100'000, 'a'))});
    return without_value(rig.receive(*rig.server));
  };
  EXPECT_THAT(send_compressed(true), Succeeds());
  EXPECT_THAT(send_compressed(false), FailsSaying("before it proved the key"));
}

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

template <class Rig>
struct Sealed final : Rig {
  Result<> connect() override {
    if (auto connected = Rig::connect(); !connected) return connected;
    Loop& under = this->driver().loop();
    this->client = seal(under, std::move(this->client), Secret{1}, LinkEnd::kDialled);
    this->server = seal(under, std::move(this->server), Secret{1}, LinkEnd::kAccepted);
    this->largest_head -= kTagBytes;
    return {};
  }
};

INSTANTIATE_TEST_SUITE_P(
    Links, LinkContract,
    testing::Values(LinkKind{"Tcp", [] { return std::make_unique<TcpRig>(); }},
                    LinkKind{"SealedTcp", [] { return std::make_unique<Sealed<TcpRig>>(); }},
                    LinkKind{"SealedRoce", [] { return std::make_unique<Sealed<SimRig>>(); }},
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
