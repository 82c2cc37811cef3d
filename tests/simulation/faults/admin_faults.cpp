// What an administrator does while clients work.

#include "tests/simulation/faults/strike.h"
#include "tools/admin/client_list.h"
#include "tools/admin/fsck.h"
#include "tools/admin/reshape/copies.h"

namespace rdmafs::simulation {
namespace {

using tools::Admin;

/// The disk has died, and a blank one takes its place in the same machine.
Task<> replace_disk(Strike& strike) {
  World& world = strike.world;
  Member& member = strike.victim();
  const Excuses::View& view = world.excuses.view(member.group);
  const auto is_sound = [&](const Member* one) {
    return !one->is_damaged && view.in_sync.contains(one->host.id());
  };
  if (world.redefinitions > 0 || !std::ranges::all_of(world.group(member.group), is_sound))
    co_return;
  const Raised redefining(world.redefinitions);
  strike.note("{} gets an empty disk", member.host.machine.name);
  const Trouble trouble(world, &member.host.machine);
  member.host.kill();
  member.host.wipe();
  member.is_damaged = true;
  member.backup.reset();
  world.excuses.may_need_promotion |= !world.shape.is_calm;
  co_await strike.hold();
  const Address address{member.host.machine.address};
  const OperatorHost::Command replace = [&](Admin& admin) {
    return without_value(tools::replace_brick(admin, world.volume_address(), address, address,
                                              tools::IfDown::kUseMirror));
  };
  const std::string words = "volume replace-brick " + member.host.machine.name;
  co_await world.insist(words, replace);
}

Task<> rebuild_copy(Strike& strike) {
  World& world = strike.world;
  Member& member = strike.victim();
  // Its mirror may be lost before it has been rebuilt, and then it is the best that is left.
  world.excuses.may_need_promotion |= !world.shape.is_calm;
  if (!world.shape.is_calm) member.may_lack_unsynced = member.lacks_replies = true;
  const Address address{member.host.machine.address};
  const OperatorHost::Command rebuild = [&](Admin& admin) {
    const auto survey = admin.survey(world.volume_address());
    const auto brick = survey ? survey->find(address) : propagate(survey);
    return brick ? tools::rebuild_brick(admin, *survey, **brick) : propagate(brick);
  };
  const std::string words = "volume heal --rebuild " + member.host.machine.name;
  const Trouble trouble(world, &member.host.machine);
  [[maybe_unused]] const auto begun = co_await world.admin.command(words, rebuild);
}

Task<> check_and_repair(Strike& strike) {
  World& world = strike.world;
  if (world.excuses.promises_are_void()) co_return;
  const OperatorHost::Command repair = [&](Admin& admin) {
    return without_value(tools::check_volume(admin, world.volume_address(), true));
  };
  const std::string words = "fsck --repair";
  [[maybe_unused]] const auto checked = co_await world.admin.command(words, repair);
}

Task<> set_option(Strike& strike) {
  World& world = strike.world;
  const auto setting = strike.dice.one_of<fs::Setting>(
      {{"attribute-timeout", "0.5"},
       {"compression", "off"},
       {"encryption", "on"},
       {"transport", "tcp"},
       {"transport", world.shape.adapters.empty() ? "tcp" : "rdma"}});
  const OperatorHost::Command set = [&](Admin& admin) {
    return tools::set_option(admin, world.volume_address(), setting.name, setting.value);
  };
  const std::string words = fmt::format("volume set {} {}", setting.name, setting.value);
  [[maybe_unused]] const auto done = co_await world.admin.command(words, set);
}

Task<> evict(Strike& strike) {
  World& world = strike.world;
  if (!strike.dice.one_in(3)) co_return;  // It excuses lost locks for the rest of the run.
  const std::string address = strike.any_client().machine.address;
  world.excuses.note_eviction();
  const OperatorHost::Command command = [&](Admin& admin) {
    return without_value(tools::evict_client(admin, world.volume_address(), address));
  };
  const std::string words = "volume evict " + address;
  [[maybe_unused]] const auto evicted = co_await world.admin.command(words, command);
}

}  // namespace

Task<> add_group(Strike& strike) {
  constexpr size_t kMostGroups = 4;
  World& world = strike.world;
  if (world.redefinitions > 0 || world.groups_in_use().size() == kMostGroups) co_return;
  const Raised redefining(world.redefinitions);
  const size_t group = world.group_count();
  tools::VolumePlan plan;
  while (plan.bricks.size() < world.excuses.copies)
    plan.bricks.push_back({world.enrol(world.add_brick_host(), group).host.machine.address});
  co_await world.sleep(1ms);
  const OperatorHost::Command add = [&](Admin& admin) {
    return tools::add_bricks(admin, world.volume_address(), plan);
  };
  const std::string words = "volume add-brick";
  co_await world.insist(words, add);
}

std::span<const FaultKind> admin_faults() {
  constexpr unsigned kOnMirror = FaultKind::kNeedsMirrors | FaultKind::kMirrorsHideIt;
  static constexpr std::array kKinds{
      FaultKind{"add-brick", 1, FaultKind::kMirrorsHideIt, add_group},
      FaultKind{"replace-brick", 2, kOnMirror, replace_disk},
      FaultKind{"heal --rebuild", 1, kOnMirror, rebuild_copy},
      FaultKind{"fsck --repair", 2, FaultKind::kMirrorsHideIt, check_and_repair},
      FaultKind{"volume set", 2, FaultKind::kMirrorsHideIt, set_option},
      FaultKind{"volume evict", 1, FaultKind::kNone, evict},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
