// More copies, fewer copies and other bricks, while the volume is in use.

#include "tests/support/injection.h"
#include "tests/volume/load.h"
#include "tests/volume/volume_test.h"
#include "tests/volume/witness.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Copies : public ReplicaTest {
 protected:
  std::string shape() {
    return sh(
        admin_command("volume info", "--json | jq -c '[.groups, .replica, (.bricks | length)]'"));
  }
  std::string with_etcd(const std::string& words) { return words + " --etcd " + etcd().urls(); }

  /// A blank brick that cannot be filled until enlarge() is called.
  Brick& add_small_brick() {
    mount_local("-t tmpfs -o size=4M tmpfs", "small");
    return add_brick("small", "");
  }
  static void enlarge() { sh("mount -o remount,size=200M small"); }

  const std::string bytes_ = random_bytes(12 * kMiB);
};

TEST_F(Copies, AVolumeLivesItsWholeLifeUnderLoad) {
  const std::vector<std::string> names{"old/one", "old/two", "three"};
  sh("mkdir -p brick/old");
  for (const std::string& name : names) write_file("brick/" + name, bytes_);
  write_file("brick/old/unseen", bytes_);
  make_files("brick/many", 300);
  start({1, 1});
  const std::string list_inodes = "cd a; find many -printf '%i %p\\n' | sort";
  const std::string inodes = sh(list_inodes);
  Load load;
  Witness witness(names);
  const auto step = [&](const std::string& command, const std::string& arguments,
                        const char* after) {
    reshape(command, arguments);
    EXPECT_EQ(shape(), after) << command;
    load.await_progress();
    witness.await_progress();
  };

  step("add-brick", with_etcd("--wait replica 3" + blank_bricks(2)), "[1,3,3]");
  step("add-brick", blank_bricks(3), "[2,3,6]");
  step("rebalance", "--wait", "[2,3,6]");
  EXPECT_LT(stat_of("brick/old/unseen").st_blocks * 512, 2 * kMiB);
  EXPECT_GE(std::stoul(sh("du -sm brick3/.rdmafs/objects")), 5);
  for (size_t old = 0; old < 3; ++old) {
    step("replace-brick", brick(old).address() + blank_bricks(1), "[2,3,6]");
    brick(old).stop();
  }
  step("remove-brick",
       fmt::format("--wait {} {} {}", brick(3).address(), brick(4).address(), brick(5).address()),
       "[1,3,3]");
  for (size_t old = 3; old < 6; ++old) brick(old).stop();
  witness.await_progress();

  load.stop_and_verify();
  EXPECT_LT(witness.stop_and_verify(), 5s);
  EXPECT_EQ(digest(read_file("b/old/unseen")), digest(bytes_));
  EXPECT_EQ(sh(list_inodes), inodes);
  expect_equal_copies();
}

TEST_F(Copies, GoDownToOneWithoutEtcdAndUpAgain) {
  start({2, 3});
  write_file("a/file", bytes_);
  Load load;
  Witness witness({"file"});
  for (const char* copies : {"2", "1"}) {
    const std::array leaving{&primary(0), &primary(1)};
    const std::string words =
        fmt::format("replica {} {} {}", copies, leaving[0]->address(), leaving[1]->address());
    for (int run = 0; run < 2; ++run)
      EXPECT_THAT(reshape("remove-brick", words), HasSubstr("Removed"));
    for (Brick* gone : leaving) gone->stop();
    witness.await_progress();
  }
  EXPECT_EQ(shape(), "[2,1,2]");
  load.stop_and_verify();
  EXPECT_FALSE(exists(primary().name() + "/.rdmafs/member"));

  etcd().stop();
  for (Brick* alone : {&primary(0), &primary(1)}) {
    alone->stop();
    alone->start();
  }
  witness.await_progress();
  etcd().start();
  reshape("add-brick", "--wait replica 2" + blank_bricks(2));
  Brick& first = primary();
  first.crash();
  witness.await_progress();
  first.start();
  witness.stop_and_verify();
  expect_equal_copies();
}

TEST_F(Copies, ABrickWithoutMirrorsIsReplacedWithoutEtcd) {
  start({2, 1});
  write_file("a/file", bytes_);
  Load load;
  Witness witness({"file"});
  for (size_t old : {1, 0, 3}) {
    const std::string words = brick(old).address() + blank_bricks(1);
    for (int run = 0; run < 2; ++run) EXPECT_EQ(reshape("replace-brick", words), "Replaced.");
    brick(old).stop();
    witness.await_progress();
  }
  load.stop_and_verify();
  witness.stop_and_verify();
  EXPECT_EQ(shape(), "[2,1,2]");
  EXPECT_EQ(admin("fsck").status, 0);
}

TEST_F(Copies, AReplacementShowsProgressAndOutlastsKills) {
  start({1, 1});
  write_synced("a/file", bytes_);
  Brick& fresh = add_small_brick();
  std::ignore =
      admin("volume replace-brick", brick().address() + " " + fresh.address() + " --no-wait");
  EXPECT_EQ(status("[.healthy, .reshaping.kind, .bricks[].change]"),
            R"([false,"members","leaving","joining"])");
  await_trouble("a change of mirrors is under way");
  expect_refusal(admin("volume add-brick", blank_bricks(1)), 1, "volume cancel");
  for (Brick* victim : {&brick(), &fresh}) {
    victim->restart();
    write_file("a/" + victim->name(), "written");
  }
  enlarge();
  await_healing();
  brick().stop();
  EXPECT_EQ(digest(read_file("small/file")), digest(bytes_));
  EXPECT_EQ(read_file("b/brick") + read_file("b/small"), "writtenwritten");
}

