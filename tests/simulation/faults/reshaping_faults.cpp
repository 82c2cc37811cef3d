// An administrator changes the volume's shape while clients work and other faults strike.

#include "tests/simulation/faults/strike.h"
#include "tools/admin/reshape/copies.h"
#include "tools/admin/reshape/data_moves.h"
#include "tools/admin/reshape/reshaping.h"

namespace rdmafs::simulation {
namespace {

using tools::Admin;

bool may_begin(const World& world) {
  return world.redefinitions == 0 && world.data_moves == 0 && !world.excuses.promises_are_void();
}

Address address_of(const Member& member) { return {member.host.machine.address}; }

Task<> cancel(World& world) {
  const OperatorHost::Command command = [&](Admin& admin) {
    return without_value(tools::cancel_reshaping(admin, world.volume_address()));
  };
  const std::string words = "volume cancel";
  co_await world.insist(words, command);
}

/// Begins it, sometimes calls it off, and waits for its end. Those of the `concerned` that the
/// volume then lacks are retired.
Task<> carry_out(Strike& strike, std::string words, OperatorHost::Command begin,
                 std::vector<Member*> concerned) {
  World& world = strike.world;
  co_await world.sleep(1ms);
  co_await world.insist(words, begin);
  if (strike.dice.one_in(6)) {
    const Duration delay = strike.dice.up_to(600ms);
    co_await world.sleep(delay);
    co_await cancel(world);
  }
  const OperatorHost::Command wait = [&](Admin& admin) -> Result<> {
    const auto survey = tools::await_reshaping(admin, world.volume_address(), 5s);
    if (survey.code() == EIO && world.excuses.has_lost_objects())
      std::ignore = tools::cancel_reshaping(admin, world.volume_address());
    if (!survey) return propagate(survey);
    if (const auto report = tools::report_reshaping(*survey))
      return fail(EAGAIN, "{}", report->text());
    if (!survey->uninformed().empty()) return fail(EAGAIN, "a brick has yet to hear of its end");
    for (const Member* member : concerned) {
      if (!survey->find(address_of(*member))) world.retire(*member);
    }
    return {};
  };
  const std::string waiting = words + " --wait";
  co_await world.insist(waiting, wait);
}

// ---- Mirrors

/// `copies` is what each group is to have.
Task<> change_mirrors(Strike& strike, std::string words, OperatorHost::Command begin,
                      size_t copies) {
  World& world = strike.world;
  const Raised redefining(world.redefinitions);
  ++world.mirror_changes;
  std::vector<Member*> all;
  for (Member& member : world.members) {
    member.backup.reset();
    all.push_back(&member);
  }
  world.excuses.copies = std::min(world.excuses.copies, copies);
  if (world.excuses.copies == 1) world.excuses.note_change_of_mode();
  co_await carry_out(strike, words, begin, all);

  const std::function have_switched = [&] {
    return world.group(0).size() > 1 ||
           std::ranges::all_of(world.members, [](const Member& member) {
             const auto status = member.host.status();
             return status && status->role == fs::Role::kPrimary && !status->copy_status;
           });
  };
  co_await world.until(have_switched, 200s);
  if (world.excuses.promises_are_void()) co_return;
  world.excuses.copies = world.group(0).size();
  for (Member& member : world.members) {
    if (world.excuses.copies > 1) continue;
    world.excuses.forget_view(member.group);
    member.may_lack_unsynced = member.lacks_replies = false;
  }
  ++world.mirror_changes;
}

Task<> add_mirrors(Strike& strike) {
  World& world = strike.world;
  const size_t before = world.excuses.copies;
  tools::VolumePlan plan{.copies = before + 1 + strike.dice.below(fs::kMaxCopies - before),
                         .etcd = World::kEtcdUrls};
  for (const size_t group : world.groups_in_use()) {
    for (size_t n = before; n < plan.copies; ++n)
      plan.bricks.push_back(address_of(world.enrol(world.add_brick_host(), group)));
  }
  const OperatorHost::Command add = [&](Admin& admin) {
    return tools::add_bricks(admin, world.volume_address(), plan);
  };
  const std::string words = fmt::format("volume add-brick replica {}", plan.copies);
  co_await change_mirrors(strike, words, add, plan.copies);
}

Task<> remove_mirrors(Strike& strike) {
  World& world = strike.world;
  const size_t copies = 1 + strike.dice.below(world.excuses.copies - 1);
  std::vector<Address> leaving;
  std::string words = fmt::format("volume remove-brick replica {}", copies);
  for (const size_t group : world.groups_in_use()) {
    for (std::vector<Member*> members = world.group(group); members.size() > copies;) {
      Member* chosen = members.at(strike.dice.below(members.size()));
      leaving.push_back(address_of(*chosen));
      words += " " + chosen->host.machine.name;
      std::erase(members, chosen);
    }
  }
  const OperatorHost::Command remove = [&](Admin& admin) {
    return tools::remove_copies(admin, world.volume_address(), copies, leaving);
  };
  co_await change_mirrors(strike, words, remove, copies);
}

Task<> change_copies(Strike& strike) {
  const size_t copies = strike.world.excuses.copies;
  if (!may_begin(strike.world)) co_return;
  const bool adds = copies == 1 || (copies < fs::kMaxCopies && strike.dice.one_in(2));
  auto change = adds ? add_mirrors(strike) : remove_mirrors(strike);
  co_await change;
}

Task<> replace_working_brick(Strike& strike) {
  World& world = strike.world;
  if (!may_begin(world)) co_return;
  const Member& old = strike.victim();
  const Member& fresh = world.enrol(world.add_brick_host(), old.group);
  // A brick that is down is replaced at once, and must then stay down. Another fault does that.
  const OperatorHost::Command replace = [&](Admin& admin) -> Result<> {
    const auto copied = tools::replace_brick(admin, world.volume_address(), address_of(old),
                                             address_of(fresh), tools::IfDown::kFail);
    return without_value(copied);
  };
  const std::string words =
      fmt::format("volume replace-brick {} {}", old.host.machine.name, fresh.host.machine.name);
  co_await change_mirrors(strike, words, replace, world.excuses.copies);
}

// ---- Objects

/// A file is moved in a moment, so the workloads are woken for it.
Task<> stir_during_moves(World& world) {
  while (true) {
    const auto seen = co_await world.network.await_request(fs::ShapeObject::kId, 100ms);
    if (seen) world.stirred.notify_all();
  }
}

Task<> move_data(Strike& strike, std::string words, OperatorHost::Command begin,
                 std::vector<Member*> drained) {
  const Raised moving(strike.world.data_moves);
  Scope stirring(strike.world.time);
  stirring.spawn(stir_during_moves(strike.world));
  co_await carry_out(strike, words, begin, drained);
}

Task<> grow_and_rebalance(Strike& strike) {
  World& world = strike.world;
  if (!may_begin(world)) co_return;
  co_await add_group(strike);
  if (!may_begin(world)) co_return;
  const OperatorHost::Command spread = [&](Admin& admin) {
    return without_value(tools::rebalance(admin, world.volume_address(), true));
  };
  const std::string words = "volume rebalance";
  const std::vector<Member*> none;
  co_await move_data(strike, words, spread, none);
}

Task<> drain(Strike& strike) {
  World& world = strike.world;
  std::vector<size_t> groups = world.groups_in_use();
  std::erase_if(groups, [&](size_t group) {
    return group == 0 || group == world.shape.home ||
           (world.shape.has_subvolume && group < world.shape.groups);
  });
  if (groups.empty()) co_return co_await grow_and_rebalance(strike);
  if (!may_begin(world)) co_return;
  const size_t group = groups.at(strike.dice.below(groups.size()));
  const std::vector<Member*> members = world.group(group);
  std::vector<Address> leaving;
  for (const Member* member : members) leaving.push_back(address_of(*member));
  const OperatorHost::Command remove = [&](Admin& admin) {
    return tools::drain_groups(admin, world.volume_address(), leaving, true);
  };
  const std::string words = fmt::format("volume remove-brick, of group {}", group);
  const Raised redefining(world.redefinitions);
  co_await move_data(strike, words, remove, members);
}

}  // namespace

std::span<const FaultKind> reshaping_faults() {
  constexpr unsigned kTraits = FaultKind::kReshapes | FaultKind::kMirrorsHideIt;
  static constexpr std::array kKinds{
      FaultKind{"more or fewer copies", 2, kTraits, change_copies},
      FaultKind{"working brick replaced", 1, kTraits, replace_working_brick},
      FaultKind{"rebalance", 1, kTraits, grow_and_rebalance},
      FaultKind{"drain", 2, kTraits, drain},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
