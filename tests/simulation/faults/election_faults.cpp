// Cuts that are timed to an election, so that an old primary's messages arrive at the worst moment.

#include "tests/simulation/faults/cuts.h"
#include "tests/simulation/faults/strike.h"

namespace rdmafs::simulation {
namespace {

std::vector<Member*> mirrors_of(World& world, const Member& primary) {
  std::vector<Member*> mirrors = world.group(primary.group);
  std::erase(mirrors, &primary);
  return mirrors;
}

/// Answers to the primary are cut first, so that some are on the way, and may be let through early.
Task<> silence_until_election(Strike& strike, Member& primary) {
  World& world = strike.world;
  const std::string& address = primary.host.machine.address;
  const std::vector<Member*> mirrors = mirrors_of(world, primary);
  Cuts requests(world.network);
  std::optional<Cuts> answers(std::in_place, world.network);
  const uint64_t twist = strike.dice.below(6);
  for (const Member* mirror : mirrors) answers->add(mirror->host.machine.address, address);
  if (twist == 0) co_await world.sleep(fs::kHeartbeatInterval);
  for (const Member* mirror : mirrors) requests.add(address, mirror->host.machine.address);
  if (twist == 0) {
    const Duration pause = strike.dice.up_to(fs::kLease);
    co_await world.sleep(pause);
    answers.reset();
  } else if (twist == 1) {
    strike.note("kill -9 {}", mirrors.back()->host.machine.name);
    mirrors.back()->host.kill();
  } else if (twist == 2) {
    strike.note("stop {}", primary.host.machine.name);
    primary.host.terminate();
  }
  const TimePoint deadline = world.time.now() + 3 * fs::kElectionDelay;
  co_await world.etcd.swap_sent.wait_until(deadline);
  const Duration lingering = strike.dice.up_to(strike.dice.one_of<Duration>({0s, 2s}));
  co_await world.sleep(lingering);
}

/// The old primary is heard again, although not by etcd, while its successor's swap is on its way.
/// It may have won so recently that no mirror has followed it yet.
Task<> interrupt_election(Strike& strike) {
  World& world = strike.world;
  const size_t group = strike.victim().group;
  const Trouble trouble(world, nullptr, kSilences);
  std::optional<Cuts> first_call(std::in_place, world.network);
  if (world.primary(group) != nullptr && strike.dice.one_in(3)) {
    strike.note("stop {}", world.primary(group)->host.machine.name);
    world.primary(group)->host.terminate();
    const auto winner = co_await world.await_election(group, 2 * fs::kElectionDelay);
    if (winner == nullptr) co_return;
    for (const Member* mirror : mirrors_of(world, *winner))
      first_call->add(winner->host.machine.address, mirror->host.machine.address);
    co_await world.sleep(2 * fs::kHeartbeatInterval);
  }
  Member* primary = world.primary(group);
  if (primary == nullptr || mirrors_of(world, *primary).empty()) co_return;
  strike.note("{} is cut off from etcd, and from its mirrors until one stands",
              primary->host.machine.name);
  const Raised late(world.etcd.late_swaps);
  Cuts cuts(world.network);
  cuts.add(primary->host.machine.address, Etcd::kAddress);
  co_await silence_until_election(strike, *primary);
  first_call.reset();
  strike.note("{} is heard again", primary->host.machine.name);
  for (Member& member : world.members) {
    if (&member.host.machine != world.etcd.swapper || !strike.dice.one_in(3)) continue;
    strike.note("kill -9 {}", member.host.machine.name);
    member.host.kill();
  }
  co_await strike.hold();
}

/// One mirror takes no part in the election, and hears from the old primary only some time after.
/// By then, that primary's hand-over or its offer to heal is out of date.
Task<> delay_old_primary(Strike& strike) {
  World& world = strike.world;
  Member* primary = world.primary(strike.victim().group);
  if (primary == nullptr) co_return;
  const Machine& old = primary->host.machine;
  const std::vector<Member*> mirrors = mirrors_of(world, *primary);
  Member& bystander = *mirrors.at(strike.dice.below(mirrors.size()));
  const Machine& late = bystander.host.machine;
  const Trouble trouble(world, nullptr, kSilences);
  const bool hands_over = strike.dice.one_in(2);
  if (!hands_over) {
    strike.note("stop {}", late.name);
    co_await stop_brick(world, bystander);
  }
  strike.note("{} is cut off{}", old.name, hands_over ? ", and stopped" : "");
  Cuts cuts(world.network);
  std::optional<Cuts> delay(std::in_place, world.network);
  cuts.add(old.address, Etcd::kAddress);
  for (const Member* mirror : mirrors)
    (mirror == &bystander ? *delay : cuts).add(old.address, mirror->host.machine.address);
  if (hands_over) primary->host.terminate();
  {
    Cuts voteless(world.network);
    voteless.add(late.address, Etcd::kAddress);
    co_await world.await_election(primary->group, 2 * fs::kElectionDelay);
  }
  const Duration pause = strike.dice.up_to(3s);
  co_await world.sleep(pause);
  strike.note("{} hears {} again", late.name, old.name);
  delay.reset();
  co_await strike.hold();
}

/// An impatient administrator promotes the last copy while it waits for etcd to elect it.
Task<> promote_candidate(Strike& strike) {
  World& world = strike.world;
  Member* primary = world.primary(strike.victim().group);
  if (primary == nullptr || world.excuses.copies != 2) co_return;
  Member& candidate = *mirrors_of(world, *primary).front();
  const Trouble trouble(world, nullptr, kSilences);
  const Downtime downtime(world, *primary);
  const Raised late(world.etcd.late_swaps);
  strike.note("kill -9 {}", primary->host.machine.name);
  primary->host.kill();
  const TimePoint deadline = world.time.now() + 3 * fs::kElectionDelay;
  co_await world.etcd.swap_sent.wait_until(deadline);
  co_await world.promote(candidate);
}

}  // namespace

std::span<const FaultKind> election_faults() {
  static constexpr std::array kKinds{
      FaultKind{"election interrupted", 6, FaultKind::kNeedsMirrors, interrupt_election},
      FaultKind{"old primary heard late", 3, FaultKind::kNeedsMirrors, delay_old_primary},
      FaultKind{"candidate promoted", 1, FaultKind::kNeedsMirrors | FaultKind::kRunsAlone,
                promote_candidate},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
