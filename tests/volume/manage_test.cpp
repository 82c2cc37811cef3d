// rdmafs volume, fsck and rescue.

#include <sys/statvfs.h>

#include "fs/store/format/member_record.h"
#include "net/rpc/codec.h"
#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Manage : public VolumeTest {
 protected:
  static Outcome create(const std::string& words) {
    return run("rdmafs volume create --key-file key " + words);
  }
};

TEST_F(Manage, InfoAndStatusDescribeTheVolume) {
  create_volume({3, 1});
  brick(2).stop();
  EXPECT_EQ(status(".bricks[0] | [.address, .group, .online, .role, .in_sync]"),
            fmt::format(R"(["{}",0,true,"primary",true])", brick().address()));
  EXPECT_EQ(status("[.healthy, .bricks[2].online, .bricks[2].group]"), "[false,false,2]");
  EXPECT_THAT(admin("volume status").out, HasSubstr(brick(2).address() + ": cannot reach"));
  EXPECT_THAT(admin("volume info").out, HasSubstr("striped over 3 bricks"));
  EXPECT_EQ(sh(admin_command("volume info", "--json | jq -c '[.volume, .replica, .groups]'")),
            R"(["vol",1,3])");
  for (const char* command :
       {"volume", "volume create", "volume info", "volume status", "volume set", "volume reset",
        "volume add-brick", "volume remove-brick", "volume rebalance", "volume cancel",
        "volume replace-brick", "volume heal", "volume promote", "fsck", "rescue"}) {
    EXPECT_EQ(run(fmt::format("rdmafs {} --help", command)).status, 0) << command;
  }
}

TEST_F(Manage, WhatWouldHarmDataIsRefusedAndChangesNothing) {
  const std::string blank = add_brick("brick", "").address();
  const std::string taken = add_brick("taken", "--volume other").address();
  const std::string full = add_brick("full", "").address();
  write_file("full/file", "precious");
  expect_refusal(create(fmt::format("vol {} {}", blank, taken)), 1,
                 "belongs to the volume 'other'");
  expect_refusal(create(fmt::format("vol {} {}", blank, full)), 1, "holds files");
  expect_refusal(create(fmt::format("vol {} 127.1", blank)), 1, "named twice");
  expect_refusal(create(fmt::format("vol {} 127.0.0.1:1", blank)), 1, "cannot reach a brick");
  expect_refusal(create(fmt::format("vol replica 2 {} {}", full, blank)), 1, "needs etcd");
  expect_refusal(create(fmt::format("vol replica 2 {} --etcd 127.0.0.1:1", blank)), 1,
                 "groups of 2");
  expect_refusal(create("vol replica 4 host"), 2, "give 1, 2 or 3");
  expect_refusal(create("vol host:/srv/brick"), 2, "names a directory");
  expect_refusal(run("mkdir m; rdmafs " + volume() + " m --key-file key"), 1,
                 "rdmafs volume create");

  ASSERT_EQ(create("vol transport tcp " + blank).status, 0);
  expect_refusal(admin("volume add-brick", taken), 1, "belongs to the volume 'other'");
  expect_refusal(admin("volume add-brick", full), 1, "holds files");
  expect_refusal(admin("volume set", "transprot tcp"), 2, "did you mean transport");
  expect_refusal(admin("volume set", "key-file x"), 2, "not the volume's");
  expect_refusal(admin("volume set", "compression gzip"), 2, "off, zstd or auto");
  EXPECT_EQ(status(".bricks | length"), "1");
}

TEST_F(Manage, AnInterruptedCommandCanBeRunAgain) {
  const auto forget = [](Brick& brick) {
    brick.stop();
    sh("rm " + brick.name() + "/.rdmafs/volume.toml");
    brick.start();
  };
  create_volume({2, 1});
  forget(brick());
  const std::string both = brick().address() + " " + brick(1).address();
  EXPECT_EQ(create("vol transport tcp " + both).status, 0);
  EXPECT_EQ(sh(admin_command("volume info", "--json | jq -r .transport")), "tcp");
  Brick& third = add_brick("brick2", "");
  EXPECT_EQ(admin("volume add-brick", third.address()).status, 0);
  forget(third);
  EXPECT_EQ(admin("volume add-brick", third.address()).status, 0);
  EXPECT_EQ(status("[.healthy, (.bricks | length)]"), "[true,3]");
}

