#pragma once

#include <bitset>
#include <unordered_map>

#include "fs/protocol/types.h"

namespace rdmafs::fs {

/// A set that can hold every file of a volume. Ids are given out in runs, so each takes about a
/// bit.
class IdSet {
 public:
  /// Returns whether it is new.
  bool insert(FileId id) {
    auto bit = runs_[number(id) / kRun][number(id) % kRun];
    const bool is_new = !bit;
    bit = true;
    return is_new;
  }

  void erase(FileId id) { runs_[number(id) / kRun].reset(number(id) % kRun); }

  [[nodiscard]] bool contains(FileId id) const {
    const auto run = runs_.find(number(id) / kRun);
    return run != runs_.end() && run->second[number(id) % kRun];
  }

 private:
  static constexpr size_t kRun = 1024;
  std::unordered_map<uint64_t, std::bitset<kRun>> runs_;
};

}  // namespace rdmafs::fs
