#include "rdma/context.h"
#include "rdma/examination.h"
#include "tests/net/sim_rig.h"
#include "tests/sim/pattern.h"

namespace rdmafs::test {
namespace {

using namespace std::string_literals;
using rdma::Greeting;
using rdma::Header;

TEST(Sizing, AFirstConnectionFitsInEightMiB) {
  const rdma::Sizes client = rdma::wanted_sizes({});
  const rdma::Sizes brick = rdma::wanted_sizes({}, client.buffer_bytes, client.arena_bytes);
  EXPECT_EQ(fit(client, sim::Profile().limits, 8 << 20), client);
  EXPECT_EQ(fit(brick, sim::Profile().limits, 8 << 20), brick);
}

TEST(Sizing, KeepsEveryLimitAndGivesUpOnlyBelowTheFloor) {
  sim::SimLoop dice(1);
  const auto any = [&](int bits) {
    return static_cast<uint32_t>(dice.below(uint64_t{2} << dice.below(bits)));
  };
  const rdma::Sizes least = rdma::smallest_sizes();
  for (int n = 0; n < 50'000; ++n) {
    const rdma::Config config{.send_count = any(21),
                              .recv_count = any(21),
                              .buffer_bytes = any(20),
                              .cq_size = any(31),
                              .bulk_bytes = any(31)};
    const rdma::DeviceLimits limits{any(24), any(20), uint64_t{any(24)} << 12};
    const uint64_t budget = uint64_t{any(24)} << 12;
    const auto sizes = fit(rdma::wanted_sizes(config), limits, budget);
    ASSERT_EQ(sizes.has_value(),
              limits.max_cqe >= least.cq_entries && limits.max_qp_wr >= least.send_count &&
                  limits.max_mr_bytes >= least.arena_bytes && budget >= least.pinned_bytes())
        << n;
    if (!sizes) continue;
    ASSERT_LE(sizes->send_count + sizes->recv_count, sizes->cq_entries);
    ASSERT_LE(sizes->cq_entries, limits.max_cqe);
    ASSERT_LE(std::max(sizes->send_count, sizes->recv_count), limits.max_qp_wr);
    ASSERT_GE(std::min(sizes->send_count, sizes->recv_count), least.send_count);
    ASSERT_LE(std::max(sizes->pool_bytes(), sizes->arena_bytes), limits.max_mr_bytes);
    ASSERT_LE(sizes->pinned_bytes(), budget);
    ASSERT_GE(sizes->arena_bytes, kMaxPayloadBytes);
  }
}

TEST(Sizing, PoolsShrinkToTheLockedMemoryLimit) {
  SimRig rig;
  rig.client_host.locked_limit = rig.brick_host.locked_limit = 2 << 20;
  ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_THAT(rig.exchange(kMaxPayloadBytes, 0), Succeeds());
  rig.client_host.locked_limit = 16 << 10;
  EXPECT_THAT(rig.connect(), FailsSaying("the locked-memory limit is 16 KiB"));
}

TEST(Sizing, PoolsShrinkWhenOthersHaveUsedTheLockedMemory) {
  SimRig rig;
  rig.client_host.locked_limit = 8 << 20;
  rig.client_host.usage.registered_bytes += 6 << 20;
  ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_THAT(rig.exchange(kMaxPayloadBytes, 0), Succeeds());
  rig.client_host.usage.registered_bytes -= 6 << 20;
}

TEST(Arena, AlwaysHasRoomOnceTransfersHaveEnded) {
  sim::SimLoop dice(1);
  const auto arena = std::make_shared<rdma::Arena>(rdma::map_pages(3 << 20).value());
  std::vector<Buffer> lent(24);
  for (int n = 0; n < 20'000; ++n) {
    const Buffer transfer = arena->take(1 + dice.below(300'000));
    const Buffer piece = arena->take(1 + dice.below(300'000));
    if (piece.empty()) continue;
    const Buffer part = piece.slice(0, 1 + dice.below(piece.size()));
    if (arena->lend(part)) lent[dice.below(lent.size())] = part;
    std::ranges::sort(lent, {}, &Buffer::data);
    ASSERT_EQ(
        std::ranges::adjacent_find(
            lent, [](auto& a, auto& b) { return !a.empty() && a.data() + a.size() > b.data(); }),
        lent.end());
  }
  EXPECT_FALSE(arena->take(kMaxPayloadBytes).empty());
}

/// What carries over from the simulation to any adapter.
class Costs : public testing::Test, public SimRig {
 protected:
  void SetUp() override {
    ASSERT_THAT(connect(), Succeeds());
    ASSERT_THAT(exchange(0, 0), Succeeds());
    client_before_ = client_transport->counters();
    brick_before_ = brick_transport->counters();
  }

  using Counter = uint64_t rdma::Counters::*;
  /// By the client and by the brick, since the start of the test.
  std::pair<uint64_t, uint64_t> spent(Counter counter) {
    return {client_transport->counters().*counter - client_before_.*counter,
            brick_transport->counters().*counter - brick_before_.*counter};
  }

 private:
  rdma::Counters client_before_;
  rdma::Counters brick_before_;
};

using testing::Lt;
using testing::Pair;

TEST_F(Costs, AnIoOf4KiBIsOneSendEachWay) {
  for (int n = 0; n < 200; ++n) ASSERT_THAT(exchange(n % 2 * 4096, (n + 1) % 2 * 4096), Succeeds());
  EXPECT_THAT(spent(&rdma::Counters::sends), Pair(200, 200));
  EXPECT_THAT(spent(&rdma::Counters::reads), Pair(0, 0));
  EXPECT_THAT(spent(&rdma::Counters::writes), Pair(0, 0));
  EXPECT_THAT(spent(&rdma::Counters::send_completions), Pair(Lt(20), Lt(20)));
}

TEST_F(Costs, FramesOfOneTurnShareADoorbell) {
  for (uint16_t slot = 0; slot < 32; ++slot) client->send({FrameKind::kRequest, slot});
  loop.pass(1ms);
  EXPECT_THAT(spent(&rdma::Counters::sends), Pair(32, 0));
  EXPECT_THAT(spent(&rdma::Counters::doorbells), Pair(1, 0));
}

TEST_F(Costs, BulkDataIsNeitherCopiedNorRegistered) {
  constexpr uint16_t kDepth = 3;
  for (int round = 0; round < 20; ++round) {
    const bool writing = round % 2 == 0;
    for (uint16_t slot = 0; slot < kDepth; ++slot) {
      Frame request{FrameKind::kRequest, slot, writing ? 0 : uint32_t{kMaxPayloadBytes}};
      // As FUSE delivers it: behind a header, in a buffer that is a page larger.
      if (writing)
        request.payload = client->allocate(kMaxPayloadBytes + 4096).slice(80, kMaxPayloadBytes);
      client->send(std::move(request));
    }
    std::vector<Frame> held;
    for (int n = 0; n < kDepth; ++n) held.push_back(receive(*server).value());
    for (const Frame& request : std::exchange(held, {})) {
      server->send(
          {FrameKind::kReply, request.slot, 0, "", server->allocate(request.reply_capacity)});
    }
    for (int n = 0; n < kDepth; ++n) held.push_back(receive(*client).value());
    loop.pass(1ms);
  }
  EXPECT_THAT(spent(&rdma::Counters::bulk_copies), Pair(0, 0));
  EXPECT_THAT(spent(&rdma::Counters::registrations), Pair(0, 0));
  EXPECT_THAT(spent(&rdma::Counters::reads), Pair(0, 30));
  EXPECT_THAT(spent(&rdma::Counters::writes), Pair(0, 30));
  EXPECT_THAT(spent(&rdma::Counters::sends), Pair(60, 60));
}

TEST_F(Costs, APayloadFromTheHeapIsCopiedOnce) {
  client->send({FrameKind::kRequest, 0, 0, "", sim::fill(Buffer::allocate(99'000), 1)});
  EXPECT_TRUE(sim::has_pattern(receive(*server).value().payload, 1));
  EXPECT_THAT(spent(&rdma::Counters::bulk_copies), Pair(1, 0));
}

/// A client that keeps the rules of verbs, and says whatever the test wants.
class BadClient : public testing::Test, public SimRig, private rdma::Connection::User {
 protected:
  Result<> dial(const std::function<void(Greeting&)>& spoil) {
    const Address address = listener.addresses().value().front();
    connection_ = context_.adopt(context_.create_id().value(), rdma::Role::kClient, address);
    rdma::CmId& id = connection_->id();
    const TimePoint deadline = loop.now() + 1s;
    EXPECT_TRUE(id.resolve_address(*SocketAddress::from_numeric(address), 1) &&
                connection_->attach() &&
                connection_->equip(context_
                                       .open_queues(id, connection_->path(), rdma::Role::kClient,
                                                    rdma::wanted_sizes({}))
                                       .value()));
    Greeting greeting = connection_->greeting();
    greeting.ticket = office.issue();
    spoil(greeting);
    EXPECT_TRUE(id.connect({greeting.bytes(), 0, 1}));
    const auto answer = loop.wait(connection_->await(RDMA_CM_EVENT_ESTABLISHED, deadline));
    if (!answer) return propagate(answer);
    server = std::move(office.redeemed);
    return connection_->start(*Greeting::parse(answer->private_data), 0, *this);
  }

  /// What the brick's link makes of these messages, on a new connection.
  Result<Frame> outcome_of(std::vector<Header> headers, std::string body = {}) {
    headers_ = std::move(headers);
    body_ = std::move(body);
    if (auto dialled = dial([](Greeting&) {}); !dialled) return propagate(dialled);
    Result<Frame> last;
    for (size_t count = headers_.size(); count > 0 && last; --count) last = receive(*server);
    return last;
  }

 private:
  void fill(rdma::Pipe& pipe) override {
    for (const Header& header : std::exchange(headers_, {})) pipe.send(header, {}, body_);
  }
  void message_arrived(const rdma::Message& /*message*/) override {}
  void read_finished() override {}
  void write_finished() override {}
  void connection_failed(const Error& /*error*/) override { connection_.reset(); }

  std::vector<Header> headers_;
  std::string body_;
  rdma::Context context_{loop, client_host, {}};
  rdma::ConnectionPtr connection_;
};

TEST_F(BadClient, F2IsRefusedBeforeAnythingIsAllocated) {
  EXPECT_THAT(dial([](Greeting& g) { g.magic[0] = 'x'; }), FailsSaying("refused"));
  EXPECT_THAT(dial([](Greeting& g) { g.version = 2; }), FailsSaying("upgrade the older side"));
  EXPECT_THAT(dial([](Greeting& g) { g.recv_count = 0; }), FailsSaying("refused"));
  EXPECT_THAT(dial([](Greeting& g) { g.buffer_bytes = 100; }), FailsSaying("refused"));
  EXPECT_THAT(dial([](Greeting& g) { g.ticket[5] ^= 1; }), FailsSaying("did not issue our ticket"));
  EXPECT_EQ(brick_host.most_registered_bytes, 0);
}

TEST_F(BadClient, CannotMakeTheBrickPinMoreThanItsOptionsSay) {
  ASSERT_THAT(dial([](Greeting& g) { g.buffer_bytes = g.arena_kib = UINT32_MAX; }), Succeeds());
  EXPECT_LT(brick_host.most_registered_bytes, 8 << 20);
}

TEST_F(BadClient, LosesItsLinkOverAMalformedMessage) {
  constexpr auto kRequest = FrameKind::kRequest;
  constexpr uint8_t kBulk = Header::kBulkPayload;
  for (const Header& header : std::initializer_list<Header>{
           {.kind = FrameKind{9}},
           {.kind = kRequest, .header_bytes = 8},
           {.kind = kRequest, .header_bytes = 4000},
           {.kind = kRequest, .slot = kMaxSlots},
           {.kind = kRequest, .payload_bytes = 1},
           {.kind = kRequest, .flags = kBulk},
           {.kind = kRequest, .flags = kBulk, .payload_bytes = kMaxPayloadBytes + 1},
           {.kind = FrameKind::kNotice, .flags = kBulk, .payload_bytes = 1}}) {
    EXPECT_THAT(outcome_of({header}), FailsSaying("a malformed message"));
  }
  EXPECT_THAT(outcome_of({{.kind = FrameKind::kReply}}), FailsSaying("out of turn"));
  EXPECT_THAT(outcome_of({{.kind = kRequest}, {.kind = kRequest}}), FailsSaying("out of turn"));
  EXPECT_THAT(outcome_of({{.kind = kRequest, .flags = kBulk, .payload_bytes = 9000, .rkey = 1}}),
              FailsSaying("remote access error"));
}

TEST_F(BadClient, MayUseFieldsThatALaterReleaseAdds) {
  const Header longer{.kind = FrameKind::kRequest,
                      .flags = 0x80,
                      .header_bytes = sizeof(Header) + 4,
                      .reserved = 7,
                      .payload_bytes = 4};
  EXPECT_EQ(outcome_of({longer}, "moredata").value().payload.view(), "data");
}

TEST(Diagnosis, EachFaultOfAHostHasItsOwnRemedy) {
  const rdma::DeviceInfo good{
      "mlx5_0", 0, sim::Profile().limits, {{.state = rdma::PortState::kActive}}};
  const auto with = [&](const std::function<void(rdma::Inventory&)>& change,
                        const std::string& wanted = "") {
    rdma::Inventory inventory{true, 0, {good}};
    change(inventory);
    return check_inventory(inventory, wanted);
  };
  EXPECT_THAT(with([](auto&) {}), Succeeds());
  EXPECT_THAT(with([](auto& i) { i.kernel_support = false; }), FailsSaying("modprobe rdma_ucm"));
  EXPECT_THAT(with([](auto& i) { i.devices.clear(); }), FailsSaying("load the adapter's driver"));
  EXPECT_THAT(with([](auto& i) { i.manager_error = EACCES; }),
              FailsSaying("give this user access"));
  EXPECT_THAT(with([](auto& i) { i.devices[0].open_error = ENOENT; }),
              FailsSaying("ibverbs-providers"));
  EXPECT_THAT(with([](auto& i) { i.devices[0].limits.max_cqe = 7; }),
              FailsSaying("another adapter"));
  EXPECT_THAT(
      with([](auto& i) { i.devices[0].ports[0].state = rdma::PortState::kAwaitingManager; }),
      FailsSaying("opensm"));
  EXPECT_THAT(with([](auto& i) { i.devices.insert(i.devices.begin(), {"broken", EIO}); }),
              Succeeds());
  EXPECT_THAT(with([](auto&) {}, "mlx5_1"), FailsSaying("one such as mlx5_0"));
}

TEST(Diagnosis, ADeadPortIsAFaultOnlyIfNoOtherWillDo) {
  TwoHosts hosts;
  const auto of_port = [&](const rdma::Config& config) {
    const auto findings = examine_host(hosts.client_host, config);
    return std::ranges::find(findings, "port 1", &rdma::Finding::check)->verdict;
  };
  EXPECT_EQ(of_port({}), rdma::Verdict::kOk);
  hosts.client_host.set_port("sim0", 1, rdma::PortState::kDown);
  EXPECT_EQ(of_port({}), rdma::Verdict::kFault);
  hosts.client_host.add_device("spare", {}, {{"203.0.113.1"}});
  EXPECT_EQ(of_port({}), rdma::Verdict::kWarning);
  EXPECT_EQ(of_port({.device = "sim0"}), rdma::Verdict::kFault);
}

TEST(Diagnosis, LimitsStandBesideWhatIsWanted) {
  using testing::FieldsAre;
  using testing::HasSubstr;
  TwoHosts hosts(sim::Profile::small_cq());
  hosts.client_host.locked_limit = 8 << 20;
  EXPECT_THAT(examine_host(hosts.client_host, {.cq_size = 524288}),
              testing::IsSupersetOf({FieldsAre("sim0"s, "limits"s, rdma::Verdict::kWarning,
                                               HasSubstr("CQ 131071 (wants 524288)")),
                                     FieldsAre("host"s, "locked memory"s, rdma::Verdict::kWarning,
                                               HasSubstr("8 MiB (a link wants 38.1 MiB)"))}));
}

TEST(Diagnosis, ABrickSaysWhyItCannotListen) {
  SimRig rig({}, {}, {.port = 5000});
  ASSERT_THAT(rig.listener.addresses(), Succeeds());
  const auto second = [&](const std::string& host) {
    return rdma::Listener(*rig.brick_transport, *SocketAddress::from_numeric({host}), rig.office)
        .addresses();
  };
  EXPECT_THAT(second(TwoHosts::kBrickAddress), FailsSaying("set rdma.port to a free port"));
  EXPECT_THAT(second("127.0.0.1"), FailsSaying("127.0.0.1 is not on an RDMA device"));
}

}  // namespace
}  // namespace rdmafs::test
