#include <set>

#include "tests/net/link/link_rig.h"
#include "tests/sim/pattern.h"

namespace rdmafs::test {
namespace {

Frame notice(std::string head) { return {.head = std::move(head)}; }

TEST_P(LinkContract, CarriesNoticesBothWays) {
  rig_->server->send(notice("first"));  // Before the client has said anything.
  EXPECT_EQ(rig_->receive(*rig_->client).value().head, "first");
  rig_->client->send(notice(""));
  const Frame empty = rig_->receive(*rig_->server).value();
  EXPECT_EQ(empty.kind, FrameKind::kNotice);
  EXPECT_EQ(empty.head, "");
}

TEST_P(LinkContract, CarriesPayloadsOfEveryMagnitude) {
  for (size_t size = 1; size <= kMaxPayloadBytes; size *= 4) {
    EXPECT_THAT(rig_->exchange(size, 0), Succeeds()) << size;
    EXPECT_THAT(rig_->exchange(0, size), Succeeds()) << size;
  }
  EXPECT_THAT(rig_->exchange(0, 0), Succeeds());
}

TEST_P(LinkContract, CarriesTheLargestFrames) {
  for (const size_t size : {size_t{1}, kMaxPayloadBytes / 2 + 1, kMaxPayloadBytes - 1}) {
    EXPECT_THAT(rig_->exchange(size, kMaxPayloadBytes - size, rig_->largest_head), Succeeds())
        << size;
  }
}

// An RDMA link changes its method where a frame, or the largest head and a reply, fills a buffer.
TEST_P(LinkContract, F14CarriesEverySizeAroundTheInlineLimits) {
  constexpr size_t kHead = 24;
  constexpr size_t kHeader = 40;
  for (const size_t limit : {192, 256, 512, 4096 - 2048, 4096, 8192 - 2048, 8192}) {
    for (size_t size = limit - kHeader - kHead - 2; size <= limit + 2; ++size) {
      ASSERT_THAT(rig_->exchange(size, size, kHead), Succeeds()) << size;
    }
  }
}

TEST_P(LinkContract, CarriesEverySlotAtOnce) {
  Loop& loop = rig_->driver().loop();
  const auto mostly_small = [&] {
    return loop.random() % (loop.random() % 32 == 0 ? 400'000 : 9000);
  };
  EXPECT_THAT(rig_->exchange_on_all_slots(6, mostly_small), Succeeds());
}

TEST_P(LinkContract, AReplyMayBeSmallerThanItsCapacity) {
  for (const size_t size : {0, 100, 50'000}) {
    rig_->client->send({FrameKind::kRequest, 7, kMaxPayloadBytes});
    ASSERT_THAT(rig_->receive(*rig_->server), Succeeds());
    rig_->server->send({FrameKind::kReply, 7, 0, "", sim::fill(Buffer::allocate(size), size)});
    const Frame reply = rig_->receive(*rig_->client).value();
    EXPECT_EQ(reply.slot, 7);
    EXPECT_EQ(reply.payload.size(), size);
    EXPECT_TRUE(sim::has_pattern(reply.payload, size));
  }
}

TEST_P(LinkContract, FloodsInBothDirectionsArriveOnce) {
  constexpr size_t kCount = 500;
  for (size_t n = 0; n < kCount; ++n) {
    rig_->client->send(notice(std::to_string(n)));
    rig_->server->send(notice(std::to_string(n)));
  }
  for (Link* link : {rig_->client.get(), rig_->server.get()}) {
    std::set<std::string> seen;
    for (size_t n = 0; n < kCount; ++n) seen.insert(rig_->receive(*link).value().head);
    EXPECT_EQ(seen.size(), kCount);
  }
}

TEST_P(LinkContract, NoticesPassRequestsThatGetNoReply) {
  for (uint16_t slot = 0; slot < kMaxSlots; ++slot) {
    rig_->client->send({FrameKind::kRequest, slot, kMaxPayloadBytes});
  }
  rig_->client->send(notice("ping"));
  Result<Frame> frame;
  do {
    frame = rig_->receive(*rig_->server);
  } while (frame && frame->kind == FrameKind::kRequest);
  EXPECT_EQ(frame.value().head, "ping");
}

TEST_P(LinkContract, KeepsMovingWhileCallersHoardItsMemory) {
  std::vector<Buffer> hoard;
  for (uint64_t n = 0; n < 40; ++n) {
    Link& link = n % 2 == 0 ? *rig_->client : *rig_->server;
    hoard.push_back(sim::fill(link.allocate(n < 8 ? kMaxPayloadBytes + 4096 : 300'000), n));
  }
  EXPECT_THAT(rig_->exchange(kMaxPayloadBytes, 0), Succeeds());
  EXPECT_THAT(rig_->exchange(0, kMaxPayloadBytes), Succeeds());
  for (uint64_t n = 0; n < hoard.size(); ++n) EXPECT_TRUE(sim::has_pattern(hoard[n], n)) << n;
}

TEST_P(LinkContract, PayloadsOutliveLaterTrafficAndTheLink) {
  constexpr size_t kBytes = kMaxPayloadBytes / 2;
  std::vector<Buffer> kept;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    rig_->client->send(
        {FrameKind::kRequest, 0, kBytes, "", sim::fill(Buffer::allocate(kBytes), seed)});
    kept.push_back(rig_->receive(*rig_->server).value().payload);
    rig_->server->send({FrameKind::kReply, 0, 0, "", kept.back()});
    kept.push_back(rig_->receive(*rig_->client).value().payload);
  }
  rig_.reset();
  for (size_t n = 0; n < kept.size(); ++n) {
    EXPECT_TRUE(kept[n].size() == kBytes && sim::has_pattern(kept[n], n / 2)) << n;
  }
}

TEST_P(LinkContract, ActivityRisesOnlyWhenSomethingArrives) {
  ASSERT_THAT(rig_->exchange(0, 0), Succeeds());
  const uint64_t before = rig_->client->activity();
  rig_->client->send(notice("out"));
  ASSERT_THAT(rig_->receive(*rig_->server), Succeeds());
  rig_->driver().pass(20ms);
  EXPECT_EQ(rig_->client->activity(), before);
  rig_->server->send(notice("in"));
  ASSERT_THAT(rig_->receive(*rig_->client), Succeeds());
  EXPECT_GT(rig_->client->activity(), before);
}

TEST_P(LinkContract, AbortGivesItsReasonAndTellsThePeer) {
  ASSERT_THAT(rig_->exchange(0, 0), Succeeds());
  rig_->client->abort({ECANCELED, "enough"});
  rig_->client->send(notice("ignored"));
  EXPECT_THAT(rig_->receive(*rig_->client), FailsSaying("enough"));
  EXPECT_EQ(rig_->client->allocate(100'000).size(), 100'000);
  EXPECT_EQ(rig_->receive(*rig_->server).code(), ECONNRESET);
}

TEST_P(LinkContract, DestroyingAnEndInMidTransferFailsTheOther) {
  for (uint16_t slot = 0; slot < 8; ++slot) {
    rig_->client->send(
        {FrameKind::kRequest, slot, 0, "", Buffer::copy_of(std::string(500'000, 'x'))});
  }
  ASSERT_THAT(rig_->receive(*rig_->server), Succeeds());
  rig_->server.reset();
  const auto end = rig_->receive(*rig_->client);
  EXPECT_FALSE(end);
  EXPECT_THAT(end, testing::Not(FailsSaying("gave up waiting")));
}

}  // namespace
}  // namespace rdmafs::test
