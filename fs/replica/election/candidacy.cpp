#include "fs/replica/election/candidacy.h"

#include "fs/protocol/admin_rpcs.h"
#include "fs/replica/heal/heal_target.h"
#include "net/base/rare.h"
#include "net/loop/scope.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kStagger = 150ms;
/// A member that has just started does not know its position, so one that does should win.
constexpr Duration kStartHandicap = 1s;
constexpr Duration kRetryPause = 300ms;
constexpr Duration kPreVoteLimit = 1s;
/// A copy that may have missed something does not know the latest epoch or id, so it leaps over any
/// that can be in use.
constexpr uint64_t kEpochLeap = 1 << 16;
constexpr uint64_t kIdLeap = uint64_t{1} << 36;

bool is_release_1(const std::pair<const Token, std::shared_ptr<MemberConnection>>& member) {
  const std::optional<Greeting>& greeting = member.second->control.greeting();
  return greeting && greeting->newest_level == 1;
}

/// Whether a later definition shows that the group has gone on without this member, or has been
/// without mirrors since. Then the others' records do not compare with its own.
bool is_left_behind(const BrickDirectory& own, const std::optional<Definition>& other) {
  const auto known = own.definition();
  if (!other || other->id != known->id || other->version <= known->version) return false;
  const auto group = other->group_of(own.id());
  return !group || other->groups[*group].base_term != own.own_group().base_term;
}

Task<std::optional<MemberReport>> ask_member(ReplicaState& state,
                                             std::shared_ptr<MemberConnection> member) {
  auto asking = member->control.call<Describe>({});
  const auto reply = co_await within(state.loop, kPreVoteLimit, std::move(asking));
  if (!reply || !*reply) co_return std::nullopt;
  const auto report = decode<Describe::Report>((*reply)->payload.view());
  if (!report) co_return std::nullopt;
  if (is_left_behind(*state.store.directory, report->greeting.definition)) {
    rare<"a brick learns in a pre-vote that it has been removed">();
    const Adopt::Request adoption{{}, Buffer::copy_of(encode(*report->greeting.definition))};
    const auto job = [&store = state.store, adoption] { return store.handle(adoption); };
    [[maybe_unused]] const auto adopted = co_await state.disk.run(JobClass::kChange, job);
    co_return std::nullopt;
  }
  const MemberStatus& status = report->member_status;
  const CopyStatus known{
      status.intact && status.epoch != 0 ? CopyState::kIntact : CopyState::kUnverified,
      status.epoch};
  co_return MemberReport{member->id(), status.copy_status.value_or(known),
                         status.role == Role::kPrimary, report->greeting.newest_level == 1};
}

}  // namespace

Candidacy::Candidacy(ReplicaState& state, Backup& backup, std::function<Task<TermEnd>()> lead)
    : state_(state),
      role_(state.role),
      backup_(backup),
      lead_(std::move(lead)),
      known_term_(state.role.min_term()),
      wait_until_(state.loop.now() + kElectionDelay + kStartHandicap),
      woken_(state.loop) {}

void Candidacy::set_group(const Group& group) {
  is_founder_ = group.founder == state_.self;
  base_term_ = group.base_term;
  stagger_ = kStagger * (group.find(state_.self) - group.members.data());
}

bool Candidacy::note_primary(Term term) {
  wait_until_ = {};
  answering_ = 0;
  return std::exchange(known_term_, term) != term;
}

TimePoint Candidacy::earliest_stand() const {
  return std::max(backup_.no_election_before(), wait_until_) + stagger_;
}

// The view is first read at once, since a member that is its only copy in sync need not wait.
Task<> Candidacy::run() {
  Loop& loop = state_.loop;
  while (!withdrawn_) {
    const auto view = co_await state_.views.read();
    if (view) {
      co_await consider(*view);
    } else if (loop.now() >= earliest_stand() || role_.min_term() == 0) {
      state_.complain(view.error().text());
    }
    if (wanted_term_ != 0 && view) continue;
    TimePoint next = loop.now() + kRetryPause;
    do {
      co_await woken_.wait_until(next);
      next = earliest_stand();
    } while (loop.now() < next && role_.min_term() != 0);
  }
}

