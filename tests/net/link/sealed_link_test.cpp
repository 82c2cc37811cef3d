// What a sealed link does with frames that somebody has tampered with on the way.

#include <openssl/evp.h>

#include "net/link/frame_cipher.h"
#include "net/link/sealed_link.h"
#include "tests/net/link/link_rig.h"
#include "tests/sim/sim_loop.h"

namespace rdmafs::test {
namespace {

/// A carrier whose frames the test moves by hand.
class Wire final : public Link {
 public:
  Wire(Loop& loop, bool is_rdma) : Link(loop), is_rdma_(is_rdma) {}

  void send(Frame frame) override { sent.push_back(std::move(frame)); }
  /// A copy, since the receiver may decrypt in place.
  void inject(Frame frame) {
    frame.payload = Buffer::copy_of(frame.payload.view());
    deliver(std::move(frame));
  }
  using Link::deliver;
  [[nodiscard]] Address peer() const override { return {"peer"}; }
  [[nodiscard]] bool is_rdma() const override { return is_rdma_; }

  std::vector<Frame> sent;

 private:
  void shut_down() override {}

  const bool is_rdma_;
};

struct SealedEnd {
  SealedEnd(Loop& loop, bool is_rdma, LinkEnd end, const Secret& secret)
      : wire(new Wire(loop, is_rdma)), link(seal(loop, LinkPtr(wire), secret, end)) {}

  Wire* wire;
  LinkPtr link;
};

/// For TCP, and for RDMA.
class Sealing : public testing::TestWithParam<bool> {
 protected:
  SealedEnd end(LinkEnd which, const Secret& secret = {1}) {
    return {loop_, GetParam(), which, secret};
  }

  /// Requests in these slots, as they are on the wire.
  std::vector<Frame> sealed(const std::vector<uint16_t>& slots, const Secret& secret = {1}) {
    const SealedEnd client = end(LinkEnd::kDialled, secret);
    for (const uint16_t slot : slots)
      client.link->send({FrameKind::kRequest, slot, 7, "a head", Buffer::copy_of("a payload")});
    return client.wire->sent;
  }

  /// How many of the frames are delivered before the link fails, or else all of them.
  size_t accepted(const std::vector<Frame>& frames, LinkEnd which = LinkEnd::kAccepted) {
    const SealedEnd receiver = end(which);
    for (const Frame& frame : frames) receiver.wire->inject(frame);
    for (size_t count = 0; count < frames.size(); ++count) {
      const auto frame = loop_.wait(receiver.link->receive());
      EXPECT_TRUE(frame || frame.code() == EBADMSG);
      if (!frame) return count;
      EXPECT_EQ(frame->head, "a head");
      EXPECT_EQ(frame->payload.view(), "a payload");
    }
    return frames.size();
  }

