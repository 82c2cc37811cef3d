#include "tests/chaos/network.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <atomic>

#include "tests/support/process.h"

namespace rdmafs::test {
namespace {

std::string address_set(const std::vector<Host>& hosts) {
  std::vector<std::string> addresses;
  for (const Host& host : hosts) addresses.push_back(host.address);
  return fmt::format("{{ {} }}", fmt::join(addresses, ", "));
}

}  // namespace

Network::Network() {
  sh("ip link add switch up type bridge; ip address add 192.0.2.254/24 dev switch");
}

Network::~Network() {
  std::string command = "ip link delete switch";
  for (const Host& host : hosts_) {
    command += fmt::format("; ip link delete to-{0}; ip netns delete {0}", host.name);
  }
  EXPECT_NO_THROW(sh(command));
}

Host Network::add_host(const std::string& name) {
  const Host host{name, fmt::format("192.0.2.{}", hosts_.size() + 1)};
  sh(
      fmt::format("ip netns add {0}; ip link add to-{0} type veth peer name eth0 netns {0};"
                  "ip link set to-{0} master switch up; ip -n {0} address add {1}/24 dev eth0;"
                  "ip -n {0} link set eth0 up; ip -n {0} link set lo up",
                  name, host.address));
  return hosts_.emplace_back(host);
}

Cut::Cut(const std::vector<Host>& senders, const std::vector<Host>& receivers) {
  static std::atomic<int> count;
  table_ = fmt::format("bridge cut{}", ++count);
  sh(fmt::format(
      "nft 'add table {0}; add chain {0} cut {{ type filter hook forward priority 0; }};"
      "add rule {0} cut ip saddr {1} ip daddr {2} drop'",
      table_, address_set(senders), address_set(receivers)));
}

Cut::~Cut() { EXPECT_NO_THROW(sh("nft delete table " + table_)); }

}  // namespace rdmafs::test
