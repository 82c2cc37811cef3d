// rdmafs restart: a mount moves to another process, and its jobs carry on.

#include <dirent.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <csignal>
#include <thread>

#include "tests/volume/witness.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class HandOver : public TwoMounts {};

TEST_F(HandOver, OpenFilesMappingsAndListingsCarryOn) {
  make_files("a/many", sized(2000, 5000, 100'000));
  write_file("a/mapped", std::string(8192, '.'));
  write_file("a/unlinked", "still here");
  std::ignore = read_file("a/unlinked");  // So the next opening is under a delegation.
  const Fd unlinked = open_file("a/unlinked", O_RDONLY);
  const Fd behind = open_file("a/behind", O_WRONLY | O_CREAT | O_APPEND);
  void* pages = mmap(nullptr, 8192, PROT_WRITE, MAP_SHARED, open_file("a/mapped", O_RDWR).get(), 0);
  ASSERT_NE(pages, MAP_FAILED);
  std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir("a/many"), closedir);

  std::multiset<std::string> names;
  for (int round = 0; round < 3; ++round) {
    static_cast<char*>(pages)[round] = 'x';
    write_all(behind, "line\n");
    for (int n = 0; n < 300; ++n) names.insert(readdir(listing.get())->d_name);
    a().restart();
    if (round == 0) must(unlink("b/unlinked"));
  }
  while (const dirent* entry = readdir(listing.get())) names.insert(entry->d_name);
  EXPECT_EQ(names.size(), list_names("b/many").size() + 2);
  EXPECT_EQ(std::ranges::adjacent_find(names), names.end());
  must(msync(pages, 8192, MS_SYNC));
  must(munmap(pages, 8192));
  EXPECT_THAT(read_file("b/mapped"), testing::StartsWith("xxx."));
  EXPECT_EQ(read_file("b/behind"), "line\nline\nline\n");
  posix_fadvise(unlinked.get(), 0, 0, POSIX_FADV_DONTNEED);
  EXPECT_EQ(read_at(unlinked, 0, 99), "still here");

  // What the kernel has kept is still checked.
  write_file("b/mapped", "changed");
  EXPECT_EQ(read_file("a/mapped"), "changed");
  EXPECT_EQ(sh(admin_command("volume clients", "--json") + " | jq '.clients | length'"), "2");
}

TEST_F(HandOver, LocksStayHeldAndWaitersGoOnWaiting) {
  sh("touch a/ours a/theirs");
  Fd ours = open_file("a/ours", O_RDWR);
  Fd theirs = open_file("b/theirs", O_RDWR);
  const Fd rival = open_file("b/ours", O_RDWR);
  struct flock range{.l_type = F_WRLCK, .l_start = 5, .l_len = 10};
  must(flock(ours.get(), LOCK_EX));
  must(fcntl(ours.get(), F_OFD_SETLK, &range));
  must(flock(theirs.get(), LOCK_EX));
  Process waiter("exec flock a/theirs true", "waiter.log", "waiter.log");
  Process quitter("exec flock a/theirs true", "waiter.log", "waiter.log");
  EXPECT_TRUE(eventually([&] { return std::stoul(a().status(".requests.lock.count")) >= 4; }));

  for (int round = 0; round < 2; ++round) {
    a().restart();
    write_at(ours, 0, "not fenced");
    must(fsync(ours.get()));
    EXPECT_EQ(errno_of(flock(rival.get(), LOCK_EX | LOCK_NB)), EWOULDBLOCK);
    EXPECT_EQ(errno_of(fcntl(rival.get(), F_OFD_SETLK, &range)), EAGAIN);
    brick().restart();  // The new process must know what to reclaim.
    await_healing();
    sh("touch a/ours");
  }
  EXPECT_TRUE(waiter.running());
  quitter.signal(SIGTERM);
  EXPECT_EQ(quitter.wait(), 128 + SIGTERM);
  theirs = Fd();
  EXPECT_EQ(waiter.wait(), 0);
  ours = Fd();
  must(flock(rival.get(), LOCK_EX));
  must(fcntl(rival.get(), F_OFD_SETLKW, &range));
}

TEST_F(HandOver, ABusyMountSeesNoError) {
  write_file("a/busy", random_bytes(5 * kMiB));
  Witness witness({"busy"});
  Process appender(
      "for ((n = 0;; ++n)); do echo $n >> a/log; mkdir a/d; rmdir a/d; [[ ! -e stop ]] || exit 0; "
      "done",
      "appender.log", "appender.log");
  for (size_t n = sized(3, 10, 100); n > 0; --n) {
    a().restart();
    b().restart();
  }
  witness.await_progress();
  witness.stop_and_verify();
  write_file("stop", "");
  EXPECT_EQ(appender.wait(), 0);
  EXPECT_EQ(sh("awk '$1 != NR - 1' b/log"), "");
}

class HandOverAlone : public ClusterTest {
 protected:
  /// Mounts a/ with a program that the test can replace.
  Mount& mount_own_copy(const std::string& options = "") {
    install("ln -s $(command -v rdmafs) new");
    runner_ = "installed/";
    Mount& mount = add_mount("a", options);
    runner_.clear();
    return mount;
  }
  static void install(const std::string& making_new) {
    sh("mkdir -p installed; " + making_new + "; mv new installed/rdmafs");
  }
  static void install_script(const std::string& body) {
    write_file("script", "#!/bin/bash\n" + body + "\n");
    install("chmod +x script; mv script new");
  }
};

TEST_F(HandOverAlone, AProgramThatCannotTakeOverLeavesTheOldOneServing) {
  create_volume();
  Mount& mount = mount_own_copy();
  add_mount("b");
  write_file("a/file", "content");
  Fd holder = open_file("b/file", O_RDWR);
  must(flock(holder.get(), LOCK_EX));
  Process waiter("exec flock a/file true", "waiter.log", "waiter.log");
  const std::string pid = mount.status(".pid");
  const auto expect_refusal = [&](const std::string& words) {
    const Outcome outcome = run("rdmafs restart a");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("goes on as it was"), HasSubstr(words)));
    EXPECT_EQ(mount.status(".pid"), pid);
    sh("echo more >> a/file");
  };
  // Reads a message, and answers that all is well.
  const std::string agree =
      "head -c $(head -c 8 <&3 | od -An -tu8) <&3 >/dev/null; head -c 8 /dev/zero >&3";

  install_script("exit 0");
  expect_refusal("broken or too old");
  install_script("echo not a message at all >&3; exec sleep 100");
  expect_refusal("not rdmafs");
  install_script(agree + "; head -c 8 <&3 >/dev/null; kill -SEGV $$");
  expect_refusal("broken or too old");
  install_script(agree + "; exec sleep 100");
  expect_refusal("no answer within");
  sh("chmod -x installed/rdmafs");
  expect_refusal("Permission denied");
  sh("rm installed/rdmafs");
  expect_refusal("No such file");

  EXPECT_TRUE(waiter.running());
  install("ln -s $(command -v rdmafs) new");
  mount.restart();
  holder = Fd();
  EXPECT_EQ(waiter.wait(), 0);
}

