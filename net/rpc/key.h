#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "net/base/result.h"
#include "net/base/token.h"
#include "net/link/link.h"

namespace rdmafs {

using Signature = std::array<uint8_t, 32>;

/// The secret that a volume's bricks and clients share.
class Key {
 public:
  explicit Key(std::string secret) : secret_(std::move(secret)) {}

  /// The secret is the file's text, without a byte-order mark or white space at either end.
  static Result<Key> load(const std::string& path);

  /// Absolute. Empty unless the key was loaded.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool is_same_as(const Key& other) const { return secret_ == other.secret_; }

  /// Writes a new random key that only its owner can read. The file appears whole, and never
  /// replaces another: that fails with EEXIST.
  static Result<> generate(const std::string& path);

  /// HMAC-SHA-256.
  [[nodiscard]] Signature sign(std::string_view message) const;
  [[nodiscard]] bool verify(std::string_view message, const Signature& signature) const;

 private:
  std::string secret_;
  std::string path_;
};

}  // namespace rdmafs
