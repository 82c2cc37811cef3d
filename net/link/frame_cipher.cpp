#include "net/link/frame_cipher.h"

#include <endian.h>
#include <gnutls/crypto.h>

#include <algorithm>
#include <cstring>

namespace rdmafs {
namespace {

/// What a link shows of a frame. It is authenticated, though not encrypted. Little-endian.
struct Outline {
  uint16_t kind;
  uint16_t slot;
  uint32_t reply_capacity;
  uint32_t head_bytes;
  uint32_t payload_bytes;
};

constexpr size_t kAesKeyBytes = 16;
constexpr size_t kAesBlockBytes = 16;

void expect_success(int outcome) { insist_on(outcome == GNUTLS_E_SUCCESS); }

}  // namespace

FrameKey KeySequence::take(size_t payload_bytes) {
  if (used_bytes_ >= kBytesPerKey) {
    next_.key = hmac(view_of(next_.key), "next");
    used_bytes_ = 0;
  }
  used_bytes_ += kMaxHeadBytes + payload_bytes;
  ++next_.nonce;
  return next_;
}

void FrameCipher::Close::operator()(gnutls_cipher_hd_t cipher) const {
  gnutls_cipher_deinit(cipher);
}

void FrameCipher::begin(const FrameKey& key, const Frame& frame) {
  if (std::exchange(loaded_key_, key.key) != key.key) {
    const gnutls_datum_t aes_key{loaded_key_->data(), kAesKeyBytes};
    gnutls_cipher_hd_t cipher = nullptr;
    expect_success(gnutls_cipher_init(&cipher, GNUTLS_CIPHER_AES_128_GCM, &aes_key, nullptr));
    cipher_.reset(cipher);
  }
  std::array<uint8_t, 12> nonce{};
  const uint64_t number = htole64(key.nonce);
  std::memcpy(nonce.data(), &number, sizeof number);
  gnutls_cipher_set_iv(cipher_.get(), nonce.data(), nonce.size());
  const Outline outline{htole16(static_cast<uint16_t>(frame.kind)), htole16(frame.slot),
                        htole32(frame.reply_capacity), htole32(frame.head.size()),
                        htole32(frame.payload.size())};
  expect_success(gnutls_cipher_add_auth(cipher_.get(), &outline, sizeof outline));
}

// Only a message's last piece may end inside a block. So the payload goes first, and what is left
// of it after its whole blocks goes together with the head.
FrameCipher::Tag FrameCipher::transform(Direction direction, Frame& frame, const Buffer& output) {
  const auto pass = [&](std::string_view piece, char* into) {
    if (piece.empty()) return;
    const auto step =
        direction == Direction::kEncrypt ? gnutls_cipher_encrypt2 : gnutls_cipher_decrypt2;
    expect_success(step(cipher_.get(), piece.data(), piece.size(), into, piece.size()));
  };
  const std::string_view payload = frame.payload.view();
  const size_t left = payload.size() % kAesBlockBytes;
  const size_t whole = payload.size() - left;
  pass(payload.substr(0, whole), output.data());
  rest_.assign(payload.substr(whole)).append(frame.head);
  pass(rest_, rest_.data());
  std::copy_n(rest_.data(), left, output.data() + whole);
  frame.head.assign(rest_, left);

  Tag tag;
  expect_success(gnutls_cipher_tag(cipher_.get(), tag.data(), tag.size()));
  return tag;
}

void FrameCipher::seal(const FrameKey& key, Frame& frame, const Buffer& sealed) {
  begin(key, frame);
  const Tag tag = transform(Direction::kEncrypt, frame, sealed);
  frame.head.append(tag.data(), tag.size());
}

bool FrameCipher::open(const FrameKey& key, Frame& frame) {
  if (frame.head.size() < kTagBytes) return false;
  const size_t head_bytes = frame.head.size() - kTagBytes;
  Tag claimed;
  frame.head.copy(claimed.data(), kTagBytes, head_bytes);
  frame.head.resize(head_bytes);
  begin(key, frame);
  const Tag tag = transform(Direction::kDecrypt, frame, frame.payload);
  return gnutls_memcmp(tag.data(), claimed.data(), kTagBytes) == 0;
}

}  // namespace rdmafs
