#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "net/base/result.h"
#include "net/base/secret.h"
#include "net/base/token.h"

namespace rdmafs {

using Signature = std::array<uint8_t, 32>;

/// Names a key, and is no secret. With only the first field, it names a *volume key*. Otherwise it
/// names a key that is derived from that one, which a brick can derive again.
struct KeyIdentity {
  /// The volume key's fingerprint.
  Token volume_key{};
  /// For an *issued* key, its id.
  std::optional<Token> issued;
  /// For a *pass*, the client that it lets carry on after a rotation.
  std::optional<Token> pass;

  [[nodiscard]] bool is_derived() const { return issued || pass; }

  bool operator==(const KeyIdentity&) const = default;
  static auto fields(auto& m) { return std::tie(m.volume_key, m.issued, m.pass); }
};

/// The first 128 bits of an HMAC.
Token fingerprint(std::string_view secret, std::string_view label);

/// A secret that a client proves to a brick, and the brick to the client.
class Key {
 public:
  /// A volume key.
  explicit Key(std::string secret);
  Key(std::string secret, const KeyIdentity& identity)
      : secret_(std::move(secret)), identity_(identity) {}

  /// For a key in another process's state.
  Key() = default;
  static auto fields(auto& m) { return std::tie(m.secret_, m.identity_, m.path_); }

  /// Makes a volume key from the kernel's random source.
  static Key generate();
  /// Takes the text of a key file. A byte-order mark and white space at either end do not count.
  static Result<Key> parse(std::string_view text);
  static Result<Key> load(const std::string& path);

  /// Writes a volume key or an issued key to a file that only its owner can read. The file appears
  /// whole, and never replaces another: that fails with EEXIST.
  [[nodiscard]] Result<> save(const std::string& path) const;

  /// Of a volume key: the key with this identity.
  [[nodiscard]] Key derive(const KeyIdentity& identity) const;

  [[nodiscard]] const std::string& secret() const { return secret_; }
  [[nodiscard]] const KeyIdentity& identity() const { return identity_; }
  /// Absolute. Empty unless the key was loaded.
  [[nodiscard]] const std::string& path() const { return path_; }

  [[nodiscard]] Signature sign(std::string_view message) const { return hmac(secret_, message); }
  [[nodiscard]] bool verify(std::string_view message, const Signature& signature) const;

  bool operator==(const Key& other) const {
    return secret_ == other.secret_ && identity_ == other.identity_;
  }

 private:
  std::string secret_;
  KeyIdentity identity_;
  std::string path_;
};

}  // namespace rdmafs
