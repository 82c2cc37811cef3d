#pragma once

#include "tools/admin/admin.h"

// What all changes of a volume's shape have in common. A command begins one by editing the
// definition, and the bricks do the rest; see fs/protocol/move_rpcs.h.

namespace rdmafs::tools {

/// How far the bricks have come, summed over the groups.
struct ReshapeReport {
  /// `members`, `drain` or `rebalance`.
  std::string_view kind;
  /// More may be left, since not every file has been looked at.
  bool is_scanning = false;
  uint64_t files_seen = 0;
  uint64_t files_left = 0;
  uint64_t files_stuck = 0;
  uint64_t bytes_done = 0;
  /// For new members this is an upper bound: all that their primary's filesystem holds.
  uint64_t bytes_left = 0;
  std::optional<uint64_t> seconds_left;
  std::string trouble;
  /// A new brick's disk is full.
  bool lacks_room = false;

  /// In one line.
  [[nodiscard]] std::string text() const;
};

/// Empty unless the volume is being reshaped.
std::optional<ReshapeReport> report_reshaping(const Survey& survey);

/// Fails unless the volume has level 2, and is not being reshaped already.
Result<> check_not_reshaping(const fs::Definition& definition);

/// The volume's bricks at these addresses. Those that have left it already are skipped, so that a
/// command can be run again.
Result<std::vector<const Survey::Brick*>> find_leaving(Admin& admin, const Survey& survey,
                                                       const std::vector<Address>& addresses);

/// Shows progress, and returns the last survey. It fails if the work cannot go on by itself.
Result<Survey> await_reshaping(Admin& admin, const fs::VolumeAddress& volume, Duration limit);

/// Calls off whatever is under way, and returns whether anything was. What has moved stays moved.
Result<bool> cancel_reshaping(Admin& admin, const fs::VolumeAddress& volume);

}  // namespace rdmafs::tools