TEST_F(Copies, NewMirrorsHoldUpNoChangeAndCanBeCalledOff) {
  start({1, 1});
  write_synced("a/file", bytes_);
  Brick& fresh = add_small_brick();
  const std::string third = blank_bricks(1);
  const Outcome added =
      admin("volume add-brick", with_etcd("--wait replica 3 " + fresh.address() + third));
  EXPECT_EQ(added.status, 1);
  EXPECT_THAT(added.err, HasSubstr("the disk of " + fresh.address() + " is full"));
  EXPECT_EQ(shape(), "[1,1,3]");
  brick(2).stop();
  write_synced("a/more", "with one copy in sync");
  EXPECT_EQ(reshape("cancel"), "Called off.");
  EXPECT_EQ(shape(), "[1,1,1]");
  EXPECT_EQ(reshape("cancel"), "Nothing is under way.");
  etcd().stop();
  brick().restart();
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes_));
}

TEST_F(Copies, AHalfFilledBrickCannotTakeOver) {
  start({2, 1});
  write_synced("a/file", bytes_);
  const std::string words = brick(1).address() + " " + add_small_brick().address();
  EXPECT_THAT(admin("volume replace-brick", words).err, HasSubstr("is full"));
  brick(1).crash();
  expect_refusal(admin("volume replace-brick", words + " --force"), 1, "only part of the files");
  enlarge();
  brick(1).start();
  reshape("replace-brick", words);
  brick(1).stop();
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes_));
}

TEST_F(Copies, AFileThatCannotBeCopiedIsNamed) {
  start({1, 1});
  write_synced("a/file", bytes_);
  {
    const Injection failing(brick().process(), "pread64,preadv2", "error=EIO", {"brick/file"});
    EXPECT_EQ(admin("volume replace-brick", brick().address() + blank_bricks(1)).status, 1);
    EXPECT_EQ(reshape("cancel"), "Called off.");
    const Outcome stuck = admin("volume replace-brick", brick().address() + blank_bricks(1));
    EXPECT_EQ(stuck.status, 1);
    EXPECT_THAT(stuck.err, HasSubstr("brick/file: Input/output error"));
    await_trouble("brick/file: Input/output error");
  }
  await_healing();
  EXPECT_EQ(digest(read_file("brick2/file")), digest(bytes_));
}

TEST_F(Copies, AReplacementThatChangesNothingSaysSo) {
  for (const size_t groups : {1, 2}) {
    if (groups == 1) start({1, 1});
    if (groups == 2) reshape("add-brick", blank_bricks(1));
    const std::string member = " " + brick().address();
    expect_refusal(admin("volume replace-brick", blank_bricks(1) + member), 1, "old one first");
    EXPECT_THAT(reshape("replace-brick", "127.0.0.1:1" + member), HasSubstr("Nothing to do"));
  }
}

TEST_F(Copies, ABrickThatMissedItsRemovalNeverTakesOver) {
  start({1, 2});
  Brick& absent = backup();
  Brick& kept = primary();
  absent.crash();
  reshape("remove-brick", "replica 1 " + absent.address());
  write_synced("a/file", "newer");
  kept.stop();
  absent.start();
  kept.start();
  EXPECT_TRUE(eventually(
      [&] { return absent.log().find("has been replaced or removed") != std::string::npos; }));
  EXPECT_EQ(read_file("b/file"), "newer");
}

TEST_F(Copies, WhatCannotWorkIsRefused) {
  start({2, 1});
  const std::string two = blank_bricks(2);
  expect_refusal(admin("volume add-brick", "replica 2" + two), 1, "needs etcd");
  expect_refusal(admin("volume add-brick", "replica 2 --etcd 127.0.0.1:1" + two), 1, "etcd");
  expect_refusal(admin("volume add-brick", with_etcd("replica 3" + two)), 1, "needs 4 more bricks");
  expect_refusal(admin("volume add-brick", with_etcd(two)), 1, "--etcd goes with more copies");
  EXPECT_EQ(shape(), "[2,1,2]");

  reshape("add-brick", with_etcd("--wait replica 2" + two));
  const std::string first = brick(0).address() + " " + brick(1).address();
  expect_refusal(admin("volume add-brick", "replica 1" + blank_bricks(1)), 1, "remove-brick");
  expect_refusal(admin("volume remove-brick", "replica 1 " + brick(0).address()), 1,
                 "group 1 would have 2");
  expect_refusal(admin("volume remove-brick", "replica 1 127.0.0.1:1"), 1, "has no brick at");
  expect_refusal(admin("volume remove-brick", brick(1).address()), 1, "name all 2 bricks");
  expect_refusal(admin("volume remove-brick", first + " stop"), 2, "volume cancel");
  brick(3).stop();
  expect_refusal(admin("volume remove-brick", "replica 1 " + first), 1,
                 "is to stay, but is not in sync");
}

}  // namespace
}  // namespace rdmafs::test
