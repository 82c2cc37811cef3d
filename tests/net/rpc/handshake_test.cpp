// Keys, and the handshake with somebody in the middle.

#include "net/rpc/handshake.h"
#include "net/rpc/probe.h"
#include "tests/net/rpc/world.h"

namespace rdmafs::test {
namespace {

/// Passes frames on after `meddle` has had them.
class Tap final : public Link {
 public:
  using Meddle = std::function<void(Frame&)>;

  Tap(Loop& loop, LinkPtr carrier, Meddle meddle)
      : Link(loop), carrier_(std::move(carrier)), meddle_(std::move(meddle)), reader_(loop) {
    reader_.spawn(read());
  }

  void send(Frame frame) override {
    meddle_(frame);
    carrier_->send(std::move(frame));
  }
  [[nodiscard]] Address peer() const override { return carrier_->peer(); }

 private:
  Task<> read() {
    while (true) {
      auto frame = co_await carrier_->receive();
      if (!frame) co_return abort(frame.error());
      meddle_(*frame);
      deliver(std::move(*frame));
    }
  }
  void shut_down() override {}

  const LinkPtr carrier_;
  const Meddle meddle_;
  Scope reader_;
};

/// Rewrites the features in the first frame of this kind, which is Hello's.
Tap::Meddle set_features(FrameKind kind, uint64_t features) {
  return [=, is_done = false](Frame& frame) mutable {
    if (frame.kind != kind || std::exchange(is_done, true)) return;
    if (kind == FrameKind::kRequest) {
      auto hello = unpack<Hello::Request>(parse_request(frame).value().request).value();
      hello.features = features;
      frame = request_frame(0, 0, 0, pack_request<Hello>(hello));
    } else {
      auto terms = unpack<Hello::Reply>(parse_reply(frame).value().outcome).value();
      terms.features = features;
      frame = reply_frame(0, 0, pack(terms));
    }
  };
}

class Handshake : public testing::Test, public World {
 protected:
  Result<LinkPtr> join(bool must_encrypt, Tap::Meddle meddle = [](Frame& /*frame*/) {}) {
    LinkPtr link =
        std::make_unique<Tap>(loop, loop.wait(tcp.dial({}, {}, 1s)).value(), std::move(meddle));
    const Join request{loop.token(), "vol"};
    const auto welcome = loop.wait(shake_hands(loop, link, client_key, request, must_encrypt));
    if (!welcome) return propagate(welcome);
    return link;
  }
};

TEST_F(Handshake, EncryptsIfEitherSideRequiresIt) {
  for (const bool brick_requires : {false, true}) {
    service.is_encrypted = brick_requires;
    EXPECT_EQ(join(false).value()->is_encrypted(), brick_requires);
    EXPECT_TRUE(join(true).value()->is_encrypted());
  }
  client_key = Key("guess");
  EXPECT_THAT(join(true), FailsSaying("key is not the brick's"));
}

TEST_F(Handshake, TakingTheOfferOutGetsNoPlainSession) {
  for (const bool brick_requires : {false, true}) {
    service.is_encrypted = brick_requires;
    for (const FrameKind kind : {FrameKind::kRequest, FrameKind::kReply}) {
      for (const uint64_t features : {uint64_t{0}, Hello::kCanEncrypt}) {
        if (brick_requires && kind == FrameKind::kRequest && features != 0) continue;  // No change.
        EXPECT_FALSE(join(!brick_requires, set_features(kind, features)));
      }
    }
  }
  EXPECT_THAT(join(false, set_features(FrameKind::kRequest, 0)),
              FailsSaying("requires encryption"));
  EXPECT_THAT(join(true, set_features(FrameKind::kReply, 0)),
              FailsSaying("does not offer encryption"));
  EXPECT_EQ(server().session_count(), 0);
}

TEST_F(Handshake, ARecordingOfOneOpensNoSecondSession) {
  std::vector<Frame> requests;
  ASSERT_TRUE(join(true, [&](Frame& frame) {
    if (frame.kind == FrameKind::kRequest) requests.push_back(frame);
  }));
  ASSERT_EQ(requests.size(), 4);
  const LinkPtr link = loop.wait(tcp.dial({}, {}, 1s)).value();
  for (const Frame& frame : requests) link->send(frame);
  while (loop.wait(link->receive())) {
  }
  EXPECT_EQ(loop.stats().refused_connections, 1);
}

// Zeros that are sealed show the key stream, which repeats if a key and a nonce do.
TEST_F(Handshake, NoNonceRepeatsAcrossLinksLanesOrDirections) {
  constexpr size_t kBytes = 64;
  std::multiset<std::string> streams;
  std::set<Secret> rdma_secrets;
  const auto keep = [&](Frame& frame) {
    if (frame.payload.size() == kBytes) streams.emplace(frame.payload.view());
  };
  const auto echo = pack_request<Echo>({.reply_bytes = kBytes,
                                        .checked = false,
                                        .payload = Buffer::copy_of(std::string(kBytes, 0))});
  for (int connection = 0; connection < 20; ++connection) {
    const LinkPtr link = join(true, keep).value();
    for (uint8_t n = 0; n < 10; ++n) {
      ASSERT_THAT(loop.wait(exchange(*link, echo)), Succeeds());
      rdma_secrets.insert(link->secret_for({n}).value());
    }
  }
  EXPECT_EQ(streams.size(), 400);
  EXPECT_EQ(std::set(streams.begin(), streams.end()).size(), 400);
  EXPECT_EQ(rdma_secrets.size(), 200);
}

TEST(KeyFiles, AreReadHoweverTheyWereSaved) {
  const Key volume_key("a volume key, of any text");
  const Key issued = volume_key.derive({volume_key.identity().volume_key, Token{7}});
  const std::string text = "rdmafs-issued-key-" + to_hex(issued.identity().volume_key) +
                           to_hex(Token{7}) + issued.secret();
  std::string upper = text;
  std::ranges::transform(upper, upper.begin(), ::toupper);
  for (const std::string& saved : {text, "\xef\xbb\xbf " + text + "\r\n", upper,
                                   text.substr(0, 72) + "\r\n" + text.substr(72)})
    EXPECT_TRUE(Key::parse(saved) == issued) << saved;
  EXPECT_THAT(Key::parse(text.substr(0, 100)), FailsSaying("cut short"));
  EXPECT_THAT(Key::parse(text + "0"), FailsSaying("cut short or changed"));
  EXPECT_THAT(Key::parse("short"), FailsSaying("shorter than 16"));
}

}  // namespace
}  // namespace rdmafs::test