Task<> Candidacy::consider(GroupView view) {
  const bool is_lost = view.epoch < state_.dirty_log->epoch();
  const bool is_listed = !is_lost && (view.epoch == 0 ? is_founder_ : view.has(state_.self));
  const bool is_live = is_listed && role_.position() && state_.dirty_log->is_intact();
  const bool is_ours = view.epoch == 0 || view.primary == state_.self;
  if (!is_ours || !is_live) wanted_term_ = 0;
  // No other member can hold a lease while the view names this one as primary.
  const bool need_not_wait =
      is_listed && is_ours && (view.in_sync.size() <= 1 || wanted_term_ != 0);
  const auto is_too_soon = [&] {
    return withdrawn_ || promoting_ || (state_.loop.now() < earliest_stand() && !need_not_wait);
  };
  if (is_too_soon()) co_return;

  if (view.epoch >= role_.view().epoch) role_.set_view(view);
  if (is_lost) {
    state_.views.prefer_another_member();
    co_return state_.complain(kEtcdLostView);
  }
  // The others may have gone on without it, and without mirrors, so no pre-vote can show its age.
  if (!is_listed && state_.is_leaving(state_.self))
    co_return state_.complain(
        "it is leaving its group, and takes over only by `rdmafs volume promote`");
  if (view.epoch == 0 && !is_founder_)
    co_return state_.complain(
        "this copy is empty, and waits for the group's first brick; start that one");
  // A mirror of release 1 holds no pre-vote, and goes by the view alone.
  const bool is_unverified = state_.dirty_log->state() >= CopyState::kUnverified;
  if (is_listed && is_unverified && view.in_sync.size() > 1 &&
      std::ranges::any_of(state_.members, is_release_1))
    co_return co_await resign(view);
  if (!is_ours && std::exchange(known_term_, std::max(known_term_, view.term)) < view.term) {
    wait_until_ =
        state_.loop.now() + kElectionDelay;  // It has only just won, and is about to call.
    co_return;
  }
  if (is_live) co_return co_await stand(view, Claim::kLive);
  const Decision decision = co_await pre_vote(view);
  if (!is_too_soon()) co_await act_on(decision, view);
}

Task<Decision> Candidacy::pre_vote(GroupView view) {
  PreVote found{std::move(view), {}, {state_.self}};
  std::vector<Task<std::optional<MemberReport>>> questions;
  for (const auto& entry : state_.members) {
    found.members.push_back(entry.first);
    questions.push_back(ask_member(state_, entry.second));
  }
  const auto answers = co_await all_of(state_.loop, std::move(questions));
  found.reports.push_back({state_.self, state_.dirty_log->copy_status()});
  for (const auto& answer : answers) {
    if (answer) found.reports.push_back(*answer);
  }
  if (std::exchange(answering_, found.reports.size()) < found.reports.size())
    answering_since_ = state_.loop.now();
  // A brick that is getting its first mirrors has been serving alone, so none can be ahead of it.
  const bool was_alone = found.view.epoch == 0 && state_.store.directory->own_group().copies() == 1;
  found.has_waited = was_alone || state_.loop.now() - answering_since_ >= kAbsenceWait;
  found.is_striped = state_.store.directory->is_striped();
  found.extra_members = found.members.size() - state_.copies;
  Decision decision = decide_election(found);
  if (decision.kind == Decision::Kind::kWait) co_return decision;

  const auto checked = co_await state_.views.check_cluster();
  if (checked.is(kSplitEtcd)) decision = {Decision::Kind::kWait, checked.error().text()};
  co_return decision;
}

Task<> Candidacy::act_on(Decision decision, GroupView view) {
  if (decision.kind == Decision::Kind::kStand) co_return co_await stand(view, Claim::kProven);
  if (decision.kind == Decision::Kind::kStandAsBest) co_return co_await stand(view, Claim::kBest);
  if (decision.kind == Decision::Kind::kWait) {
    if (!decision.trouble.empty()) state_.complain(std::move(decision.trouble));
    co_return;
  }
  // It may only have been dropped from the view since that was read.
  const auto again = co_await state_.views.read();
  if (again != view) co_return;
  rare<"a pre-vote shows that a copy was rolled back">();
  state_.complain(
      "this copy is older than etcd says, as after a rollback of its disk; it will be healed");
  co_await mark_unverified();
}

