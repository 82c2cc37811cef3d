#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include <vector>
#include "net/loop/loop.h"
#include "net/loop/loop_standby.h"

struct uv_loop_s;

namespace rdmafs {

/// Schedules a UvLoop's jobs. They run in libuv's thread pool, each class within its own limit.
/// While the pool has none, a job may instead be *held* for the loop's own thread, which runs it
/// between two iterations of the loop. Several are held only if such jobs have been quick.
class UvJobs : Immovable {
 public:
  /// By JobClass, the most threads that its jobs take at once. Copies have a limit of their own.
  static constexpr std::array<size_t, 4> kThreads{24, 16, 48, 8};
  /// The size of libuv's pool at which no class waits for another, nor a name lookup for any,
  /// without the copy threads.
  static constexpr size_t kFullPool = kThreads[0] + kThreads[1] + kThreads[2] + kThreads[3] + 4;

  UvJobs(const Loop& owner, uv_loop_s* loop) : owner_(owner), loop_(loop) {}

  /// Starts holding lone jobs. The arguments are passed to the LoopStandby.
  void hold_lone_jobs(std::function<bool()> turn, std::function<void()> interrupt);

  /// See Loop::submit(). A background job or a copy always goes to the pool, and does not count as
  /// outstanding.
  std::unique_ptr<Job> submit(JobClass kind, std::function<void()> work, std::function<void()> done,
                              bool may_hold);

  /// See Loop::wait_for_cancelled_jobs().
  void wait_for_cancelled();

  /// Call it before the owner goes, when every job is cancelled. libuv may still have some, and
  /// hands those back later.
  void close() { open_.reset(); }

  /// Whether a job is held. The loop must not sleep while one is.
  [[nodiscard]] bool holding() const { return !held_.empty(); }

  /// Runs the first job that is held, and its `done`. Call it between two iterations of the loop.
  void run_held();

  /// Leaves the jobs that are held to the pool.
  void release_held();

 private:
  /// Waking a worker and being woken by it costs about as much as a change in the page cache. So
  /// jobs wait for one another for up to this long, rather than run side by side.
  static constexpr Duration kMostHeldTime = 400us;

  struct State;
  class Ticket;

  struct Lane {
    size_t in_pool = 0;
    std::deque<std::shared_ptr<State>> waiting;
  };

  [[nodiscard]] bool may_join(JobClass kind) const;
  void send_to_pool(const std::shared_ptr<State>& state);
  void fill_pool(JobClass kind);
  void finish(const std::shared_ptr<State>& state);

  const Loop& owner_;
  uv_loop_s* loop_;
  std::shared_ptr<void> open_ = std::make_shared<bool>();
  std::array<Lane, kThreads.size() + 1> lanes_;
  size_t unfinished_ = 0;  // Without background jobs and copies.
  std::deque<std::shared_ptr<State>> held_;
  /// A moving average of the jobs that were held.
  Duration usual_time_ = kMostHeldTime;
  /// Jobs that were cancelled while they ran, until they end.
  std::vector<std::shared_ptr<State>> cancelled_;
  std::optional<LoopStandby> standby_;
};

}  // namespace rdmafs
