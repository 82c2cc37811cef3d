#pragma once

#include "fs/brick/move/moving_files.h"
#include "fs/brick/stripe/stripes.h"

namespace rdmafs::fs {

/// Frees what the move of a file has left over: the old objects if it took effect, and otherwise
/// the new ones. In the background it does so for the moves that a crash or a failover cut short.
class Leftovers : Immovable {
 public:
  Leftovers(ReplicatedStore& store, DataGroups& groups, Stripes& stripes, MovingFiles& moving);

  /// Returns the file's record, which then has no objects. What fails is tried again later.
  Task<Result<MoveRecord>> clear(MovingFiles::Watch& watch);
  void close() { background_.cancel(); }

 private:
  Task<Result<MoveRecord>> try_to_clear(MovingFiles::Watch& watch);
  Task<Result<>> free_tail(MovingFiles::Watch& watch);
  Task<> clear_noted();

  ReplicatedStore& store_;
  DataGroups& groups_;
  Stripes& stripes_;
  MovingFiles& moving_;
  bool has_work_ = true;
  Scope background_;
};

}  // namespace rdmafs::fs
