#pragma once

#include <algorithm>
#include <array>
#include <mutex>

#include "fs/protocol/types.h"

namespace rdmafs::fs {

/// A mutex for each file. Files share them, so a thread takes all that it needs in one call.
class IdMutexes {
 public:
  template <std::same_as<FileId>... Ids>
  [[nodiscard]] auto lock(Ids... ids) {
    std::array indexes{number(ids) % kCount...};
    std::ranges::sort(indexes);
    std::array<std::unique_lock<std::mutex>, sizeof...(ids)> locks;
    for (size_t n = 0; n < indexes.size(); ++n) {
      if (n == 0 || indexes[n] != indexes[n - 1]) locks[n] = std::unique_lock(mutexes_[indexes[n]]);
    }
    return locks;
  }

  /// Waits for all who hold any of them now.
  void await_holders() {
    for (std::mutex& mutex : mutexes_) const std::lock_guard passing(mutex);
  }

 private:
  /// A prime, since clients are given their ids in aligned ranges.
  static constexpr size_t kCount = 251;

  std::array<std::mutex, kCount> mutexes_;
};

}  // namespace rdmafs::fs
