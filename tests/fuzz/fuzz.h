#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cassert>

#include "net/link.h"
#include "net/uv_loop.h"

namespace rdmafs::fuzz {

/// Each fuzzer defines this, and asserts what must hold for any input.
void try_input(FuzzedDataProvider& input);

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
