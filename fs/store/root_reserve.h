#pragma once

#include <mutex>

#include "fs/store/format/brick_directory.h"

namespace rdmafs::fs {

/// Keeps users' data out of the blocks that a filesystem such as ext4 reserves for root. The brick
/// is root, so the kernel would let it have them. Any thread may call, and calls block.
class RootReserve : Immovable {
 public:
  explicit RootReserve(const BrickDirectory& directory) : directory_(directory) {}

  /// Runs `write`, which adds at most `bytes` to the file. If that may reach the reserve, it runs
  /// as the file's owner. The kernel then decides, and allows what takes no new blocks.
  void spare(const LocalFile& file, uint64_t bytes, const std::function<void()>& write);

 private:
  bool is_within_reach(uint64_t bytes);

  const BrickDirectory& directory_;
  std::mutex mutex_;
  /// What may be written without asking the disk again, and until when.
  uint64_t allowance_bytes_ = 0;
  std::chrono::steady_clock::time_point allowed_until_;
};

}  // namespace rdmafs::fs
