#include "tests/simulation/faults/plan.h"

namespace rdmafs::simulation {
namespace {

unsigned unfit_for(size_t copies) {
  return copies == 1 ? FaultKind::kNeedsMirrors : FaultKind::kNeedsOneCopy;
}

/// Each seed has only some kinds of fault, so that rare ones meet each other, and so that most runs
/// have no excuse for most errors.
std::vector<size_t> draw_kinds(sim::Dice& dice, const Shape& shape) {
  const unsigned lacking = (shape.is_reshaped ? 0 : unfit_for(shape.copies)) |
                           (shape.adapters.empty() ? FaultKind::kNeedsRdma : 0);
  const uint64_t share = dice.one_of({15, 30, 60});
  std::vector<size_t> weighted;
  while (weighted.empty()) {
    for (size_t index = 0; index < fault_kinds().size(); ++index) {
      const FaultKind& kind = fault_kinds()[index];
      if ((kind.traits & (FaultKind::kReshapes | FaultKind::kUpkeep)) == 0 && dice.percent(share) &&
          (kind.traits & lacking) == 0)
        weighted.insert(weighted.end(), kind.weight, index);
    }
  }
  return weighted;
}

uint16_t draw_trigger(sim::Dice& dice, const Shape& shape) {
  using namespace fs;  // NOLINT(google-build-using-namespace)
  if (shape.groups > 1 && dice.one_in(3))
    return dice.one_of({ShapeObject::kId, Commit::kId, RemoveObjects::kId, Sync::kId});
  if (shape.copies == 1 || dice.one_in(4))
    return dice.one_of(
        {Create::kId, Remove::kId, Rename::kId, Append::kId, Lock::kId, Reclaim::kId, Sync::kId});
  return dice.one_of({Follow::kId, Replay::kId, Replay::kId, SyncCopy::kId, HandOver::kId,
                      ReadDirtyLog::kId, Reconcile::kId, WriteExtents::kId, Rejoin::kId,
                      Rejoin::kId, Describe::kId});
}

/// Each as often as its weight says.
std::vector<size_t> kinds_with(FaultKind::Traits trait) {
  std::vector<size_t> kinds;
  for (size_t index = 0; index < fault_kinds().size(); ++index) {
    if ((fault_kinds()[index].traits & trait) != 0)
      kinds.insert(kinds.end(), fault_kinds()[index].weight, index);
  }
  return kinds;
}

/// Turns every third fault into a change of the volume's shape. The next one then often waits for a
/// step of that.
void add_reshaping(sim::Dice& dice, std::vector<PlannedFault>& faults) {
  using namespace fs;  // NOLINT(google-build-using-namespace)
  const std::vector<size_t> kinds = kinds_with(FaultKind::kReshapes);
  for (size_t n = 1; n + 1 < faults.size(); n += 3) {
    faults[n].kind = kinds.at(dice.below(kinds.size()));
    faults[n].trigger = 0;
    if (dice.one_in(4)) continue;
    faults[n + 1].gap = dice.up_to(1ms);
    faults[n + 1].trigger =
        dice.one_of({Adopt::kId, Follow::kId, Rejoin::kId, HandOver::kId, CheckReshaped::kId,
                     ShapeObject::kId, ShapeObject::kId, Seek::kId, Sync::kId, RemoveObjects::kId});
  }
}

/// Returns the sender of the next such request, or its receiver. Null if none comes in time.
Task<const Machine*> await_trigger(World& world, const PlannedFault& fault) {
  const auto seen = co_await world.network.await_request(fault.trigger, 3s);
  if (!seen) co_return nullptr;
  co_return fault.seed % 2 == 0 && seen->from->name.starts_with("brick") ? seen->from : seen->to;
}

Task<> run_fault(World& world, PlannedFault fault, const Machine* suspect) {
  Strike strike(world, fault.seed, fault.duration, suspect);
  co_await fault_kinds()[fault.kind].run(strike);
}

}  // namespace

const std::vector<FaultKind>& fault_kinds() {
  static const std::vector<FaultKind> kAll = [] {
    std::vector<FaultKind> all;
    for (const auto kinds :
         {host_faults(), network_faults(), election_faults(), disk_faults(), restore_faults(),
          admin_faults(), holder_faults(), key_faults(), reshaping_faults(), upkeep_faults()})
      all.insert(all.end(), kinds.begin(), kinds.end());
    return all;
  }();
  return kAll;
}

std::vector<PlannedFault> draw_faults(sim::Dice& dice, const Shape& shape) {
  const std::vector<size_t> kinds = draw_kinds(dice, shape);
  const auto pace = dice.one_of<Duration>({500ms, 2s, 2s, 5s});
  std::vector<PlannedFault> faults(shape.is_calm ? 4 + dice.below(6) : 10 + dice.below(30));
  for (PlannedFault& fault : faults) {
    fault.kind = kinds.at(dice.below(kinds.size()));
    fault.seed = dice.next();
    fault.gap = dice.up_to(dice.one_in(5) ? 1ms : pace);
    fault.duration = dice.up_to(dice.one_of<Duration>({20ms, 500ms, 500ms, 4s, 4s, 4s, 8s, 16s}));
    if (dice.one_in(3)) fault.trigger = draw_trigger(dice, shape);
  }
  if (shape.is_reshaped) add_reshaping(dice, faults);
  const std::vector<size_t> upkeep = kinds_with(FaultKind::kUpkeep);
  for (size_t n = 0; shape.has_upkeep && n < faults.size(); n += 6)
    faults[n].kind = upkeep.at(dice.below(upkeep.size()));
  return faults;
}

Task<> run_faults(World& world, const std::vector<PlannedFault>& faults, Scope& lasting,
                  const std::function<void(const PlannedFault&)>& struck) {
  const std::function is_quiet = [&] { return lasting.empty() && world.is_healthy(); };
  for (const PlannedFault& fault : faults) {
    const unsigned traits = fault_kinds()[fault.kind].traits;
    const bool runs_alone = world.shape.is_calm || (traits & FaultKind::kRunsAlone) != 0;
    if (runs_alone && !fault.is_left_out) {
      const bool may_go_on = co_await world.until(is_quiet, 90s);
      if (!may_go_on) co_return;
    }
    const Duration gap = fault.gap + (world.shape.is_calm ? 1s : 0s);
    co_await world.sleep(gap);
    world.stirred.notify_all();
    const Duration head_start(fault.seed % 3'000'000);
    co_await world.sleep(head_start);
    if (fault.is_left_out) continue;

    const Machine* suspect = nullptr;
    if (fault.trigger != 0) {
      const auto found = co_await await_trigger(world, fault);
      suspect = found;
      const Duration reaction(fault.seed % 3 == 0 ? 0 : fault.seed % 1'000'000);
      co_await world.sleep(reaction);
    }
    if ((traits & unfit_for(world.excuses.copies)) != 0) continue;
    world.excuses.must_hide_faults = world.shape.is_calm && world.excuses.copies > 1 &&
                                     (traits & FaultKind::kMirrorsHideIt) != 0;
    struck(fault);
    lasting.spawn(run_fault(world, fault, suspect));
    if (runs_alone) co_await world.until(is_quiet, 90s);
  }
}

}  // namespace rdmafs::simulation
