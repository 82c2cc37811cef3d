#pragma once

#include <deque>

#include "fs/brick/move/file_move.h"
#include "fs/brick/move/leftovers.h"
#include "fs/brick/move/move_scan.h"

namespace rdmafs::fs {

/// A home's part in draining and rebalancing. While the definition has a Definition::move_id, it
/// finds the files whose objects must move, and moves them, in passes until none is left. It stores
/// no progress: the next primary begins a new pass, and finds the files that were moved in order.
class DataMove : Immovable {
 public:
  DataMove(ReplicatedStore& store, DataGroups& groups, Stripes& stripes, MovingFiles& moving);

  /// Call before and after a change to the names of these files.
  void note_renamed(const DirtyItems& items);
  [[nodiscard]] bool has_finished(uint64_t id) const { return progress_.id == id && is_done_; }
  /// Empty unless the definition asks for a move.
  [[nodiscard]] std::optional<MoveProgress> progress() const;
  void close();

 private:
  struct Item {
    FileId file{};
    std::string path;
    uint64_t bytes = 0;
  };
  /// A file that is being moved.
  struct Running {
    MovePlan plan;
    std::optional<FileMove> move;
  };

  [[nodiscard]] uint64_t wanted_id() const;
  [[nodiscard]] bool is_wanted() const { return wanted_id() == progress_.id; }
  [[nodiscard]] Result<MoveGoal> goal() const;

  Task<> run();
  Task<> run_passes();
  Task<> watch_groups();
  Task<Result<>> scan();
  Task<Result<>> note_owners(GroupIndex group);
  void consider(const MoveScan::Found& found, const MoveGoal& goal);
  Task<> work();
  Task<Result<bool>> move(FileId file);
  void note_failure(const std::string& subject, const Result<>& outcome);

  MoveContext context_;
  Loop& loop_;
  MovingFiles& moving_;
  Leftovers leftovers_;

  MoveProgress progress_;
  bool is_done_ = false;
  std::optional<TimePoint> copying_since_;
  /// For the scan to look at. It is empty unless one is running.
  std::optional<std::vector<FileId>> renamed_;
  std::deque<Item> queue_;
  std::map<FileId, Running> running_;
  /// Of this pass.
  uint64_t failures_ = 0;
  uint64_t stuck_ = 0;
  Scope background_;
};

}  // namespace rdmafs::fs
