#pragma once

#include <cstdint>
#include <vector>

#include "tests/support/process.h"

namespace rdmafs::test {

enum class Harm { kKill, kStop, kPause, kStall, kCutBothWays, kCutOutgoing, kCutIncoming };
constexpr size_t kHarms = 7;

/// Hosts are numbered: the bricks, the members of etcd, then the clients.
struct HostCounts {
  size_t bricks;
  size_t etcd_members;
  size_t clients;
};

struct Fault {
  Harm harm;
  size_t host;
  std::vector<size_t> peers;  ///< Those that a cut parts the host from.
  Milliseconds delay;         ///< From the start of the round.
  Milliseconds length;

  bool operator==(const Fault&) const = default;
};

/// Faults that overlap, each on another host. The volume must serve again before the next round.
struct Round {
  std::vector<Fault> faults;
  /// Otherwise the next round may find a copy that is still being healed.
  bool then_heal;

  bool operator==(const Round&) const = default;
};

/// The same arguments give the same plan.
std::vector<Round> plan_faults(uint64_t seed, size_t faults, const HostCounts& hosts);

}  // namespace rdmafs::test
