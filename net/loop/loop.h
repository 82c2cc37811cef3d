#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "net/base/list.h"
#include "net/base/log.h"
#include "net/base/stats.h"
#include "net/base/token.h"

namespace rdmafs {

using namespace std::chrono_literals;
using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::steady_clock::time_point;

class Deferred;
class Timer;

/// A descriptor that the loop is watching. Destroy it before closing the descriptor; its own
/// callback may do so.
class Watch : Immovable {
 public:
  virtual ~Watch() = default;

  /// Whether the callback also runs while the descriptor can be written.
  virtual void want_writable(bool wanted) = 0;
};

/// Work that was submitted to run beside the loop; see offload(). Destroying the Job cancels it and
/// waits only for a copy: work that has not begun is dropped, and work that has begun runs on.
class Job : Immovable {
 public:
  virtual ~Job() = default;
};

/// Each class of job has its own share of the threads, so slow jobs delay only their own class.
enum class JobClass : uint8_t {
  kRead,
  kChange,
  kSync,
  /// No request is waiting for the disk to do it.
  kBackground,
  /// Copies or hashes memory; see copying.h. It never blocks, so cancelling it waits for its end.
  kCopy,
  /// A call into a device's driver, which may block for minutes. It has a thread of its own, and
  /// nothing waits for it once it is cancelled. Its captures may be destroyed on that thread.
  kDriver,
};

/// One thread's event loop. It is also the seam over clocks, randomness and threads: UvLoop is the
/// real implementation, and tests substitute a simulated one. Only the loop's thread may use the
/// loop and the objects built on it, and the loop must outlive those objects.
class Loop : Immovable {
 public:
  virtual ~Loop() = default;

  /// The monotonic clock, for timers.
  [[nodiscard]] virtual TimePoint now() const = 0;
  /// The clock for leases. Unlike now(), it goes on while the host is suspended.
  [[nodiscard]] virtual TimePoint lease_clock() const = 0;
  /// The time of day, as the kernel would stamp a file with it.
  [[nodiscard]] virtual timespec wall_clock() const = 0;
  /// A random number for jitter and placement. It can be predicted, so never use it for a secret.
  virtual uint64_t random() = 0;
  /// A random token that nobody can predict.
  virtual Token token() = 0;

  /// Makes `fd` non-blocking, and calls `ready` on each turn in which it is readable or has failed.
  virtual Result<std::unique_ptr<Watch>> watch(int fd, std::function<void()> ready) = 0;

  /// Runs `work`, which may block without stopping the loop, and then `done` from the loop.
  virtual std::unique_ptr<Job> submit(JobClass kind, std::function<void()> work,
                                      std::function<void()> done) = 0;
  /// Blocks until the work of every destroyed Job has ended. See JobBarrier.
  virtual void wait_for_cancelled_jobs() = 0;

  /// A payload of this size takes longer to copy than to hand to another thread.
  static constexpr size_t kBulkBytes = size_t{256} << 10;

  /// How many jobs of JobClass::kCopy may run at once. Call it before the loop is put to work.
  void set_copy_threads(size_t count, size_t bulk_bytes = kBulkBytes) {
    copy_threads_ = count;
    bulk_bytes_ = bulk_bytes;
  }
  [[nodiscard]] size_t copy_threads() const { return copy_threads_; }
  /// Whether a payload is to be copied and hashed beside the loop. None is without copy threads.
  [[nodiscard]] bool is_bulk(size_t bytes) const {
    return copy_threads_ > 0 && bytes >= bulk_bytes_;
  }
  /// Submits a job of JobClass::kCopy.
  std::unique_ptr<Job> copy(std::function<void()> work, std::function<void()> done);

  /// While events follow one another closely, a loop may spin for this long rather than sleep.
  void set_spin_time(Duration time) { spin_time_ = time; }
  [[nodiscard]] Duration spin_time() const { return spin_time_; }
  /// If it is spinning, this runs `poll` in its next turn and returns true.
  virtual bool run_if_spinning(Deferred& /*poll*/) { return false; }
  /// Tells the loop that such a poll has found work.
  virtual void note_event() {}

  /// For a deferred callback: descriptors and timers get a turn before any other runs.
  void end_turn() { is_turn_over_ = true; }

  Log& log() { return log_; }
  Stats& stats() { return stats_; }

 protected:
  /// Runs deferred callbacks, and those that they defer, up to a cap that keeps descriptors and
  /// timers from starving. Returns whether any are left.
  bool run_deferred();
  void run_due_timers();
  [[nodiscard]] std::optional<TimePoint> next_deadline() const;
  [[nodiscard]] bool has_bulk_work() const { return bulk_work_ > 0; }

  /// Tell the implementation that run_deferred() has work, or that next_deadline() came closer.
  virtual void deferred_added() = 0;
  virtual void deadline_moved() = 0;

 private:
  friend class BulkWork;
  friend class Deferred;
  friend class Timer;
  using Timers = std::multimap<TimePoint, Timer*>;

  Log log_;
  Stats stats_;
  List<Deferred> deferred_;
  bool is_turn_over_ = false;
  Timers timers_;
  Duration spin_time_ = 200us;
  size_t copy_threads_ = 0;
  size_t bulk_bytes_ = kBulkBytes;
  size_t bulk_work_ = 0;
};

/// A callback that runs soon, from the loop itself and never from inside schedule().
class Deferred : public ListNode {
 public:
  Deferred(Loop& loop, std::function<void()> callback)
      : loop_(loop), callback_(std::move(callback)) {}

  /// However often this is called before the callback runs, it runs once.
  void schedule();

 private:
  friend class Loop;

  Loop& loop_;
  std::function<void()> callback_;
};

/// A callback that runs once per start(), to the millisecond.
class Timer : Immovable {
 public:
  Timer(Loop& loop, std::function<void()> callback) : loop_(loop), callback_(std::move(callback)) {}
  ~Timer() { stop(); }

  /// Replaces any earlier deadline.
  void start(Duration delay);
  void stop();
  [[nodiscard]] bool running() const { return position_.has_value(); }

 private:
  friend class Loop;

  Loop& loop_;
  std::function<void()> callback_;
  std::optional<Loop::Timers::iterator> position_;
};

}  // namespace rdmafs
