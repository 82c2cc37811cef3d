#pragma once

#include <algorithm>
#include <vector>

#include "fs/rpcs.h"

namespace rdmafs::client {

/// The boot tokens under which groups took a file's writes that have not been synced.
class Unsynced {
 public:
  [[nodiscard]] const std::vector<fs::GroupBoot>& all() const { return boots_; }

  /// Forgets the writes that the group took under another token than this, and returns whether
  /// there were any.
  bool drop_lost(fs::GroupBoot now) {
    return std::erase_if(boots_, [&](const fs::GroupBoot& then) {
             return then.group == now.group && then.boot != now.boot;
           }) != 0;
  }

  /// Call drop_lost() first.
  void add(fs::GroupBoot now) {
    if (std::ranges::count(boots_, now.group, &fs::GroupBoot::group) == 0) boots_.push_back(now);
  }

  void clear() { boots_ = {}; }

 private:
  std::vector<fs::GroupBoot> boots_;
};

}  // namespace rdmafs::client
