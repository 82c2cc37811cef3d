// This release beside release 1, which build-release has built.

#include <sys/file.h>

#include "tests/volume/load.h"
#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

constexpr const char* kOld = "env PATH=" RDMAFS_RELEASE_1_BIN_DIR ":$PATH ";

class Upgrade : public ReplicaTest {
 protected:
  /// Bricks, mounts and the command that creates the volume.
  void start_release_1(Shape shape) {
    runner_ = kOld;
    start(shape);
    runner_.clear();
  }

  void restart_as(Brick& brick, const std::string& runner) {
    brick.stop();
    brick.runner = runner;
    brick.start();
    await_healing();
  }

  /// For a brick of group 0. The primary is killed while no other backup is in sync.
  void make_primary(Brick& wanted) {
    Brick& deposed = primary();
    if (&deposed == &wanted) return;
    Brick& rival = &backup() == &wanted ? backup(1) : backup();
    rival.stop();
    exchange_files("a", "b");
    deposed.crash();
    rival.start();
    exchange_files("a", "b");
    deposed.start();
    await_healing();
    ASSERT_EQ(primary().name(), wanted.name());
  }

  Outcome old_admin(const std::string& command, const std::string& arguments = "") {
    return run(kOld + admin_command(command, arguments));
  }
  std::string level() { return sh(admin_command("volume info", "--json") + " | jq .level"); }

  /// Large files, written through one mount and read through another.
  static void exchange_files(const std::string& from, const std::string& to) {
    static uint64_t seed = 0;
    const std::string bytes = random_bytes(5 * kMiB, ++seed);
    write_synced(from + "/large", bytes);
    must(truncate((to + "/large").c_str(), 3 * kMiB));
    write_at(open_file(to + "/large", O_WRONLY), 6 * kMiB, "end");
    write_all(open_file(from + "/large", O_WRONLY | O_APPEND), "appended");
    EXPECT_EQ(digest(read_file(to + "/large")),
              digest(bytes.substr(0, 3 * kMiB) + std::string(3 * kMiB, '\0') + "endappended"));
  }

  void expect_clean_fsck() {
    const Outcome checked = admin("fsck");
    EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
  }
};

TEST_F(Upgrade, AnOldMountWorksBesideAHolderOfDelegations) {
  start({1, 1});
  runner_ = kOld;
  add_mount("old");
  sh("mkdir old/d; echo first >old/d/file; echo second >old/d/next; ls -l a/d");
  ASSERT_EQ(read_file("a/d/file"), "first\n");
  ASSERT_NE(a().status(".delegations"), "0");
  const Fd replaced = open_file("a/d/file", O_RDONLY | O_DIRECT);
  sh("mv old/d/next old/d/file; touch old/d/new");
  EXPECT_EQ(read_file("a/d/file"), "second\n");
  EXPECT_TRUE(exists("a/d/new"));
  EXPECT_EQ(read_at(replaced, 0, 4096), "first\n");
  EXPECT_NE(a().status(".recalls"), "0");
  write_file("a/d/file", "third");
  EXPECT_EQ(read_file("old/d/file"), "third");
}

TEST_F(Upgrade, AnOldMountIsKeptOutOfASubvolumeInAnotherGroup) {
  start({2, 1});
  sh(fmt::format("rdmafs subvolume create {} --group 1 --key-file key", volume("/vol/home")));
  write_file("a/home/file", "text");
  runner_ = kOld;
  const Mount& old = add_mount("old");
  for (const char* use :
       {"ls old/home", "touch old/home/new", "chmod 0 old/home", "rmdir old/home"})
    EXPECT_THAT(run(use).err, HasSubstr("Protocol not supported")) << use;
  EXPECT_THAT(old.log(), HasSubstr("upgrade rdmafs on this host"));
  EXPECT_EQ(sh(admin_command("volume clients", "--json") +
               " | jq -c '.clients | map(select(.version == \"0.1.0\").host)'"),
            "[null]");
  EXPECT_EQ(run("rdmafs top old --once").status, 0);
  EXPECT_NE(run("mkdir old/empty; mv -T old/empty old/home").status, 0);
  exchange_files("a", "old");
  EXPECT_EQ(read_file("b/home/file"), "text");
}

TEST_F(Upgrade, WhatWouldShutOutAnOldMountNamesItAndNeedsForce) {
  start({1, 1});
  runner_ = kOld;
  add_mount("old");
  sh(admin_command("key issue", "node.key --name node"));
  exchange_files("a", "old");
  for (const Outcome& refused : {admin("volume set", "encryption on"), admin("key rotate", "new")})
    EXPECT_THAT(refused.err, HasSubstr("would shut out these clients of release 1"));
  EXPECT_FALSE(exists("new"));
  sh(admin_command("volume set", "encryption on --force"));
  EXPECT_THAT(old_admin("volume info").err, HasSubstr("requires encryption"));
  sh(admin_command("volume reset", "encryption"));
  exchange_files("old", "a");
}

