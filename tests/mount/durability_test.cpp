// Writes that a brick acknowledged and then lost are never passed off as stored.

#include <sys/mount.h>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

class Durability : public ClusterTest {
 protected:
  void TearDown() override {
    umount2(kBootId, MNT_DETACH);
    ClusterTest::TearDown();
  }

  /// All that a brick knows of a reboot is that the kernel's boot id has changed.
  static void pretend_reboot() {
    write_file("boot_id", "another boot");
    must(mount("boot_id", kBootId, nullptr, MS_BIND, nullptr));
  }

  /// Returns once the brick has the data, unsynced.
  static Fd write_unsynced(const std::string& path) {
    Fd file = open_file(path, O_RDWR | O_CREAT);
    write_all(file, random_bytes(64 * kKiB));
    stat_of(file);
    return file;
  }

 private:
  static constexpr const char* kBootId = "/proc/sys/kernel/random/boot_id";
};

TEST_F(Durability, AfterAPowerCutFsyncFailsForUnsyncedWritesOnly) {
  add_brick();
  add_mount("a");
  const Fd synced = write_unsynced("a/synced");
  must(fsync(synced.get()));
  const Fd unsynced = write_unsynced("a/unsynced");
  Fd to_close = write_unsynced("a/to-close");
  close_file(write_unsynced("a/closed"));
  brick().crash();
  pretend_reboot();
  brick().start();

  EXPECT_EQ(errno_of(fsync(synced.get())), 0);
  EXPECT_EQ(errno_of(fsync(unsynced.get())), EIO);
  EXPECT_EQ(errno_of(fsync(unsynced.get())), 0);
  EXPECT_EQ(errno_of(close(to_close.release())), EIO);
  read_file("a/closed");
  EXPECT_EQ(errno_of(fsync(open_file("a/closed", O_RDWR).get())), EIO);
}

TEST_F(Durability, ARebootAfterACleanStopLosesNothing) {
  add_brick();
  add_mount("a");
  const Fd file = write_unsynced("a/file");
  brick().stop();
  pretend_reboot();
  brick().start();
  EXPECT_EQ(errno_of(fsync(file.get())), 0);
}

TEST_F(Durability, ACleanRestartLeavesNoAppendInDoubt) {
  add_brick();
  add_mount("a");
  add_mount("b");
  const std::string appender = "exec 3>>{}/log; until [ -e stop ]; do echo x >&3; done";
  Process first(fmt::format(fmt::runtime(appender), "a"), "out", "out");
  Process second(fmt::format(fmt::runtime(appender), "b"), "out", "out");
  for (int restarts = 0; restarts < 3; ++restarts) {
    const off_t size = exists("brick/log") ? stat_of("brick/log").st_size : 0;
    ASSERT_TRUE(eventually(
        [&] { return exists("brick/log") && stat_of("brick/log").st_size > size + 200; }));
    brick().stop();
    brick().start();
  }
  write_file("stop", "");
  EXPECT_EQ(first.wait(), 0) << read_file("out");
  EXPECT_EQ(second.wait(), 0) << read_file("out");
}

// The brick's disk is a sparse image in a filesystem that then fills up, so write-back fails.
TEST_F(Durability, AFailingDiskFailsEveryClientThatHadUnsyncedWrites) {
  mount_local("-t tmpfs -o size=24m tmpfs", "backing");
  sh("truncate -s 64m backing/disk; mkfs.ext4 -q -O ^has_journal -E lazy_itable_init=0 "
     "backing/disk");
  mount_local("-o loop,errors=continue backing/disk", "brick");
  add_brick();
  add_mount("a");
  add_mount("b");
  const Fd first = write_unsynced("a/file");
  const Fd second = write_unsynced("b/file");
  run("cat /dev/zero >backing/filler");
  EXPECT_THAT(errno_of(fsync(first.get())), testing::AnyOf(EIO, ENOSPC));
  sh("rm backing/filler");
  EXPECT_THAT(errno_of(fsync(second.get())), testing::AnyOf(EIO, ENOSPC));
  EXPECT_THAT(brick().log(), testing::HasSubstr("the disk failed"));
  brick().crash();
}

}  // namespace
}  // namespace rdmafs::test
