#include "net/loop/uv_jobs.h"

#include <uv.h>

#include <atomic>
#include <mutex>
#include <utility>

namespace rdmafs {

struct UvJobs::State {
  State(UvJobs& all, JobClass its_kind, std::function<void()> to_run, std::function<void()> then)
      : jobs(all),
        open(all.open_),
        kind(its_kind),
        work(std::move(to_run)),
        done(std::move(then)) {}

  [[nodiscard]] bool counts() const {
    return kind != JobClass::kBackground && kind != JobClass::kCopy;
  }

  void run() {
    const std::lock_guard lock(working);
    if (!withdrawn) work();
  }

  UvJobs& jobs;
  const std::weak_ptr<void> open;  // Once it has expired, `jobs` may be gone.
  const JobClass kind;
  std::function<void()> work;
  std::function<void()> done;
  std::mutex working;
  std::atomic<bool> withdrawn = false;
  bool has_ended = false;
  uv_work_t request{};
  std::shared_ptr<State> self;  // While libuv has the request.
};

class UvJobs::Ticket final : public Job {
 public:
  explicit Ticket(std::shared_ptr<State> state) : state_(std::move(state)) {}

  ~Ticket() override {
    state_->withdrawn = true;
    if (state_->has_ended) return;
    state_->done = nullptr;
    if (state_->kind == JobClass::kCopy) {
      const std::lock_guard ended(state_->working);
      state_->work = nullptr;
    } else if (const std::unique_lock idle(state_->working, std::try_to_lock); idle) {
      state_->work = nullptr;
    } else {
      state_->jobs.cancelled_.push_back(state_);
    }
  }

 private:
  std::shared_ptr<State> state_;
};

void UvJobs::hold_lone_jobs(std::function<bool()> turn, std::function<void()> interrupt) {
  const auto stand_in = [this, turn = std::move(turn)] {
    release_held();  // They must not wait for one that has blocked.
    return turn();
  };
  standby_.emplace(stand_in, std::move(interrupt));
}

// The job that is running in place counts as unfinished, so the standby never holds one.
std::unique_ptr<Job> UvJobs::submit(JobClass kind, std::function<void()> work,
                                    std::function<void()> done, bool may_hold) {
  const auto state = std::make_shared<State>(*this, kind, std::move(work), std::move(done));
  if (!state->counts()) {
    send_to_pool(state);
  } else if (unfinished_++ == held_.size() && standby_ && may_hold && may_join(kind)) {
    held_.push_back(state);
  } else {
    release_held();
    send_to_pool(state);
  }
  return std::make_unique<Ticket>(state);
}

// A sync always waits for the disk.
bool UvJobs::may_join(JobClass kind) const {
  return held_.empty() || (kind != JobClass::kSync && held_.front()->kind != JobClass::kSync &&
                           usual_time_ * std::ssize(held_) < kMostHeldTime);
}

void UvJobs::finish(const std::shared_ptr<State>& state) {
  if (state->counts()) --unfinished_;
  state->has_ended = true;
  state->work = nullptr;
  if (state->withdrawn) {
    std::erase(cancelled_, state);
  } else {
    std::exchange(state->done, nullptr)();
  }
}

void UvJobs::wait_for_cancelled() {
  for (const auto& state : std::exchange(cancelled_, {})) {
    const std::lock_guard ended(state->working);
    state->work = nullptr;
  }
}

void UvJobs::run_held() {
  if (held_.empty() || !standby_) return;
  const auto state = std::move(held_.front());
  held_.pop_front();
  const TimePoint begun = owner_.now();
  standby_->cover([&state] { state->run(); });
  usual_time_ += (std::min(owner_.now() - begun, 2 * kMostHeldTime) - usual_time_) / 8;
  finish(state);
}

void UvJobs::release_held() {
  for (; !held_.empty(); held_.pop_front()) send_to_pool(held_.front());
}

void UvJobs::send_to_pool(const std::shared_ptr<State>& state) {
  lanes_.at(static_cast<size_t>(state->kind)).waiting.push_back(state);
  fill_pool(state->kind);
}

void UvJobs::fill_pool(JobClass kind) {
  const auto run = [](uv_work_t* request) { static_cast<State*>(request->data)->run(); };
  const auto after = [](uv_work_t* request, int /*status*/) {
    const auto state = std::exchange(static_cast<State*>(request->data)->self, nullptr);
    if (state->open.expired()) return;
    --state->jobs.lanes_.at(static_cast<size_t>(state->kind)).in_pool;
    state->jobs.fill_pool(state->kind);
    state->jobs.finish(state);
  };
  const auto index = static_cast<size_t>(kind);
  const size_t most = kind == JobClass::kCopy ? owner_.copy_threads() : kThreads.at(index);
  for (Lane& lane = lanes_.at(index); lane.in_pool < most && !lane.waiting.empty();
       ++lane.in_pool) {
    State& next = *lane.waiting.front();
    next.self = std::move(lane.waiting.front());
    lane.waiting.pop_front();
    next.request.data = &next;
    uv_queue_work(loop_, &next.request, run, after);
  }
}

}  // namespace rdmafs
