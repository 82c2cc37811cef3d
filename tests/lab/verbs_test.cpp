#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "net/rpc/probe.h"
#include "rdma/verbs/verbs.h"
#include "tests/lab/fabric.h"
#include "tests/net/link/link_rig.h"
#include "tests/sim/pattern.h"

// The RDMA link on the kernel's own stack. These cases run inside rdma-lab.

namespace rdmafs::test {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

constexpr const char* kBrickAddress = "192.0.2.2";

struct WithRealLoop {
  sim::RealDriver real;
};

struct VerbsRig : WithRealLoop, RdmaRig {
  explicit VerbsRig(const rdma::Config& client_config = {}, const std::string& host = kBrickAddress,
                    const rdma::Config& brick_config = {})
      : RdmaRig(real, std::make_unique<rdma::Transport>(real.loop(), client_config),
                std::make_unique<rdma::Transport>(real.loop(), brick_config), host) {}
};

INSTANTIATE_TEST_SUITE_P(Links, LinkContract,
                         testing::Values(LinkKind{"Verbs",
                                                  [] { return std::make_unique<VerbsRig>(); }},
                                         LinkKind{"VerbsWithSmallestPools",
                                                  [] {
                                                    return std::make_unique<VerbsRig>(
                                                        kSmallestPools, kBrickAddress,
                                                        kSmallestPools);
                                                  }}),
                         LinkContract::name);

class Verbs : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(std::system("lab-fault repair"), 0); }

  /// Whether a command succeeds. The loop turns meanwhile, since removing a device waits for us.
  static bool shell(VerbsRig& rig, const std::string& command) {
    auto status = std::async(std::launch::async, [&] { return std::system(command.c_str()); });
    if (!rig.real.until([&] { return status.wait_for(0s) == std::future_status::ready; }, 30s)) {
      ADD_FAILURE() << command << " hangs";
      std::_Exit(1);
    }
    return status.get() == 0;
  }
};

TEST_F(Verbs, F1TakesTheLargestCqThatTheAdapterHas) {
  VerbsRig rig({.cq_size = 4194304});
  const auto& warnings = rig.real.record_warnings();
  for (int n = 0; n < 2; ++n) ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_EQ(rig.client->rdma_details()->cq_requested, 4194304);
  EXPECT_GE(rig.client->rdma_details()->cq_granted, largest_cq());
  EXPECT_THAT(rig.exchange_on_all_slots(2, [] { return 10'000; }), Succeeds());
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr(fmt::format("0 works with a CQ of {}", largest_cq()))));
}

TEST_F(Verbs, F2NamesAServerThatIsNotRdmafs) {
  VerbsRig rig;
  ASSERT_TRUE(shell(rig, "timeout 20 rping -s -a 192.0.2.2 -p 7174 >/dev/null 2>&1 &"));
  ASSERT_TRUE(shell(rig, "until rdma res show cm_id | grep -q LISTEN.*7174; do sleep 0.1; done"));
  EXPECT_THAT(rig.real.wait(rig.client_transport->dial({kBrickAddress, 7174}, {}, 10s)),
              FailsSaying("192.0.2.2:7174 is not rdmafs"));
}

TEST_F(Verbs, F2RefusesAClientThatIsNotRdmafs) {
  VerbsRig rig;
  const uint16_t port = rig.addresses().value().front().port;
  const auto& warnings = rig.real.record_warnings();
  EXPECT_TRUE(shell(rig, fmt::format("rping -c -a 192.0.2.2 -p {} 2>&1 | grep -q REJECTED", port)));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("is not rdmafs")));
  EXPECT_EQ(rig.brick_transport->counters().registrations, 0);
}

TEST_F(Verbs, F3ADeadPortDoesNotStopTheOthers) {
  VerbsRig rig({}, "0.0.0.0");
  ASSERT_TRUE(shell(rig,
                    "ip link add dead0 type veth peer name dead1 && ip link set dead0 up && "
                    "ip addr add 198.51.100.1/24 dev dead0 && "
                    "rdma link add dead type $LAB_DRIVER netdev dead0"));
  EXPECT_THAT(rig.addresses().value(), UnorderedElementsAre(Field(&Address::host, "192.0.2.1"),
                                                            Field(&Address::host, "192.0.2.2")));
  ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_THAT(rig.exchange(100'000, 100'000), Succeeds());
  EXPECT_TRUE(shell(rig, "rdma link delete dead && ip link delete dead0"));
  EXPECT_THAT(rig.exchange(100'000, 100'000), Succeeds());
}

