#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "net/loop.h"
#include "net/understudy.h"

struct uv_loop_s;

namespace rdmafs {

/// A UvLoop's jobs. They run in libuv's pool of threads, except that a lone one may be held for the
/// loop's own thread to run between two turns.
class UvJobs : Immovable {
 public:
  explicit UvJobs(uv_loop_s* loop) : loop_(loop) {}

  /// Starts holding lone jobs. The arguments are an Understudy's.
  void hold_lone_jobs(std::function<bool()> turn, std::function<void()> interrupt);

  std::unique_ptr<Job> submit(std::function<void()> work, std::function<void()> done);

  /// A chore always goes to the pool, and keeps no other job from being alone.
  std::unique_ptr<Job> submit_chore(std::function<void()> work, std::function<void()> done);

  /// While this is so, the loop must not sleep.
  [[nodiscard]] bool holding() const { return held_ != nullptr; }

  /// Runs the job that is held, and its `done`. Call it between two turns.
  void run_held();

  /// Leaves the job that is held, if any, to the pool.
  void release_held();

 private:
  struct State;
  class Ticket;

  void send_to_pool(const std::shared_ptr<State>& state);

  uv_loop_s* loop_;
  size_t unfinished_ = 0;  // Without chores.
  std::shared_ptr<State> held_;
  std::optional<Understudy> understudy_;
};

}  // namespace rdmafs
