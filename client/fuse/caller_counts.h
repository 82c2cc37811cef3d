#pragma once

#include <algorithm>
#include <unordered_map>

#include "net/loop/loop.h"
#include "net/rpc/codec.h"

namespace rdmafs::client::fuse {

/// Reading this extended attribute of a mount gives CallerCounts::last_second(), in the wire
/// encoding. Like the status, it needs no brick.
constexpr const char* kCallersXattr = "system.rdmafs.callers";

/// What one thread has asked of a mount.
struct CallerCount {
  /// 0 for the kernel's own requests, and for callers outside the mount's process namespace.
  uint32_t thread = 0;
  uint32_t uid = 0;
  uint64_t calls = 0;
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;

  static auto fields(auto& m) {
    return std::tie(m.thread, m.uid, m.calls, m.read_bytes, m.written_bytes);
  }
};

/// Counts the kernel's requests by caller, a second at a time, for `rdmafs top`.
class CallerCounts {
 public:
  /// They fit an extended attribute.
  static constexpr size_t kMaxListed = 1024;

  /// To add to. It holds until the next call.
  CallerCount& of(uint32_t thread, uint32_t uid, TimePoint now) {
    advance(now);
    const uint64_t key = uint64_t{thread} << 32 | uid;
    return present_.try_emplace(key, CallerCount{thread, uid}).first->second;
  }

  /// Of the last whole second, the busiest first.
  std::vector<CallerCount> last_second(TimePoint now) {
    advance(now);
    std::vector<CallerCount> all;
    for (const auto& entry : last_) all.push_back(entry.second);
    std::ranges::sort(all, std::greater(), &CallerCount::calls);
    all.resize(std::min(all.size(), kMaxListed));
    return all;
  }

 private:
  void advance(TimePoint now) {
    const int64_t second = now.time_since_epoch() / 1s;
    if (second <= second_) return;
    last_ = std::exchange(present_, {});
    if (std::exchange(second_, second) + 1 < second) last_.clear();
  }

  int64_t second_ = 0;
  std::unordered_map<uint64_t, CallerCount> present_;
  std::unordered_map<uint64_t, CallerCount> last_;
};

}  // namespace rdmafs::client::fuse
