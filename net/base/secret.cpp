#include "net/base/secret.h"

#include <openssl/hmac.h>

#include <cstdlib>

namespace rdmafs {

Secret hmac(std::string_view key, std::string_view message) {
  Secret result{};
  insist_on(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                 reinterpret_cast<const uint8_t*>(message.data()), message.size(), result.data(),
                 nullptr) != nullptr);
  return result;
}

void insist_on(bool has_succeeded) {
  if (!has_succeeded) std::abort();
}

}  // namespace rdmafs