TEST_F(HandOverAlone, IsRefusedToOtherUsersAndWhileABrickIsAway) {
  create_volume({1, 1});
  Mount& mount = add_mount("a", "metrics=127.0.0.1:9001");
  EXPECT_THAT(sh("setpriv --reuid 7 getfattr --only-values -n system.rdmafs.restart a"),
              HasSubstr("only root"));
  EXPECT_THAT(run("rdmafs restart .").err, HasSubstr("not an rdmafs mount"));
  brick().stop();
  EXPECT_TRUE(eventually([&] { return mount.status(".bricks[0].transport") == "down"; }));
  EXPECT_THAT(run("rdmafs restart a").err, HasSubstr("a group is away"));
  brick().start();
  sh("touch a/file");
  mount.restart();
  sh("curl -sf --noproxy '*' --retry 5 --retry-connrefused http://127.0.0.1:9001/metrics");

  mount.process().signal(SIGTERM);
  EXPECT_EQ(mount.process().wait(), 0);
  EXPECT_FALSE(is_mounted("a"));
}

TEST_F(HandOverAlone, KeepsAKeyThatWasRotatedAndFailuresThatAreUnreported) {
  add_disk("brick");
  create_volume({1, 1}, "-o encryption=on");
  sh("mkdir brick/sub");
  Mount& mount = add_mount("a", "", "/vol/sub");
  sh(admin_command("key rotate", "new-key"));
  write_synced("a/lost", "");
  const Fd lost = open_file("a/lost", O_WRONLY);
  write_all(lost, "never synced");
  mount.restart();
  cut_power(brick());
  brick().start();
  sh("touch a/works");
  mount.restart();
  EXPECT_EQ(errno_of(fsync(lost.get())), EIO);
  EXPECT_EQ(errno_of(fsync(lost.get())), 0);
}

}  // namespace
}  // namespace rdmafs::test
