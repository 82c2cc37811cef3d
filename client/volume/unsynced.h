#pragma once

#include <algorithm>
#include <forward_list>

#include "fs/protocol/rpcs.h"

namespace rdmafs::client {

/// For one file with unsynced writes: the write verifier that each group had when it took them. If
/// a group has another verifier later, it may have lost those writes.
class Unsynced {
 public:
  [[nodiscard]] const std::forward_list<fs::GroupVerifier>& all() const { return verifiers_; }

  /// Forgets the writes that the group took under another verifier than this, and returns whether
  /// there were any.
  bool drop_lost(fs::GroupVerifier now) {
    return std::erase_if(verifiers_, [&](const fs::GroupVerifier& then) {
             return then.group == now.group && then.verifier != now.verifier;
           }) != 0;
  }

  /// Call drop_lost() first.
  void add(fs::GroupVerifier now) {
    if (std::ranges::count(verifiers_, now.group, &fs::GroupVerifier::group) == 0)
      verifiers_.push_front(now);
  }

  void clear() { verifiers_ = {}; }

 private:
  std::forward_list<fs::GroupVerifier> verifiers_;  // Every inode has one, and it is small.
};

}  // namespace rdmafs::client
