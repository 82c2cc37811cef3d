// A peer without the key gets through the handshake neither as a client nor as a brick.

#include "net/handshake.h"
#include "tests/fuzz/fuzz.h"

void rdmafs::fuzz::try_input(FuzzedDataProvider& input) {
  const Key key("not known to the fuzzer");
  const bool as_brick = input.ConsumeBool();
  ScriptedLink link(input);
  if (as_brick) {
    const auto admit = [](const Join&) -> Result<Welcome> { std::abort(); };
    const auto join = loop().run(answer_handshake(link, key, admit));
    assert(!join);
  } else {
    const auto welcome = loop().run(shake_hands(loop(), link, key, {}));
    assert(!welcome && is_one_line(welcome.error()));
  }
}
