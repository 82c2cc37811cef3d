// Disks that are put back to an earlier state, or lose some of what a brick has stored.

#include "tests/simulation/faults/strike.h"
#include "tests/simulation/workloads/canary.h"

namespace rdmafs::simulation {
namespace {

/// The canary comes after the backup, so whoever is put back to that lacks it.
Task<> back_up(Strike& strike) {
  World& world = strike.world;
  strike.note("every disk is backed up");
  for (Member& member : world.members) member.backup = member.host.filesystem.snapshot();
  const auto parts = co_await write_canary(world);
  co_await world.sleep(1s);
  if (world.is_healthy())
    world.canary_parts.insert(world.canary_parts.end(), parts.begin(), parts.end());
}

/// Whether some other copy is sure to have all that was acknowledged.
bool is_redundant(World& world, const Member& victim) {
  const Excuses::View& view = world.excuses.view(victim.group);
  return std::ranges::all_of(world.group(victim.group), [&](const Member* member) {
    return !member->is_damaged && view.in_sync.contains(member->host.id());
  });
}

bool has_every_canary_of(const World& world, const Member& one, const Member& other) {
  return std::ranges::all_of(world.canary_parts, [&](const std::string& part) {
    return has_canary_part(one.host, part) || !has_canary_part(other.host, part);
  });
}

/// Whether some other copy at least has every canary.
bool has_elder(World& world, const Member& victim) {
  return std::ranges::any_of(world.group(victim.group), [&](const Member* other) {
    return other != &victim && !other->is_damaged && has_every_canary_of(world, *other, victim);
  });
}

/// Returns whether it was done file by file, which the brick can tell.
bool put_back(Strike& strike, Member& member, const sim::Image& image) {
  sim::Filesystem& filesystem = member.host.filesystem;
  const std::string& name = member.host.machine.name;
  const uint64_t choice = strike.dice.below(6);
  if (choice < 3) {
    strike.note("{} is rolled back{}", name, choice == 0 ? "" : " in place");
    filesystem.roll_back(
        image, choice == 0 ? sim::Filesystem::Remount::kYes : sim::Filesystem::Remount::kNo);
    return false;
  }
  strike.note("{} is restored{}", name,
              choice == 4   ? " without attributes"
              : choice == 5 ? " without hard links"
                            : "");
  strike.world.excuses.may_need_promotion |= choice > 3 && !strike.world.shape.is_calm;
  filesystem.restore(image, {.xattrs = choice != 4, .hard_links = choice != 5});
  return true;
}

Task<> restore_brick(Strike& strike) {
  World& world = strike.world;
  Member& member = strike.victim();
  const sim::Image image =
      member.backup && !strike.dice.one_in(3) ? *member.backup : member.host.filesystem.snapshot();
  const std::string id = member.host.id();
  const int mirror_changes = world.mirror_changes;
  co_await strike.hold();
  const bool is_reckless = !is_redundant(world, member);
  if (id != member.host.id() || world.is_recovering) co_return;
  // A brick must not go back to before its group's mirrors changed, as the manual says.
  if (mirror_changes != world.mirror_changes || (is_reckless && mirror_changes % 2 != 0)) co_return;
  if (std::ranges::count(world.group(member.group), &member) == 0) co_return;  // It was drained.
  world.excuses.may_need_promotion |= mirror_changes % 2 != 0;  // Its mirrors may be leaving.
  if (is_reckless && !(world.shape.is_reckless && has_elder(world, member))) co_return;
  if (is_reckless) world.excuses.void_promises("a copy is put back while its group is degraded");

  // With its mirrors down too, it is for the election to find the copy out.
  const bool stops_mirrors = !world.shape.is_calm && strike.dice.one_in(2);
  Scope outages(world.time);
  for (Member* mirror : world.group(member.group)) {
    if (mirror != &member && !stops_mirrors) continue;
    const Duration time = strike.dice.up_to(strike.dice.one_in(4) ? 30s : 500ms);
    outages.spawn(take_down(strike, *mirror, Power::kStaysOn, time));
  }
  put_back(strike, member, image);
  member.is_damaged = true;
  co_await outages.join();
}

/// A whole group goes down, and all its copies but one are put back to a backup. The one that is
/// kept must win the election if it takes part, and must not be overwritten if it comes late. Only
/// a snapshot may take over meanwhile.
Task<> restore_all_but_one(Strike& strike) {
  World& world = strike.world;
  const size_t canaries = world.canary_parts.size();
  co_await back_up(strike);
  if (world.canary_parts.size() == canaries || !world.is_healthy()) co_return;
  Member& kept = strike.victim();
  const uint64_t twist =
      strike.dice.below(world.shape.is_reckless || strike.dice.one_in(3) ? 8 : 4);
  const bool is_copied = twist == 4;
  const bool is_late = twist > 4;
  if (is_copied || is_late) world.excuses.void_promises("no copy that is in reach is up to date");

  Scope outages(world.time);
  std::set<const Member*> restored;
  for (Member* member : world.group(kept.group)) {
    const bool is_kept = member == &kept;
    const Power power = is_kept && twist % 2 == 1 ? Power::kIsCut : Power::kStaysOn;
    const Duration time = strike.dice.up_to(200ms) + (is_kept && is_late ? 20s : 0s);
    outages.spawn(take_down(strike, *member, power, time));
    if (is_kept) continue;
    if (put_back(strike, *member, *member->backup)) restored.insert(member);
    member->is_damaged = true;
  }
  strike.note("{} is {}{}", kept.host.machine.name, is_copied ? "copied" : "kept",
              is_late ? ", and comes late" : "");
  if (is_copied) kept.host.filesystem.restore(kept.host.filesystem.snapshot(), {});
  const auto winner = co_await world.await_election(kept.group, 15s);
  const bool is_excused = winner == nullptr || (is_late && !restored.contains(winner));
  if (!is_excused && !has_every_canary_of(world, *winner, kept)) {
    world.history.violation("checker", "{} is elected, although {} has more",
                            winner->host.machine.name, kept.host.machine.name);
  }
  co_await outages.join();
}

Task<> lose_dirty_log(Strike& strike) {
  Member& member = strike.victim();
  const Downtime downtime(strike.world, member);
  member.host.kill();
  const uint64_t halves = 1 + strike.dice.below(3);
  for (const unsigned half : {0, 1}) {
    if ((halves >> half & 1) == 0) continue;
    const std::string path = fmt::format("/{}/.rdmafs/journal.{}", BrickHost::kDirectory, half);
    strike.note("{} loses {}", member.host.machine.name, path);
    std::ignore = sim::SimDisk(member.host.filesystem).unlink({}, path, 0);
  }
  co_await strike.hold();
}

// ---- Without mirrors

/// As when its disk has failed to mount. Clients must wait for the real one.
Task<> start_on_empty_directory(Strike& strike) {
  World& world = strike.world;
  Member& member = strike.victim();
  BrickHost& host = member.host;
  const Trouble trouble(world, &host.machine, kSilences);
  strike.note("{} starts on an empty directory", host.machine.name);
  host.kill();
  const sim::Image real = host.filesystem.snapshot();
  host.wipe();
  world.excuses.note_unsynced_at_risk(member);
  co_await strike.hold();
  strike.note("{} has its disk again", host.machine.name);
  host.kill();
  host.filesystem.roll_back(real);
}

/// The objects' paths on the brick's disk.
std::vector<std::string> list_objects(const BrickHost& host) {
  const sim::Image& image = host.filesystem.image();
  const sim::Node& own = image[image[host.top()].entries.at(".rdmafs")];
  std::vector<std::string> paths;
  if (!own.entries.contains("objects")) return paths;
  for (const auto& [folder, id] : image[own.entries.at("objects")].entries) {
    for (const auto& entry : image[id].entries) {
      paths.push_back(
          fmt::format("/{}/.rdmafs/objects/{}/{}", BrickHost::kDirectory, folder, entry.first));
    }
  }
  return paths;
}

/// Reads of what is lost must fail, and never give zeros or old bytes.
Task<> damage_objects(Strike& strike) {
  World& world = strike.world;
  const std::vector<size_t> groups = world.groups_in_use();
  if (groups.size() == 1) co_return;
  Member& member = *world.group(groups.at(1 + strike.dice.below(groups.size() - 1))).front();
  BrickHost& host = member.host;
  const sim::Image earlier = host.filesystem.snapshot();
  co_await strike.hold();
  const std::vector<std::string> objects = list_objects(host);
  if (objects.empty()) co_return;
  const Downtime downtime(world, member);
  host.kill();
  world.excuses.note_lost_objects();
  const std::string& path = objects.at(strike.dice.below(objects.size()));
  const uint64_t choice = strike.dice.below(3);
  if (choice == 0 && member.group != world.shape.home) {  // A home cannot tell that it has been.
    strike.note("{} is rolled back", host.machine.name);
    co_return host.filesystem.roll_back(earlier);
  }
  strike.note("{} on {} is {}", path, host.machine.name, choice == 1 ? "lost" : "cut to nothing");
  sim::SimDisk disk(host.filesystem);
  std::ignore = choice == 1 ? disk.unlink({}, path, 0)
                            : disk.truncate(disk.open({}, path, O_WRONLY, 0).value(), 0);
}

}  // namespace

std::span<const FaultKind> restore_faults() {
  constexpr unsigned kOnMirror = FaultKind::kNeedsMirrors | FaultKind::kMirrorsHideIt;
  constexpr unsigned kOnGroup = FaultKind::kNeedsMirrors | FaultKind::kRunsAlone;
  constexpr unsigned kOnOnlyCopy = FaultKind::kNeedsOneCopy | FaultKind::kRunsAlone;
  static constexpr std::array kKinds{
      FaultKind{"backup", 2, kOnGroup, back_up},
      FaultKind{"brick restored or rolled back", 6, kOnMirror, restore_brick},
      FaultKind{"all copies but one restored", 2, kOnGroup, restore_all_but_one},
      FaultKind{"dirty log lost", 2, kOnMirror, lose_dirty_log},
      FaultKind{"empty directory", 1, kOnOnlyCopy, start_on_empty_directory},
      FaultKind{"objects lost or restored", 2, kOnOnlyCopy, damage_objects},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
