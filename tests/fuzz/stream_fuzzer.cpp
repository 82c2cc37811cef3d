// Whatever bytes come over TCP, the link gives only frames that keep the limits, and then fails.

#include <sys/socket.h>

#include "net/tcp_link.h"
#include "tests/fuzz/fuzz.h"

void rdmafs::fuzz::try_input(FuzzedDataProvider& input) {
  const std::string bytes = input.ConsumeRemainingBytesAsString();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) std::abort();
  const Fd peer(ends[0]);
  // An input that is too long for the socket's buffer is cut short, which is as good.
  if (send(peer.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) < 0) std::abort();
  shutdown(peer.get(), SHUT_WR);

  const LinkPtr link = make_tcp_link(loop(), Fd(ends[1]), {"fuzzer"}).value();
  while (const auto frame = loop().run(link->receive())) assert(ScriptedLink::is_valid(*frame));
}
