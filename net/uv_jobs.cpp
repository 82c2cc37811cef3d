#include "net/uv_jobs.h"

#include <uv.h>

#include <mutex>
#include <utility>

namespace rdmafs {

struct UvJobs::State {
  State(std::function<void()> to_run, std::function<void()> then)
      : work(std::move(to_run)), done(std::move(then)) {}

  void run() {
    const std::lock_guard lock(working);
    if (!withdrawn) work();
  }

  void finish() const {
    if (counted_in != nullptr) --*counted_in;
    if (!withdrawn) done();
  }

  std::function<void()> work;
  std::function<void()> done;
  size_t* counted_in = nullptr;
  std::mutex working;
  bool withdrawn = false;
  uv_work_t request{};
  std::shared_ptr<State> self;  // While libuv has the request.
};

class UvJobs::Ticket final : public Job {
 public:
  explicit Ticket(std::shared_ptr<State> state) : state_(std::move(state)) {}

  ~Ticket() override {
    const std::lock_guard lock(state_->working);
    state_->withdrawn = true;
  }

 private:
  std::shared_ptr<State> state_;
};

void UvJobs::hold_lone_jobs(std::function<bool()> turn, std::function<void()> interrupt) {
  understudy_.emplace(std::move(turn), std::move(interrupt));
}

// The job that is running in place counts as unfinished, so the understudy never holds one.
std::unique_ptr<Job> UvJobs::submit(std::function<void()> work, std::function<void()> done) {
  const auto state = std::make_shared<State>(std::move(work), std::move(done));
  state->counted_in = &unfinished_;
  if (++unfinished_ == 1 && understudy_) {
    held_ = state;
  } else {
    release_held();
    send_to_pool(state);
  }
  return std::make_unique<Ticket>(state);
}

std::unique_ptr<Job> UvJobs::submit_chore(std::function<void()> work, std::function<void()> done) {
  const auto state = std::make_shared<State>(std::move(work), std::move(done));
  send_to_pool(state);
  return std::make_unique<Ticket>(state);
}

void UvJobs::run_held() {
  const auto state = std::exchange(held_, nullptr);
  if (!state || !understudy_) return;
  understudy_->cover([&state] { state->run(); });
  state->finish();
}

void UvJobs::release_held() {
  if (held_) send_to_pool(std::exchange(held_, nullptr));
}

void UvJobs::send_to_pool(const std::shared_ptr<State>& state) {
  state->self = state;
  state->request.data = state.get();
  const auto run = [](uv_work_t* request) { static_cast<State*>(request->data)->run(); };
  const auto finish = [](uv_work_t* request, int /*status*/) {
    std::exchange(static_cast<State*>(request->data)->self, nullptr)->finish();
  };
  uv_queue_work(loop_, &state->request, run, finish);
}

}  // namespace rdmafs
