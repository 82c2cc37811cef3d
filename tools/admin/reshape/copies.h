#pragma once

#include "tools/admin/new_bricks.h"
#include "tools/admin/volume_edits.h"

// The changes to which bricks a group has. Each only begins the work; see await_reshaping().

namespace rdmafs::tools {

/// Edits the definition so that each group gets its share of these blank bricks, in their order.
Result<> add_copies(Admin& admin, const Survey& survey, const std::vector<Candidate>& bricks,
                    const VolumePlan& plan, fs::Definition& definition);

/// Takes these bricks out of their groups, each of which must then have `copies`.
Result<> remove_copies(Admin& admin, const fs::VolumeAddress& volume, size_t copies,
                       const std::vector<Address>& bricks);

/// What becomes of a brick that cannot be copied while it serves.
enum class IfDown : uint8_t { kFail, kUseMirror, kAcceptLoss };

enum class Replaced : uint8_t {
  kDone,
  kBeingCopied,
  /// The volume has the new brick and not the old, whether by an earlier run or by a typing
  /// mistake.
  kNothingToDo,
};

/// A brick that works goes on serving until `fresh` is in sync. Any other is replaced at once.
Result<Replaced> replace_brick(Admin& admin, const fs::VolumeAddress& volume, const Address& old,
                               const Address& fresh, IfDown if_down);

/// Fails unless a mirror of this brick runs and is in sync.
Result<> check_has_other_copy(const Survey& survey, const Survey::Brick& brick);

}  // namespace rdmafs::tools