TEST_F(Manage, ReplacingAgainTellsAnOldBrickThatMissedIt) {
  create_volume({1, 2});
  brick(1).stop();
  const std::string both = brick(1).address() + " " + add_brick("fresh", "").address();
  sh(admin_command("volume replace-brick", both));
  brick(1).start();
  sh(admin_command("volume replace-brick", both));
  EXPECT_THAT(brick(1).log(), HasSubstr("has been replaced"));
}

TEST_F(Manage, SettingsReachMountsAndBricksThatWereAway) {
  start({2, 1});
  const Mount& own = add_mount("c", "transport=rdma");
  const auto wants_rdma = [](const Mount& mount) {
    return mount.status("[.bricks[].fallback_reason] | all") == "true";
  };
  ASSERT_TRUE(wants_rdma(a()));
  ASSERT_EQ(admin("volume set", "config.transport tcp").status, 0);
  EXPECT_TRUE(
      eventually([&] { return a().status("[.bricks[].fallback_reason] | any") == "false"; }));
  EXPECT_TRUE(wants_rdma(own));

  brick(1).stop();
  sh(admin_command("volume reset", "transport") + " & " +
     admin_command("volume set", "negative-timeout 100") + " & " +
     admin_command("volume set", "compression off") + "; wait");
  brick(1).start();
  EXPECT_TRUE(eventually([&] { return wants_rdma(a()); }));
  EXPECT_TRUE(eventually([] { return run("cmp brick{,1}/.rdmafs/volume.toml").status == 0; }));
  EXPECT_EQ(sh(admin_command("volume info", "--json | jq -c .options")),
            R"({"compression":"off","negative-timeout":"100"})");
  EXPECT_FALSE(exists("a/new"));
  write_file("brick/new", "");
  EXPECT_FALSE(exists("a/new"));
}

TEST_F(Manage, AOneBrickVolumeGrowsWhileItIsInUse) {
  const std::string bytes = random_bytes(6 * kMiB);
  sh("mkdir brick");
  write_file("brick/old", bytes);
  start({1, 1});
  const Fd open = open_file("a/open", O_RDWR | O_CREAT);
  write_all(open, "begun before");
  Process busy("until [ -e stop ]; do head -c 3M brick/old >b/busy; cmp -n 3M b/busy a/old; done",
               "out", "out");

  ASSERT_EQ(admin("volume add-brick", add_brick("brick1", "").address()).status, 0);
  write_at(open, 0, bytes);
  EXPECT_EQ(digest(read_at(open, 0, 7 * kMiB)), digest(bytes));
  EXPECT_TRUE(exists(object_of("a/open", brick(1))));
  sh("cat a/open >>a/old; touch stop");
  EXPECT_EQ(digest(read_file("brick/old")), digest(bytes + bytes))
      << "a file that was long stays whole";
  EXPECT_EQ(busy.wait(), 0) << read_file("out");
  brick().restart();
  EXPECT_EQ(digest(read_file("b/open")), digest(bytes));
}

TEST_F(Manage, DfShowsTheTotalAndNewFilesGoWhereThereIsRoom) {
  mount_local("-t tmpfs -o size=256m,mode=755 tmpfs", "brick");
  mount_local("-t tmpfs -o size=256m,mode=755 tmpfs", "brick1");
  mount_local("-t tmpfs -o size=2m,mode=755 tmpfs", "brick2");
  start({3, 1});
  struct statvfs space{};
  must(statvfs("a", &space));
  EXPECT_EQ(space.f_blocks * space.f_frsize, 514 * kMiB);
  run("cat /dev/zero >brick2/.rdmafs/filler");
  must(statvfs("a", &space));
  for (int n = 0; n < 10; ++n) write_file(fmt::format("a/{}", n), random_bytes(5 * kMiB));
  EXPECT_EQ(sh("find brick1/.rdmafs/objects -type f | wc -l"), "10");
  sh("rm brick2/.rdmafs/filler");
}

