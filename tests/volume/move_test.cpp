// Draining and rebalancing.

#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Move : public ReplicaTest {
 protected:
  /// Each with its inode number, which shows whether it was made anew.
  static std::string objects_in(const std::string& bricks) {
    return sh(
        fmt::format("(find {}/.rdmafs/objects -type f -printf '%i %p\\n' || true) | sort", bricks));
  }
  static size_t mib_in(const std::string& brick) {
    return std::stoul(sh("du -sm " + brick + "/.rdmafs/objects"));
  }
  void expect_clean_fsck() {
    const Outcome checked = admin("fsck");
    EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
  }

  const std::string bytes_ = random_bytes(13 * kMiB);
};

TEST_F(Move, ADrainMovesOnlyThatGroupsObjectsAndLeavesNoReference) {
  start({3, 1});
  write_file("a/file", bytes_);
  write_file("a/short", bytes_.substr(0, kMiB + 1));  // Most of its objects do not exist yet.
  write_file("a/emptied", bytes_);
  must(truncate("a/emptied", 0));
  write_file("a/unlinked", bytes_);
  const Fd unlinked = open_file("b/unlinked", O_RDONLY | O_DIRECT);
  EXPECT_EQ(read_at(unlinked, 2 * kMiB, 4096), bytes_.substr(2 * kMiB, 4096));
  must(unlink("a/unlinked"));
  const std::string staying = object_of("a/file", brick(1));
  const ino_t inode = stat_of(staying).st_ino;

  for (int run = 0; run < 2; ++run)
    EXPECT_THAT(reshape("remove-brick", brick(2).address() + " start --wait"),
                HasSubstr("Removed"));
  EXPECT_EQ(objects_in("brick2"), "");
  brick(2).stop();
  EXPECT_EQ(stat_of(staying).st_ino, inode);
  EXPECT_EQ(digest(read_at(unlinked, 0, bytes_.size())), digest(bytes_));
  for (const char* name : {"short", "emptied"})
    write_at(open_file(std::string("a/") + name, O_WRONLY), 0, bytes_);
  for (const char* name : {"file", "short", "emptied"})
    EXPECT_EQ(digest(read_file(std::string("b/") + name)), digest(bytes_)) << name;
  EXPECT_EQ(status("[.healthy, .reshaping, .bricks[].group]"), "[true,null,0,1]");
  EXPECT_EQ(admin("volume clients").status, 0);
  expect_clean_fsck();

  reshape("add-brick", blank_bricks(1));
  EXPECT_EQ(status("[.bricks[].group]"), "[0,1,3]");
  for (size_t n : {0, 1, 3}) brick(n).stop();
  sh("rdmafs rescue brick brick1 brick3 --to saved");
  EXPECT_EQ(digest(read_file("saved/file")), digest(bytes_));
  for (size_t n : {0, 1, 3}) brick(n).start();
}

