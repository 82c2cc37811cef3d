// What is slow is not taken for dead, and what has to wait holds up nothing else.

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <future>

#include <thread>
#include "tests/support/injection.h"
#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using Waiting = ReplicaTest;

/// Answers every name with 127.0.0.1, after a delay.
class SlowNameServer : Immovable {
 public:
  explicit SlowNameServer(Milliseconds delay) : delay_(delay) {
    const sockaddr_in place{
        .sin_family = AF_INET, .sin_port = htons(53), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    must(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place));
    thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
  }

 private:
  static std::string answer_to(const std::string& query) {
    using namespace std::string_literals;
    constexpr size_t kHeaderBytes = 12;
    const std::string question =
        query.substr(kHeaderBytes, query.find('\0', kHeaderBytes) + 5 - kHeaderBytes);
    const bool wants_ipv4 = question[question.size() - 3] == 1;
    return query.substr(0, 2) + "\x81\x80\0\1\0"s + static_cast<char>(wants_ipv4) + "\0\0\0\0"s +
           question + (wants_ipv4 ? "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\x7f\0\0\1"s : "");
  }

  void serve(const std::stop_token& stop) {
    std::vector<std::jthread> answers;
    for (pollfd ready{socket_.get(), POLLIN}; !stop.stop_requested();) {
      if (poll(&ready, 1, 50) != 1) continue;
      std::string query(512, '\0');
      sockaddr asker{};
      socklen_t size = sizeof asker;
      query.resize(must(recvfrom(socket_.get(), query.data(), query.size(), 0, &asker, &size)));
      answers.emplace_back([this, asker, answer = answer_to(query)] {
        std::this_thread::sleep_for(delay_);
        sendto(socket_.get(), answer.data(), answer.size(), 0, &asker, sizeof asker);
      });
    }
  }

  const Milliseconds delay_;
  const Fd socket_{must(socket(AF_INET, SOCK_DGRAM, 0))};
  std::jthread thread_;
};

TEST_F(Waiting, AReadPassesAChangeToAnotherFileButNotOneToItsOwn) {
  start({1, 2});
  sh("echo old >a/changing; echo calm >a/calm");
  const Fd changing = open_file("b/changing", O_RDONLY | O_DIRECT);
  const Fd calm = open_file("b/calm", O_RDONLY | O_DIRECT);
  const std::string first_copy = primary().name() + "/changing";
  const std::string second_copy = backup().name() + "/changing";
  const Injection slow(backup().process(), "pwrite64", "delay_enter=4s", {second_copy});
  Process writer("echo new | dd of=a/changing conv=notrunc", "out", "out");
  ASSERT_TRUE(eventually([&] { return read_file(first_copy) == "new\n"; }));
  EXPECT_EQ(read_at(calm, 0, 4096), "calm\n");
  EXPECT_EQ(read_file(second_copy), "old\n");
  EXPECT_EQ(read_at(changing, 0, 4096), "new\n");
  EXPECT_EQ(read_file(second_copy), "new\n");
}

TEST_F(Waiting, ManySlowSyncsUnseatNobodyAndHoldUpNoOtherChange) {
  constexpr size_t kFiles = 100;
  start({1, 2});
  make_files("a/slow", kFiles);
  const std::string view = etcd().ctl("get --prefix rdmafs/").out;
  std::list<Injection> delays;
  for (const size_t n : {0, 1}) delays.emplace_back(brick(n).process(), "fsync", "delay_enter=7s");
  std::vector<std::future<int>> syncs;
  for (size_t n = 0; n < kFiles; ++n) {
    syncs.push_back(std::async(std::launch::async, [n] {
      return errno_of(fsync(open_file(fmt::format("a/slow/{}", n), O_WRONLY).get()));
    }));
  }
  ASSERT_TRUE(eventually([&] { return delays.front().count() >= 40; }));
  write_file("a/other", "meanwhile");
  EXPECT_EQ(read_file("b/other"), "meanwhile");
  EXPECT_TRUE(std::ranges::any_of(
      syncs, [](const auto& one) { return one.wait_for(0s) != std::future_status::ready; }));
  for (auto& one : syncs) EXPECT_EQ(one.get(), 0);
  EXPECT_EQ(etcd().ctl("get --prefix rdmafs/").out, view);
}

