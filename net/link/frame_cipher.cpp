#include "net/link/frame_cipher.h"

#include <endian.h>
#include <openssl/evp.h>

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

void feed(EVP_CIPHER_CTX* context, const void* input, size_t size, void* output) {
  if (size == 0) return;
  int written = 0;
  insist_on(EVP_CipherUpdate(context, static_cast<uint8_t*>(output), &written,
                             static_cast<const uint8_t*>(input), static_cast<int>(size)) == 1);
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

void FrameCipher::Free::operator()(EVP_CIPHER_CTX* context) const { EVP_CIPHER_CTX_free(context); }

FrameCipher::FrameCipher() : context_(EVP_CIPHER_CTX_new()) {
  insist_on(context_ && EVP_CipherInit_ex(context_.get(), EVP_aes_128_gcm(), nullptr, nullptr,
                                          nullptr, 1) == 1);
}

void FrameCipher::transform(const FrameKey& key, bool seals, Frame& frame, const Buffer& output) {
  std::array<uint8_t, 12> nonce{};
  const uint64_t number = htole64(key.nonce);
  std::memcpy(nonce.data(), &number, sizeof number);
  const bool is_loaded = std::exchange(loaded_key_, key.key) == key.key;
  insist_on(EVP_CipherInit_ex(context_.get(), nullptr, nullptr,
                              is_loaded ? nullptr : key.key.data(), nonce.data(),
                              seals ? 1 : 0) == 1);
  const Outline outline{htole16(static_cast<uint16_t>(frame.kind)), htole16(frame.slot),
                        htole32(frame.reply_capacity), htole32(frame.head.size()),
                        htole32(frame.payload.size())};
  feed(context_.get(), &outline, sizeof outline, nullptr);
  feed(context_.get(), frame.head.data(), frame.head.size(), frame.head.data());
  feed(context_.get(), frame.payload.data(), frame.payload.size(), output.data());
}

bool FrameCipher::finish() {
  int written = 0;
  return EVP_CipherFinal_ex(context_.get(), nullptr, &written) == 1;
}

void FrameCipher::seal(const FrameKey& key, Frame& frame, const Buffer& sealed) {
  transform(key, true, frame, sealed);
  std::array<char, kTagBytes> tag{};
  insist_on(finish() &&
            EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag.data()) == 1);
  frame.head.append(tag.data(), tag.size());
}

bool FrameCipher::open(const FrameKey& key, Frame& frame) {
  if (frame.head.size() < kTagBytes) return false;
  std::array<char, kTagBytes> tag{};
  frame.head.copy(tag.data(), kTagBytes, frame.head.size() - kTagBytes);
  frame.head.resize(frame.head.size() - kTagBytes);
  transform(key, false, frame, frame.payload);
  return EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) == 1 &&
         finish();
}

}  // namespace rdmafs