// Soft-iWARP completes a SEND once TCP has taken it, so there only the missing answer tells.
TEST_F(Verbs, F4ASendThatNeverArrivesIsNoticed) {
  VerbsRig rig;
  ASSERT_THAT(rig.connect(), Succeeds());
  ASSERT_TRUE(shell(rig, "lab-fault drop"));
  EXPECT_THAT(rig.real.wait(probe(rig.real.loop(), *rig.client, Probe::kSmallSend, 5s)),
              FailsSaying(is_iwarp() ? "carries no message" : "UDP port 4791"));
  EXPECT_TRUE(is_iwarp() || !rig.receive(*rig.client));
}

TEST_F(Verbs, F5NewcomersGetSmallerPoolsAndThenARefusal) {
  VerbsRig rig({}, kBrickAddress, {.memory_limit_bytes = 10 << 20});
  std::vector<LinkPtr> links;
  Result<> connected;
  while ((connected = rig.connect())) {
    ASSERT_THAT(rig.exchange(kMaxPayloadBytes, 0), Succeeds());
    links.push_back(std::move(rig.client));
    links.push_back(std::move(rig.server));
  }
  EXPECT_THAT(connected, FailsSaying("raise its rdma.memory-limit"));
  ASSERT_GE(links.size(), 2 * 3);
  EXPECT_GT(links.front()->rdma_details()->credits, links.end()[-2]->rdma_details()->credits);
  EXPECT_LE(rig.brick_transport->counters().pinned_bytes, 10 << 20);
}

TEST_F(Verbs, F6WorksThroughOneAdapterOnOneNode) {
  VerbsRig rig({}, "203.0.113.1");
  ASSERT_TRUE(shell(rig,
                    "ip link add one0 type veth peer name one1 && ip link set one0 up && "
                    "ip link set one1 up && ip addr add 203.0.113.1/24 dev one0 && "
                    "rdma link add one type $LAB_DRIVER netdev one0"));
  ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_EQ(rig.client->rdma_details()->device, "one");
  EXPECT_EQ(rig.server->rdma_details()->device, "one");
  EXPECT_THAT(rig.exchange(100'000, 100'000), Succeeds());
  EXPECT_TRUE(shell(rig, "rdma link delete one && ip link delete one0"));
}