  sim::SimLoop loop_{1};
};

INSTANTIATE_TEST_SUITE_P(Over, Sealing, testing::Bool(),
                         [](const auto& one) { return one.param ? "Rdma" : "Tcp"; });

TEST_P(Sealing, AChangeToAnyBitIsFound) {
  const Frame good = sealed({3}).front();
  ASSERT_EQ(accepted({good}), 1);
  const size_t head_bits = 8 * good.head.size();
  for (size_t bit = 0; bit < head_bits + 8 * good.payload.size(); ++bit) {
    Frame bad = good;
    bad.payload = Buffer::copy_of(good.payload.view());
    char& byte = bit < head_bits ? bad.head[bit / 8] : bad.payload.data()[(bit - head_bits) / 8];
    byte = static_cast<char>(byte ^ (1 << (bit % 8)));
    EXPECT_EQ(accepted({bad}), 0) << bit;
  }
}

TEST_P(Sealing, AChangeToWhatTheCarrierShowsIsFound) {
  const std::vector<std::function<void(Frame&)>> changes{
      [](Frame& frame) { frame.kind = FrameKind::kReply; },
      [](Frame& frame) { ++frame.slot; },
      [](Frame& frame) { ++frame.reply_capacity; },
      [](Frame& frame) { frame.head.clear(); },
      [](Frame& frame) { frame.payload = {}; },
      [](Frame& frame) {  // The same bytes, with the border between head and payload moved.
        frame.head.insert(frame.head.size() - kTagBytes, 1, frame.payload.view().front());
        frame.payload = frame.payload.slice(1, frame.payload.size() - 1);
      }};
  for (const auto& change : changes) {
    std::vector<Frame> frames = sealed({3});
    change(frames.front());
    EXPECT_EQ(accepted(frames), 0) << &change - changes.data();
  }
}

TEST_P(Sealing, AFrameThatIsReplayedDroppedMovedOrReflectedIsRefused) {
  const std::vector<Frame> frames = sealed({3, 3, 3});
  EXPECT_EQ(accepted(frames), 3);
  EXPECT_EQ(accepted({frames[0], frames[0]}), 1);
  EXPECT_EQ(accepted({frames[0], frames[2], frames[1]}), 1);
  EXPECT_EQ(accepted({frames[1], frames[0]}), 0);
  EXPECT_EQ(accepted(frames, LinkEnd::kDialled), 0);
  EXPECT_EQ(accepted(sealed({3}, {2})), 0);
  Frame spliced = frames[0];
  spliced.payload = frames[1].payload;
  EXPECT_EQ(accepted({spliced}), 0);
}

TEST_P(Sealing, OnlyOverRdmaMayOneSlotOvertakeAnother) {
  const std::vector<Frame> frames = sealed({3, 4});
  EXPECT_EQ(accepted({frames[1], frames[0]}), GetParam() ? 2 : 0);
}

TEST_P(Sealing, WhatArrivesInSharedMemoryIsNotDecryptedThere) {
  const Frame frame = sealed({0}).front();
  const std::string before(frame.payload.view());
  const SealedEnd brick = end(LinkEnd::kAccepted);
  brick.wire->deliver(frame);
  EXPECT_EQ(loop_.wait(brick.link->receive()).value().payload.view(), "a payload");
  EXPECT_EQ(frame.payload.view(), before);
}

TEST_P(Sealing, FramesThatGoThroughCopyThreadsKeepTheirOrder) {
  loop_.set_copy_threads(2);
  const SealedEnd client = end(LinkEnd::kDialled);
  const SealedEnd brick = end(LinkEnd::kAccepted);
  const auto payload_for = [](uint16_t slot) {
    return std::string(slot % 3 == 0 ? 1 << 19 : 9, 'p');
  };
  for (uint16_t slot = 0; slot < 20; ++slot)
    client.link->send({FrameKind::kRequest, slot, 0, "", Buffer::copy_of(payload_for(slot))});
  ASSERT_TRUE(loop_.until([&] { return client.wire->sent.size() == 20; }));
  for (const Frame& frame : client.wire->sent) brick.wire->inject(frame);
  for (uint16_t slot = 0; slot < 20; ++slot) {
    const Frame frame = loop_.wait(brick.link->receive()).value();
    EXPECT_EQ(frame.slot, slot);
    EXPECT_TRUE(frame.payload.view() == payload_for(slot));
  }
  EXPECT_EQ(loop_.stats().copy_jobs, 14);
}

// The payload and then the head are one message, wherever in a block the payload ends.
TEST(FrameCipher, AgreesWithAnotherLibraryAtEverySize) {
  const FrameKey key{{1, 2, 3}, 7};
  const std::array<uint8_t, 12> nonce{7};
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> other(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  FrameCipher cipher;
  for (uint8_t payload_bytes = 0; payload_bytes < 200; ++payload_bytes) {
    for (const uint8_t head_bytes : {0, 1, 15, 16, 40}) {
      const std::string payload(payload_bytes, 'p');
      const std::string head(head_bytes, 'h');
      const std::array<uint8_t, 16> outline{static_cast<uint8_t>(FrameKind::kRequest),
                                            0,
                                            0,
                                            0,
                                            0,
                                            0,
                                            0,
                                            0,
                                            head_bytes,
                                            0,
                                            0,
                                            0,
                                            payload_bytes};
      std::string expected = payload + head + std::string(kTagBytes, '\0');
      auto* bytes = reinterpret_cast<uint8_t*>(expected.data());
      const int size = payload_bytes + head_bytes;
      int done = 0;
      EVP_EncryptInit(other.get(), EVP_aes_128_gcm(), key.key.data(), nonce.data());
      EVP_EncryptUpdate(other.get(), nullptr, &done, outline.data(), outline.size());
      EVP_EncryptUpdate(other.get(), bytes, &done, bytes, size);
      EVP_EncryptFinal(other.get(), nullptr, &done);
      EVP_CIPHER_CTX_ctrl(other.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, bytes + size);

      Frame frame{FrameKind::kRequest, 0, 0, head, Buffer::copy_of(payload)};
      const Buffer sealed = Buffer::allocate(payload_bytes);
      cipher.seal(key, frame, sealed);
      ASSERT_EQ(std::string(sealed.view()) + frame.head, expected);
      frame.payload = sealed;
      ASSERT_TRUE(cipher.open(key, frame));
      ASSERT_EQ(std::string(frame.payload.view()) + frame.head, payload + head);
    }
  }
}

TEST(KeySequence, MovesToANewKeyBeforeTheOldIsWornOut) {
  KeySequence sequence({1});
  std::map<Secret, uint64_t> bytes_by_key;
  for (uint64_t n = 1; n <= 3 * KeySequence::kBytesPerKey / kMaxPayloadBytes; ++n) {
    const FrameKey taken = sequence.take(kMaxPayloadBytes);
    ASSERT_EQ(taken.nonce, n);
    ASSERT_LE(bytes_by_key[taken.key] += kMaxPayloadBytes, KeySequence::kBytesPerKey);
  }
  EXPECT_EQ(bytes_by_key.size(), 4);
}

}  // namespace
}  // namespace rdmafs::test
