// Where the real loop runs its jobs, and that none of them can stop it.

#include "net/loop/uv_loop.h"
#include "net/loop/copying.h"
#include "net/loop/jobs.h"
#include "net/loop/scope.h"
#include "net/loop/uv_jobs.h"

#include <gtest/gtest.h>
#include <uv.h>

#include <future>
#include <latch>
#include <thread>

namespace rdmafs::test {
namespace {

class LoneJobs : public testing::Test {
 protected:
  LoneJobs() { loop_.run_lone_jobs_in_place(); }

  Task<std::thread::id> thread_of_a_job() {
    return offload(loop_, JobClass::kRead, [] { return std::this_thread::get_id(); });
  }

  /// Work that lasts until open_gate().
  std::function<void()> gated() {
    return [this] { EXPECT_EQ(opened_.wait_for(30s), std::future_status::ready); };
  }
  void open_gate() { gate_.set_value(); }

  Task<> open_gate_after_a_timer_and_a_job() {
    co_await sleep_for(loop_, 20ms);
    const auto thread = co_await thread_of_a_job();
    EXPECT_NE(thread, home_);
    open_gate();
  }

  Task<> block_in_place() {
    Scope others(loop_);
    others.spawn(open_gate_after_a_timer_and_a_job());
    const std::function<std::thread::id()> work = [wait = gated()] {
      wait();
      return std::this_thread::get_id();
    };
    const auto thread = co_await offload(loop_, JobClass::kRead, work);
    EXPECT_EQ(thread, home_);
    co_await others.join();
  }

  std::promise<void> gate_;
  const std::shared_future<void> opened_ = gate_.get_future();
  const std::thread::id home_ = std::this_thread::get_id();
  UvLoop loop_;
};

TEST_F(LoneJobs, RunOnTheLoopsOwnThread) {
  for (int n = 0; n < 100; ++n) ASSERT_EQ(loop_.run(thread_of_a_job()), home_);
}

TEST_F(LoneJobs, LeaveTimersAndOtherJobsRunningWhileTheyBlock) {
  loop_.run(block_in_place());
  EXPECT_EQ(loop_.run(thread_of_a_job()), home_);
}

TEST_F(LoneJobs, ThatMayBeSlowGoToThePoolWhenAnotherJoinsThem) {
  std::thread::id first = home_;
  Scope scope(loop_);
  const std::function<void()> wait = gated();
  const auto work = [&] {
    first = std::this_thread::get_id();
    wait();
    return true;
  };
  std::optional<bool> done;
  Condition stored(loop_);
  scope.spawn(store_result(offload(loop_, JobClass::kRead, work), &done, &stored));
  EXPECT_NE(loop_.run(thread_of_a_job()), home_);
  open_gate();
  loop_.run(scope.join());
  EXPECT_NE(first, home_);
}

TEST_F(LoneJobs, ThatHaveBeenQuickWaitForOneAnotherUnlessOneBlocks) {
  const auto run_two = [&](Task<std::thread::id> first, Task<std::thread::id> second) {
    std::vector<Task<std::thread::id>> both;
    both.push_back(std::move(first));
    both.push_back(std::move(second));
    return loop_.run(all_of(loop_, std::move(both)));
  };
  // On a busy machine a job may seem slow, so this tries until two have stayed.
  do {
    loop_.run(thread_of_a_job());
  } while (run_two(thread_of_a_job(), thread_of_a_job()) != std::vector{home_, home_});

  const auto blocker = [wait = gated()] { return wait(), std::this_thread::get_id(); };
  const auto opener = [&] { return open_gate(), std::this_thread::get_id(); };
  const auto threads =
      run_two(offload(loop_, JobClass::kRead, blocker), offload(loop_, JobClass::kRead, opener));
  EXPECT_NE(threads.back(), home_);
}

TEST_F(LoneJobs, AreStillAloneBesideABackgroundJob) {
  Scope scope(loop_);
  scope.spawn(offload(loop_, JobClass::kBackground, gated()));
  EXPECT_EQ(loop_.run(thread_of_a_job()), home_);
  open_gate();
  loop_.run(scope.join());
}

TEST(Jobs, CancellingOneThatIsRunningDoesNotWaitForIt) {
  UvLoop loop;
  std::promise<void> begun;
  std::promise<void> cancelled;
  std::future_status waited{};
  const auto work = [&] {
    begun.set_value();
    waited = cancelled.get_future().wait_for(30s);
  };
  auto running = loop.submit(JobClass::kChange, work, [] { ADD_FAILURE(); });
  begun.get_future().wait();
  running.reset();
  cancelled.set_value();
  loop.wait_for_cancelled_jobs();
  EXPECT_EQ(waited, std::future_status::ready);
}

// libuv sizes its pool once in a process, so this test needs a process of its own.
void run_a_read_while_every_other_class_is_stuck() {
  ::setenv("UV_THREADPOOL_SIZE", std::to_string(UvJobs::kFullPool).c_str(), 1);
  UvLoop loop;
  const auto stuck = [] { std::this_thread::sleep_for(30s); };
  std::vector<std::unique_ptr<Job>> others;
  for (const JobClass kind : {JobClass::kChange, JobClass::kSync, JobClass::kBackground}) {
    for (size_t n = 0; n < UvJobs::kFullPool; ++n)
      others.push_back(loop.submit(kind, stuck, [] { std::_Exit(1); }));
  }
  loop.run(offload(loop, JobClass::kRead, [] {}));
  std::_Exit(0);
}

TEST(Jobs, OneClassCannotStarveAnother) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_a_read_while_every_other_class_is_stuck(), testing::ExitedWithCode(0), "");
}

