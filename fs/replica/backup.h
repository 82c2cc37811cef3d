#pragma once

#include "fs/replica/heal/heal_target.h"
#include "fs/replica/replica_state.h"

namespace rdmafs::fs {

/// A member's side of its primary's stream. It answers heartbeats, replays changes in the order of
/// their sequence numbers, and hands the steps of a heal to the HealTarget.
class Backup : Immovable {
 public:
  /// `applied` is called after the store has been changed.
  Backup(ReplicaState& state, std::function<void()> applied);

  /// By answering a heartbeat, the member promises not to stand for election before this time. The
  /// primary's lease rests on that promise.
  [[nodiscard]] TimePoint no_election_before() const { return no_election_before_; }
  /// Stops following. Requests of the stream fail from now on, also those that are waiting.
  void close_stream();

  Task<Result<Follow::Reply>> handle(Follow::Request request);
  Task<Result<Empty>> handle(Heartbeat::Request request);
  Task<Result<Empty>> handle(HandOver::Request request);
  Task<Result<Empty>> handle(Replay::Request request);
  Task<Result<Empty>> handle(SyncCopy::Request request);
  Task<Result<ReadCopy::Reply>> handle(ReadCopy::Request request);
  Task<Result<ReadDirtyLog::Reply>> handle(ReadDirtyLog::Request request);
  Task<Result<Reconcile::Reply>> handle(Reconcile::Request request);
  Task<Result<Empty>> handle(WriteExtents::Request request);
  Task<Result<Empty>> handle(Rejoin::Request request);

 private:
  /// Fails unless this is the open stream, and the member can still do its part.
  [[nodiscard]] Result<> check(const StreamId& stream) const;
  void drop_stream_state();
  Task<> replay_in_order();
  /// Takes the waiting changes that follow the position without a gap.
  std::vector<Replay::Request> take_batch();
  /// Runs one step of a heal as a job, which no quota stops.
  template <class T>
  Task<Result<T>> heal(StreamId stream, std::function<Result<T>()> step);

  ReplicaState& state_;
  MemberRole& role_;
  const std::function<void()> applied_;
  HealTarget heal_target_;
  TimePoint no_election_before_;

  // These four belong to the open stream.
  /// Why a change could not be replayed.
  Result<> failure_;
  /// By sequence number, since requests may overtake one another.
  std::map<uint64_t, Replay::Request> waiting_;
  /// The dirty log as it was when the heal began, for ReadDirtyLog.
  DirtyItems dirty_items_;
  /// The parts of a Rejoin that have come so far.
  std::vector<Rejoin::Client> clients_;

  Condition arrived_;
  Condition replayed_;
  JobBarrier barrier_;
  Scope storing_progress_;
  Scope replaying_;
};

}  // namespace rdmafs::fs
