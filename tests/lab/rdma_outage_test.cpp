// Applications at work while the RDMA link fails and returns, inside rdma-lab.
//
// Pauses are only printed, since they depend on the emulator's speed and on which packets are lost.
// The tests in tests/net/rpc bound them on a simulated clock.

#include <atomic>
#include <future>

#include "tests/lab/rdma_cluster.h"

namespace rdmafs::test {
namespace {

using Clock = std::chrono::steady_clock;

/// Appends, creates, renames and large writes on the mount a/, each of which leaves a trace.
class Workload {
 public:
  Workload() {
    must(mkdir("a/names", 0755));
    repeat([this](int n) { append(n); });
    repeat([this](int n) { create_and_rename(n); });
    repeat([this](int n) { write_large(n); });
  }
  ~Workload() { stop_ = true; }

  /// Since the last time that this was asked.
  Milliseconds longest_pause() { return Milliseconds(longest_ms_.exchange(0)); }

  void stop_and_check() {
    stop_ = true;
    const int appends = threads_[0].get();
    const int names = threads_[1].get();
    const int large_writes = threads_[2].get();
    fmt::print("{} appends, {} creates and renames, {} large writes\n", appends, names,
               large_writes);
    std::string expected;
    for (int n = 0; n < appends; ++n) expected += record(n);
    EXPECT_EQ(digest(read_file("brick/log")), digest(expected));
    const auto listed = list_names("brick/names");
    EXPECT_EQ(listed.size(), names);
    EXPECT_THAT(listed, testing::Each(testing::StartsWith("renamed")));
  }

 private:
  static std::string record(int n) { return random_bytes(n % 4 == 0 ? 20'000 : 100, n); }

  void repeat(const std::function<void(int)>& step) {
    threads_.push_back(std::async(std::launch::async, [this, step] {
      int n = 0;
      for (; !stop_; std::this_thread::sleep_for(30ms)) step(n++);
      return n;
    }));
  }

  void timed(const std::function<void()>& call) {
    const auto begun = Clock::now();
    call();
    const int64_t took_ms = (Clock::now() - begun) / 1ms;
    int64_t longest_ms = longest_ms_;
    while (took_ms > longest_ms && !longest_ms_.compare_exchange_weak(longest_ms, took_ms)) {
    }
  }

  void append(int n) {
    timed([&] { write_all(log_, record(n)); });
  }

  // Either would fail if it ran twice.
  void create_and_rename(int n) {
    const std::string name = fmt::format("a/names/new{}", n);
    timed([&] { close_file(open_file(name, O_CREAT | O_EXCL | O_WRONLY)); });
    timed([&] { must(rename(name.c_str(), fmt::format("a/names/renamed{}", n).c_str())); });
  }

  void write_large(int n) {
    const std::string bytes = random_bytes(kMiB, n);
    timed([&] { write_at(large_, 0, bytes); });
    timed([&] { must(fdatasync(large_.get())); });
    EXPECT_EQ(digest(read_file("brick/large")), digest(bytes));
    timed([&] { EXPECT_EQ(digest(read_at(large_, 0, kMiB)), digest(bytes)); });
    std::this_thread::sleep_for(300ms);
  }

  const Fd log_ = open_file("a/log", O_CREAT | O_WRONLY | O_APPEND);
  const Fd large_ = open_file("a/large", O_CREAT | O_RDWR | O_DIRECT);
  std::atomic<bool> stop_ = false;
  std::atomic<int64_t> longest_ms_ = 0;
  std::vector<std::future<int>> threads_;
};

void ride_out(const Mount& mount, const std::vector<std::string>& faults) {
  set_time_limit(400s);
  Workload workload;
  for (const std::string& fault : faults) {
    SCOPED_TRACE(fault);
    std::this_thread::sleep_for(1s);
    sh("lab-fault " + fault);
    // A link may well carry on through a little loss.
    const bool failed_over = reaches(mount, "tcp", fault == "lossy 2" ? 6s : kPatience);
    EXPECT_TRUE(failed_over || fault == "lossy 2");
    std::this_thread::sleep_for(2s);
    sh("lab-fault repair");
    const auto repaired = Clock::now();
    ASSERT_TRUE(reaches(mount, "rdma", 60s)) << reason(mount);
    const Milliseconds pause = workload.longest_pause();
    fmt::print("{}: the longest call took {} ms; on RDMA {} ms after the repair\n", fault,
               pause.count(), (Clock::now() - repaired) / 1ms);
    std::fflush(stdout);
  }
  workload.stop_and_check();
}

TEST_F(Rdma, ApplicationsRideOutOutages) {
  add_brick();
  ride_out(add_mount("a", "fallback=on"), {"drop", "drop-large", "remove 0", "remove 1"});
}

TEST_F(Rdma, ApplicationsRideOutPacketLoss) {
  add_brick();
  ride_out(add_mount("a", "fallback=on"), {"lossy 2", "lossy 20"});
}

}  // namespace
}  // namespace rdmafs::test
