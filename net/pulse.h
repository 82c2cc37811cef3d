#pragma once

#include <utility>

#include "net/link.h"

namespace rdmafs {

/// Measures how long a link has been silent. It counts beats instead of reading the clock, so that
/// a process that was itself stopped or starved does not blame its peers.
class Pulse {
 public:
  static constexpr Duration kBeat = 500ms;

  /// Call every kBeat. Returns the silence so far.
  Duration beat(const Link& link) {
    const bool heard = std::exchange(activity_, link.activity()) != link.activity();
    silence_ = heard ? Duration::zero() : silence_ + kBeat;
    return silence_;
  }

 private:
  uint64_t activity_ = 0;
  Duration silence_{};
};

}  // namespace rdmafs
