#include <sys/socket.h>

#include "net/link/tcp_link.h"
#include "net/rpc/handshake.h"
#include "net/rpc/key_exchange.h"
#include "tests/fuzz/fuzz.h"

namespace rdmafs::fuzz {

void try_stream(FuzzedDataProvider& input) {
  const std::string bytes = input.ConsumeRemainingBytesAsString();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) std::abort();
  const Fd peer(ends[0]);
  // An input that is too long for the socket's buffer is cut short, which is as good.
  if (send(peer.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) < 0) std::abort();
  shutdown(peer.get(), SHUT_WR);

  const LinkPtr link = make_tcp_link(loop(), Fd(ends[1]), {"fuzzer"}).value();
  link->trust_peer();  // So that compressed payloads are expanded too.
  while (const auto frame = loop().run(link->receive())) assert(ScriptedLink::is_valid(*frame));
}

void try_handshake(FuzzedDataProvider& input) {
  const Key key("not known to the fuzzer");
  const bool as_brick = input.ConsumeBool();
  const bool must_encrypt = input.ConsumeBool();
  LinkPtr link = std::make_unique<ScriptedLink>(input);
  if (as_brick) {
    const Admission admission{
        must_encrypt,
        [&](const std::optional<KeyIdentity>& named) { return named ? key.derive(*named) : key; },
        [](const Join&, const KeyIdentity&) -> Result<Welcome> { std::abort(); }};
    const auto admitted = loop().run(answer_handshake(loop(), link, admission));
    assert(!admitted);
  } else {
    const auto welcome = loop().run(shake_hands(loop(), link, key, {}, must_encrypt));
    assert(!welcome && is_one_line(welcome.error()));
  }
}

void try_exchange(FuzzedDataProvider& input) {
  KeyExchange ours({1}, input.PickValueInArray({LinkEnd::kDialled, LinkEnd::kAccepted}));
  // A stranger's own first message takes the fuzzer past the outer layers.
  std::string message = KeyExchange({2}, LinkEnd::kDialled).step("").value();
  for (int edits = input.ConsumeIntegralInRange(0, 4); edits > 0; --edits)
    message[input.ConsumeIntegralInRange<size_t>(0, message.size() - 1)] ^=
        input.ConsumeIntegral<char>();
  if (input.ConsumeBool()) message.clear();
  while (ours.step(message) && input.remaining_bytes() > 0)
    message = input.ConsumeRandomLengthString();
  assert(!ours.secret());
}

void try_sealed(FuzzedDataProvider& input) {
  loop().log().set_level(LogLevel::kError);
  const LinkPtr link =
      seal(loop(), std::make_unique<ScriptedLink>(input), Secret{1}, LinkEnd::kAccepted);
  const auto frame = loop().run(link->receive());
  assert(!frame);
}

}  // namespace rdmafs::fuzz