TEST_F(Waiting, ManySlowWritesAreNoStall) {
  start({1, 2});
  make_files("a/slow", 24);
  await_empty_dirty_logs();
  const std::string view = etcd().ctl("get --prefix rdmafs/").out;
  std::list<Injection> delays;
  for (const size_t n : {0, 1})
    delays.emplace_back(brick(n).process(), "pwritev2", "delay_enter=400ms");
  sh("for file in a/slow/*; do echo data >>$file & done; wait");
  EXPECT_EQ(delays.front().count() + delays.back().count(), 24U);
  EXPECT_EQ(etcd().ctl("get --prefix rdmafs/").out, view);
}

TEST_F(Waiting, AMirrorTakesOverAlthoughTheNameServerIsSlow) {
  const SlowNameServer names(2s);
  write_file("resolv.conf", "nameserver 127.0.0.1\n");
  mount_local("--bind resolv.conf", "/etc/resolv.conf");
  start({1, 2});
  const std::string url = etcd().urls();
  ASSERT_EQ(admin("volume set", "etcd http://etcd.test" + url.substr(url.rfind(':'))).status, 0);
  primary().crash();
  write_file("a/file", "after a failover");
}

TEST_F(Waiting, AMirrorTakesOverAlthoughEtcdIsSlow) {
  start({1, 2});
  const Injection delays(etcd().member(0).process(), "fdatasync", "delay_enter=3s");
  primary().crash();
  write_file("a/file", "after a failover");
  EXPECT_GT(delays.count(), 0U);
}

TEST_F(Waiting, AWritePastTheEndThatWaitsForAGroupLeavesTheFilesOtherPartsReadable) {
  start({2, 1});
  write_synced("a/file", random_bytes(3 * kMiB));
  const bool is_first_here =
      read_file(object_of("a/file", brick(0))) == read_file("a/file").substr(kMiB, kMiB);
  const size_t unit_here = is_first_here ? 1 : 2;
  brick(1).stop();
  brick(0).restart();
  Process writer(fmt::format("echo | dd of=a/file bs=1M seek={} conv=notrunc,fsync", unit_here + 8),
                 "out", "out");
  EXPECT_EQ(writer.wait(3s), std::nullopt);
  EXPECT_EQ(sh(fmt::format("timeout 20 dd if=b/file bs=1M skip={} count=1 iflag=direct | wc -c",
                           unit_here)),
            "1048576");
  brick(1).start();
  EXPECT_EQ(writer.wait(), 0);
}

/// A read through a/ waits for a group that is down, and its file has been changed and opened
/// again.
class StuckRead : public VolumeTest {
 protected:
  void SetUp() override {
    VolumeTest::SetUp();
    start({2, 1});
    write_synced("b/large", random_bytes(8 * kMiB));
    write_file("b/small", "old");
    read_file("a/small");
    brick(1).crash();
    reader_.emplace("cat a/large", "/dev/null", "out");
    ASSERT_TRUE(eventually([&] { return a().status(".requests.read.count") != "null"; }));
    ASSERT_EQ(reader_->wait(kAWhile), std::nullopt);
    sh("touch b/large");
    opener_.emplace("head -c1 a/large", "/dev/null", "out");
    ASSERT_EQ(opener_->wait(kAWhile), std::nullopt);
  }

  std::optional<Process> reader_;
  std::optional<Process> opener_;
};

TEST_F(StuckRead, HoldsUpNoOtherFile) {
  write_file("b/small", "new");
  EXPECT_EQ(read_file("a/small"), "new");
  brick(1).start();
  EXPECT_EQ(reader_->wait(), 0);
  EXPECT_EQ(opener_->wait(), 0);
}

TEST_F(StuckRead, DoesNotKeepTheMountsProcessFromBeingKilled) {
  a().process().signal(SIGKILL);
  EXPECT_EQ(a().process().wait(), 128 + SIGKILL);
  EXPECT_EQ(reader_->wait(), 1);
  EXPECT_EQ(opener_->wait(), 1);
  a().crash();
}

}  // namespace
}  // namespace rdmafs::test
