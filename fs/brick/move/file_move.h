#pragma once

#include "fs/brick/move/move_plan.h"
#include "fs/brick/move/object_copy.h"

namespace rdmafs::fs {

/// Moves one file's objects, on its home:
///
/// 1. It stores a MoveRecord with the old objects and the new ones.
/// 2. It copies the data, and again whatever clients change meanwhile.
/// 3. It holds their changes back, copies the rest, and syncs it.
/// 4. It switches the layout, with a new generation, so that writes under way are made again.
///
/// Whether or not it gets that far, Leftovers then frees the objects that the file does not use.
class FileMove : Immovable {
 public:
  /// `file` must have been loaded after the watch began, and `last` must have no objects.
  FileMove(MoveContext& context, MovingFiles::Watch& watch, const GetLayout::Reply& file,
           const MovePlan& plan, MoveRecord last);

  /// Fails with ECANCELED once `is_wanted` returns false. Cancel it only when the term ends.
  Task<Result<>> run(std::function<bool()> is_wanted);

  [[nodiscard]] uint64_t bytes_copied() const { return copy_.bytes_copied(); }
  /// Whether it has failed for lack of room in the file's attributes, or on its home's disk.
  [[nodiscard]] bool lacks_room_at_home() const { return lacks_room_at_home_; }

 private:
  static constexpr Duration kRoundTime = 250ms;

  Task<Result<>> begin();
  /// Returns whether the layout has been switched.
  Task<Result<bool>> advance(const std::function<bool()>& is_wanted);
  Task<Result<bool>> try_to_finish();
  Task<Result<>> run_round(ObjectCopy::Round round);
  Task<Result<>> check_source();
  Task<Result<>> switch_layout();

  MoveContext& context_;
  Loop& loop_;
  MovingFiles::Watch& watch_;
  MoveRecord record_;
  ObjectCopy copy_;
  const Time first_mtime_;
  bool has_seen_changes_ = false;
  bool lacks_room_at_home_ = false;
  /// Of the groups that it copies from, when it began.
  std::vector<GroupVerifier> verifiers_;

  /// What was left after the last round, and after the last in which clients were held back.
  uint64_t left_ = UINT64_MAX;
  uint64_t left_after_hold_ = UINT64_MAX;
  /// It doubles for as long as clients outrun the copy.
  Duration hold_time_ = kRoundTime;
};

}  // namespace rdmafs::fs
