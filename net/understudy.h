#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

#include "net/loop.h"

namespace rdmafs {

/// Lets a loop's thread do work that may block. A second thread looks in every kPatience, and if it
/// finds the same work twice, turns the loop until that work is done. It sleeps while there is
/// none.
class Understudy : Immovable {
 public:
  static constexpr Duration kPatience = 1ms;

  /// `turn` turns the loop once, and returns false if it is not to be turned again. `interrupt`
  /// makes the turn that is under way, or else the next, return; it is called from another thread.
  Understudy(std::function<bool()> turn, std::function<void()> interrupt);
  ~Understudy();

  /// Runs `work` on this thread, which must be between two turns and has the loop again on return.
  void cover(const std::function<void()>& work);

 private:
  void watch();
  void stand_in(std::unique_lock<std::mutex>& lock);

  const std::function<bool()> turn_;
  const std::function<void()> interrupt_;
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t absences_ = 0;
  bool absent_ = false;
  bool standing_in_ = false;
  bool asleep_ = false;
  bool dismissed_ = false;
  std::thread thread_;
};

}  // namespace rdmafs
