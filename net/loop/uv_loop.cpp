#include "net/loop/uv_loop.h"

#include <sched.h>
#include <uv.h>

#include <cstdlib>
#include <list>

#include "net/loop/own_threads.h"
#include "net/loop/uv_jobs.h"

namespace rdmafs {
namespace {

template <class Handle>
uv_handle_t* as_handle(Handle* handle) {
  return reinterpret_cast<uv_handle_t*>(handle);
}

template <class Owner, class Handle>
Owner& owner_of(Handle* handle) {
  return *static_cast<Owner*>(handle->data);
}

// libuv uses a handle or a request until it calls back one last time. So it is that callback which
// frees a watch's State, and lets go of a Lookup.

class UvWatch final : public Watch {
 public:
  struct State {
    uv_poll_t poll{};
    int events = UV_READABLE;
    std::function<void()> ready;
  };

  explicit UvWatch(std::unique_ptr<State> state) : state_(state.release()) {
    state_->poll.data = state_;
    start(*state_);
  }

  ~UvWatch() override {
    uv_close(as_handle(&state_->poll), [](uv_handle_t* poll) { delete &owner_of<State>(poll); });
  }

  void want_writable(bool wanted) override {
    const int events = UV_READABLE | (wanted ? UV_WRITABLE : 0);
    if (std::exchange(state_->events, events) != events) start(*state_);
  }

 private:
  static void start(State& state) { uv_poll_start(&state.poll, state.events, notify); }

  static void notify(uv_poll_t* poll, int status, int /*events*/) {
    auto& state = owner_of<State>(poll);
    if (status < 0) start(state);  // libuv has stopped watching, though data may be left to read.
    state.ready();
  }

  State* state_;
};

struct Lookup {
  explicit Lookup(Loop& loop) : finished(loop) { request.data = this; }

  static void finish(uv_getaddrinfo_t* request, int status, addrinfo* found) {
    const auto lookup = std::move(owner_of<Lookup>(request).self);
    lookup->status = status;
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      lookup->addresses.emplace_back(*entry->ai_addr);
    }
    uv_freeaddrinfo(found);
    lookup->finished.notify_all();
  }

  uv_getaddrinfo_t request{};
  int status = 0;
  std::vector<SocketAddress> addresses;
  Condition finished;
  std::shared_ptr<Lookup> self;
};

struct Signal {
  uv_signal_t handle{};
  std::function<void()> callback;
};

Task<> stop_after(Task<> task, uv_loop_t* loop, bool* finished) {
  co_await task;
  *finished = true;
  uv_stop(loop);
}

}  // namespace

struct UvLoop::Handles {
  Handles(const Loop& owner, uv_loop_t* borrowed)
      : loop(borrowed != nullptr ? borrowed : &own), jobs(owner, loop) {}

  [[nodiscard]] bool is_borrowed() const { return loop != &own; }

  uv_loop_t own{};
  uv_loop_t* const loop;
  int open = 3;      // Of the next three.
  uv_idle_t idle{};  // Active while callbacks are deferred, which keeps the loop from sleeping.
  uv_timer_t timer{};
  uv_async_t wake{};  // Also keeps the loop alive.
  std::list<Signal> signals;
  UvJobs jobs;
  std::optional<OwnThreads> driver_jobs{[this] { uv_async_send(&wake); }};
};

UvLoop::UvLoop() : UvLoop(nullptr) {}

UvLoop::UvLoop(uv_loop_t* borrowed) : uv_(std::make_unique<Handles>(*this, borrowed)) {
  // It fails only if the process began with no spare descriptor.
  if (borrowed == nullptr && uv_loop_init(uv_->loop) != 0) std::abort();
  if (borrowed != nullptr) spin_again_at_ = TimePoint::max();
  uv_idle_init(uv_->loop, &uv_->idle);
  uv_timer_init(uv_->loop, &uv_->timer);
  uv_async_init(uv_->loop, &uv_->wake,
                [](uv_async_t* wake) { owner_of<UvLoop>(wake).uv_->driver_jobs->deliver(); });
  uv_->idle.data = uv_->timer.data = uv_->wake.data = this;
}

UvLoop::~UvLoop() {
  uv_->jobs.close();
  uv_->driver_jobs.reset();
  const auto closed = [](uv_handle_t* handle) {
    auto& handles = owner_of<Handles>(handle);
    if (--handles.open == 0 && handles.is_borrowed()) delete &handles;
  };
  for (uv_handle_t* handle :
       {as_handle(&uv_->idle), as_handle(&uv_->timer), as_handle(&uv_->wake)}) {
    handle->data = uv_.get();
    uv_close(handle, closed);
  }
  if (uv_->is_borrowed()) {
    std::ignore = uv_.release();
    return;
  }
  for (Signal& signal : uv_->signals) uv_close(as_handle(&signal.handle), nullptr);
  uv_run(uv_->loop, UV_RUN_NOWAIT);  // A task that ended between turns has left a stop pending.
  uv_run(uv_->loop, UV_RUN_DEFAULT);
  uv_loop_close(uv_->loop);
}

void UvLoop::run(Task<> task) {
  Scope scope(*this);
  finished_ = false;
  scope.spawn(stop_after(std::move(task), uv_->loop, &finished_));
  while (turn()) {
    if (!uv_->jobs.holding()) continue;
    uv_->jobs.run_held();
    uv_update_time(uv_->loop);
    catch_up();
  }
  uv_->jobs.release_held();
}