TEST_F(Move, ARebalanceSpreadsOldFilesOnceAndKeepsWhatTheyAre) {
  start({1, 1});
  write_file("a/whole", bytes_);
  write_at(open_file("a/sparse", O_WRONLY | O_CREAT), off_t{1} << 40, "end");
  write_file("a/zeros", std::string(5 * kMiB, '\0'));
  sh("chown 7:8 a/whole; setcap cap_net_raw+p a/whole; ln a/whole a/link; touch -d 2001-02-03 "
     "a/whole");
  reshape("add-brick", blank_bricks(1));
  write_file("a/striped", bytes_);
  reshape("add-brick", blank_bricks(1));
  write_file("a/spread", bytes_);
  const std::string spread = object_of("a/spread", brick());
  const std::string describe = "cd b; stat -c '%i %s %h %u %g %a %y' *; getcap whole";
  const std::string before = sh(describe);

  reshape("rebalance", "--wait");
  for (const char* name : {"brick", "brick1", "brick2"})
    EXPECT_THAT(mib_in(name), testing::AllOf(testing::Ge(13), testing::Le(16))) << name;
  EXPECT_TRUE(exists(spread));
  EXPECT_LT(stat_of("brick/whole").st_blocks * 512, 2 * kMiB);
  EXPECT_EQ(sh("find brick*/.rdmafs/objects -type f -uid 7 | wc -l"), "3");
  sh("sleep 1");  // For attributes to be asked for again.
  EXPECT_EQ(sh(describe), before);
  EXPECT_LT(stat_of("b/sparse").st_blocks, 1000);
  EXPECT_GE(stat_of("b/zeros").st_blocks * 512, 5 * kMiB);
  EXPECT_EQ(read_at(open_file("b/sparse", O_RDONLY), off_t{1} << 40, 9), "end");
  for (const char* name : {"b/whole", "b/striped"})
    EXPECT_EQ(digest(read_file(name)), digest(bytes_));

  const std::string objects = objects_in("brick*");
  reshape("rebalance", "--wait");
  EXPECT_EQ(objects_in("brick*"), objects);
  expect_clean_fsck();
}

TEST_F(Move, FilesInASubvolumeMoveUnderItsOwnKey) {
  create_volume({3, 1});
  sh(
      fmt::format("rdmafs subvolume create {0} --group 1 --size 20M --key-file key;"
                  "rdmafs key issue {0} own --name own --key-file key",
                  volume("/vol/sub")));
  const Mount confined("a", volume("/vol/sub"), "key-file=own");
  write_file("a/file", bytes_);
  expect_refusal(admin("volume remove-brick", brick(1).address()), 1, "home of the subvolume /sub");
  expect_refusal(admin("volume remove-brick", brick(0).address()), 1, "replace-brick");
  reshape("remove-brick", brick(2).address() + " --wait");
  brick(2).stop();
  EXPECT_EQ(digest(read_at(open_file("a/file", O_RDONLY | O_DIRECT), 0, bytes_.size())),
            digest(bytes_));
  EXPECT_EQ(sh(admin_command("subvolume list", "--json | jq '.subvolumes[0].bytes'")),
            std::to_string(bytes_.size()));
  expect_refusal(
      run(fmt::format("rdmafs subvolume create {} --group 2 --key-file key", volume("/vol/new"))),
      1, "has been removed");
}

TEST_F(Move, ADrainLosesNothingThatARemovedSubvolumeHasLeft) {
  start({2, 1});
  reshape("set", "trash-time 1h");
  const std::string subvolume = volume("/vol/sub") + " --key-file key";
  sh("rdmafs subvolume create --group 1 " + subvolume);
  write_file("a/sub/file", "still open");
  Fd open = open_file("b/sub/file", O_RDONLY | O_DIRECT);
  sh("rm a/sub/file; rdmafs subvolume remove " + subvolume);
  expect_refusal(admin("volume remove-brick", brick(1).address()), 1, "rdmafs trash empty");

  sh(admin_command("trash empty"));
  reshape("remove-brick", brick(1).address());
  await_trouble("to be closed");
  EXPECT_FALSE(eventually([&] { return status(".reshaping") == "null"; }, 2s));
  EXPECT_EQ(read_at(open, 0, 99), "still open");
  open = Fd();
  reshape("remove-brick", brick(1).address() + " --wait");
}

TEST_F(Move, AFileWhoseAttributesAreFullIsNamedWithTheRemedy) {
  add_disk("brick");
  start({2, 1});
  write_synced("a/file", bytes_);
  sh("n=0; while setfattr -n user.$((n++)) -v 0123456789 a/file 2> /dev/null; do :; done");
  EXPECT_THAT(admin("volume remove-brick", brick(1).address() + " --wait").err,
              HasSubstr("/file: its extended attributes leave no room"));
  reshape("cancel");
}

