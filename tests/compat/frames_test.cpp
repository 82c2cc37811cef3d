// The bytes around the messages: what links put before them, and what the handshake signs.

#include <sys/socket.h>

#include "net/link/tcp_link.h"
#include "net/rpc/handshake.h"
#include "net/rpc/notices.h"
#include "rdma/link/wire.h"
#include "tests/compat/recording.h"
#include "tests/sim/driver.h"

namespace rdmafs::test {
namespace {

/// A real link, and the raw socket at its other end.
class TcpBytes : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    raw_ = Fd(ends[0]);
    link_ = make_tcp_link(driver_.loop(), Fd(ends[1]), {}).value();
    link_->trust_peer();
  }

  /// With the preamble, the first time.
  std::string sent(const Frame& frame) {
    link_->send(frame);
    std::string bytes;
    EXPECT_TRUE(driver_.until([&] {
      std::array<char, 4096> part{};
      const ssize_t got = read(raw_.get(), part.data(), part.size());
      if (got > 0) bytes.append(part.data(), got);
      return bytes.find(frame.head) != std::string::npos;
    }));
    return bytes;
  }

  Frame received(const std::string& bytes) {
    EXPECT_EQ(write(raw_.get(), bytes.data(), bytes.size()), std::ssize(bytes));
    return driver_.wait(link_->receive(), 10s).value();
  }

  sim::RealDriver driver_;
  Fd raw_;
  LinkPtr link_;
};

TEST_F(TcpBytes, OfAFrame) {
  link_->set_compression(Compression::kAuto);
  const std::string today = sent({.kind = FrameKind::kRequest,
                                  .slot = 33,
                                  .reply_capacity = 0x030201,
                                  .head = "head",
                                  .payload = Buffer::copy_of("payload")});
  const std::string then = recorded_bytes("tcp.frame", today);
  EXPECT_EQ(hex_of(today), hex_of(then));

  const Frame frame = received(then);
  EXPECT_EQ(frame.kind, FrameKind::kRequest);
  EXPECT_EQ(frame.slot, 33);
  EXPECT_EQ(frame.reply_capacity, 0x030201U);
  EXPECT_EQ(frame.head, "head");
  EXPECT_EQ(frame.payload.view(), "payload");
}

// Another version of zstd may compress differently, so this is only read.
TEST_F(TcpBytes, OfACompressedFrame) {
  const std::string payload(100'000, 'z');
  link_->set_compression(Compression::kZstd);
  const std::string today =
      sent({.kind = FrameKind::kReply, .head = "head", .payload = Buffer::copy_of(payload)});
  EXPECT_TRUE(received(recorded_bytes("tcp.compressed_frame", today)).payload.view() == payload);
}

TEST_F(TcpBytes, ThatTheHandshakeSigns) {
  const Key key("the key of the recording");
  pin("signature", key.sign("message"));
  const LinkPtr client = make_tcp_link(driver_.loop(), std::move(raw_), {}).value();
  const Admission admission{
      false, [&](const auto& /*named*/) { return Result<Key>(key); },
      [](const Join& /*join*/, const KeyIdentity& /*key*/) { return Welcome(); }};
  std::optional<Result<>> admitted;
  Condition answered(driver_.loop());
  Scope brick(driver_.loop());
  brick.spawn(
      store_result(answer_handshake(driver_.loop(), link_, admission), &admitted, &answered));

  const auto hello = pack_request<Hello>({.oldest_version = 1, .newest_version = 1});
  const Packed answer = driver_.wait(exchange(*client, hello), 10s).value();
  const auto signature = [&](const std::string& role, const Buffer& payload) {
    return key.sign(encode(role) + encode(hello.body) + encode(answer.body) +
                    std::string(payload.view()));
  };
  const Buffer join = Buffer::copy_of(encode(Join{.volume = "vol"}));
  const auto proof =
      pack_request<Prove>({.signature = signature("rdmafs client", join), .payload = join});
  const auto verdict = unpack<Prove::Reply>(driver_.wait(exchange(*client, proof), 10s));
  ASSERT_TRUE(verdict) << verdict.error().text();
  EXPECT_EQ(verdict->signature, signature("rdmafs brick", verdict->payload));
}

TEST(Heads, HaveAHeaderAndThenTheRecord) {
  const std::string body = "record";
  const PackedRequest request{{.body = body}, 1};
  EXPECT_EQ(request_frame(0, 2, 3, request).head,
            encode(RequestHeader{.rpc = 1, .sequence = 2, .attempt = 3}) + body);
  EXPECT_EQ(reply_frame(0, 2, Packed{.body = body}).head,
            encode(ReplyHeader{.sequence = 2}) + body);
  const Frame notice{.head =
                         recorded_bytes("notice_head", notice_frame(RdmaWanted{.number = 9}).head)};
  EXPECT_EQ(notice_in<RdmaWanted>(notice).value_or(RdmaWanted()).number, 9U);
}

TEST(RdmaBytes, OfTheGreeting) {
  const rdma::Greeting today{.refusal = rdma::Refusal::kTicket,
                             .recv_count = 0x1211,
                             .buffer_bytes = 0x24232221,
                             .arena_kib = 0x34333231,
                             .ticket = {0x41, 0x42},
                             .mtu_bytes = 0x5251};
  const auto then = rdma::Greeting::parse(recorded_bytes("rdma.greeting", today.bytes()));
  ASSERT_TRUE(then);
  const auto named = [](const rdma::Greeting& m) {
    return std::tie(m.refusal, m.recv_count, m.buffer_bytes, m.arena_kib, m.ticket, m.mtu_bytes);
  };
  EXPECT_EQ(named(*then), named(today));
  EXPECT_EQ(then->fault(), rdma::Refusal::kNone);

  using enum rdma::Refusal;
  pin("rdma.refusal.later_values", std::vector{kBusy, kDescriptors});
  pin("rdma.refusal.values", std::vector{kNone, kMalformed, kVersion, kTicket, kMemoryLimit,
                                         kLockedMemory, kAdapter, kMtu});
}

TEST(RdmaBytes, OfAMessage) {
  using rdma::Header;
  const Header today{.kind = FrameKind::kRequest,
                     .flags = Header::kBulkReply,
                     .credits = 0x1211,
                     .slot = 33,
                     .head_bytes = 4,
                     .payload_bytes = 7,
                     .reply_capacity = 0x030201,
                     .rkey = 0x24232221,
                     .payload_address = 0x3837363534333231,
                     .reply_address = 0x4847464544434241};
  const std::string header(reinterpret_cast<const char*>(&today), sizeof today);
  const std::string bytes = recorded_bytes("rdma.message", header + "headpayload");
  const auto then = rdma::Message::parse(bytes);
  ASSERT_TRUE(then);
  const auto named = [](const Header& m) {
    return std::tie(m.kind, m.flags, m.credits, m.slot, m.head_bytes, m.payload_bytes,
                    m.reply_capacity, m.rkey, m.payload_address, m.reply_address);
  };
  EXPECT_EQ(named(then->header), named(today));
  EXPECT_EQ(then->head, "head");
  EXPECT_EQ(then->payload, "payload");

  pin("rdma.flag.values", std::vector{Header::kBulkPayload, Header::kBulkReply});
  pin("rdma.credits_only", rdma::kCreditsOnly);
}

}  // namespace
}  // namespace rdmafs::test