TEST_F(Manage, AnyBrickOrABackupServerLeadsToTheVolume) {
  create_volume({3, 1});
  write_file("brick/file", "found");
  brick(1).stop();
  const Mount by_third("a", brick(2).address() + ":/vol", "");
  const Mount by_backup("b", brick(1).address() + ":/vol",
                        "backup-volfile-servers=127.0.0.1:1:" + brick(2).address());
  EXPECT_EQ(read_file("a/file") + read_file("b/file"), "foundfound");
  EXPECT_EQ(by_backup.status("[.bricks[].transport] | join(\" \")"), "tcp down tcp");
}

TEST_F(Manage, ABrickMovesOrIsGivenUp) {
  start({2, 1});
  const std::string bytes = random_bytes(5 * kMiB);
  write_file("a/file", bytes);
  const std::string blank = add_brick("blank", "").address();

  sh("rsync -aHAX --sparse brick1/ moved/");
  Brick& moved = add_brick("moved", "");
  expect_refusal(admin("volume replace-brick", brick(1).address() + " " + moved.address()), 1,
                 "still runs");
  brick(1).stop();
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(
        admin("volume replace-brick", brick(1).address() + " " + moved.address() + " commit force")
            .status,
        0);
  }
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes));

  moved.stop();
  expect_refusal(admin("volume replace-brick", moved.address() + " " + blank), 1, "--force");
  EXPECT_EQ(admin("volume replace-brick", moved.address() + " " + blank + " --force").status, 0);
  EXPECT_THAT(admin("fsck").out, HasSubstr("/file: has lost data"));
  write_file("a/file", bytes);
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes));
  brick().stop();
  expect_refusal(run("rdmafs rescue brick moved --to out"), 1, "was replaced");
  brick().start();
}

using Fsck = Manage;

TEST_F(Fsck, FindsAndMendsADamagedIndexAndUnclaimedObjects) {
  start({3, 1});
  brick().stop();
  sh("cp brick/.rdmafs/index old-index");
  brick().start();
  const std::string bytes = random_bytes(5 * kMiB);
  sh("mkdir a/d");
  for (const char* name : {"a/d/kept", "a/d/damaged", "a/gone"}) write_file(name, bytes);
  EXPECT_EQ(admin("fsck").status, 0);
  const std::string lost = object_of("a/d/damaged", brick(2));
  brick().stop();
  sh("cp old-index brick/.rdmafs/index; rm brick/gone " + lost);
  brick().start();

  const Outcome found = admin("fsck");
  EXPECT_EQ(found.status, 1);
  EXPECT_THAT(found.out, HasSubstr("/d: missing from the index"));
  EXPECT_THAT(found.err, HasSubstr("so far"));
  EXPECT_EQ(count_objects(), 8U);
  const Outcome mended = admin("fsck", "--repair");
  EXPECT_EQ(mended.status, 1);
  EXPECT_THAT(mended.out, HasSubstr("/d/damaged: has lost data"));
  EXPECT_EQ(sh("ls brick*/.rdmafs/quarantine/* | wc -l"), "3");
  EXPECT_EQ(digest(read_file("b/d/kept")), digest(bytes));
  sh("rm b/d/damaged");
  EXPECT_EQ(admin("fsck").status, 0);
}

TEST_F(Fsck, FindsNothingInAVolumeThatIsBusy) {
  start({3, 1});
  Process busy(
      "until [ -e stop ]; do mkdir -p a/d; head -c 3M /dev/zero >a/d/f; mv a/d a/e; rm -r a/e; "
      "done",
      "out", "out");
  for (int n = 0; n < 20; ++n) {
    const Outcome checked = admin("fsck", "--repair");
    ASSERT_THAT(checked.out, HasSubstr(" 0 faults mended, 0 left"));
  }
  write_file("stop", "");
  EXPECT_EQ(busy.wait(), 0) << read_file("out");

  write_file("a/removed", random_bytes(4 * kMiB));
  brick(2).stop();
  sh("rm a/removed");
  brick(2).start();
  EXPECT_THAT(admin("fsck", "--repair").out, HasSubstr(" 0 faults mended, 0 left"));
}

using Rescue = Manage;

