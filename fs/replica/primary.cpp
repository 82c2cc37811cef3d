#include "fs/replica/primary.h"

#include "fs/replica/election/rules.h"
#include "fs/replica/replay.h"
#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

/// Backups work on one batch while the primary does on the next, and reads wait for one.
constexpr size_t kBatchChanges = 32;
constexpr size_t kBatchBytes = size_t{1} << 20;
/// A change that waits here for more copies uses up slots and buffers that its client's reads need.
/// So once the group has lacked its minimum for this long, changes wait in their clients instead.
constexpr Duration kLongestHold = 1s;
constexpr Duration kBackupReadLimit = 20s;

}  // namespace

Primary::Primary(ReplicaState& state)
    : state_(state),
      term_(state.role.view().term),
      start_(*state.role.position()),
      applied_(state.role.position()->sequence),
      queued_(state.loop),
      news_(state.loop),
      holding_(state.loop,
               [this] {
                 refuses_changes_ = true;
                 news_.notify_all();
               }),
      syncing_(state.loop, Sync::kMaxAtOnce),
      applying_(state.loop) {
  track_new_members();
  applying_.spawn(apply_in_order());
}

void Primary::track_new_members() {
  for (const auto& entry : state_.members) {
    const Token& id = entry.first;
    const auto is_its = [&](const BackupTracker& backup) { return backup.id() == id; };
    if (std::ranges::any_of(backups_, is_its)) continue;
    if (state_.is_leaving(id) && !state_.role.view().has(id)) continue;
    backups_.emplace_back(state_, entry.second, term_, !open_ && state_.role.view().has(id),
                          [this] { news_.notify_all(); });
  }
}

bool Primary::has_changed_members() const {
  const auto is_leaving = [&](const Token& member) { return state_.is_leaving(member); };
  return !ended_ && can_spare_leaving(state_.store.directory->own_group(), state_.role.view()) &&
         std::ranges::none_of(state_.role.view().in_sync, is_leaving) &&
         std::ranges::none_of(backups_, is_leaving, &BackupTracker::id);
}

void Primary::review() {
  if (has_minimum()) {
    holding_.stop();
    refuses_changes_ = false;
  } else if (!holding_.running()) {
    holding_.start(kLongestHold);
  }
  queued_.notify_all();
  news_.notify_all();
}

void Primary::open() {
  open_ = has_opened_ = true;
  review();
}

void Primary::end() {
  note_committed();
  ended_ = true;
  for (BackupTracker& backup : backups_) backup.stop();
  queue_.clear();
  review();
}

bool Primary::has_lease() const {
  const TimePoint earliest = state_.loop.lease_clock() - kLease;
  return std::ranges::all_of(backups_, [&](const BackupTracker& backup) {
    return !backup.progress().is_required() || backup.answered() > earliest;
  });
}

Duration Primary::promise_to_serve(Duration wanted) {
  if (ended_ || !may_show_files() || state_.must_yield()) return {};
  const TimePoint now = state_.loop.lease_clock();
  TimePoint until = now + wanted;
  for (const BackupTracker& backup : backups_) {
    if (backup.progress().is_required())
      until = std::min(until, backup.answered().value_or(now - kLease) + kLease);
  }
  promised_until_ = std::max(promised_until_, until);
  return until - now;
}

bool Primary::is_bound_by_promises(const BackupTracker& backup) const {
  return state_.loop.lease_clock() >= promised_until_ ||
         backup.answered() >= promised_until_ - kLease;
}

bool Primary::may_show_files() const {
  return has_lease() && std::ranges::none_of(backups_, [](const BackupTracker& backup) {
           return backup.is_ahead() ||
                  (backup.progress().is_required() && backup.progress().differs());
         });
}

uint64_t Primary::committed() const {
  uint64_t least = applied_;
  for (const BackupTracker& backup : backups_) {
    if (backup.progress().is_required()) least = std::min(least, backup.progress().applied());
  }
  return least;
}

void Primary::note_committed() {
  if (!has_opened_ || ended_) return;
  const uint64_t sequence = committed();
  state_.dirty_log->progress().learn(
      {sequence == start_.sequence ? start_ : Position{term_, sequence}});
}

Task<> Primary::drain() {
  open_ = false;
  const TimePoint deadline = state_.loop.now() + 1s;
  while (!ended_ && (batches_done_ < batches_begun_ || committed() < applied_) &&
         state_.loop.now() < deadline) {
    co_await news_.wait_until(deadline);
  }
}

// ---- For the service

Task<Result<Packed>> Primary::change(PackedRequest request, Origin origin) {
  if (ended_) co_return fail(kNotServing);
  const auto pending = std::make_shared<Pending>(Pending{std::move(request), origin});
  pending->info = describe_change(pending->request.rpc, pending->request.body);
  if (auto kept = state_.replies.find(origin)) {
    rare<"a resent change is answered from the replicated replies">();
    pending->outcome = std::move(*kept);
    pending->sequence = applied_;
  } else {
    queue_.push_back(pending);
    queued_.notify_all();
  }
  // A refusal tells the client something about the files, as a read does, so it needs the lease.
  const auto is_final = [&] {
    return pending->outcome && committed() >= pending->sequence &&
           (may_run(*pending) || pending->is_half_done) &&
           (pending->was_passed_on || may_show_files()) && !state_.must_yield();
  };
  while (!ended_ && !is_final()) {
    // A change that the disk is working on stays, since its reply must be cached before a resend.
    if (refuses_changes_ && origin.client != Token() && !may_run(*pending) &&
        !pending->is_half_done && (pending->outcome || std::erase(queue_, pending) != 0)) {
      co_return fail(kNotServing);
    }
    co_await news_.wait();
  }
  if (ended_) co_return fail(kNotServing);
  co_return std::move(*pending->outcome);
}

