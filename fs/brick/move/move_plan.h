#pragma once

#include <set>

#include "fs/brick/stripe/placement.h"
#include "fs/protocol/stripe_rpcs.h"

// Decides where a file's objects are to go. It does no I/O.

namespace rdmafs::fs {

/// What a data move is to bring about.
struct MoveGoal {
  /// The groups that are to keep no objects.
  std::set<GroupIndex> emptied;
  /// Whether each file is to be spread over the groups that it does not use yet.
  bool spreads = false;
  /// How much each of the other groups can take.
  std::vector<Room> rooms;
};

struct MovePlan {
  /// The groups of the new layout. If it is as wide as the present one, each object that keeps its
  /// group stays as it is. Otherwise all are made anew.
  std::vector<GroupIndex> groups;
  /// For each: about how many bytes must be copied there.
  std::vector<uint64_t> bytes;

  [[nodiscard]] uint64_t total_bytes() const;
};

/// Returns nothing for a file that can stay as it is, as it can once the plan is carried out. Fails
/// with ENOSPC if it must move and cannot.
Result<std::optional<MovePlan>> plan_move(const GetLayout::Reply& file, const MoveGoal& goal);

}  // namespace rdmafs::fs
