#pragma once

#include <algorithm>
#include <map>

#include "net/loop/range_lock.h"

namespace rdmafs::fs {

/// A set of bytes, kept as ranges that do not touch.
class RangeSet {
 public:
  void add(Range range) {
    if (range.begin >= range.end) return;
    auto next = ends_.upper_bound(range.begin);
    if (next != ends_.begin() && std::prev(next)->second >= range.begin) --next;
    for (; next != ends_.end() && next->first <= range.end; next = ends_.erase(next)) {
      range = {std::min(range.begin, next->first), std::max(range.end, next->second)};
      bytes_ -= next->second - next->first;
    }
    ends_.emplace(range.begin, range.end);
    bytes_ += range.end - range.begin;
  }

  /// Adds the part of `other` that lies within `bounds`.
  void add(const RangeSet& other, Range bounds) {
    for (const auto& [begin, end] : other.ends_)
      add({std::max(begin, bounds.begin), std::min(end, bounds.end)});
  }

  /// Drops the bytes from `offset` on.
  void cut(uint64_t offset) { add(std::exchange(*this, {}), {0, offset}); }

  /// The set must not be empty.
  [[nodiscard]] Range front() const { return {ends_.begin()->first, ends_.begin()->second}; }
  /// Removes and returns the part of the first range that lies before `end`.
  Range take_front(uint64_t end = UINT64_MAX) {
    const Range first = front();
    ends_.erase(ends_.begin());
    bytes_ -= first.end - first.begin;
    add({end, first.end});
    return {first.begin, std::min(first.end, end)};
  }

  [[nodiscard]] bool empty() const { return ends_.empty(); }
  [[nodiscard]] size_t size() const { return ends_.size(); }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  /// By where each range begins.
  std::map<uint64_t, uint64_t> ends_;
  uint64_t bytes_ = 0;
};

}  // namespace rdmafs::fs