// The brick's READ is on its way, and being sent again, while the client gives up. Its caller
// reuses the memory as soon as nobody else holds it. Soft-iWARP has given the very pages to TCP,
// which outlasts the queue pair. That does no harm, as a dead link's memory is never used again.
TEST_F(Verbs, F7APayloadThatWasGivenUpIsNeverRead) {
  VerbsRig rig;
  ASSERT_THAT(rig.connect(), Succeeds());
  ASSERT_TRUE(shell(rig, "lab-fault drop-large"));
  const Buffer payload = sim::fill(rig.client->allocate(100'000), 1);
  rig.client->send({FrameKind::kRequest, 0, 0, "", payload});
  ASSERT_TRUE(rig.real.until([&] { return rig.brick_transport->counters().reads == 1; }));
  rig.client->abort(Error(ETIMEDOUT));
  rig.client.reset();
  ASSERT_TRUE(rig.real.until([&] { return !payload.shared(); }));
  if (!is_iwarp()) sim::fill(payload, 2);
  ASSERT_TRUE(shell(rig, "lab-fault repair"));
  const auto late = rig.receive(*rig.server);
  EXPECT_TRUE(!late || (is_iwarp() && sim::has_pattern(late->payload, 1)));
}

TEST_F(Verbs, F8TheSmallestSendQueueNeverOverflows) {
  VerbsRig rig({.send_count = 4}, kBrickAddress, {.send_count = 4});
  ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_THAT(rig.exchange_on_all_slots(30, [] { return 8; }), Succeeds());
}

TEST_F(Verbs, F9NoCompletionIsMissedWhenNothingElseWakesTheLoop) {
  VerbsRig rig;
  ASSERT_THAT(rig.connect(), Succeeds());
  for (int n = 0; n < 1000; ++n) ASSERT_THAT(rig.exchange(0, 0), Succeeds()) << n;
}

TEST_F(Verbs, F10LostLargePacketsEndTheLinkAndNameTheMtu) {
  VerbsRig rig;
  ASSERT_TRUE(shell(rig, "lab-fault drop-large"));
  ASSERT_THAT(rig.connect(), Succeeds());
  ASSERT_THAT(rig.exchange(100, 100), Succeeds());
  rig.client->send({FrameKind::kRequest, 0, 0, "", sim::fill(Buffer::allocate(100'000), 1)});
  EXPECT_THAT(rig.receive(*rig.server), FailsSaying("MTU"));
}

TEST_F(Verbs, F11ListensAgainAfterEveryDeviceWasRemoved) {
  VerbsRig rig;
  for (const char* devices : {"0", "1", "0 1"}) {
    ASSERT_THAT(rig.connect(), Succeeds()) << devices;
    ASSERT_THAT(rig.exchange(100'000, 100'000), Succeeds());
    ASSERT_TRUE(shell(rig, fmt::format("for d in {}; do lab-fault remove $d; done", devices)));
    Link& orphan = devices == "1"sv ? *rig.server : *rig.client;
    EXPECT_THAT(rig.receive(orphan), FailsSaying("was removed"));
    EXPECT_FALSE(rig.connect());
    ASSERT_TRUE(shell(rig, "lab-fault repair"));
  }
  ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_THAT(rig.exchange(100'000, 100'000), Succeeds());
}

TEST_F(Verbs, F13MoreReadsThanTheQueuePairAllowsAllFinish) {
  VerbsRig rig;
  ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_THAT(rig.exchange_on_all_slots(2, [] { return 9000; }), Succeeds());
  EXPECT_EQ(rig.brick_transport->counters().reads, 2 * kMaxSlots);
}

TEST_F(Verbs, H2TheWindowGrowsOnRealVerbs) {
  VerbsRig rig({.bulk_bytes = 1 << 20}, kBrickAddress, {.bulk_bytes = 1 << 20});
  ASSERT_THAT(rig.connect(), Succeeds());
  const uint64_t before = rig.client->rdma_details()->pinned_bytes;
  EXPECT_THAT(rig.exchange_on_all_slots(2, [] { return 100'000; }), Succeeds());
  EXPECT_GT(rig.client->rdma_details()->pinned_bytes, before);
}

TEST_F(Verbs, H12AnotherUserOfLibrdmacmKeepsItsEventsAndAForkedChildIsToldWhy) {
  VerbsRig rig;
  ASSERT_THAT(rig.connect(), Succeeds());
  ibv_context** devices = rdma_get_devices(nullptr);
  for (ibv_context** device = devices; *device != nullptr; ++device)
    EXPECT_EQ(fcntl((*device)->async_fd, F_GETFL) & O_NONBLOCK, 0);
  rdma_free_devices(devices);

  const pid_t child = fork();
  if (child == 0) {
    UvLoop loop;
    rdma::Transport transport(loop, {});
    const auto usable = loop.run(transport.check_host());
    std::_Exit(!usable && usable.error().text().find("was forked") != std::string::npos ? 0 : 1);
  }
  EXPECT_THAT(rig.exchange(100'000, 100'000), Succeeds());
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(rig.exchange(100'000, 100'000), Succeeds());
}

// Each thread stays, so that the next gets a heap of its own, and that lies far from the last.
TEST_F(Verbs, H15DevicesThatComeAndGoAreFoundFromAnyThread) {
  rdma::Verbs& verbs = rdma::system_verbs();
  const auto binds_to = [&](const char* host) {
    const auto id = verbs.create_id();
    return id && (*id)->bind(*SocketAddress::from_numeric({host, 0})) && (*id)->attachment();
  };
  std::promise<void> ending;
  const std::shared_future<void> end = ending.get_future();
  std::vector<std::jthread> threads;
  for (int round = 0; round < 10 && !HasFailure(); ++round) {
    EXPECT_NE(mmap(nullptr, size_t{5} << 29, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
              MAP_FAILED);
    std::packaged_task<void()> replug([&, round] {
      const std::string command = fmt::format("lab-fault remove {}", round % 2);
      auto removal = std::async(std::launch::async, std::system, command.c_str());
      while (removal.wait_for(100ms) != std::future_status::ready) verbs.release_removed_devices();
      EXPECT_EQ(removal.get(), 0);
      verbs.release_removed_devices();
      EXPECT_EQ(std::system("lab-fault repair"), 0);
      EXPECT_TRUE(binds_to("192.0.2.1") && binds_to(kBrickAddress)) << "in round " << round;
      verbs.release_removed_devices();
    });
    const std::future<void> done = replug.get_future();
    threads.emplace_back([end, work = std::move(replug)]() mutable {
      work();
      end.wait();
    });
    if (done.wait_for(40s) != std::future_status::ready) {
      ADD_FAILURE() << "librdmacm hangs in round " << round;
      std::fflush(stdout);
      std::_Exit(1);
    }
  }
  ending.set_value();
}

// Soft-iWARP ignores the traffic class.
TEST_F(Verbs, TakesTheDeviceAndTheTrafficClassThatItIsTold) {
  VerbsRig rig({.device = lab_driver() + "0", .tos = 104}, "0.0.0.0",
               {.device = lab_driver() + "1", .port = 20000});
  EXPECT_THAT(rig.addresses().value(), ElementsAre(Address{kBrickAddress, 20000}));
  ASSERT_TRUE(shell(rig,
                    "nft 'add table inet lab_fault; add chain inet lab_fault input { type filter "
                    "hook input priority 0; udp dport 4791 ip dscp != 26 drop; }'"));
  ASSERT_THAT(rig.connect(), Succeeds());
  EXPECT_THAT(rig.exchange(100'000, 100'000), Succeeds());
}

}  // namespace
}  // namespace rdmafs::test
