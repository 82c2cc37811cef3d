#pragma once

#include "fs/replica/replica_state.h"
#include "fs/store/ids/id_set.h"

namespace rdmafs::fs {

/// The primary's side of one heal, which makes a member that is out of sync (the *target*) equal to
/// the primary.
///
/// It starts from the items in both dirty logs or, if those do not cover the difference, from every
/// file. It sends the state of each item, with digests in place of data, and then the blocks that
/// the target asks for. Clients go on meanwhile, so it works in *rounds*: each takes what changed
/// during the one before. Changes are held back for the last round. If the rounds stop shrinking,
/// clients are slowed down until they do, and in the end the last round is run however long it is.
class HealSource : Immovable {
 public:
  HealSource(ReplicaState& state, MemberConnection& member, StreamId stream, HealProgress& progress)
      : state_(state), member_(member), stream_(stream), progress_(progress) {}

  /// `equal` is called at the moment when the target has the primary's position, while changes are
  /// still held back. If the target `lacks_room`, a first round only deletes.
  Task<Result<>> run(bool lacks_room, std::function<void()> equal);

  /// Whether run() has failed over one of the primary's own files, as it would again.
  [[nodiscard]] bool has_failed_here() const { return has_failed_here_; }

  /// Call after each change, before the next can begin.
  void note(const DirtyItems& items) { changed_.insert(items.begin(), items.end()); }

 private:
  /// Shared with the job that reads the store, which may outlast a heal that is cancelled.
  struct Scan {
    /// What is left of this round.
    std::set<DirtyItem> items;
    /// The files that a full comparison has been to. It outlasts a round, since a file that has not
    /// been compared may move into a directory that has.
    IdSet compared;
  };

  /// Collects the items of the first round.
  Task<Result<>> gather();
  /// Unless `brake` is 0, clients' changes get only one part of the time in `brake` + 1.
  Task<Result<>> run_round(unsigned brake);
  Task<Result<>> run_step(bool ends_round);
  /// While changes are held back, a member that hangs must not be waited for.
  Task<Result<>> in_time(Task<Result<>> step);
  Task<Result<>> send_bytes(std::vector<Reconcile::Extent> extents);
  Task<Result<>> write_extents(std::vector<Reconcile::Extent> extents);
  Task<Result<>> send_rejoin();

  ReplicaState& state_;
  MemberConnection& member_;
  const StreamId stream_;
  HealProgress& progress_;

  const TimePoint begun_ = state_.loop.now();
  bool everything_ = false;
  /// A joining member is in no hurry, since the group has all its copies without it.
  bool gives_way_ = false;
  bool makes_room_ = false;
  bool holds_changes_ = false;
  bool has_failed_here_ = false;
  const std::shared_ptr<Scan> scan_ = std::make_shared<Scan>();
  /// See Reconcile::Needs.
  std::set<DirtyItem> blocked_;
  /// For the next round.
  std::set<DirtyItem> changed_;
  FileId last_sent_{};
};

}  // namespace rdmafs::fs