// What an event has set going runs at once, rather than after another poll.
bool UvLoop::turn() {
  uv_run(uv_->loop, finished_ ? UV_RUN_NOWAIT : UV_RUN_ONCE);
  if (!finished_) catch_up();
  return !finished_;
}

// An idle handle that is active when a turn begins costs it a poll that cannot sleep.
void UvLoop::catch_up() {
  const bool more = run_deferred() || uv_->jobs.holding() || !polls_.empty();
  if (!more && !spinning_) uv_idle_stop(&uv_->idle);
}

void UvLoop::run_lone_jobs_in_place() {
  uv_->jobs.hold_lone_jobs([this] { return turn(); }, [this] { uv_async_send(&uv_->wake); });
}

void UvLoop::on_signal(int signal, std::function<void()> callback) {
  Signal& added = uv_->signals.emplace_back();
  added.callback = std::move(callback);
  added.handle.data = &added;
  uv_signal_init(uv_->loop, &added.handle);
  uv_signal_start(
      &added.handle, [](uv_signal_t* handle, int) { owner_of<Signal>(handle).callback(); }, signal);
}

void UvLoop::forget_signals() {
  for (Signal& signal : uv_->signals) signal.callback = [] {};
}

Task<Result<std::vector<SocketAddress>>> UvLoop::resolve(Address address) {
  if (auto numeric = SocketAddress::from_numeric(address)) {
    co_return std::vector<SocketAddress>(1, *numeric);
  }
  const auto lookup = std::make_shared<Lookup>(*this);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  lookup->status = uv_getaddrinfo(uv_->loop, &lookup->request, Lookup::finish, address.host.c_str(),
                                  std::to_string(address.port).c_str(), &hints);
  if (lookup->status == 0) {
    lookup->self = lookup;
    co_await lookup->finished.wait();
  }
  if (lookup->status != 0) {
    co_return fail(
        EHOSTUNREACH,
        "cannot resolve the host name '{}': {}; check its spelling, or use an IP address",
        address.host, uv_strerror(lookup->status));
  }
  co_return std::move(lookup->addresses);
}

Result<std::unique_ptr<Watch>> UvLoop::watch(int fd, std::function<void()> ready) {
  auto state = std::make_unique<UvWatch::State>();
  state->ready = [this, ready = std::move(ready)] {
    note_event();
    ready();
  };
  if (const int status = uv_poll_init(uv_->loop, &state->poll, fd); status != 0) {
    return fail(-status, "cannot watch a descriptor: {}", uv_strerror(status));
  }
  return std::make_unique<UvWatch>(std::move(state));
}

std::unique_ptr<Job> UvLoop::submit(JobClass kind, std::function<void()> work,
                                    std::function<void()> done) {
  if (kind == JobClass::kDriver)
    return uv_->driver_jobs->submit(*this, std::move(work), std::move(done));
  auto job = uv_->jobs.submit(kind, std::move(work), std::move(done), !has_bulk_work());
  if (uv_->jobs.holding()) deferred_added();
  return job;
}

void UvLoop::wait_for_cancelled_jobs() { uv_->jobs.wait_for_cancelled(); }

TimePoint UvLoop::lease_clock() const {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return TimePoint(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
}

timespec UvLoop::wall_clock() const {
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &time);
  return time;
}

void UvLoop::deferred_added() {
  uv_idle_start(&uv_->idle, [](uv_idle_t* idle) {
    auto& self = owner_of<UvLoop>(idle);
    while (!self.polls_.empty()) {
      Deferred& poll = self.polls_.front();
      poll.unlink();
      poll.schedule();
    }
    if (self.run_deferred() || self.uv_->jobs.holding() || self.spin()) return;
    if (self.polls_.empty()) uv_idle_stop(idle);
  });
}

bool UvLoop::run_if_spinning(Deferred& poll) {
  if (!spinning_ || now() >= spin_until_) return false;
  polls_.push_back(poll);
  deferred_added();
  return true;
}

// Waking a sleeping thread costs as much as a round trip. So while events follow one another
// closely, the loop polls for the next instead of sleeping.
void UvLoop::note_event() {
  const TimePoint time = now();
  const bool close_behind = time - last_event_ < 2 * spin_time();
  last_event_ = time;
  if (!close_behind || time < spin_again_at_) return;
  spin_until_ = time + spin_time();
  spinning_ = true;
  deferred_added();
}

// Whoever else wants the processor gets it. If they keep it, the host is busy, and a sleeper that
// is woken gets back sooner than a spinner that has yielded.
bool UvLoop::spin() {
  if (!spinning_) return false;
  const TimePoint before = now();
  spinning_ = before < spin_until_;
  if (!spinning_) return false;
  ::sched_yield();
  const Duration away = now() - before;
  if (5 * away > 2 * spin_time()) {
    spin_until_ = before;
    spin_again_at_ = before + 10 * away;
  }
  return true;
}

void UvLoop::deadline_moved() {
  const auto deadline = next_deadline();
  if (!deadline) return;
  const auto delay = std::chrono::ceil<std::chrono::milliseconds>(*deadline - now());
  const auto expire = [](uv_timer_t* timer) {
    auto& self = owner_of<UvLoop>(timer);
    self.run_due_timers();
    self.deadline_moved();
  };
  // At least 1 ms: libuv 1.44 would run a timer of 0 again at once, without polling in between.
  uv_timer_start(&uv_->timer, expire, std::max<int64_t>(delay.count(), 1), 0);
}

}  // namespace rdmafs
