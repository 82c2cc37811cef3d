#pragma once

#include "net/codec.h"
#include "tests/fuzz/fuzz.h"

namespace rdmafs::fuzz {

/// Decodes the bytes. What they hold, if anything, must survive being encoded again.
template <class Message>
void try_decoding(std::string_view bytes) {
  const auto message = decode<Message>(bytes);
  if (!message) return;
  const std::string canonical = encode(*message);
  assert(encode(decode<Message>(canonical).value()) == canonical);
}

}  // namespace rdmafs::fuzz
