#include "tests/simulation/faults/strike.h"

#include "tests/simulation/workloads/canary.h"

namespace rdmafs::simulation {
namespace {

Task<> probe(World& world, Service service) {
  if (service == Service::kNames) co_return co_await make_canary_directory(world);
  co_await write_canary(world);
}

}  // namespace

Member& Strike::victim() {
  const std::vector<size_t> groups = world.groups_in_use();
  const size_t group = dice.one_in(2) ? world.shape.home : groups.at(dice.below(groups.size()));
  const std::vector<Member*> members = world.group(group);
  Member* chosen = members.at(dice.below(members.size()));
  const bool prefers_primary = dice.one_in(3);
  for (Member& member : world.members) {
    if (&member.host.machine == suspect_) return member;
    if (prefers_primary && member.host.id() == world.excuses.view(group).primary) chosen = &member;
  }
  return *chosen;
}

Task<> Strike::hold_and_expect_service(const Member& struck) {
  const TimePoint end = world.time.now() + duration_;
  if (world.excuses.must_hide_faults) {
    co_await expect_service(Service::kEveryGroup, 15s);
  } else if (world.shape.is_calm && struck.group != 0 && struck.group != world.shape.home) {
    co_await expect_service(Service::kNames, 5s);
  }
  const Duration rest = end - world.time.now();
  if (rest > 0s) co_await world.sleep(rest);
}

Task<> Strike::expect_service(Service service, Duration limit) {
  Scope probing(world.time);
  probing.spawn(probe(world, service));
  const std::function is_served = [&] { return probing.empty(); };
  co_await world.until(is_served, limit);
  if (!probing.empty())
    world.history.violation("checker", "this fault has stopped calls for {} s", limit / 1s);
}

Task<> Strike::hold_and_expect_patience() {
  const auto count_swaps = [this] {
    uint64_t epochs = 0;
    for (size_t group = 0; group < world.group_count(); ++group)
      epochs += world.excuses.view(group).epoch;
    return epochs;
  };
  const uint64_t before = count_swaps();
  co_await hold();
  if (world.shape.is_calm && count_swaps() != before)
    world.history.violation("checker", "a brick is taken for dead, although things are only slow");
}

Task<> stop_brick(World& world, Member& member) {
  member.host.terminate();
  const std::function is_stopped = [&] { return !member.host.is_running(); };
  co_await world.until(is_stopped, 10s);
  member.host.kill();
}

Task<> take_down(Strike& strike, Member& member, Power power, Duration time) {
  const Downtime downtime(strike.world, member);
  std::optional<PowerCut> cut;
  if (power == Power::kIsCut) cut.emplace(strike, member);
  member.host.kill();
  co_await strike.world.sleep(time);
}

}  // namespace rdmafs::simulation