TEST_F(LoneJobs, CanBeWithdrawn) {
  loop_.submit(JobClass::kRead, [] { ADD_FAILURE(); }, [] { ADD_FAILURE(); }).reset();
  loop_.run(sleep_for(loop_, 5ms));
  EXPECT_EQ(loop_.run(thread_of_a_job()), home_);
}

TEST_F(LoneJobs, GoToThePoolWhileBulkDataIsAbout) {
  loop_.set_copy_threads(1);
  const BulkWork small(loop_, Loop::kBulkBytes - 1);
  EXPECT_EQ(loop_.run(thread_of_a_job()), home_);
  const BulkWork bulk(loop_, Loop::kBulkBytes);
  EXPECT_NE(loop_.run(thread_of_a_job()), home_);
}

TEST(UvLoopSpinning, FollowsCloseEventsUnlessItIsTurnedOff) {
  for (const Duration time : {Duration(0s), Duration(1h)}) {
    UvLoop loop;
    loop.set_spin_time(time);
    loop.note_event();
    loop.note_event();
    Deferred poll(loop, [] {});
    EXPECT_EQ(loop.run_if_spinning(poll), time > 0s);
  }
}

TEST(UvLoopCopies, CancellingWaitsForOneThatHasBegunAndDropsTheRest) {
  UvLoop loop;
  loop.set_copy_threads(1);
  std::latch begun(1);
  bool has_ended = false;
  const auto work = [&] {
    begun.count_down();
    std::this_thread::sleep_for(20ms);
    has_ended = true;
  };
  auto running = loop.copy(work, [] { ADD_FAILURE(); });
  auto waiting = loop.copy([] { ADD_FAILURE(); }, [] { ADD_FAILURE(); });
  begun.wait();
  waiting.reset();
  running.reset();
  EXPECT_TRUE(has_ended);
  loop.run(on_copy_thread(loop, [] {}));
}

TEST(UvLoopCopies, OneThatIsCancelledMayStayInTheProgramsPoolAfterTheLoopHasGone) {
  uv_loop_t programs{};
  ASSERT_EQ(uv_loop_init(&programs), 0);
  std::latch release(1);
  std::vector<uv_work_t> pool_fillers(128);
  for (uv_work_t& filler : pool_fillers) {
    filler.data = &release;
    const auto wait = [](uv_work_t* work) { static_cast<std::latch*>(work->data)->wait(); };
    uv_queue_work(&programs, &filler, wait, nullptr);
  }
  auto loop = std::make_unique<UvLoop>(&programs);
  loop->set_copy_threads(1);
  loop->copy([] { ADD_FAILURE(); }, [] { ADD_FAILURE(); }).reset();
  loop.reset();
  uv_run(&programs, UV_RUN_NOWAIT);
  release.count_down();
  uv_run(&programs, UV_RUN_DEFAULT);
  EXPECT_EQ(uv_loop_close(&programs), 0);
}

TEST(UvLoopDriverJobs, OneThatIsStuckHoldsUpNeitherOthersNorTheEndOfTheLoop) {
  const auto release = std::make_shared<std::latch>(1);
  const auto ended = std::make_shared<std::latch>(1);
  {
    UvLoop loop;
    const auto work = [release, ended] {
      release->wait();
      ended->count_down();
    };
    const auto stuck = loop.submit(JobClass::kDriver, work, [] { ADD_FAILURE(); });
    EXPECT_EQ(loop.run(offload(loop, JobClass::kDriver, [] { return 7; })), 7);
  }
  release->count_down();
  ended->wait();
}

}  // namespace
}  // namespace rdmafs::test