Task<> Candidacy::mark_unverified() {
  const auto job = [&log = *state_.dirty_log] { return log.mark_unverified(); };
  const auto noted = co_await state_.disk.run(JobClass::kChange, job);
  if (!noted) state_.complain(fmt::format("the disk fails: {}; check it", noted.error().text()));
}

Task<> Candidacy::resign(GroupView view) {
  GroupView wanted = view;
  ++wanted.epoch;
  std::erase(wanted.in_sync, state_.self);
  if (wanted.primary == state_.self) wanted.primary = {};
  const auto outcome = co_await state_.views.swap(view, wanted);
  if (outcome == wanted)
    state_.loop.log().warn(
        "this copy was copied, restored or distrusted, so it is no longer in sync");
}

Task<> Candidacy::stand(GroupView view, Claim claim) {
  const Term term = std::max({view.epoch + 1, base_term_ + 1, std::exchange(wanted_term_, 0)});
  GroupView wanted{term, term, state_.self, view.in_sync};
  if (view.primary != state_.self) std::erase(wanted.in_sync, view.primary);
  if (view.epoch == 0 || claim == Claim::kBest || !state_.dirty_log->is_intact())
    wanted.in_sync = {state_.self};

  backup_.close_stream();
  role_.stand(std::max(view.term, base_term_));
  const bool has_won = co_await swap_view(std::move(view), std::move(wanted), claim);
  if (!has_won) {
    rare<"a candidate loses">();
    co_return role_.lose();
  }
  known_term_ = term;
  if (claim == Claim::kBest)
    state_.loop.log().warn(
        "no copy that was in sync can prove itself; this is the newest, and takes over");
  co_await lead(claim);
}

Task<bool> Candidacy::swap_view(GroupView view, GroupView wanted, Claim claim) {
  const bool may_be_half_healed = claim == Claim::kBest && !view.has(state_.self);
  const auto prepared = co_await prepare(claim, may_be_half_healed, view.epoch == 0);
  if (!prepared)
    state_.complain(fmt::format("the disk fails: {}; check it", prepared.error().text()));
  if (!prepared || role_.state() != MemberRole::State::kCandidate || withdrawn_) co_return false;

  const auto outcome = co_await state_.views.swap(view, wanted);
  if (!outcome) state_.complain(outcome.error().text());
  if (outcome != wanted) co_return false;
  co_return role_.win(wanted);
}

// A copy that is merely the best gets a new write verifier, which tells clients that writes may be
// lost.
Task<Result<>> Candidacy::prepare(Claim claim, bool may_be_half_healed, bool founds_group) {
  const WriteVerifier verifier = state_.loop.random();
  const uint64_t ids = promoting_ ? kIdLeap : Superblock::ids_to_skip(state_.loop.random());
  co_await state_.changing.wait_for_earlier();
  if (state_.dirty_log->progress().is_withheld()) {
    rare<"a copy stands before its heal has been synced">();
    const auto synced = co_await state_.sync(std::nullopt);
    if (!synced) co_return propagate(synced);
  }
  if (may_be_half_healed) {
    const auto job = [&store = state_.store] { return drop_spare_links(store); };
    // An election must not fail over a link count.
    [[maybe_unused]] const auto dropped = co_await state_.disk.run(JobClass::kChange, job);
  }
  const auto job = [&log = *state_.dirty_log, &superblock = *state_.store.superblock,
                    min_term = role_.min_term(), claim, verifier, ids, founds_group] {
    Result<> done = log.raise(min_term, 0);
    if (done) done = superblock.restart_changes(0);
    if (done && claim == Claim::kBest) done = superblock.skip_ids(ids);
    if (done && claim == Claim::kBest) done = superblock.set_verifier(verifier);
    if (done && !log.is_intact()) done = log.record_everything();
    // Otherwise a restart just after the swap would leave a copy that cannot prove itself.
    if (done && founds_group) done = log.mark_intact();
    return done;
  };
  co_return co_await state_.disk.run(JobClass::kChange, job);
}

