// What clients notice when a group loses its primary, or etcd. The answer should be: a pause.

#include <dirent.h>
#include <sys/file.h>

#include "net/link/link.h"
#include "tests/volume/load.h"
#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;
using Failover = ReplicaTest;

TEST_F(Failover, OpenFilesLocksInodesAndListingsSurvive) {
  start({1, 3});
  make_files("a/d", 3000);
  const ino_t inode = stat_of("a/d/7").st_ino;
  const Fd locked = open_file("a/locked", O_RDWR | O_CREAT);
  must(flock(locked.get(), LOCK_EX));
  const Fd unlinked = open_file("a/unlinked", O_RDWR | O_CREAT);
  write_all(unlinked, "unsynced");
  sh("ls -l a; rm b/unlinked");
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir("b/d"), closedir);
  std::multiset<std::string> seen{readdir(listing.get())->d_name};

  primary().crash();
  while (const dirent* entry = readdir(listing.get())) seen.insert(entry->d_name);
  EXPECT_EQ(seen.size(), 3002U);
  EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 3002U);
  EXPECT_EQ(stat_of("b/d/7").st_ino, inode);
  write_all(unlinked, " and more");
  must(fsync(unlinked.get()));
  EXPECT_EQ(read_at(unlinked, 0, 100), "unsynced and more");
  EXPECT_EQ(errno_of(flock(open_file("b/locked", O_RDWR).get(), LOCK_EX | LOCK_NB)), EAGAIN);
  write_all(locked, "still mine");
  must(fsync(locked.get()));
}

TEST_F(Failover, EveryChangeRunsOnceThroughKills) {
  start({1, 3});
  Load load;
  for (size_t round = 0; round < sized(2, 3, 50); ++round) {
    load.await_progress();
    Brick& victim = primary();
    victim.crash();
    load.await_progress();
    victim.start();
    await_healing();
  }
  load.stop_and_verify();
  expect_equal_copies();
}

TEST_F(Failover, ARollingRestartWaitsForNoLease) {
  start({1, 3});
  Load load;
  for (const size_t n : {0, 1, 2}) {
    load.await_progress();
    const bool was_primary = &primary() == &brick(n);
    brick(n).stop();
    EXPECT_THAT(sh("cat brick*.log"), HasSubstr(was_primary ? "handing over" : "it is stopping"));
    load.await_progress();
    brick(n).start();
    await_healing();
  }
  load.stop_and_verify();
  EXPECT_THAT(sh("cat brick*.log"), testing::Not(HasSubstr("does not answer")));
  expect_equal_copies();
}

TEST_F(Failover, APrimaryThatWakesUpServesNothingStale) {
  start({1, 3});
  write_file("a/file", "old");
  Brick& sleeper = primary();
  sleeper.process().freeze();
  // This request waits in the sleeper's socket, and its client hears of no other primary.
  Process reader([] { return read_file("b/file") == "new" ? 0 : 1; });
  EXPECT_EQ(reader.wait(kAWhile), std::nullopt);
  b().process().freeze();
  write_file("a/file", "new");
  for (const size_t n : {0, 1, 2}) {
    if (&brick(n) != &sleeper) brick(n).process().freeze();
  }
  etcd().stop();
  sleeper.process().signal(SIGCONT);
  b().process().signal(SIGCONT);
  EXPECT_NE(reader.wait(2 * kAWhile), 1);

  for (const size_t n : {0, 1, 2}) brick(n).process().signal(SIGCONT);
  etcd().start();
  EXPECT_EQ(reader.wait(), 0);
  expect_equal_copies();
}

TEST_F(Failover, OneCopyOfThreeServesReadsAndHoldsWritesBack) {
  start({1, 3});
  write_file("a/file", "kept");
  backup().stop();
  write_file("a/second", "with two");
  Brick& last = backup();
  last.stop();
  Process writer([] { return errno_from([] { write_file("a/third", "waited"); }); });
  add_mount("c");
  EXPECT_EQ(read_file("c/second"), "with two");
  EXPECT_EQ(writer.wait(kAWhile), std::nullopt);
  EXPECT_THAT(admin("volume status").out, HasSubstr("too few copies"));
  last.start();
  EXPECT_EQ(writer.wait(), 0);
}

