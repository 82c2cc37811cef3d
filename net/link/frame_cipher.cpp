#include "net/link/frame_cipher.h"

#include <endian.h>
#include <gcrypt.h>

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

void expect_success(gcry_error_t error) { insist_on(error == 0); }

gcry_cipher_hd_t open_cipher() {
  static const bool kIsInitialised = gcry_check_version(nullptr) != nullptr;
  gcry_cipher_hd_t cipher = nullptr;
  insist_on(kIsInitialised &&
            gcry_cipher_open(&cipher, GCRY_CIPHER_AES128, GCRY_CIPHER_MODE_GCM, 0) == 0);
  return cipher;
}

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

void FrameCipher::Close::operator()(gcry_cipher_hd_t cipher) const { gcry_cipher_close(cipher); }

FrameCipher::FrameCipher() : cipher_(open_cipher()) {}

void FrameCipher::begin(const FrameKey& key, const Frame& frame, size_t head_bytes) {
  if (std::exchange(loaded_key_, key.key) != key.key)
    expect_success(gcry_cipher_setkey(cipher_.get(), key.key.data(), kAesKeyBytes));
  std::array<uint8_t, 12> nonce{};
  const uint64_t number = htole64(key.nonce);
  std::memcpy(nonce.data(), &number, sizeof number);
  expect_success(gcry_cipher_setiv(cipher_.get(), nonce.data(), nonce.size()));
  const Outline outline{htole16(static_cast<uint16_t>(frame.kind)), htole16(frame.slot),
                        htole32(frame.reply_capacity), htole32(head_bytes),
                        htole32(frame.payload.size())};
  expect_success(gcry_cipher_authenticate(cipher_.get(), &outline, sizeof outline));
}

// The payload goes first, so that it starts at a block's border.
void FrameCipher::seal(const FrameKey& key, Frame& frame, const Buffer& sealed) {
  gcry_cipher_hd_t cipher = cipher_.get();
  const size_t head_bytes = frame.head.size();
  begin(key, frame, head_bytes);
  if (!sealed.empty()) {
    expect_success(gcry_cipher_encrypt(cipher, sealed.data(), sealed.size(), frame.payload.data(),
                                       frame.payload.size()));
  }
  frame.head.resize(head_bytes + kTagBytes);
  expect_success(gcry_cipher_encrypt(cipher, frame.head.data(), head_bytes, nullptr, 0));
  expect_success(gcry_cipher_gettag(cipher, &frame.head[head_bytes], kTagBytes));
}

bool FrameCipher::open(const FrameKey& key, Frame& frame) {
  if (frame.head.size() < kTagBytes) return false;
  gcry_cipher_hd_t cipher = cipher_.get();
  const size_t head_bytes = frame.head.size() - kTagBytes;
  begin(key, frame, head_bytes);
  const Buffer& payload = frame.payload;
  if (!payload.empty())
    expect_success(gcry_cipher_decrypt(cipher, payload.data(), payload.size(), nullptr, 0));
  expect_success(gcry_cipher_decrypt(cipher, frame.head.data(), head_bytes, nullptr, 0));
  const bool is_genuine = gcry_cipher_checktag(cipher, &frame.head[head_bytes], kTagBytes) == 0;
  frame.head.resize(head_bytes);
  return is_genuine;
}

}  // namespace rdmafs