Task<Result<>> Candidacy::begin_term(Term term, Claim claim) {
  const Position start{term, 0};
  CopyStatus own = state_.dirty_log->copy_status();
  CopyProgress& progress = own.progress;
  if (claim == Claim::kBest || !own.is_exact) {
    rare<"a copy takes over as the best, without proof">();
    std::tie(progress.changed, progress.gaps) = std::pair(start, std::vector<CopyProgress::Gap>());
  } else if (progress.gaps.size() < CopyProgress::kMaxGaps) {
    const bool has_crashed = own.state != CopyState::kIntact;
    progress.gaps.push_back({has_crashed ? progress.stable : progress.applied, term, has_crashed});
    if (has_crashed) progress.changed = std::min(progress.changed, progress.stable);
  }
  // The founder's files count as the first change, or a copy that has none would seem as new.
  if (is_founder_ && progress.applied == Position()) progress.changed = start;
  progress.applied = start;
  const auto job = [&log = *state_.dirty_log, progress, term,
                    is_alone = role_.view().in_sync.size() == 1] {
    log.rebase(0);
    Result<> done = log.resume_at(progress);
    if (done && is_alone) done = log.mark_intact();
    return done ? log.raise(0, term, term) : done;
  };
  auto stored = co_await state_.disk.run(JobClass::kChange, job);
  if (!stored) co_return stored;
  if (role_.min_term() > term) co_return fail(EAGAIN, "another brick has taken over meanwhile");
  state_.replies.replace({});
  role_.advance(start);
  co_return {};
}

Task<> Candidacy::lead(Claim claim) {
  const Term term = role_.view().term;
  if (claim != Claim::kLive) {
    const auto taken = co_await begin_term(term, claim);
    if (!taken) co_return role_.step_down(term);
  }
  if (withdrawn_ || !role_.position()) co_return role_.step_down(term);
  state_.clear_trouble();
  answering_ = 0;
  const TermEnd end = co_await lead_();
  wanted_term_ = end.wanted_term;
  role_.step_down(term);
  if (!role_.is_following()) wait_until_ = state_.loop.now() + kElectionDelay;
  if (end.was_behind) co_await mark_unverified();
}

Task<Result<>> Candidacy::promote(uint64_t epoch) {
  if (role_.state() == MemberRole::State::kPrimary || promoting_ ||
      state_.loop.now() < backup_.no_election_before()) {
    co_return fail(
        EBUSY, "its group may have a primary; wait a few seconds, and see `rdmafs volume status`");
  }
  promoting_ = true;
  role_.lose();  // Otherwise etcd's late answer to a candidate would begin an earlier term.
  auto promoted = co_await force_view(epoch);
  promoting_ = false;
  if (promoted) state_.loop.log().warn("promoted: this is now the only copy in sync");
  woken_.notify_all();
  co_return promoted;
}

Task<Result<>> Candidacy::force_view(uint64_t epoch) {
  auto checked = co_await state_.views.check_cluster();
  if (checked.is(kSplitEtcd)) co_return checked;
  const auto view = co_await state_.views.read();
  if (!view) co_return propagate(view);
  auto prepared = co_await prepare(Claim::kBest, !view->has(state_.self), false);
  if (!prepared) co_return prepared;

  const uint64_t next =
      std::max({epoch, view->epoch, state_.dirty_log->epoch(), base_term_}) + kEpochLeap;
  const GroupView wanted{next, next, state_.self, {state_.self}};
  const auto outcome = co_await state_.views.swap(*view, wanted);
  if (!outcome) co_return propagate(outcome);
  if (*outcome != wanted)
    co_return fail(EAGAIN, "its group has changed meanwhile; see `rdmafs volume status`");
  role_.set_view(wanted);
  co_return co_await begin_term(next, Claim::kBest);
}

}  // namespace rdmafs::fs
