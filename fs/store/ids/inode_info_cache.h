#pragma once

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <vector>

#include "fs/protocol/types.h"

namespace rdmafs::fs {

/// Caches a file's id and kinds of xattr by its local inode number. Reading them takes five system
/// calls more than a stat does, which would be most of the cost of a listing. Any thread may call.
class InodeInfoCache {
 public:
  /// An entry is valid for as long as the ctime and the change counter stay the same.
  struct Info {
    uint64_t inode = 0;
    FileId id{};
    uint64_t change = 0;
    Time ctime;
    uint8_t xattr_kinds = 0;
    /// Inode numbers repeat from one btrfs subvolume to the next.
    uint64_t device = 0;
  };

  void put(const Info& info) {
    const std::lock_guard lock(mutex_);
    const size_t index = info.inode % kSets;
    std::vector<Set>& page = pages_[index / kPageSets];
    page.resize(kPageSets);
    Set& set = page[index % kPageSets];
    // The newest comes first, and takes the place of its own older entry or of the oldest.
    auto* const leaving = std::ranges::find(set.begin(), set.end() - 1, info.inode, &Info::inode);
    std::move_backward(set.begin(), leaving, leaving + 1);
    set.front() = info;
  }

  std::optional<Info> find(uint64_t inode) {
    const std::lock_guard lock(mutex_);
    const size_t index = inode % kSets;
    const std::vector<Set>& page = pages_[index / kPageSets];
    if (inode == 0 || page.empty()) return std::nullopt;
    const Set& set = page[index % kPageSets];
    const auto* const found = std::ranges::find(set, inode, &Info::inode);
    return found == set.end() ? std::nullopt : std::optional(*found);
  }

 private:
  using Set = std::array<Info, 4>;

  /// Up to 56 MiB. A prime, since filesystems give out inode numbers in aligned runs.
  static constexpr size_t kSets = 262139;
  /// Sets are allocated this many at a time, as they are needed.
  static constexpr size_t kPageSets = 64;

  std::mutex mutex_;
  std::vector<std::vector<Set>> pages_{kSets / kPageSets + 1};
};

}  // namespace rdmafs::fs
