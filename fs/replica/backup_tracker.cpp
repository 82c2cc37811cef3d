#include "fs/replica/backup_tracker.h"

#include "fs/replica/replay.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kTick = 100ms;
/// Time for the data session to move from RDMA to TCP.
constexpr Duration kLinkLimit = 5s;
constexpr Duration kFirstRetryDelay = 250ms;
constexpr Duration kLongestRetryDelay = 8s;

}  // namespace

BackupTracker::BackupTracker(ReplicaState& state, std::shared_ptr<MemberConnection> member,
                             Term term, bool is_in_view, std::function<void()> changed)
    : state_(state),
      member_(std::move(member)),
      changed_(std::move(changed)),
      stream_{term, 1},
      progress_(is_in_view),
      backoff_(state.loop, kFirstRetryDelay, kLongestRetryDelay),
      tick_(state.loop, [this] { tick(); }),
      tasks_(state.loop) {
  tick_.start(kTick);
  tasks_.spawn(open_stream({}));
}

void BackupTracker::give_up(std::string why) {
  progress_.fail(std::move(why));
  changed_();
}

void BackupTracker::note_difference() {
  progress_.note_difference();
  give_up("a change failed half-way on the primary");
}

bool BackupTracker::passed(const Result<>& outcome) {
  has_extra_name_ |= progress_.state() == BackupProgress::State::kInSync &&
                     (outcome.code() == EEXIST || outcome.code() == ENOTEMPTY);
  if (!outcome) give_up(has_lost_session(outcome) ? "it has restarted" : outcome.error().text());
  return outcome.has_value();
}

void BackupTracker::start_over() {
  tasks_.cancel();
  Duration delay = kFirstRetryDelay;
  if (heal_progress_.running && progress_.has_failed()) {
    delay = backoff_.next();
  } else if (progress_.is_required()) {
    delay = {};
    backoff_.reset();
  }
  heal_.reset();
  progress_.start_over();
  has_extra_name_ = awaits_answer_ = heal_progress_.running = false;
  silence_ = stuck_ = {};
  answered_.reset();
  ++stream_.number;
  tasks_.spawn(open_stream(delay));
}

void BackupTracker::tick() {
  tick_.start(kTick);
  if (awaits_answer_) silence_ += kTick;
  stuck_ = progress_.is_behind() && silence_ < kLease ? stuck_ + kTick : Duration::zero();
  if (stuck_ > kLinkLimit + allowed_) give_up("it answers heartbeats, but takes no changes");
}

Task<> BackupTracker::open_stream(Duration delay) {
  if (delay > 0s) co_await sleep_for(state_.loop, delay);
  while (!progress_.is_required() && !member_->control.is_up())
    co_await sleep_for(state_.loop, kTick);
  const Follow::Request request{stream_, state_.self, state_.store.superblock->first_change()};
  awaits_answer_ = true;
  const auto reply = co_await member_->control.call<Follow>(request);
  awaits_answer_ = false;
  silence_ = {};
  if (!passed(without_value(reply))) co_return;
  min_term_ = reply->min_term;
  if (min_term_ > stream_.term) co_return changed_();
  if (member_->control.greeting()->newest_level < state_.store.directory->level())
    co_return give_up("its rdmafs is too old for the volume's level; upgrade it");
  is_ahead_ = state_.dirty_log->progress().get().lacks(reply->progress);
  if (is_ahead_) co_return changed_();
  if (progress_.is_required() && reply->position != state_.role.position()) {
    co_return give_up("it may not have stopped at the same change");
  }
  tasks_.spawn(send_heartbeats());
  if (!progress_.is_required()) co_return co_await heal();
  progress_.verified(state_.role.position()->sequence);
  changed_();
}

Task<> BackupTracker::heal() {
  heal_progress_ = {.brick = member_->id(), .running = true, .trouble = heal_progress_.trouble};
  const std::function<void()> equal = [this] {
    progress_.healed(state_.role.position()->sequence);
  };
  heal_.emplace(state_, *member_, stream_, heal_progress_).note(repairs_);
  const auto healed = co_await heal_->run(lacks_room_, equal);
  const std::string trouble = heal_->has_failed_here() ? healed.error().text() : "";
  heal_.reset();
  if (healed || is_out_of_room(healed.code())) lacks_room_ = !healed;
  heal_progress_.trouble = trouble;
  if (!passed(healed)) co_return;
  // What clients have synced elsewhere must be on this disk too, before it can be the only one.
  const SyncCopy::Request everything{stream_};
  const auto synced = co_await member_->data.call<SyncCopy>(everything);
  if (!passed(without_value(synced))) co_return;
  heal_progress_.running = false;
  heal_progress_.items_left = 0;
  if (!progress_.has_failed()) repairs_ = {};
  progress_.synced();
  changed_();
}

Task<> BackupTracker::send_heartbeats() {
  while (true) {
    // The InSyncSetManager may be stuck behind the disk as well. Silence lets a backup take over
    // regardless.
    while (state_.disk.is_stalled() && state_.role.view().in_sync.size() > 1)
      co_await sleep_for(state_.loop, kTick);
    const TimePoint sent = state_.loop.lease_clock();
    const Heartbeat::Request request{stream_, state_.role.view().epoch, state_.role.view().in_sync,
                                     everywhere_, state_.dirty_log->progress().get().acknowledged};
    awaits_answer_ = true;
    const auto reply = co_await member_->control.call<Heartbeat>(request);
    awaits_answer_ = false;
    silence_ = {};
    if (!passed(without_value(reply))) co_return;
    answered_ = sent;
    changed_();
    if (state_.loop.lease_clock() - sent < kHeartbeatInterval)
      co_await sleep_for(state_.loop, kHeartbeatInterval);
  }
}

void BackupTracker::pass_on(const std::optional<Replay::Request>& change, const DirtyItems& items) {
  if (heal_) heal_->note(items);
  if (change && progress_.takes_changes() && !progress_.has_failed()) tasks_.spawn(send(*change));
}

Task<> BackupTracker::send(Replay::Request change) {
  if (!progress_.is_behind()) allowed_ = {};
  allowed_ = std::max(allowed_, describe_change(change.rpc, change.request).time_allowed);
  const uint64_t sequence = change.sequence;
  progress_.sent(sequence);
  change.stream = stream_;
  const auto reply = co_await member_->data.call<Replay>(change);
  if (!passed(without_value(reply)) || !progress_.acknowledged(sequence)) co_return;
  stuck_ = {};
  changed_();
}

void BackupTracker::sync(Sync::Request request, std::shared_ptr<void> pending) {
  if (progress_.is_required()) tasks_.spawn(send_sync(request, std::move(pending)));
}

Task<> BackupTracker::send_sync(Sync::Request request, std::shared_ptr<void> pending) {
  const SyncCopy::Request copy{stream_, request, state_.dirty_log->progress().get().acknowledged};
  const auto reply = co_await member_->data.call<SyncCopy>(copy);
  // After a failure `pending` is kept, until start_over() or stop() cancels this task.
  Condition never(state_.loop);
  if (!passed(without_value(reply))) co_await never.wait();
  pending.reset();
  changed_();
}

}  // namespace rdmafs::fs