uint64_t Primary::last_change_to(Shown files) const {
  if (files == Shown()) return applied_;
  uint64_t last = start_.sequence;
  for (const FileId file : files) {
    if (file != FileId::kNone) last = std::max(last, last_touched_[number(file) % kTouchedSlots]);
  }
  return last;
}

// The reader may have seen a change from the batch that is being applied, which has no number yet.
Task<Result<>> Primary::confirm(Shown shown) {
  const uint64_t batch = batches_begun_;
  while (!ended_ && batches_done_ < batch) co_await news_.wait();
  const uint64_t sequence = last_change_to(shown);
  while (!ended_ && (committed() < sequence || !may_show_files() || state_.must_yield()))
    co_await news_.wait();
  co_return ended_ ? fail(kNotServing) : Result<>();
}

Task<Result<Sync::Reply>> Primary::sync(Sync::Request request) {
  Semaphore::Permit permit(syncing_);
  co_await permit.wait();
  if (ended_) co_return fail(kNotServing);
  note_committed();
  const Position covered = state_.dirty_log->progress().get().acknowledged.committed;
  const auto pending = std::make_shared<bool>();
  for (BackupTracker& backup : backups_) backup.sync(request, pending);
  auto synced = co_await state_.sync(request);
  while (!ended_ && pending.use_count() > 1) co_await news_.wait();
  const Shown any{};
  const auto confirmed = co_await confirm(any);
  if (confirmed && synced) state_.dirty_log->progress().learn({covered, covered});
  co_return confirmed ? synced : propagate(confirmed);
}

Task<Result<Read::Reply>> Primary::read_from_backup(Read::Request request) {
  std::vector<std::pair<std::shared_ptr<MemberConnection>, StreamId>> backups;
  for (const BackupTracker& backup : backups_) {
    if (backup.progress().takes_changes() && backup.progress().belongs_in_view())
      backups.emplace_back(backup.member(), backup.stream());
  }
  for (const auto& backup : backups) {
    rare<"a backup is asked for what the primary cannot read">();
    auto reading = backup.first->data.call<ReadCopy>({backup.second, request});
    auto bytes = co_await within(state_.loop, kBackupReadLimit, std::move(reading));
    if (!bytes || !*bytes) continue;
    const Shown shown{request.file};
    const auto confirmed = co_await confirm(shown);
    co_return confirmed ? std::move(*bytes) : propagate(confirmed);
  }
  co_return ended_ ? fail(kNotServing) : fail(EIO);
}

// ---- Applying

// A group whose backups are full would otherwise stay below its minimum for good.
bool Primary::may_run(const Pending& pending) const {
  const IfDegraded rule = pending.info.if_degraded;
  return has_minimum() || rule == IfDegraded::kRuns ||
         (rule == IfDegraded::kRunsToFreeRoom &&
          std::ranges::any_of(backups_, &BackupTracker::lacks_room));
}

bool Primary::has_work() const {
  return open_ && !state_.must_yield() &&
         std::ranges::any_of(queue_, [&](const auto& pending) { return may_run(*pending); });
}

Primary::Batch Primary::take_batch() {
  Batch batch;
  size_t bytes = 0;
  for (auto next = queue_.begin();
       open_ && next != queue_.end() && batch.size() < kBatchChanges && bytes < kBatchBytes;) {
    if (!may_run(**next)) {
      ++next;
      continue;
    }
    bytes += (*next)->request.payload.size();
    batch.push_back(std::move(*next));
    next = queue_.erase(next);
  }
  return batch;
}

Task<> Primary::apply_in_order() {
  while (true) {
    while (!ended_ && !has_work()) co_await queued_.wait();
    if (ended_) co_return;
    RangeLock::Guard guard(state_.changing);
    co_await guard.wait();
    Batch batch = take_batch();
    if (!batch.empty()) co_await apply(std::move(batch));
  }
}

Task<> Primary::apply(Batch batch) {
  ++batches_begun_;
  note_committed();
  std::vector<PackedRequest> requests;
  Duration limit{};
  for (const auto& pending : batch) {
    requests.push_back(pending->request);
    limit = std::max(limit, pending->info.time_allowed);
  }
  auto job = [&store = state_.store, &log = *state_.dirty_log, requests = std::move(requests),
              last = Position{term_, applied_},
              has_backup = state_.role.view().in_sync.size() > 1] {
    return apply_changes(store, log, requests, last, has_backup);
  };
  auto all = co_await state_.disk.run(JobClass::kChange, std::move(job), limit);
  if (!ended_) queue_.insert(queue_.begin(), batch.begin() + std::ssize(all), batch.end());
  for (size_t n = 0; n < all.size(); ++n) {
    Pending& pending = *batch[n];
    if (auto& replay = all[n].replay) {
      if (all[n].outcome) replay->origin = pending.origin;
      applied_ = replay->sequence;
      state_.role.advance({term_, applied_});
      state_.replies.note(*replay);
      pending.was_passed_on = all[n].outcome.has_value();
    }
    for (const DirtyItem& item : all[n].items)
      last_touched_[number(item.file) % kTouchedSlots] = applied_;
    if (all[n].remedy) {
      rare<"a change fails half-way on the primary">();
      pending.is_half_done = true;
      state_.replies.put_in_doubt(pending.origin.client, state_.loop.random() | 1);
    }
    for (BackupTracker& backup : backups_) {
      if (all[n].remedy == Remedy::kHealBackups) backup.note_difference();
      if (!ended_) backup.pass_on(all[n].replay, all[n].items);
    }
    pending.request.payload = {};
    pending.outcome = std::move(all[n].outcome);
    pending.sequence = applied_;
  }
  ++batches_done_;
  news_.notify_all();
}

}  // namespace rdmafs::fs