TEST_F(Upgrade, KeysAndEncryptionNeedLevel2) {
  start_release_1({1, 1});
  EXPECT_THAT(run(fmt::format("mkdir c; rdmafs {} c -o key-file=key,encryption=on", volume())).err,
              HasSubstr("does not offer encryption"));
  restart_as(brick(), "");
  for (const Outcome& refused : {admin("volume set", "encryption on"), admin("key rotate", "new"),
                                 admin("key issue", "new --name node")})
    EXPECT_THAT(refused.err, HasSubstr("needs level 2"));
  add_mount("c", "encryption=on");
  exchange_files("a", "c");
}

TEST_F(Upgrade, RollsUnderLoadAndOneBrickCanBeTakenBack) {
  start_release_1({2, 3});
  Load load;
  const auto work = [&] {
    load.await_progress();
    exchange_files("a", "b");
  };
  for (size_t n = 0; n < brick_count(); ++n) {
    work();
    EXPECT_THAT(admin("volume upgrade").err, HasSubstr("runs rdmafs 0.1.0"));
    restart_as(brick(n), "");
  }
  work();
  Brick& taken_back = primary();
  restart_as(taken_back, kOld);
  EXPECT_EQ(status("[.bricks[].version] | unique"), "[\"0.1.0\",\"" RDMAFS_VERSION "\"]");
  make_primary(taken_back);
  work();
  restart_as(taken_back, "");

  EXPECT_EQ(level(), "1");
  ASSERT_EQ(admin("volume upgrade").status, 0);
  EXPECT_EQ(level(), "2");
  work();
  load.stop_and_verify();
  expect_equal_copies();
}

TEST_F(Upgrade, OldMountsAndLibraryProgramsWorkAtLevel2) {
  create_volume({2, 2});
  ASSERT_EQ(level(), "2");
  add_mount("b");
  runner_ = kOld;
  add_mount("a");
  Load load;
  exchange_files("a", "b");
  primary().crash();
  load.await_progress();
  exchange_files("b", "a");
  load.stop_and_verify();
  for (const char* library : {"", "LD_LIBRARY_PATH=" RDMAFS_LIBRARY_DIR}) {
    sh(fmt::format("{} {}/example {} large key-file=key,{} | cmp - b/large", library,
                   RDMAFS_RELEASE_1_BIN_DIR, volume(), backup_servers()));
  }
}

TEST_F(Upgrade, NewMountsAndToolsWorkWithOldBricks) {
  runner_ = kOld;
  create_volume({2, 3});
  runner_.clear();
  add_mount("a");
  add_mount("b");
  Load load;
  exchange_files("a", "b");
  Brick& lost = primary();
  lost.crash();
  load.await_progress();
  exchange_files("b", "a");
  lost.start();
  load.stop_and_verify();
  EXPECT_EQ(admin("volume set", "negative-timeout 1").status, 0);
  expect_equal_copies();

  write_file(backup().name() + "/large", "spoilt");
  EXPECT_THAT(admin("fsck", "--repair").out, HasSubstr("Rebuilding"));
  expect_equal_copies();
}

TEST_F(Upgrade, AtLevel2OldToolsMayOnlyLookAndOldBricksStayOut) {
  start({2, 1});
  exchange_files("a", "b");
  for (const char* command : {"volume info", "volume status", "fsck"})
    EXPECT_EQ(old_admin(command).status, 0) << command;
  EXPECT_THAT(old_admin("volume set", "negative-timeout 1").err,
              HasSubstr("upgrade rdmafs on this host"));
  EXPECT_THAT(old_admin("fsck", "--repair").err, HasSubstr("upgrade rdmafs on this host"));

  runner_ = kOld;
  const std::string blank = add_brick("blank", "").address();
  EXPECT_THAT(admin("volume add-brick", blank).err, HasSubstr("does not know level 2"));
  brick(1).stop();
  EXPECT_THAT(admin("volume replace-brick", brick(1).address() + " " + blank + " --force").err,
              HasSubstr("does not know level 2"));
  EXPECT_THAT(run(kOld + brick(1).command()).err, HasSubstr("upgrade rdmafs"));
  brick(1).start();
  expect_clean_fsck();
}

TEST_F(Upgrade, CreateTakesTheLevelOfTheOldestBrickAndUpgradeNeedsThemAll) {
  const std::string first = add_brick("brick", "").address();
  runner_ = kOld;
  sh(fmt::format("rdmafs volume create vol {} {} --key-file key", first,
                 add_brick("brick1", "").address()));
  EXPECT_EQ(level(), "1");
  EXPECT_EQ(old_admin("volume set", "negative-timeout 1").status, 0);
  brick(1).stop();
  EXPECT_THAT(admin("volume upgrade").err, HasSubstr("is down"));
  restart_as(brick(1), "");
  EXPECT_THAT(admin("volume status").out, HasSubstr("rdmafs volume upgrade"));
  EXPECT_THAT(admin("volume upgrade").out, HasSubstr("now"));
  EXPECT_THAT(admin("volume upgrade").out, HasSubstr("already"));
}

