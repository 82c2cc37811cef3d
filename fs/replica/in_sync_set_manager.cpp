#include "fs/replica/in_sync_set_manager.h"
#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kReviewPause = 50ms;
constexpr Duration kIdleReviewPause = 200ms;
constexpr Duration kViewReadInterval = 3s;
constexpr Duration kClusterCheckInterval = 30s;
/// When the silent members are most of the group, it may be this one that is cut off. They get the
/// time to take over, which keeps the group writable.
constexpr Duration kMajoritySilence = 5s;

}  // namespace

InSyncSetManager::InSyncSetManager(ReplicaState& state, ServingHooks hooks)
    : state_(state),
      hooks_(std::move(hooks)),
      primary_(std::make_shared<Primary>(state)),
      stored_(state.role.view()),
      next_read_(state.loop.now() + kViewReadInterval),
      woken_(state.loop),
      storing_progress_(state.loop),
      watching_(state.loop) {
  watching_.spawn(watch_etcd());
}

Task<TermEnd> InSyncSetManager::run() {
  while (!primary_->has_ended()) {
    primary_->track_new_members();
    check_not_behind();
    co_await check_disk();
    co_await release_leaving();
    co_await check_view();
    if (primary_->has_ended()) break;
    begin_if_verified();
    spread_progress();
    const bool calm = serving_ && state_.role.view().in_sync.size() > state_.members.size();
    const TimePoint next = state_.loop.now() + (calm ? kIdleReviewPause : kReviewPause);
    // Until it serves, the trackers' only news is of being verified.
    Condition& cause = serving_ ? woken_ : primary_->news();
    co_await cause.wait_until(next);
  }
  co_await primary_->join();
  co_await storing_progress_.join();
  co_return end_;
}

void InSyncSetManager::end() {
  if (primary_->has_ended()) return;
  primary_->end();
  woken_.notify_all();
  if (serving_) hooks_.end();
}

BackupTracker* InSyncSetManager::successor(std::optional<Token> wanted) const {
  const Group group = state_.store.directory->own_group();
  const auto merit = [&](const BackupTracker& backup) {
    const Member* member = group.find(backup.id());
    const bool stays = member != nullptr && !member->is_leaving;
    return std::tuple(stays, stays && !member->is_joining, backup.progress().applied());
  };
  BackupTracker* best = nullptr;
  for (BackupTracker& backup : primary_->backups()) {
    if (!backup.progress().belongs_in_view() || !state_.role.view().has(backup.id())) continue;
    if (wanted && wanted != backup.id()) continue;
    if (best == nullptr || merit(backup) > merit(*best)) best = &backup;
  }
  return best;
}

Task<> InSyncSetManager::hand_over(std::optional<Token> wanted) {
  co_await hooks_.recall();
  co_await primary_->drain();
  const BackupTracker* next = primary_->has_ended() ? nullptr : successor(wanted);
  const auto member = next != nullptr ? state_.members.find(next->id()) : state_.members.end();
  if (member == state_.members.end()) co_return end();
  const std::shared_ptr<MemberConnection> link = member->second;
  const HandOver::Request request{next->stream()};
  state_.loop.log().info("handing over to {}", link->name());
  end();
  auto telling = link->control.call<HandOver>(request);
  co_await within(state_.loop, 1s, std::move(telling));
}

Task<Result<>> InSyncSetManager::repair(Token member, DirtyItems items) {
  auto& backups = primary_->backups();
  const auto found = std::ranges::find(backups, member, &BackupTracker::id);
  if (found == backups.end()) co_return fail(ENOENT, "it has no such mirror");
  found->add_repairs(items);
  const std::string why = "it is being repaired";
  co_await dismiss(member, why);
  co_return {};
}

Task<> InSyncSetManager::dismiss(Token member, std::string why) {
  const auto is_awaited = [&](const BackupTracker& backup) {
    return backup.id() == member && backup.progress().is_required();
  };
  for (BackupTracker& backup : primary_->backups()) {
    if (backup.id() == member) backup.give_up(why);
  }
  woken_.notify_all();
  const TimePoint deadline = state_.loop.now() + kLease;
  while (!primary_->has_ended() && std::ranges::any_of(primary_->backups(), is_awaited) &&
         state_.loop.now() < deadline) {
    co_await primary_->news().wait_until(deadline);
  }
}

std::vector<HealProgress> InSyncSetManager::healing() const {
  std::vector<HealProgress> all;
  for (const BackupTracker& backup : primary_->backups()) {
    if (backup.heal_progress().brick != Token()) all.push_back(backup.heal_progress());
  }
  return all;
}

