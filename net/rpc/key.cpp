#include "net/rpc/key.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>
#include <filesystem>

#include "net/base/small_file.h"
#include "net/base/text.h"
#include "net/rpc/codec.h"

namespace rdmafs {
namespace {

constexpr size_t kShortestSecret = 16;
constexpr size_t kLargestKeyFile = 4096;

/// Four tokens in hex follow it: the volume key's fingerprint, the id, and the secret's two halves.
constexpr std::string_view kIssuedPrefix = "rdmafs-issued-key-";

Result<Key> parse_issued(std::string digits) {
  std::erase_if(digits, [](char each) { return std::string_view(" \t\r\n").find(each) < 4; });
  std::array<Token, 4> parts{};
  constexpr size_t kDigits = 2 * sizeof(Token);
  for (size_t n = 0; n < parts.size(); ++n) {
    const auto part = digits.size() == parts.size() * kDigits
                          ? token_from_hex(digits.substr(n * kDigits, kDigits))
                          : std::nullopt;
    if (!part) return fail(EINVAL, "is an issued key that is cut short or changed; copy it again");
    parts[n] = *part;
  }
  return Key(to_hex(parts[2]) + to_hex(parts[3]), {parts[0], parts[1]});
}

}  // namespace

Token fingerprint(std::string_view secret, std::string_view label) {
  Token token{};
  std::copy_n(hmac(secret, label).begin(), token.size(), token.begin());
  return token;
}

Key::Key(std::string secret)
    : secret_(std::move(secret)), identity_{fingerprint(secret_, "rdmafs fingerprint")} {}

Key Key::generate() { return Key(to_hex(random_token()) + to_hex(random_token())); }

Result<Key> Key::parse(std::string_view text) {
  text = trimmed(text);
  if (text.size() < kShortestSecret) {
    return fail(EINVAL,
                "is shorter than {} characters; copy the brick's key again, or make a new one with "
                "`rdmafs keygen`",
                kShortestSecret);
  }
  const size_t size = kIssuedPrefix.size();
  if (text.size() >= size && ::strncasecmp(text.data(), kIssuedPrefix.data(), size) == 0)
    return parse_issued(std::string(text.substr(size)));
  return Key(std::string(text));
}

Result<Key> Key::load(const std::string& path) {
  const auto text = read_small_file(AT_FDCWD, path, kLargestKeyFile);
  if (!text) {
    return fail(text.code(), "cannot read the key file {}: {}; {}", path, text.error().text(),
                text.code() == EACCES
                    ? "run as a user who may read it, or name a copy with --key-file"
                    : "copy the brick's key there, or name another file with --key-file");
  }
  auto key = parse(*text);
  if (!key) return fail(key.code(), "the key in {} {}", path, key.error().message);
  std::error_code ignored;
  key->path_ = std::filesystem::absolute(path, ignored);
  return key;
}

Result<> Key::save(const std::string& path) const {
  const std::string start =
      identity_.issued
          ? std::string(kIssuedPrefix) + to_hex(identity_.volume_key) + to_hex(*identity_.issued)
          : "";
  const auto written = write_small_file(AT_FDCWD, path, start + secret_ + "\n", IfExists::kFail);
  if (written) return {};
  return fail(written.code(), "cannot create the key file {}: {}; {}", path, written.error().text(),
              written.code() == EEXIST ? "remove it first if no volume uses it"
                                       : "choose a directory that exists and that you can write");
}

// Nothing else that a key signs begins with this label.
Key Key::derive(const KeyIdentity& identity) const {
  if (!identity.is_derived()) return *this;
  const Signature secret = sign("rdmafs derived key" + encode(identity));
  return {fmt::format("{:02x}", fmt::join(secret, "")), identity};
}

bool Key::verify(std::string_view message, const Signature& signature) const {
  return CRYPTO_memcmp(sign(message).data(), signature.data(), signature.size()) == 0;
}

}  // namespace rdmafs
