#include "net/rpc/key.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <cstdlib>
#include <filesystem>

#include "net/base/small_file.h"
#include "net/base/text.h"

namespace rdmafs {
namespace {

constexpr size_t kShortestSecret = 16;
constexpr size_t kLargestKeyFile = 4096;

}  // namespace

Result<Key> Key::load(const std::string& path) {
  const auto text = read_small_file(AT_FDCWD, path, kLargestKeyFile);
  if (!text) {
    return fail(text.code(), "cannot read the key file {}: {}; {}", path, text.error().text(),
                text.code() == EACCES
                    ? "run as a user who may read it, or name a copy with --key-file"
                    : "copy the brick's key there, or name another file with --key-file");
  }
  const std::string_view secret = trimmed(*text);
  if (secret.size() < kShortestSecret) {
    return fail(EINVAL,
                "the key in {} is shorter than {} characters; copy the brick's key again, or make "
                "a new one with `rdmafs keygen`",
                path, kShortestSecret);
  }
  Key key{std::string(secret)};
  std::error_code ignored;
  key.path_ = std::filesystem::absolute(path, ignored);
  return key;
}

Result<> Key::generate(const std::string& path) {
  const std::string secret = to_hex(random_token()) + to_hex(random_token()) + "\n";
  const auto written = write_small_file(AT_FDCWD, path, secret, IfExists::kFail);
  if (written) return {};
  return fail(written.code(), "cannot create the key file {}: {}; {}", path, written.error().text(),
              written.code() == EEXIST ? "remove it first if no volume uses it"
                                       : "choose a directory that exists and that you can write");
}

Signature Key::sign(std::string_view message) const {
  Signature signature{};
  if (HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
           reinterpret_cast<const uint8_t*>(message.data()), message.size(), signature.data(),
           nullptr) == nullptr) {
    std::abort();  // Going on with a signature of zeros would let anybody in.
  }
  return signature;
}

bool Key::verify(std::string_view message, const Signature& signature) const {
  return CRYPTO_memcmp(sign(message).data(), signature.data(), signature.size()) == 0;
}

}  // namespace rdmafs
