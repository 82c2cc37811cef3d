// Bricks that go away, and come back the same or changed.

#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <map>
#include <random>
#include <sstream>

#include "tests/support/cluster.h"
#include "tests/support/parallel.h"

namespace rdmafs::test {
namespace {

using Restart = TwoMounts;

/// Every name below a folder, with its inode number and attributes.
std::string inventory(const std::string& folder) {
  return sh(fmt::format("cd {}; find . -mindepth 1 -printf '%p %i %M %U %n %l\\n' | sort", folder));
}

void fill(const std::string& folder) {
  sh(
      fmt::format("cd {}; mkdir -p d/e; seq 50000 >d/e/file; ln d/e/file hard; ln -s d soft;"
                  "mkfifo fifo; mv d/e moved; chown 7 moved",
                  folder));
}

TEST_F(Restart, CallsWaitForTheBrickAndCanBeKilled) {
  write_file("a/file", "kept");
  brick().crash();
  Process patient([] { return read_file("b/file") == "kept" ? 0 : 1; });
  Process reader([] { return errno_from([] { read_file("a/file"); }); });
  Process maker([] { return errno_of(mkdir("a/d", 0755)); });
  EXPECT_EQ(patient.wait(1500ms), std::nullopt);
  EXPECT_EQ(a().status(".bricks[0].transport"), "down");
  EXPECT_THAT(run("rdmafs status").out, testing::HasSubstr("down"));

  for (Process* process : {&reader, &maker}) process->signal(SIGKILL);
  for (Process* process : {&reader, &maker}) EXPECT_EQ(process->wait(), 128 + SIGKILL);
  brick().start();
  EXPECT_EQ(patient.wait(), 0);
  EXPECT_EQ(read_file("a/file"), "kept");
}

TEST_F(Restart, AWriterCanBeKilledWhileTheBrickIsAway) {
  Process writer([] {
    const Fd file = open_file("a/file", O_WRONLY | O_CREAT);
    while (true) write_at(file, 0, std::string(kMiB, 'x'));
    return 0;
  });
  ASSERT_TRUE(eventually([] { return exists("brick/file") && stat_of("brick/file").st_size > 0; }));
  brick().crash();
  EXPECT_EQ(writer.wait(500ms), std::nullopt);
  writer.signal(SIGKILL);
  EXPECT_EQ(writer.wait(), 128 + SIGKILL);
  brick().start();
}

// An open that finds the file grown has the kernel try again, and that attempt may wait for long.
TEST_F(Restart, OpensOfAGrowingFileSucceedAcrossAPause) {
  constexpr int kGrowing = 16;
  make_files("a/logs", kGrowing);
  std::atomic<bool> done = false;
  auto load = std::async(std::launch::async, [&] {
    on_both_mounts(2 * kGrowing, [&](const std::string& mount, int thread) {
      const std::string path = fmt::format("{}/logs/{}", mount, thread / 2);
      while (!done) write_all(open_file(path, O_WRONLY | O_APPEND), "record");
    });
  });
  for (int pause = 0; pause < 2; ++pause) {
    std::this_thread::sleep_for(200ms);
    brick().process().freeze();
    std::this_thread::sleep_for(2600ms);
    brick().process().signal(SIGCONT);
  }
  done = true;
  EXPECT_NO_THROW(load.get());
}

TEST_F(Restart, AMountEndsWhileTheBrickIsAway) {
  brick().crash();
  a().unmount();
  b().process().signal(SIGTERM);
  EXPECT_EQ(b().process().wait(), 0);
  EXPECT_FALSE(is_mounted("b"));
}

TEST_F(Restart, OpenFilesStayOpenAndIdsStayTheSame) {
  fill("a");
  const Fd named = open_file("a/named", O_RDWR | O_CREAT);
  const Fd nameless = open_file("a/nameless", O_RDWR | O_CREAT);
  sh("rm b/nameless; mv b/named b/moved");
  const std::string before = inventory("b");
  for (const bool cleanly : {false, true}) {
    for (const Fd* file : {&named, &nameless}) write_all(*file, "before ");
    cleanly ? brick().stop() : brick().crash();
    brick().start();
    for (const Fd* file : {&named, &nameless}) write_all(*file, "after ");
  }
  for (const Fd* file : {&named, &nameless}) {
    must(fsync(file->get()));
    must(-posix_fadvise(file->get(), 0, 0, POSIX_FADV_DONTNEED));
    EXPECT_EQ(read_at(*file, 0, 100), "before after before after ");
  }
  add_mount("fresh");
  EXPECT_EQ(inventory("fresh"), before);
}

TEST_F(Restart, ABrickCopiedWithRsyncServesTheSameVolume) {
  fill("a");
  const std::string before = inventory("a");
  const Fd file = open_file("b/moved/file", O_RDONLY);
  brick().stop();
  sh("mv brick old; mkdir brick; rsync -aHAX old/ brick; rm -r old");
  brick().start();

  EXPECT_EQ(read_at(file, 288'888, 100), "50000\n");
  add_mount("fresh");
  EXPECT_EQ(inventory("fresh"), before);
  write_file("a/new", "");
  EXPECT_THAT(before,
              testing::Not(testing::HasSubstr(fmt::format(" {} -", stat_of("a/new").st_ino))));
}

TEST_F(Restart, AFileCopiedOnTheBrickWithItsXattrsGetsAnIdOfItsOwn) {
  write_file("a/file", "original");
  const ino_t id = stat_of("a/file").st_ino;
  sh("cp -a brick/file brick/copy; echo changed >brick/copy");
  EXPECT_NE(stat_of("b/copy").st_ino, id);
  EXPECT_EQ(stat_of("b/file").st_ino, id);
  EXPECT_EQ(sh("cat b/copy b/file"), "changed\noriginal");
}

TEST_F(Restart, ABrickThatComesBackEmptyIsRefused) {
  write_file("a/file", "on the disk");
  brick().stop();
  sh("mv brick disk; mkdir brick");
  brick().start();
  Process writer([] { return errno_from([] { write_file("a/new", "waited"); }); });
  EXPECT_TRUE(eventually([&] { return a().log().find("empty") != std::string::npos; }));
  EXPECT_EQ(a().status(".bricks[0].transport"), "down");
  EXPECT_TRUE(writer.running());
  EXPECT_FALSE(exists("brick/new"));

  brick().stop();
  sh("rm -r brick; mv disk brick");
  brick().start();
  EXPECT_EQ(writer.wait(), 0);
  EXPECT_EQ(sh("cat b/file b/new"), "on the diskwaited");
}

/// One thread's load. It uses names of its own, so it knows what each call must have done.
class Worker {
 public:
  explicit Worker(int id) : id_(id) {}

  void step(const std::string& mount) {
    const size_t n = steps_;
    const std::string path = fmt::format("{}/{}", mount, name(n));
    const std::string draft = path + ".draft";
    must(mkdir(draft.c_str(), 0755), "mkdir");
    Fd file = open_file(draft + "/file", O_WRONLY | O_CREAT | O_EXCL);
    write_all(file, contents(n));
    if (n % 8 == 0) must(fsync(file.get()), "fsync");
    close_file(std::move(file));
    must(link((draft + "/file").c_str(), (draft + "/link").c_str()), "link");
    must(rename((draft + "/link").c_str(), path.c_str()), "rename");
    must(unlink((draft + "/file").c_str()), "unlink");
    must(rmdir(draft.c_str()), "rmdir");

    // Only an append cannot recognise its own effect, so only it may be in doubt.
    const Fd log = open_file(mount + "/log", O_WRONLY | O_APPEND);
    const int error = errno_from([&] { write_all(log, name(n) + "\n"); });
    if (error != 0) {
      ASSERT_EQ(error, EIO);
      in_doubt_.push_back(n);
    }
    ++steps_;
  }

  void verify(const std::string& mount, std::map<std::string, int>& logged) const {
    for (size_t n = 0; n < steps_; ++n) {
      ASSERT_EQ(digest(read_file(mount + "/" + name(n))), digest(contents(n))) << name(n);
      const int least = std::ranges::count(in_doubt_, n) == 0 ? 1 : 0;
      ASSERT_THAT(logged[name(n)], testing::AnyOf(least, 1)) << name(n);
    }
  }

  [[nodiscard]] size_t steps() const { return steps_; }
  [[nodiscard]] size_t doubts() const { return in_doubt_.size(); }

 private:
  [[nodiscard]] std::string name(size_t n) const { return fmt::format("{}-{}", id_, n); }
  [[nodiscard]] std::string contents(size_t n) const {
    return random_bytes(n % 16 == 3 ? 1500 * kKiB : n * 7919 % 20'000, n * 100 + id_);
  }

  int id_;
  std::atomic<size_t> steps_ = 0;
  std::vector<size_t> in_doubt_;
};

TEST_F(Restart, KillsUnderLoadLoseNothingThatWasAcknowledged) {
  const size_t kills = sized(10, 50, 500);
  write_file("a/log", "");
  std::array<Worker, 4> workers{Worker(0), Worker(1), Worker(2), Worker(3)};
  std::atomic<bool> done = false;
  auto load = std::async(std::launch::async, [&] {
    on_both_mounts(workers.size(), [&](const std::string& mount, int thread) {
      while (!done && !HasFailure()) EXPECT_NO_THROW(workers.at(thread).step(mount));
    });
  });
  std::mt19937 random(1);
  for (size_t kill = 0; kill < kills && !HasFailure(); ++kill) {
    for (const Worker& worker : workers) {
      const size_t before = worker.steps();
      EXPECT_TRUE(eventually([&] { return worker.steps() > before || HasFailure(); }));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
    brick().restart();
  }
  done = true;
  load.get();

  add_mount("fresh");
  std::map<std::string, int> logged;
  std::istringstream log(read_file("fresh/log"));
  for (std::string line; std::getline(log, line);) ++logged[line];
  size_t files = 0;
  size_t doubts = 0;
  for (const Worker& worker : workers) {
    worker.verify("fresh", logged);
    EXPECT_LE(worker.doubts(), kills);
    files += worker.steps();
    doubts += worker.doubts();
  }
  EXPECT_EQ(logged.size(), files);
  EXPECT_EQ(list_names("fresh").size(), files + 1);
  fmt::print("{} kills, {} files, {} appends in doubt\n", kills, files, doubts);
}

/// Each test is one boot of the lab, with the same disk; tests/mount/in-lab runs them.
class PowerCut : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    ASSERT_TRUE(in_lab());
    mount_local("--bind $(mkdir -p /scratch/kept; echo /scratch/kept)", "brick");
    add_brick();
    add_mount("a");
  }

  static std::string contents(size_t n) { return random_bytes(n * n * n * 100, n); }
  static constexpr size_t kFiles = 25;
};

TEST_F(PowerCut, Before) {
  sh("mkdir a/synced a/loose");
  fill("a/synced");
  sh("sync a/synced/moved/file a/synced/moved a/synced/d a");
  for (size_t n = 0; n < kFiles; ++n) {
    write_file(fmt::format("a/loose/{}", n), contents(n));
    const Fd file = open_file("a/synced/draft", O_WRONLY | O_CREAT);
    write_all(file, contents(n));
    must(fsync(file.get()));
    must(rename("a/synced/draft", fmt::format("a/synced/{}", n).c_str()));
  }
  must(fsync(open_file("a/synced", O_RDONLY).get()));
  write_file("/lab/out/inventory", inventory("a/synced"));
  make_files("a/loose/last", 100);
  sh("find a -printf '%i\\n' >/lab/out/ids; lab-fault power-cut");
  FAIL() << "the power is still on";
}

TEST_F(PowerCut, After) {
  EXPECT_EQ(inventory("a/synced"), read_file("/lab/out/inventory"));
  for (size_t n = 0; n < kFiles; ++n) {
    EXPECT_EQ(digest(read_file(fmt::format("a/synced/{}", n))), digest(contents(n)));
  }
  sh("seq 50000 | cmp - a/synced/hard; rm -r a/loose");
  make_files("a/new", 200);
  EXPECT_EQ(sh("find a/new -printf '%i\\n' | sort - <(sort -u /lab/out/ids) | uniq -d"), "")
      << "ids were given out again";
}

}  // namespace
}  // namespace rdmafs::test
