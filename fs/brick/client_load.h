#pragma once

#include "net/loop/loop.h"

namespace rdmafs::fs {

/// Knows whether clients are using the brick, so that work in the background can give way.
class ClientLoad {
 public:
  explicit ClientLoad(Loop& loop) : loop_(loop) {}

  void note_request() {
    if (++requests_ % kBusyRequests != 0) return;
    const TimePoint now = loop_.now();
    if (now - std::exchange(counted_at_, now) < kWindow) busy_until_ = now + kWindow;
  }
  [[nodiscard]] bool is_busy() const { return loop_.now() < busy_until_; }

 private:
  /// A monitor that runs `df` now and then stays below this rate.
  static constexpr uint64_t kBusyRequests = 8;
  static constexpr Duration kWindow = 1s;

  Loop& loop_;
  uint64_t requests_ = 0;
  TimePoint counted_at_;
  TimePoint busy_until_;
};

}  // namespace rdmafs::fs
