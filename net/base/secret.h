#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rdmafs {

/// 256 bits from which keys are made.
using Secret = std::array<uint8_t, 32>;

/// HMAC-SHA-256.
Secret hmac(std::string_view key, std::string_view message);

template <size_t N>
std::string_view view_of(const std::array<uint8_t, N>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), N};
}

/// For a call to a crypto library that can fail only for lack of memory. Going on with a result of
/// zeros, or with text that was not encrypted, would let anybody in.
void insist_on(bool has_succeeded);

}  // namespace rdmafs
