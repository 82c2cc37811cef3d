#include "tests/support/capture.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

namespace rdmafs::test {

Capture::Capture() : socket_(must(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, htons(ETH_P_ALL)))) {
  const int room = 256 * kMiB;
  must(setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room));
  packets_ = std::async(std::launch::async, [this] { return record(); });
}

std::string Capture::record() {
  std::string all;
  std::string packet(kMiB, 0);
  while (true) {
    const bool is_last = is_stopping_;
    const ssize_t size = recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT);
    if (size > 0) all.append(packet, 0, size);
    if (size > 0) continue;
    if (is_last) return all;
    pollfd readable{socket_.get(), POLLIN};
    poll(&readable, 1, 50);
  }
}

std::string Capture::stop() {
  is_stopping_ = true;
  std::string all = packets_.get();
  tpacket_stats counts{};
  socklen_t size = sizeof counts;
  must(getsockopt(socket_.get(), SOL_PACKET, PACKET_STATISTICS, &counts, &size));
  if (counts.tp_drops != 0) throw std::runtime_error("the capture has missed packets");
  return all;
}

}  // namespace rdmafs::test
