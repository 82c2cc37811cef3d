#include "net/loop/loop.h"

namespace rdmafs {

std::unique_ptr<Job> Loop::copy(std::function<void()> work, std::function<void()> done) {
  ++stats_.copy_jobs;
  return submit(JobClass::kCopy, std::move(work), std::move(done));
}

bool Loop::run_deferred() {
  constexpr int kMostPerTurn = 1024;
  is_turn_over_ = false;
  for (int n = 0; n < kMostPerTurn && !deferred_.empty() && !is_turn_over_; ++n) {
    Deferred& next = deferred_.front();
    next.unlink();
    next.callback_();
  }
  return !deferred_.empty();
}

void Loop::run_due_timers() {
  const TimePoint turn = now();
  while (!timers_.empty() && timers_.begin()->first <= turn) {
    Timer& due = *timers_.begin()->second;
    due.stop();
    due.callback_();
  }
}

std::optional<TimePoint> Loop::next_deadline() const {
  if (timers_.empty()) return std::nullopt;
  return timers_.begin()->first;
}

void Deferred::schedule() {
  if (linked()) return;
  loop_.deferred_.push_back(*this);
  loop_.deferred_added();
}

void Timer::start(Duration delay) {
  stop();
  position_ = loop_.timers_.emplace(loop_.now() + delay, this);
  if (position_ == loop_.timers_.begin()) loop_.deadline_moved();
}

void Timer::stop() {
  if (position_) loop_.timers_.erase(*position_);
  position_.reset();
}

}  // namespace rdmafs