TEST_F(Rescue, RebuildsPlainFilesAndMarksThoseThatAreNotWhole) {
  start({3, 1});
  sh("mkdir -p model/d; cd model; ln -s d link; mkfifo fifo; echo small >d/small; "
     "truncate -s 1G sparse");
  write_file("model/d/large", random_bytes(7 * kMiB + 3));
  sh("cd model; echo end >>sparse; ln d/large twin; chown 7:8 twin; setfattr -n user.x -v 1 twin; "
     "cp -a . ../a");
  expect_refusal(run("rdmafs rescue brick brick1 brick2 --to out"), 1, "already serving");
  a().unmount();
  b().unmount();
  for (size_t n = 0; n < 3; ++n) brick(n).stop();

  const Outcome rescued = run("rdmafs rescue brick2 brick brick1 --to out");
  EXPECT_EQ(rescued.status, 0) << rescued.out << rescued.err;
  EXPECT_THAT(rescued.err, HasSubstr("so far"));
  EXPECT_EQ(sh("rsync -aHXni --delete model/ out/; cmp {model,out}/twin; "
               "cmp -i 1000M {model,out}/sparse"),
            "");
  EXPECT_LT(stat_of("out/sparse").st_blocks, 1000);
  expect_refusal(run("rdmafs rescue brick --to out"), 1, "not empty");
  expect_refusal(run("rdmafs rescue brick1 --to other"), 1, "group 0");

  const Outcome partly = run("rdmafs rescue brick brick1 --to partly");
  EXPECT_EQ(partly.status, 1);
  EXPECT_THAT(partly.out, HasSubstr("d/large: it has a part in group 2"));
  EXPECT_THAT(list_names("partly/d"), testing::ElementsAre("large.partial", "small"));
}

TEST_F(Rescue, AndFsckKeepAFilesNamePlainText) {
  start({2, 1});
  write_file("a/plain", random_bytes(3 * kMiB));
  sh("rm " + object_of("a/plain", brick(1)));
  must(rename("a/plain", "a/é\n\x1b[2J\x9b"));
  const auto escaped = HasSubstr(R"(é\x0a\x1b[2J\x9b: )");
  EXPECT_THAT(admin("fsck").out, escaped);
  a().unmount();
  b().unmount();
  for (size_t n = 0; n < 2; ++n) brick(n).stop();
  EXPECT_THAT(run("rdmafs rescue brick brick1 --to out").out, escaped);
}

TEST_F(Rescue, PassesOverACopyThatWasStillBeingFilled) {
  start({1, 2});
  const std::string bytes = random_bytes(24 * kMiB);
  write_file("a/file", bytes);
  a().unmount();
  b().unmount();
  brick(1).stop();
  // The file does not fit, so the filling never ends.
  mount_local("-t tmpfs -o size=16m,mode=755 tmpfs", "fresh");
  Brick& fresh = add_brick("fresh", "");
  sh(admin_command("volume replace-brick", brick(1).address() + " " + fresh.address()));
  ASSERT_TRUE(eventually([] {
    struct statvfs space{};
    must(statvfs("fresh", &space));
    return space.f_bfree < space.f_blocks / 2;
  }));
  fresh.crash();
  brick().stop();

  sh("rdmafs rescue fresh brick --to out");
  EXPECT_EQ(digest(read_file("out/file")), digest(bytes));
}

TEST_F(Rescue, PassesOverACopyThatWasInTouchButOutOfSync) {
  mount_local("-t tmpfs -o size=16m,mode=755 tmpfs", "brick1");
  start({1, 2});
  const std::string bytes = random_bytes(24 * kMiB);
  write_file("a/file", bytes);
  a().unmount();
  b().unmount();
  // Bricks store what they learn of the view in the background.
  EXPECT_TRUE(eventually([] {
    const auto record_of = [](const std::string& brick) {
      return decode<fs::MemberRecord>(read_file(brick + "/.rdmafs/member").substr(16)).value();
    };
    return record_of("brick1").in_sync_at < record_of("brick1").epoch &&
           record_of("brick1").epoch <= record_of("brick").in_sync_at;
  }));
  brick(1).crash();
  brick().stop();

  sh("rdmafs rescue brick1 brick --to out");
  EXPECT_EQ(digest(read_file("out/file")), digest(bytes));
  EXPECT_THAT(run("rdmafs rescue brick1 --to stale").out, HasSubstr("out of sync"));
}

}  // namespace
}  // namespace rdmafs::test
