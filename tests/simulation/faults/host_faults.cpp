// Faults of processes, machines and their clocks.

#include "tests/simulation/faults/strike.h"
#include "tests/simulation/workloads/canary.h"

namespace rdmafs::simulation {
namespace {

Task<> kill_brick(Strike& strike) {
  Member& member = strike.victim();
  strike.note("kill -9 {}", member.host.machine.name);
  const Downtime downtime(strike.world, member);
  member.host.kill();
  co_await strike.hold_and_expect_service(member);
}

Task<> terminate_brick(Strike& strike) {
  Member& member = strike.victim();
  strike.note("stop {}", member.host.machine.name);
  const Downtime downtime(strike.world, member);
  co_await stop_brick(strike.world, member);
  co_await strike.hold_and_expect_service(member);
}

Task<> cut_power(Strike& strike) {
  Member& member = strike.victim();
  const PowerCut cut(strike, member);
  co_await strike.hold_and_expect_service(member);
}

/// One group, or all of them, at the same moment. They come back one by one.
Task<> blackout(Strike& strike) {
  const size_t group = strike.victim().group;
  const bool is_everywhere = strike.dice.one_in(3);
  const uint64_t share_without_power = strike.dice.one_of({0, 50, 100, 100});
  strike.note("every brick of {} goes down",
              is_everywhere ? "the volume" : fmt::format("group {}", group));
  Scope outages(strike.world.time);
  for (Member& member : strike.world.members) {
    if (!is_everywhere && member.group != group) continue;
    const Power power = strike.dice.percent(share_without_power) ? Power::kIsCut : Power::kStaysOn;
    outages.spawn(take_down(strike, member, power, strike.dice.up_to(2 * strike.duration())));
  }
  co_await outages.join();
}

/// All three copies lose power, and the two that return must go on without the third.
Task<> lose_third_copy(Strike& strike) {
  World& world = strike.world;
  if (world.excuses.copies != 3 || !world.shape.is_calm) co_return;
  Member& absent = strike.victim();
  const PowerCut cut(strike, absent);
  Scope outages(world.time);
  for (Member* member : world.group(absent.group)) {
    if (member != &absent)
      outages.spawn(take_down(strike, *member, Power::kIsCut, strike.dice.up_to(2s)));
  }
  co_await outages.join();
  co_await strike.expect_service(Service::kEveryGroup, 30s);
}

/// Between two system calls. After a restart, those are the calls of its recovery.
Task<> crash_in_mid_step(Strike& strike) {
  Member& member = strike.victim();
  const Trouble trouble(strike.world, &member.host.machine);
  if (strike.dice.one_in(4)) member.host.kill();
  std::optional<Downtime> downtime;
  Condition frozen(strike.world.time);
  const uint64_t calls = 1 + strike.dice.below(strike.dice.one_of({6, 30}));
  const auto struck = [&] {
    downtime.emplace(strike.world, member);
    frozen.notify_all();
  };
  if (!member.host.freeze_at_disk_call(calls, struck)) co_return;
  const TimePoint deadline = strike.world.time.now() + 2s;
  co_await frozen.wait_until(deadline);
  if (!downtime) member.host.forget_freeze();
  strike.note("{} crashes after {} more changes to its disk", member.host.machine.name, calls - 1);
  const Power power = strike.dice.one_of({Power::kIsCut, Power::kStaysOn});
  co_await take_down(strike, member, power, strike.duration());
}

/// A brick comes back, and it or its whole group goes down again before it has been healed.
Task<> interrupt_heal(Strike& strike) {
  using namespace fs;  // NOLINT(google-build-using-namespace)
  Member& member = strike.victim();
  strike.note("kill -9 {}", member.host.machine.name);
  co_await take_down(strike, member, Power::kStaysOn, strike.duration() + kElectionDelay);
  const uint16_t step = strike.dice.one_of({WriteExtents::kId, Rejoin::kId, SyncCopy::kId});
  const auto seen = co_await strike.world.network.await_request(step, 5s);
  if (!seen) co_return;
  const Duration reaction = strike.dice.up_to(strike.dice.one_of<Duration>({0s, 3ms}));
  co_await strike.world.sleep(reaction);
  const bool strikes_all = strike.dice.one_in(3);
  Scope outages(strike.world.time);
  for (Member* one : strike.world.group(member.group)) {
    if (one == &member || strikes_all)
      outages.spawn(take_down(strike, *one, Power::kIsCut, strike.dice.up_to(3s)));
  }
  co_await outages.join();
}

Task<> pause_brick(Strike& strike) {
  const Member& member = strike.victim();
  Machine& machine = member.host.machine;
  strike.note("SIGSTOP {}", machine.name);
  const Trouble trouble(strike.world, &machine, kSilences);
  const Raised paused(machine.pauses);
  co_await strike.hold_and_expect_service(member);
}

/// Unlike in a pause, the monotonic clock stops too.
Task<> suspend_brick(Strike& strike) {
  const Member& member = strike.victim();
  Machine& machine = member.host.machine;
  strike.note("{} is suspended", machine.name);
  const Trouble trouble(strike.world, &machine, kSilences);
  machine.suspend();
  co_await strike.hold_and_expect_service(member);
  machine.wake();
}

Task<> jump_clock(Strike& strike) {
  Member& member = strike.victim();
  Machine& machine = member.host.machine;
  const auto jump = strike.dice.one_of<Duration>({-24h, -3s, 3s, 24h});
  member.has_future_files |= jump < 0s;
  strike.note("the clock of {} jumps by {} s", machine.name, jump / 1s);
  machine.wall_offset += jump;
  co_return;
}

Task<> kill_client(Strike& strike) {
  ClientHost& client = strike.any_client();
  const bool loses_power = strike.dice.one_in(2);
  strike.note("{} {}", client.machine.name, loses_power ? "loses power" : "is killed");
  if (loses_power) client.machine.set_power(false);
  client.kill();
  if (!loses_power) co_return;
  co_await strike.hold();
  client.machine.set_power(true);
}

/// What an application has written is sent soon, although it never closes the file.
Task<> kill_idle_writer(Strike& strike) {
  World& world = strike.world;
  if (!world.shape.is_calm) co_return;
  const auto parts = co_await write_canary(world, Ending::kLeftOpen);
  co_await world.sleep(600ms);
  strike.note("{} is killed, some time after its last write", world.clients.front().machine.name);
  world.clients.front().kill();
  co_await expect_canary(world, parts);
}

Task<> pause_client(Strike& strike) {
  Machine& machine = strike.any_client().machine;
  strike.note("SIGSTOP {}", machine.name);
  const Trouble trouble(strike.world, &machine, kSilences);
  const Raised paused(machine.pauses);
  co_await strike.hold();
}

}  // namespace

std::span<const FaultKind> host_faults() {
  static constexpr std::array kKinds{
      FaultKind{"brick killed", 10, FaultKind::kMirrorsHideIt, kill_brick},
      FaultKind{"brick stopped", 6, FaultKind::kMirrorsHideIt, terminate_brick},
      FaultKind{"power cut", 8, FaultKind::kMirrorsHideIt, cut_power},
      FaultKind{"blackout", 4, FaultKind::kNone, blackout},
      FaultKind{"two of three return", 3, FaultKind::kNeedsMirrors, lose_third_copy},
      FaultKind{"crash in mid-step", 10, FaultKind::kMirrorsHideIt, crash_in_mid_step},
      FaultKind{"heal interrupted", 4, FaultKind::kNeedsMirrors, interrupt_heal},
      FaultKind{"brick paused", 6, FaultKind::kMirrorsHideIt, pause_brick},
      FaultKind{"host suspended", 3, FaultKind::kMirrorsHideIt, suspend_brick},
      FaultKind{"clock jump", 2, FaultKind::kNone, jump_clock},
      FaultKind{"client killed", 2, FaultKind::kNone, kill_client},
      FaultKind{"idle writer killed", 2, FaultKind::kNone, kill_idle_writer},
      FaultKind{"client paused", 3, FaultKind::kNone, pause_client},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