TEST_F(Upgrade, OldMountsFollowChangesOfMirrorsAndAreNamedBeforeFilesMove) {
  start_release_1({2, 1});
  const std::string fresh = blank_bricks(1);
  expect_refusal(admin("volume replace-brick", brick(1).address() + fresh), 1,
                 "upgrade the volume");
  for (size_t n : {0, 1}) restart_as(brick(n), "");
  expect_refusal(admin("volume rebalance"), 1, "needs level 2");
  reshape("upgrade");
  const Fd locked = open_file("a/locked", O_WRONLY | O_CREAT);
  must(flock(locked.get(), LOCK_EX));
  reshape("replace-brick", brick(0).address() + fresh);
  brick(0).stop();
  exchange_files("a", "b");
  reshape("add-brick", "--wait replica 2 --etcd " + etcd().urls() + blank_bricks(2));
  exchange_files("b", "a");
  reshape("remove-brick", fmt::format("replica 1 {} {}", brick(1).address(), brick(2).address()));
  for (size_t n : {1, 2}) brick(n).stop();
  exchange_files("a", "b");
  EXPECT_EQ(errno_of(flock(open_file("b/locked", O_RDONLY).get(), LOCK_EX | LOCK_NB)), EWOULDBLOCK);

  const std::string drain = brick(4).address() + " --wait";
  expect_refusal(admin("volume remove-brick", drain), 1, "clients of release 1");
  reshape("remove-brick", drain + " --force");
  brick(4).stop();
  EXPECT_EQ(errno_from([] { read_at(open_file("a/large", O_RDONLY | O_DIRECT), 0, 4 * kMiB); }),
            EIO);
  must(unlink("a/large"));
  EXPECT_THAT(old_admin("volume status").out, HasSubstr(brick(3).address()));
  runner_ = kOld;
  add_mount("c");
  exchange_files("a", "c");
}

/// The shape, and whether the disks lose power too.
class KilledVolume : public Upgrade, public testing::WithParamInterface<std::tuple<Shape, bool>> {};

// Each line of `done` names a file that was whole, and synced, before the line was written.
constexpr const char* kBusyWork = R"(
  for ((n = $1; ; n += 2)); do
    seq $n $((n + 1 + n % 3 * 300000)) >$2/new$n; sync $2/new$n; mv $2/new$n $2/$n; sync $2
    echo $n >>done
    seq 400000 >$2/scratch$1; truncate -s 1500000 $2/scratch$1; exec 3<$2/scratch$1; rm $2/scratch$1
  done)";
constexpr const char* kCheckWork =
    "while read -r n; do seq $n $((n + 1 + n % 3 * 300000)) | cmp - c/$n; done <done";

TEST_P(KilledVolume, OfRelease1OpensWholeAndCanBeUpgraded) {
  const auto [shape, loses_power] = GetParam();
  for (size_t n = 0; n < shape.groups * shape.copies; ++n) add_disk(brick_name(n), {.size = "1G"});
  start_release_1(shape);
  write_file("done", "");
  Process first(fmt::format("set 0 a; {}", kBusyWork), "out", "out");
  Process second(fmt::format("set 1 b; {}", kBusyWork), "out", "out");
  ASSERT_TRUE(eventually([] { return std::ranges::count(read_file("done"), '\n') >= 8; }))
      << read_file("out");
  for (size_t n = 0; n < brick_count(); ++n) brick(n).crash();
  for (Mount* mount : {&a(), &b()}) mount->crash();
  for (Process* worker : {&first, &second}) ASSERT_NE(worker->wait(), std::nullopt);

  write_file("boot_id", "another boot");  // Release 1 knows of a power cut by nothing else.
  if (loses_power) mount_local("--bind boot_id", "/proc/sys/kernel/random/boot_id");
  for (size_t n = 0; n < brick_count(); ++n) {
    if (loses_power) cut_power(brick(n));
    brick(n).runner.clear();
    brick(n).start();
  }
  await_healing();
  add_mount("c");
  sh(kCheckWork);
  ASSERT_EQ(admin("volume upgrade").status, 0);
  sh("cat c/* >/dev/null; for file in c/new*; do seq 500000 >>$file; done");
  sh(kCheckWork);
  EXPECT_EQ(admin("fsck", "--repair").status, 0);
  expect_clean_fsck();
}

INSTANTIATE_TEST_SUITE_P(Shapes, KilledVolume,
                         testing::Combine(testing::Values(Shape{1, 1}, Shape{3, 1}, Shape{2, 2}),
                                          testing::Bool()),
                         [](const auto& one) {
                           const Shape shape = std::get<0>(one.param);
                           return fmt::format("{}x{}_{}", shape.groups, shape.copies,
                                              std::get<1>(one.param) ? "PowerCut" : "Kill");
                         });

}  // namespace
}  // namespace rdmafs::test