TEST_F(Failover, WritesThatWaitLeaveTheirMountAbleToRead) {
  start({1, 3});
  sh("echo kept >b/file; touch a/log a/scattered");
  const auto has_open = [&](size_t requests) {
    return std::stoul(a().status("[.bricks[].open_requests] | add")) >= requests;
  };
  backup().stop();
  Brick& last = backup();
  last.crash();  // So the primary applies changes before it knows that it is alone.
  Process appender("echo once >>a/log", "out", "out");
  ASSERT_TRUE(eventually([] { return read_file("brick/log") == "once\n"; }));
  Process writer([] {
    return errno_from([] {
      const Fd file = open_file("a/scattered", O_WRONLY);
      for (size_t n = 0; n < 100; ++n) write_at(file, n * 8 * kKiB, "x");
      must(fsync(file.get()));
    });
  });
  ASSERT_TRUE(eventually([&] { return has_open(kMaxSlots); }));
  EXPECT_EQ(sh("timeout -s KILL 20 cat a/file"), "kept");
  EXPECT_EQ(appender.wait(kAWhile), std::nullopt);
  last.start();
  EXPECT_EQ(appender.wait(), 0);
  EXPECT_EQ(writer.wait(), 0);
  EXPECT_EQ(sh("cat b/log; tr -cd x <b/scattered | wc -c"), "once\n100");
}

TEST_F(Failover, ASlowTruncationIsNoStall) {
  add_disk("brick");
  start({1, 2});
  write_file("a/file", "to be cut");
  await_empty_dirty_logs();
  sh("fsfreeze -f brick; (sleep 7; fsfreeze -u brick) & truncate -s 2 a/file; wait");
  EXPECT_THAT(brick().log(), testing::Not(HasSubstr("stalled")));
  EXPECT_EQ(read_file("brick1/file"), "to");
}

TEST_F(Failover, StripedPairsLoseOneBrickEach) {
  start({2, 2});
  const std::string bytes = random_bytes(9 * kMiB);
  write_file("a/before", bytes);
  write_file("a/removed", bytes);
  const std::array victims{&primary(0), &primary(1)};
  const Fd file = open_file("a/during", O_WRONLY | O_CREAT);
  write_all(file, bytes);
  for (Brick* victim : victims) victim->crash();
  write_all(file, bytes);
  must(fsync(file.get()));
  sh("rm a/removed; truncate -s 3M a/before");
  for (Brick* victim : victims) victim->start();
  await_healing();
  primary(0).stop();
  primary(1).stop();
  EXPECT_EQ(digest(read_file("b/during")), digest(bytes + bytes));
  EXPECT_EQ(digest(read_file("b/before")), digest(bytes.substr(0, 3 * kMiB)));
  for (size_t n = 0; n < 4; ++n) {
    if (!brick(n).is_started()) brick(n).start();
  }
  expect_equal_copies();
  EXPECT_TRUE(eventually([] { return count_objects() == 2 * 4; }));
}

TEST_F(Failover, ACopyThatLostPowerYieldsAndOneOfAllWins) {
  for (const char* name : {"brick", "brick1"}) add_disk(name);
  start({1, 2});
  write_file("a/file", "acknowledged");
  Brick& intact = primary();
  Brick& damaged = backup();
  intact.process().freeze();
  cut_power(damaged);
  ASSERT_NE(run("cat " + damaged.name() + "/file").out, "acknowledged");
  damaged.start();
  EXPECT_TRUE(eventually([&] {
    return damaged.log().find("cannot show that it has everything") != std::string::npos;
  }));
  intact.process().signal(SIGCONT);
  expect_equal_copies();
  EXPECT_EQ(read_file(damaged.name() + "/file"), "acknowledged");

  const Fd unsynced = open_file("a/unsynced", O_WRONLY | O_CREAT | O_APPEND);
  sh("sync a/unsynced a");
  write_all(unsynced, "lost");
  for (const size_t n : {0, 1}) brick(n).crash();
  for (const size_t n : {0, 1}) cut_power(brick(n));
  for (const size_t n : {0, 1}) brick(n).start();
  EXPECT_EQ(errno_of(fsync(unsynced.get())), EIO);
  expect_equal_copies();
}

TEST_F(Failover, AStaleCopyServesOnlyWhenItIsPromoted) {
  start({1, 2});
  write_file("a/old", "on both");
  Brick& stale = backup();
  Brick& lost = primary();
  stale.stop();
  write_file("a/new", "on one");
  EXPECT_THAT(admin("volume promote", stale.address() + " --force").err, HasSubstr("is served by"));
  lost.crash();
  stale.start();
  await_trouble("out of date");
  EXPECT_THAT(admin("volume promote", stale.address()).err, HasSubstr("--force"));
  EXPECT_EQ(status("[.bricks[].role] | index(\"primary\")"), "null");

  const Outcome promoted = admin("volume promote", stale.address() + " --force");
  ASSERT_EQ(promoted.status, 0) << promoted.err;
  EXPECT_THAT(list_names("b"), testing::ElementsAre("old"));
  lost.start();
  expect_equal_copies();
  EXPECT_FALSE(exists(lost.name() + "/new"));
}

