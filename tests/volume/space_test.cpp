// Who is charged for space, and how a lack of it shows. tests/mount/quota_test.cpp has quotas.

#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Space : public ReplicaTest {
 protected:
  static std::string owners_of_objects() {
    return sh("find brick*/.rdmafs/objects -type f -printf '%U:%G\\n' | sort -u");
  }

  static size_t available_bytes(const std::string& folder) {
    return std::stoul(sh("df -B1 --output=avail " + folder + " | tail -1"));
  }

  const std::string large_ = random_bytes(4 * kMiB);
};

TEST_F(Space, ObjectsBelongToTheirFilesOwner) {
  start({2, 2});
  sh("install -m 666 -o 5 -g 6 /dev/null a/file");
  write_file("a/file", large_);
  EXPECT_EQ(owners_of_objects(), "5:6");
  sh("chown 7:8 b/file");
  EXPECT_EQ(owners_of_objects(), "7:8");

  write_file("file", large_);
  sh("chown 9:10 file; tar -cf - file | tar -xf - -C a");  // The owner travels with the data.
  EXPECT_TRUE(eventually([] { return owners_of_objects() == "9:10"; })) << owners_of_objects();
  expect_equal_copies();
}

TEST_F(Space, ANewOwnerReachesAGroupThatWasDownAlsoAfterARestart) {
  start({2, 1});
  write_synced("a/file", large_);
  brick(1).stop();
  sh("chown 7:8 a/file");
  brick(0).restart();
  brick(1).start();
  EXPECT_TRUE(eventually([] { return owners_of_objects() == "7:8"; })) << owners_of_objects();
  EXPECT_EQ(digest(read_file("b/file")), digest(large_));
}

TEST_F(Space, FsckGivesOlderObjectsTheirOwner) {
  start({2, 1});
  write_synced("a/file", large_);
  sh("chown 7:8 a/file; chown 0:0 brick*/.rdmafs/objects/*/*");
  EXPECT_EQ(admin("fsck", "--repair").status, 0);
  EXPECT_EQ(owners_of_objects(), "7:8");
}

TEST_F(Space, FsckMendsCopiesBeforeItSetsOwners) {
  start({2, 2});
  for (const char* path : {"a/one", "a/two"}) write_synced(path, large_);
  const Brick& first = primary();
  const Brick& second = backup();
  must(unlink(object_of("a/one", first).c_str()));
  must(unlink(object_of("a/two", second).c_str()));
  const Outcome repaired = admin("fsck", "--repair");
  EXPECT_EQ(repaired.status, 0) << repaired.out;
  for (const char* path : {"b/one", "b/two"}) EXPECT_EQ(digest(read_file(path)), digest(large_));
}

TEST_F(Space, AFailedAllocationKeepsNothingThatDuDoesNotShow) {
  for (const char* name : {"brick", "brick1"}) add_disk(name);
  start({2, 1});
  for (const char* flags : {"", "--keep-size"}) {
    const size_t before = available_bytes("a");
    EXPECT_THAT(run(fmt::format("touch a/big; fallocate {} -l 1G a/big", flags)).err,
                HasSubstr("No space"));
    EXPECT_TRUE(eventually([&] {
      sh("sync -f brick brick1");
      return available_bytes("a") + 512 * stat_of("b/big").st_blocks + kMiB >= before;
    })) << flags;
  }
}

TEST_F(Space, RootsReserveIsLeftToRoot) {
  add_disk("brick", {.mkfs_options = "-m 30"});
  start({1, 1});
  sh("install -o 1000 /dev/null a/users; install -o 1000 /dev/null a/allocated;"
     "fallocate -l 4M a/allocated");
  const size_t available = available_bytes("a");
  EXPECT_EQ(errno_from([] { write_file("a/users", random_bytes(64 * kMiB)); }), ENOSPC);
  EXPECT_LE(stat_of("brick/users").st_blocks * 512, available + kMiB);
  write_synced("a/roots", large_);

  const Fd allocated = open_file("a/allocated", O_WRONLY);
  write_all(allocated, large_);
  EXPECT_EQ(errno_of(fsync(allocated.get())), 0) << "it needs no new blocks";
}

TEST_F(Space, StatusNamesABrickThatIsNearlyFullOrFull) {
  mount_local("-t tmpfs -o size=40m,nr_inodes=200,mode=755 tmpfs", "brick");
  mount_local("-t tmpfs -o size=400m,mode=755 tmpfs", "brick1");
  start({2, 1});
  const std::string summary = "[.healthy, .bricks[].room]";
  EXPECT_EQ(status(summary), R"([true,"enough","enough"])");
  sh("head -c 38500K /dev/zero >brick/filler; head -c 1M /dev/zero >>brick/filler");
  EXPECT_EQ(status(summary), R"([true,"low","enough"])");
  EXPECT_THAT(admin("volume status").out, HasSubstr(": its disk is nearly full"));
  run("cat /dev/zero >>brick/filler");
  EXPECT_EQ(status(summary), R"([false,"full","enough"])");

  run("rm brick/filler; cd a; seq 300 | xargs touch");
  EXPECT_EQ(status(summary), R"([false,"full","enough"])");
  EXPECT_THAT(admin("volume status").out, HasSubstr("its disk is full, with 0 inodes left"));
}

}  // namespace
}  // namespace rdmafs::test
