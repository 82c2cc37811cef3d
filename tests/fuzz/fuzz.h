#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cassert>

#include "net/link/link.h"
#include "net/loop/uv_loop.h"

namespace rdmafs::fuzz {

// The targets. Each asserts what must hold for any input.

/// Any text is refused in one line, or gives settings whose spelling means the same again.
void try_options(FuzzedDataProvider& input);
/// Any text is refused in one line, or names a place inside a volume.
void try_volume(FuzzedDataProvider& input);
/// Any key file is refused in one line, or gives a volume key or an issued key of full length.
void try_key(FuzzedDataProvider& input);
/// Whatever bytes come over TCP, the link gives only frames that keep the limits, and then fails.
void try_stream(FuzzedDataProvider& input);
/// A peer without the key gets through the handshake neither as a client nor as a brick.
void try_handshake(FuzzedDataProvider& input);
/// Nor does it get a secret out of TLS,
void try_exchange(FuzzedDataProvider& input);
/// nor a frame through a sealed link.
void try_sealed(FuzzedDataProvider& input);
/// A brick's session and decoder take any frames from a client that has the key.
void try_request(FuzzedDataProvider& input);
/// A client's open calls and decoder take any frames from a brick that has the key.
void try_reply(FuzzedDataProvider& input);

/// One loop serves every input, since making it costs more than most inputs do.
UvLoop& loop();

/// A link on which the rest of the input has arrived, as valid frames, and which then closed.
class ScriptedLink final : public Link {
 public:
  explicit ScriptedLink(FuzzedDataProvider& input);

  /// Whatever the peer says, our side must keep the limits.
  void send(Frame frame) override { assert(is_valid(frame)); }
  [[nodiscard]] Address peer() const override { return {"fuzzer"}; }

  static bool is_valid(const Frame& frame);

 private:
  void shut_down() override {}
};

/// Whether an error can be shown to a person as it is.
inline bool is_one_line(const Error& error) {
  return !error.message.empty() && printable(error.message) == error.message;
}

}  // namespace rdmafs::fuzz
