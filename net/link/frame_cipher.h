#pragma once

#include <memory>

#include "net/base/secret.h"
#include "net/link/link.h"

struct api_cipher_hd_st;

// AES-128-GCM on frames. docs/wire-protocol.md describes the bytes.

namespace rdmafs {

/// What sealing adds to a frame's head. The payload keeps its size.
constexpr size_t kTagBytes = 16;

/// The key and the nonce for one frame.
struct FrameKey {
  Secret key{};
  uint64_t nonce = 0;
};

/// The keys for a run of frames that arrive in the order in which they were sent. Both ends count
/// the frames, so one that is replayed, dropped or moved meets the wrong key.
class KeySequence {
 public:
  /// A fifth of what TLS 1.3 allows one AES-GCM key (RFC 8446, section 5.5).
  static constexpr uint64_t kBytesPerKey = uint64_t{64} << 30;

  explicit KeySequence(const Secret& first_key) : next_{first_key} {}

  /// For the next frame, whose payload has this size.
  FrameKey take(size_t payload_bytes);

 private:
  FrameKey next_;
  uint64_t used_bytes_ = 0;
};

/// Encrypts and decrypts frames. It is for one thread at a time. It uses GnuTLS, which takes
/// a third as long for a small frame as OpenSSL 3.0 does.
class FrameCipher {
 public:
  /// Encrypts the head in place, and the payload into `sealed`, which has the same size.
  void seal(const FrameKey& key, Frame& frame, const Buffer& sealed);
  /// Decrypts in place. If it returns false, the frame must not be used.
  [[nodiscard]] bool open(const FrameKey& key, Frame& frame);

 private:
  struct Close {
    void operator()(api_cipher_hd_st* cipher) const;
  };
  using Tag = std::array<char, kTagBytes>;
  enum class Direction : uint8_t { kEncrypt, kDecrypt };

  void begin(const FrameKey& key, const Frame& frame);
  /// Passes the payload into `output`, and the head into itself.
  Tag transform(Direction direction, Frame& frame, const Buffer& output);

  std::unique_ptr<api_cipher_hd_st, Close> cipher_;
  std::string rest_;
  std::optional<Secret> loaded_key_;
};

}  // namespace rdmafs