// Healing would erase what such members have.
void InSyncSetManager::check_not_behind() {
  std::list<BackupTracker>& backups = primary_->backups();
  const auto ahead = std::ranges::find_if(backups, &BackupTracker::is_ahead);
  const auto confirms = [&](const BackupTracker& backup) {
    return state_.role.view().has(backup.id()) && !backup.has_extra_name();
  };
  if (ahead != backups.end()) {
    rare<"a primary meets a copy that is ahead of it">();
    state_.loop.log().error(
        "giving up as primary, since {} has changes that this copy lacks; its disk was rolled "
        "back, or etcd was",
        ahead->member()->name());
  } else if (std::ranges::any_of(backups, &BackupTracker::has_extra_name) &&
             std::ranges::none_of(backups, confirms)) {
    rare<"a primary has lost a name that its mirrors have">();
    state_.loop.log().error(
        "giving up as primary, since this copy has lost a name that its mirrors have; check the "
        "disk");
  } else {
    return;
  }
  end_.was_behind = true;
  end();
}

// With nobody to take over, a bad disk is still the best that the group has.
Task<> InSyncSetManager::check_disk() {
  const bool stalled = state_.disk.is_stalled();
  if (primary_->has_ended() || (!stalled && state_.dirty_log->is_intact())) co_return;
  if (state_.role.view().in_sync.size() > 1) {
    state_.complain(fmt::format("giving up as primary, since the disk has {}; check it",
                                stalled ? "stalled" : "lost writes"));
    co_return co_await hand_over();
  }
  if (stalled) co_return;
  rare<"the only copy in sync accepts its losses">();
  for (BackupTracker& backup : primary_->backups())
    backup.give_up("the primary's disk lost writes");
  const auto job = [&log = *state_.dirty_log] {
    const auto recorded = log.record_everything();
    log.rebase(0);
    return recorded ? log.mark_intact() : recorded;
  };
  [[maybe_unused]] const auto accepted = co_await state_.disk.run(JobClass::kChange, job);
  primary_->review();
}

Task<> InSyncSetManager::release_leaving() {
  if (primary_->has_ended()) co_return;
  const bool can_spare = can_spare_leaving(state_.store.directory->own_group(), state_.role.view());
  for (BackupTracker& backup : primary_->backups()) {
    if (state_.is_leaving(backup.id()) && (can_spare || !state_.role.view().has(backup.id())))
      backup.give_up("it is leaving the group");
  }
  if (can_spare && serving_ && state_.is_leaving(state_.self) &&
      successor(std::nullopt) != nullptr) {
    rare<"a primary hands over in order to leave its group">();
    co_await hand_over();
  }
}

// ---- The view

std::vector<BackupTracker*> InSyncSetManager::find_leavers() {
  std::vector<BackupTracker*> failed;
  std::vector<BackupTracker*> silent;
  size_t staying = 1;
  for (auto next = primary_->backups().begin(); next != primary_->backups().end();) {
    BackupTracker& backup = *next++;
    if (!state_.members.contains(backup.id())) backup.give_up("it has been replaced");
    const bool has_failed = backup.progress().has_failed();
    if (!has_failed && backup.silence() < kLease) {
      staying += backup.progress().is_required() ? 1 : 0;
    } else if (!backup.progress().is_required()) {
      restart(backup);
    } else {
      (has_failed ? failed : silent).push_back(&backup);
    }
  }
  for (BackupTracker* backup : silent) {
    const bool could_take_over =
        staying + silent.size() > state_.minimum && staying < state_.minimum;
    if (!could_take_over || backup->silence() >= kMajoritySilence) failed.push_back(backup);
  }
  return failed;
}

void InSyncSetManager::restart(BackupTracker& backup) {
  const Token id = backup.id();
  const std::string why =
      backup.progress().failure().empty() ? "it does not answer" : backup.progress().failure();
  if (std::exchange(last_failure_[id], why) != why || backup.progress().is_required()) {
    state_.loop.log().warn("going on without {}: {}", backup.member()->name(), why);
  }
  primary_->review();
  if (state_.members.contains(id) && !state_.is_leaving(id)) return backup.start_over();
  primary_->backups().remove_if([&](const BackupTracker& other) { return &other == &backup; });
}

Task<> InSyncSetManager::check_view() {
  if (primary_->has_ended()) co_return;
  std::vector<BackupTracker*> leavers = find_leavers();
  std::vector<Token> in_sync{state_.self};
  Term min_term = 0;
  for (BackupTracker& backup : primary_->backups()) {
    min_term = std::max(min_term, backup.min_term());
    const bool leaves = std::ranges::count(leavers, &backup) != 0;
    const bool may_be_listed =
        state_.role.view().has(backup.id()) || primary_->is_bound_by_promises(backup);
    if (backup.progress().belongs_in_view() && may_be_listed && !leaves)
      in_sync.push_back(backup.id());
  }
  std::ranges::sort(in_sync);

  const bool must_restore = stored_ != state_.role.view() && primary_->has_lease();
  if (!leavers.empty() || in_sync != state_.role.view().in_sync || must_restore) {
    co_await update_view(std::move(in_sync), std::move(leavers));
  } else if (min_term > primary_->term() || state_.loop.now() >= next_read_) {
    const auto view = co_await state_.views.read();
    if (!take_view(view) || !view || min_term <= primary_->term() || stored_ != state_.role.view())
      co_return;
    // A member stood for election and lost. Only a new term can have it back.
    rare<"a primary takes a new term to have a failed candidate back">();
    end_.wanted_term = min_term;
    end();
  }
}