TEST_F(Failover, ACopyThatIsPromotedInMidHealKeepsNoSpareLinks) {
  start({1, 2});
  write_file("a/file", "on both");
  Brick& stale = backup();
  Brick& lost = primary();
  stale.stop();
  write_file("a/new", "on one");
  lost.crash();
  sh(fmt::format("cd {}; mkdir -p .rdmafs/limbo/1; ln file .rdmafs/limbo/1; touch .rdmafs/limbo/2",
                 stale.name()));
  stale.start();
  ASSERT_TRUE(eventually(
      [&] { return admin("volume promote", stale.address() + " --force").status == 0; }));
  EXPECT_EQ(stat_of("b/file").st_nlink, 1U);
  EXPECT_TRUE(exists(stale.name() + "/.rdmafs/limbo/2"));
}

using Membership = ReplicaTest;

TEST_F(Membership, WithoutEtcdAHealthyVolumeServesAndMounts) {
  start({1, 3});
  etcd().stop();
  await_trouble("etcd");
  add_mount("c");
  Brick& napper = backup();
  napper.process().freeze();
  std::this_thread::sleep_for(3s);
  napper.process().signal(SIGCONT);
  write_file("c/file", "written");
  EXPECT_EQ(read_file("a/file"), "written");
}

TEST_F(Membership, ThePrimaryWritesWhatEtcdHasLost) {
  start({1, 3});
  etcd().wipe();
  etcd().start();
  EXPECT_TRUE(eventually([&] { return !etcd().ctl("get --prefix rdmafs/").out.empty(); }));
  primary().crash();
  write_file("a/file", "after a failover");
}

TEST_F(Membership, AGroupThatStoppedAndLostItsRecordNeedsPromoting) {
  start({1, 2});
  write_file("a/file", "kept");
  for (const size_t n : {0, 1}) brick(n).crash();
  etcd().wipe();
  etcd().start();
  for (const size_t n : {0, 1}) brick(n).start();
  await_trouble("volume promote");
  ASSERT_EQ(admin("volume promote", brick(1).address() + " --force").status, 0);
  EXPECT_EQ(read_file("b/file"), "kept");
  expect_equal_copies();
}

TEST_F(Membership, AnyOfSeveralEndpointsWillDoOverTls) {
  Etcd& secure = start_etcd({.places = std::vector<EtcdPlace>(3), .tls = true});
  start({1, 2}, fmt::format("-o etcd.ca-file={},etcd.cert-file={},etcd.key-file={}",
                            secure.ca_file(), secure.cert_file(), secure.key_file()));
  secure.member(0).crash();
  primary().crash();
  write_file("a/file", "after a failover");
}

TEST_F(Membership, EtcdMayAskForAPasswordAndChangeIt) {
  const auto as_root = [this](const std::string& arguments) {
    ASSERT_EQ(etcd().ctl("--user root:top " + arguments).status, 0) << arguments;
  };
  for (const char* step : {"user add root:top", "user add lab:ses:ame", "role add lab",
                           "role grant-permission lab --prefix readwrite rdmafs/",
                           "user grant-role lab lab", "auth enable"})
    ASSERT_EQ(etcd().ctl(step).status, 0) << step;
  write_file("login", "\xef\xbb\xbflab:ses:ame\r\n");
  start({1, 2}, "-o etcd.credentials-file=login");

  as_root("user passwd lab --interactive=false <<<second");
  backup().crash();
  await_trouble("the login from login fails");
  write_file("login", "lab:second");
  for (const size_t n : {0, 1}) {
    if (!brick(n).is_started()) brick(n).start();
  }
  await_healing();
  primary().crash();
  write_file("a/file", "after a failover");
  EXPECT_EQ(sh("cat *.log | grep -c 'ses:ame\\|second\\b' || true"), "0");
}

TEST_F(Membership, APasswordInAUrlIsRefusedAndOneThatIsStoredIsNotShown) {
  start({1, 2});
  const std::string url = std::string(etcd().urls()).insert(std::strlen("http://"), "lab:sesame@");
  const Outcome refused = admin("volume set", "etcd " + url);
  EXPECT_THAT(refused.err, HasSubstr("etcd.credentials-file"));
  for (const size_t n : {0, 1}) brick(n).stop();
  sh("sed -i 's,http://,&lab:sesame@,' brick*/.rdmafs/volume.toml");
  etcd().stop();
  for (const size_t n : {0, 1}) brick(n).start();
  await_trouble("http://***@");
  EXPECT_THAT(refused.err + admin("volume info").out + admin("volume info", "--json").out +
                  admin("volume status").out + brick(0).log() + brick(1).log(),
              testing::Not(HasSubstr("sesame")));
}

TEST_F(Membership, AWrongUrlIsNamedAndCanBeCorrected) {
  const std::string create =
      fmt::format("rdmafs volume create vol replica 2 {} {} --key-file key --etcd ",
                  add_brick("brick", "").address(), add_brick("brick1", "").address());
  const Outcome wrong = run(create + "http://127.0.0.1:1");
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.err, HasSubstr("http://127.0.0.1:1"));
  sh(create + etcd().urls());
  EXPECT_EQ(status(".healthy"), "true");
}

}  // namespace
}  // namespace rdmafs::test
