// Rot, a wrong removal and a backup, and the commands that answer them.

#include "tests/simulation/disk_comparison.h"
#include "tests/simulation/faults/strike.h"
#include "tests/simulation/workloads/canary.h"
#include "tools/admin/upkeep/freezing.h"
#include "tools/admin/upkeep/scrubbing.h"
#include "tools/admin/upkeep/trash_restore.h"

namespace rdmafs::simulation {
namespace {

using tools::Admin;

/// Returns whether the command has worked.
Task<bool> scrub(World& world, bool wait) {
  const OperatorHost::Command command = [&](Admin& admin) {
    return without_value(tools::scrub_volume(admin, world.volume_address(), wait));
  };
  const std::string words = wait ? "volume scrub --wait" : "volume scrub";
  const auto done = co_await world.admin.command(words, command);
  co_return done.has_value();
}

Task<> scrub_now(Strike& strike) { co_await scrub(strike.world, false); }

/// Flips a bit in the page that starts with the text, and moves no time.
bool flip_bit(BrickHost& host, std::string_view part) {
  const auto page = find_canary_part(host, part);
  if (!page) return false;
  host.filesystem.change(
      [page = *page,
       flipped = std::string(1, static_cast<char>(part.front() ^ 1))](sim::Image& image) {
        if (image.nodes.contains(page.file)) image[page.file].write(page.offset, flipped);
      },
      {page->file});
  host.filesystem.sync_all();
  return true;
}

Task<> rot(Strike& strike) {
  World& world = strike.world;
  const auto parts = co_await write_canary(world);
  // The first may only join a pass that began before the canary was written.
  for (int pass = 0; pass < 2; ++pass) {
    const bool has_scrubbed = co_await scrub(world, true);
    if (!has_scrubbed || parts.empty() || !world.is_healthy()) co_return;
  }
  const std::string& part = parts.at(strike.dice.below(parts.size()));
  BrickHost& host = strike.victim().host;
  const Raised expecting(world.excuses.rotting);
  if (!flip_bit(host, part)) co_return;
  strike.note("'{}' rots on {}", part, host.machine.name);
  co_await scrub(world, true);
  const std::function is_mended = [&] { return has_canary_part(host, part); };
  const bool was_mended = co_await world.until(is_mended, 60s);
  if (!was_mended && !world.excuses.promises_are_void())
    world.history.violation("checker", "'{}' is not mended", part);
  co_await expect_canary(world, parts);
  co_await world.sleep(1s);
}

Task<> remove_and_restore(Strike& strike) {
  World& world = strike.world;
  if (!world.shape.keeps_trash_long) co_return;
  const auto parts = co_await write_canary(world);
  if (parts.empty()) co_return;
  const auto name = co_await remove_canary(world, parts);
  if (name.empty()) co_return;
  Member& victim = strike.victim();
  strike.note("{} is removed, and {} is killed", name, victim.host.machine.name);
  co_await take_down(strike, victim, Power::kStaysOn, strike.duration());

  const OperatorHost::Command restore = [&](Admin& admin) -> Result<> {
    const fs::VolumeAddress address = world.volume_address();
    tools::GroupSession session(admin, address);
    const auto opened = session.open();
    const auto trash = opened ? tools::read_trash(session) : propagate(opened);
    if (!trash) return propagate(trash);
    for (const tools::TrashItem& item : *trash) {
      if (item.record.name.text != name) continue;
      const auto restored = tools::restore_from_trash(session, item.path, item.path);
      if (restored && !restored->faults.empty()) return fail(EIO, "{}", restored->faults.front());
      return without_value(restored);
    }
    return {};
  };
  const std::string words = "trash restore " + name;
  co_await world.insist(words, restore);
  if (!world.excuses.promises_are_void()) co_await expect_canary(world, parts);
}

/// Without the layouts, in which an fsync may still record what is on stable storage.
std::vector<DiskListing> list_disks(const World& world) {
  std::vector<DiskListing> all;
  for (const Member& member : world.members) {
    for (auto& [path, text] : all.emplace_back(list_disk(member.host)))
      text = text.substr(0, text.find("trusted.rdmafs.layout"));
  }
  return all;
}

Task<> freeze(Strike& strike) {
  World& world = strike.world;
  const OperatorHost::Command freezing = [&](Admin& admin) {
    return tools::freeze_volume(admin, world.volume_address(), 60s);
  };
  std::string words = "volume freeze";
  const auto frozen = co_await world.admin.command(words, freezing);
  if (!frozen) co_return;
  const auto before = list_disks(world);

  Member& victim = strike.victim();
  strike.note("{} is killed in a freeze", victim.host.machine.name);
  co_await take_down(strike, victim, Power::kStaysOn, strike.duration());
  const std::function is_healthy = [&] { return world.is_healthy(); };
  co_await world.until(is_healthy, 20s);
  const bool has_changed = list_disks(world) != before;
  const OperatorHost::Command thawing = [&](Admin& admin) {
    return tools::thaw_volume(admin, world.volume_address());
  };
  words = "volume thaw";
  const auto thawed = co_await world.admin.command(words, thawing);
  if (world.excuses.promises_are_void()) co_return;
  if (thawed && has_changed) world.history.violation("checker", "a disk changes in a freeze");
  // A brick that has ever lost writes cannot tell its disk from a snapshot.
  if (!thawed && world.is_healthy() && !world.excuses.allows(EIO) && !world.excuses.allows(ENOSPC))
    world.history.violation("checker", "thawing fails: {}", thawed.error().text());
}

}  // namespace

std::span<const FaultKind> upkeep_faults() {
  constexpr unsigned kAlone = FaultKind::kUpkeep | FaultKind::kRunsAlone;
  static constexpr std::array kKinds{
      FaultKind{"scrub", 6, FaultKind::kUpkeep, scrub_now},
      FaultKind{"rot", 2, kAlone | FaultKind::kNeedsMirrors, rot},
      FaultKind{"removal and restore", 2, kAlone, remove_and_restore},
      FaultKind{"freeze", 1, kAlone, freeze},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
