#pragma once

#include <mutex>
#include <shared_mutex>

#include "fs/protocol/freeze_rpcs.h"
#include "fs/protocol/outcomes.h"
#include "fs/store/format/brick_directory.h"
#include "fs/store/format/superblock.h"

namespace rdmafs::fs {

/// Keeps a brick's files as they are while its disk is snapshotted. Any thread may call.
///
/// A freeze outlasts a restart of the process, through .rdmafs/freeze. It does not outlast a reboot
/// or a copy of the disk, so a volume that is started from the snapshots is not frozen.
class Freeze : Immovable {
 public:
  using State = SetFreeze::State;

  /// Blocks.
  Freeze(const BrickDirectory& directory, const Superblock& superblock);

  /// Runs a change that this brick begins, or else fails with kGroupAway, so that it is sent again.
  template <class Change>
  std::invoke_result_t<Change> admit(const Change& change) {
    const std::shared_lock running(changing_);
    if (time_left()) return fail(kGroupAway);
    return change();
  }
  /// Call on a backup, before it takes a change from its primary. May block.
  void note_change();

  /// Empty unless it holds changes. Never blocks.
  [[nodiscard]] std::optional<std::chrono::steady_clock::duration> time_left() const;

  /// Returns the state before the step. Blocks.
  State take_step(const SetFreeze::Request& request);

 private:
  using TimePoint = std::chrono::steady_clock::time_point;

  void save();

  const BrickDirectory& directory_;
  const Superblock& superblock_;
  std::shared_mutex changing_;
  std::mutex stepping_;
  std::atomic<State> state_ = State::kThawed;
  std::atomic<TimePoint> until_;
};

}  // namespace rdmafs::fs