TEST_F(Move, NoGroupJoinsARebalanceOrAFrozenVolume) {
  start({2, 1});
  write_synced("a/file", bytes_);
  const std::string third = blank_bricks(1);
  reshape("freeze");
  expect_refusal(admin("volume add-brick", third), 1, "rdmafs volume thaw");
  expect_refusal(admin("volume rebalance"), 1, "rdmafs volume thaw");
  reshape("thaw");

  reshape("add-brick", third);
  must(truncate(object_of("a/file", brick(1)).c_str(), 0));  // So the rebalance cannot end.
  reshape("rebalance");
  expect_refusal(admin("volume add-brick", blank_bricks(1)), 1, "a rebalance is under way");
}

TEST_F(Move, ADrainThatWouldNotFitIsRefused) {
  for (const char* name : {"brick", "brick1"}) mount_local("-t tmpfs -o size=12M tmpfs", name);
  start({2, 1});
  write_file("a/file", bytes_);
  expect_refusal(admin("volume remove-brick", brick(1).address()), 1, "6.0 MiB would have to move");
  EXPECT_EQ(status(".reshaping"), "null");
}

TEST_F(Move, ADrainIsRefusedIfOneObjectFitsNowhere) {
  for (const char* name : {"brick", "brick1", "brick2"})
    mount_local("-t tmpfs -o size=8M tmpfs", name);
  start({3, 1});
  write_file("a/file", bytes_);
  expect_refusal(admin("volume remove-brick", brick(2).address()), 1, "one file has 4.0 MiB there");
}

TEST_F(Move, ADamagedFileIsNamedAndKeepsItsGroupInTheVolume) {
  start({2, 1});
  sh("mkdir a/d");
  for (const char* name : {"a/d/damaged", "a/sound"}) write_synced(name, bytes_);
  must(truncate(object_of("a/d/damaged", brick(1)).c_str(), 0));
  const std::string drain = brick(1).address() + " --wait";
  const Outcome stuck = admin("volume remove-brick", drain);
  EXPECT_EQ(stuck.status, 1);
  EXPECT_THAT(stuck.err, HasSubstr("cannot move 1 file, such as /d/damaged"));
  EXPECT_EQ(status("[.reshaping | .kind, .files_stuck, .files_left]"), R"(["drain",1,1])");
  await_trouble("/d/damaged");
  expect_refusal(admin("volume replace-brick", brick(1).address() + blank_bricks(1)), 1,
                 "a drain is under way");
  write_file("a/new", bytes_);
  EXPECT_FALSE(exists(object_of("a/new", brick(1))));

  reshape("cancel");
  EXPECT_EQ(status("[.reshaping, .bricks[].change]"), "[null,null,null]");
  must(unlink("a/d/damaged"));
  reshape("remove-brick", drain);
  EXPECT_EQ(digest(read_file("b/sound")), digest(bytes_));
  EXPECT_TRUE(eventually([] { return count_objects() == 3; }));
}

TEST_F(Move, ADrainGoesOnAfterEachBrickIsKilled) {
  start({3, 1});
  const size_t files = 24;
  for (size_t n = 0; n < files; ++n) write_file(fmt::format("a/{}", n), bytes_.substr(n));
  reshape("remove-brick", brick(2).address());
  for (size_t n = 0; n < brick_count(); ++n) {
    const std::string before = objects_in("brick2");
    ASSERT_TRUE(eventually([&] { return before.empty() || objects_in("brick2") != before; }));
    brick(n).restart();
  }
  reshape("remove-brick", brick(2).address() + " --wait");
  brick(2).stop();
  for (size_t n = 0; n < files; ++n)
    EXPECT_EQ(digest(read_file(fmt::format("b/{}", n))), digest(bytes_.substr(n))) << n;
  sh("rm -r brick2");
  EXPECT_TRUE(eventually([&] { return count_objects() == 3 * files; }));
  expect_clean_fsck();
}

}  // namespace
}  // namespace rdmafs::test