Task<> InSyncSetManager::watch_etcd() {
  while (true) {
    const auto checked = co_await state_.views.check_cluster();
    const std::string trouble = checked.is(kSplitEtcd) ? checked.error().text() : "";
    if (state_.set_etcd_trouble(trouble) && !trouble.empty())
      state_.loop.log().error("{}", trouble);
    co_await sleep_for(state_.loop, kClusterCheckInterval);
  }
}

// If etcd has lost the view, the primary writes it again, on two conditions. It has the lease, so
// nobody has taken over in an epoch that was lost too. And every URL answers, so the view is not in
// another cluster.
Task<GroupView> InSyncSetManager::expected_view() {
  if (stored_ == state_.role.view() || !primary_->has_lease()) co_return state_.role.view();
  rare<"a primary writes a lost view again">();
  const auto checked = co_await state_.views.check_cluster(true);
  state_.set_etcd_trouble(checked ? "" : checked.error().text());
  co_return checked && primary_->has_lease() ? stored_ : state_.role.view();
}

// A swap that timed out may still land, for as long as the epoch stays. So a member stops being
// required only after a swap of our own has succeeded without it, even if etcd did not list it.
Task<> InSyncSetManager::update_view(std::vector<Token> in_sync,
                                     std::vector<BackupTracker*> leavers) {
  const GroupView expected = co_await expected_view();
  if (primary_->has_ended()) co_return;
  GroupView wanted = state_.role.view();
  ++wanted.epoch;
  wanted.in_sync = std::move(in_sync);
  const GroupView before = state_.role.view();

  const auto view = co_await state_.views.swap(expected, wanted);
  if (!take_view(view) || view != wanted) co_return;
  for (BackupTracker* backup : leavers) restart(*backup);
  for (const BackupTracker& backup : primary_->backups()) {
    const HealProgress& healed = backup.heal_progress();
    if (before.has(healed.brick) || !wanted.has(healed.brick)) continue;
    state_.loop.log().info("{} is in sync, after {} files and {} bytes were sent",
                           backup.member()->name(), healed.files_sent, healed.bytes_sent);
  }
  if (wanted.in_sync.size() < state_.minimum) {
    state_.complain("too few copies are in sync, so changes wait; start or replace another brick");
  }
  primary_->review();
}

bool InSyncSetManager::take_view(const Result<GroupView>& view) {
  next_read_ = state_.loop.now() + kViewReadInterval;
  if (primary_->has_ended()) return false;
  if (!view) {
    state_.complain(view.error().text());
    return true;
  }
  stored_ = *view;
  if (view->epoch < state_.role.view().epoch) {
    state_.views.prefer_another_member();
    state_.complain(
        primary_->has_lease()
            ? "etcd has lost this group's latest record; writing it again"
            : "etcd has lost this group's latest record, and a mirror is away; unless that is only "
              "out of reach, restart this brick and see `rdmafs volume promote`");
    return true;
  }
  if (view->term != primary_->term() || view->primary != state_.self) {
    rare<"a primary learns from etcd that it is deposed">();
    state_.loop.log().warn("another brick has taken over as primary");
    end();
    return false;
  }
  for (BackupTracker& backup : primary_->backups()) {
    const Token& id = backup.id();
    if (state_.role.view().has(id) && !view->has(id) && backup.silence() < kLease)
      backup.give_up("it has resigned");
  }
  state_.role.set_view(*view);
  if (view->in_sync.size() >= state_.minimum) state_.clear_trouble();
  primary_->review();
  return true;
}

void InSyncSetManager::begin_if_verified() {
  const auto is_ready = [](const BackupTracker& backup) {
    return backup.progress().state() != BackupProgress::State::kVerifying;
  };
  if (serving_ || !std::ranges::all_of(primary_->backups(), is_ready)) return;
  serving_ = true;
  state_.loop.log().info("serving as primary, with {} of {} copies in sync",
                         state_.role.view().in_sync.size(), state_.members.size() + 1);
  primary_->open();
  hooks_.begin(primary_->term(), primary_);
}

void InSyncSetManager::spread_progress() {
  const auto is_in = [&](const BackupTracker& backup) {
    return backup.progress().takes_changes() && backup.progress().belongs_in_view() &&
           state_.role.view().has(backup.id());
  };
  primary_->note_committed();
  std::optional<uint64_t> everywhere;
  if (primary_->backups().size() == state_.members.size() &&
      std::ranges::all_of(primary_->backups(), is_in)) {
    everywhere = primary_->committed();
  }
  for (BackupTracker& backup : primary_->backups()) backup.set_everywhere(everywhere);
  if (storing_progress_.empty()) storing_progress_.spawn(state_.store_progress(everywhere));
}

}  // namespace rdmafs::fs
