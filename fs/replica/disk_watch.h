#pragma once

#include <set>

#include "net/loop.h"

namespace rdmafs::fs {

/// Tells when the disk has stalled, from the jobs that it has not finished.
class DiskWatch : Immovable {
 public:
  /// Most changes take microseconds, and each holds up all that follow.
  static constexpr Duration kChangeLimit = 5s;
  /// An fsync may have gigabytes to write, and a truncation terabytes to free.
  static constexpr Duration kOtherLimit = 60s;

  /// One job, from construction to destruction.
  class Busy : Immovable {
   public:
    Busy(DiskWatch& watch, Duration limit)
        : watch_(watch), deadline_(watch.deadlines_.insert(watch.loop_.now() + limit)) {}
    ~Busy() { watch_.deadlines_.erase(deadline_); }

   private:
    DiskWatch& watch_;
    std::multiset<TimePoint>::iterator deadline_;
  };

  explicit DiskWatch(Loop& loop) : loop_(loop) {}

  [[nodiscard]] bool is_stalled() const {
    return !deadlines_.empty() && *deadlines_.begin() < loop_.now();
  }

 private:
  Loop& loop_;
  std::multiset<TimePoint> deadlines_;
};

}  // namespace rdmafs::fs
