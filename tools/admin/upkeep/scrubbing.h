#pragma once

#include <set>

#include "tools/admin/admin.h"

namespace rdmafs::tools {

/// All bricks' ScrubStatus together.
struct ScrubReport {
  bool is_running = false;
  /// Each copy of each file and object counts.
  uint64_t checked = 0;
  std::set<std::string> repaired;
  std::set<std::string> damaged;
  /// Damaged copies whose paths did not fit.
  uint64_t unlisted = 0;
  /// The bricks that do not answer.
  std::vector<std::string> left_out;
};

/// Has every brick that answers begin a pass and, with `wait`, returns once all have finished.
Result<ScrubReport> scrub_volume(Admin& admin, const fs::VolumeAddress& volume, bool wait);

}  // namespace rdmafs::tools
