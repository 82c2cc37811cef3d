#pragma once

#include "fs/store/store.h"
#include "net/loop/scope.h"

namespace rdmafs::fs {

/// The store's work in the background, whether or not the brick serves: it frees removed files,
/// closes idle descriptors, counts subvolumes, probes the disk, reads its free space and syncs it
/// now and then.
class Maintenance : Immovable {
 public:
  Maintenance(Loop& loop, Store& store);

  /// Call after anything that may have removed or closed a file, or put a count in doubt.
  void nudge() {
    if (has_rubbish() && !delay_.running()) delay_.start(kDelay);
    if (store_.subvolumes.has_work()) counting_wanted_.notify_all();
  }
  /// As it was at most a few seconds ago, unless the disk has failed to say.
  [[nodiscard]] const std::optional<GetSpace::Reply>& space() const { return space_; }
  void stop() { background_.cancel(); }

 private:
  /// Long enough to gather a batch of removed files.
  static constexpr Duration kDelay = 4ms;

  [[nodiscard]] bool has_rubbish() const {
    return store_.files.has_disposals() || !store_.deferred_closes.empty();
  }
  Task<> tidy();
  Task<> count_subvolumes();
  Task<> sync_now_and_then();

  Loop& loop_;
  Store& store_;
  std::optional<GetSpace::Reply> space_;
  Condition wanted_;
  Condition counting_wanted_;
  Timer delay_;
  Scope background_;
};

}  // namespace rdmafs::fs
