// Subvolumes whose home is not group 0, and the junctions that lead to them.

#include <sys/file.h>

#include <thread>

#include "tests/volume/subvolume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Homes : public SubvolumeTest {
 protected:
  /// Where a brick keeps the subvolume at this path of the volume.
  static std::string root_of(const std::string& path, const Brick& home) {
    return fmt::format("{}/{}", home.name(), stat_of("a" + path).st_ino);
  }
};

TEST_F(Homes, NamesAndSmallFilesLieInTheHomeAndLargeFilesAreStriped) {
  start({3, 1});
  sh("mkdir a/all; chown :7 a/all; chmod 2750 a/all; setfacl -d -m u:5:rwx a/all; mkdir "
     "a/all/plain");
  EXPECT_EQ(sh("ls b/all"), "plain");
  create("/all/home", "--group 2 --size 8M");
  EXPECT_EQ(sh("getfacl b/all/home | sed 1d"), sh("getfacl b/all/plain | sed 1d"));
  const std::string large = random_bytes(5 * kMiB);
  write_file("a/all/home/large", large);
  sh("cd a/all/home; mkdir d; echo text >d/small; chown 5 .");

  const std::string root = root_of("/all/home", brick(2));
  EXPECT_EQ(read_file(root + "/d/small"), "text\n");
  EXPECT_EQ(sh("ls -A brick/all/home"), "");
  EXPECT_EQ(count_objects(), 3);
  EXPECT_EQ(digest(read_file("b/all/home/large")), digest(large));
  EXPECT_TRUE(eventually([] { return sh("find b/all -name home -printf '%U %n'") == "5 3"; }));
  EXPECT_EQ(listed(".[0] | [.path, .group]"), R"(["/all/home",2])");
  expect_counts_of(root);
  EXPECT_EQ(errno_of_writing("b/all/home/more", 4 * kMiB), EDQUOT);
  EXPECT_EQ(sh("df --output=size b/all/home | tail -1 | xargs"), "8192");

  sh("rm a/all/home/large a/all/home/more");
  EXPECT_TRUE(eventually([] { return count_objects() == 0; }));
  expect_equal_copies();
}

TEST_F(Homes, ANewOneGoesWhereMostRoomIsAndEqualGroupsTakeTurns) {
  for (const auto& [name, size] : {std::pair("brick", 64), {"brick1", 16}, {"brick2", 64}})
    mount_local(fmt::format("-t tmpfs -o size={}m,mode=755 tmpfs", size), name);
  start({3, 1});
  for (const char* path : {"/1", "/2", "/3"}) create(path);
  write_file("brick2/filler", std::string(10 * kMiB, 'x'));
  for (const char* path : {"/4", "/5"}) create(path);
  EXPECT_EQ(listed("map(.group)"), "[2,0,2,0,0]");
}

TEST_F(Homes, AJunctionCanBeRenamedButNotCrossedReplacedOrNested) {
  start({2, 1});
  sh("mkdir a/all a/empty; echo text >a/file");
  create("/one", "--group 1");
  create("/two", "--group 1");
  sh("cp a/file a/one/file; chmod 700 a/one");
  for (const auto& [from, to] : {std::pair("a/file", "a/one/new"), std::pair("a/one/file", "a/new"),
                                 std::pair("a/one/file", "a/two/new")}) {
    EXPECT_EQ(errno_of(rename(from, to)), EXDEV) << from << " to " << to;
    EXPECT_EQ(errno_of(link(from, to)), EXDEV) << from << " to " << to;
  }
  EXPECT_EQ(errno_of(rename("a/empty", "a/one")), EBUSY);
  EXPECT_EQ(errno_of(rmdir("a/two")), EBUSY);
  EXPECT_THAT(a().log(), HasSubstr("use `rdmafs subvolume remove`"));
  must(rename("a/one", "a/all/first"));
  EXPECT_EQ(sh("stat -c %a a/all/first; cat b/all/first/file"), "700\ntext");

  create("/local", "--group 0");
  expect_refusal(command("create", "/all"), 1, "it holds the subvolume /all/first");
  expect_refusal(command("create", "/two/inner"), 1, "inside another subvolume");
  expect_refusal(command("create", "/local/inner", "--group 1"), 1, "inside another subvolume");
  expect_refusal(command("create", "/empty", "--group 1"), 1, "it exists in group 0");
  expect_refusal(command("remove", "/all/first"), 1, "it is not empty");
  sh(command("remove", "/two"));
  EXPECT_EQ(listed("map([.path, .files])"), R"([["/all/first",1],["/local",0]])");
  EXPECT_EQ(sh("ls brick1 | wc -l; ls brick | xargs"), "1\nall empty file local");
}

TEST_F(Homes, OnlyThePresentOwnerOfARootMayChangeItsMode) {
  start({2, 1});
  create("/home", "--group 1");
  const auto chmod_as = [](int user) {
    return run(fmt::format("setpriv --reuid {} perl -e 'chmod 0700, q(b/home) or die $!'", user));
  };
  sh("chown 5 a/home");
  EXPECT_EQ(chmod_as(5).err, "");
  sh("chown 6 a/home; sleep 1.1");
  EXPECT_THAT(chmod_as(5).err, HasSubstr("not permitted"));
}

TEST_F(Homes, WhileOneIsDownTheOthersWork) {
  start({3, 1});
  create("/one", "--group 1");
  create("/two", "--group 2");
  add_mount("c", "", "/vol/two");
  sh("touch a/one/file");
  brick(1).crash();
  Process waiting("echo late >a/one/late", "out", "out");
  Process entering("mkdir -p b/one/d", "out", "out");
  Process looking("stat b/one", "out", "out");
  std::this_thread::sleep_for(kAWhile);
  sh("touch a/new b/other; rm a/new b/other");
  EXPECT_EQ(sh("mkdir a/two/d; echo text >a/two/d/file; cat b/two/d/file; ls b | xargs"),
            "text\none two");
  EXPECT_EQ(listed("map([.state, .files])"), R"([["away",null],["ready",2]])");
  expect_refusal(command("create", "/new", "--group 1"), 1, "group 1 is away");
  EXPECT_TRUE(waiting.running());
  brick(1).start();
  for (Process* one : {&waiting, &entering, &looking}) EXPECT_EQ(one->wait(), 0);

  brick().crash();
  const std::string large = random_bytes(4 * kMiB);
  write_file("c/d/large", large);
  sh("sync c/d/large");
  brick().start();
  EXPECT_EQ(digest(read_file("b/two/d/large")), digest(large));
}

TEST_F(Homes, FilesStayOpenAndLockedThroughFailoversAndHeals) {
  start({2, 2});
  Brick& late = backup();
  late.stop();
  create("/home", "--group 1 --files 2");
  late.start();
  const Fd file = open_file("a/home/file", O_RDWR | O_CREAT);
  must(flock(file.get(), LOCK_EX));
  await_healing();
  for (const size_t group : {0, 1}) {
    Brick& lost = primary(group);
    lost.stop();
    write_at(file, group, "x");
    must(fsync(file.get()));
    EXPECT_EQ(run("flock -n b/home/file true").status, 1);
    EXPECT_EQ(listed("map([.path, .bytes])"), fmt::format(R"([["/home",{}]])", group + 1));
    lost.start();
    await_healing();
  }
  EXPECT_THAT(run("touch b/home/2 b/home/3").err, HasSubstr("quota exceeded"));
  expect_equal_copies();
}

TEST_F(Homes, ASecondLookAtATreeSendsNoRequest) {
  start({2, 1});
  create("/home", "--group 1");
  sh("mkdir b/home/d; touch b/home/d/{1..9}");
  const char* const look = "ls -lR a >/dev/null; sleep 2.2";
  sh(look);
  const size_t before = a().rpcs();
  sh(look);
  EXPECT_EQ(a().rpcs(), before);
  sh("touch b/home/d/new");
  EXPECT_TRUE(exists("a/home/d/new"));
}

TEST_F(Homes, FsckNamesASubvolumeThatHasLostItsJunctionAndReportsTheReverse) {
  start({2, 1});
  for (const char* path : {"/lost", "/made", "/removed"}) create(path, "--group 1");
  for (const char* path : {"a/lost/large", "a/made/large"})
    write_file(path, random_bytes(3 * kMiB));
  const ino_t first = stat_of("a/made").st_ino;
  const std::string found = fmt::format("subvolume-{}/files", stat_of("a/lost").st_ino);
  const std::string damage = fmt::format("rm -r brick/lost {} {}", root_of("/made", brick(1)),
                                         root_of("/removed", brick(1)));
  for (const size_t n : {0, 1}) brick(n).crash();
  sh(damage);
  for (const size_t n : {0, 1}) brick(n).start();

  const Outcome repaired = admin("fsck", "--repair");
  EXPECT_EQ(repaired.status, 1);
  EXPECT_THAT(repaired.out, HasSubstr("has no name; it is now /" + found));
  EXPECT_THAT(repaired.out, HasSubstr("/made: the subvolume has no directory in group 1"));
  EXPECT_EQ(read_file("b/" + found + "/large").size(), 3 * kMiB);
  EXPECT_EQ(sh("stat -c %a b/subvolume-*"), "700");
  EXPECT_THAT(repaired.out, HasSubstr("it stays, since its file may come back"));
  EXPECT_EQ(count_objects(), 4);
  EXPECT_EQ(errno_from([] { stat_of("b/made"); }), ESTALE);
  EXPECT_THAT(b().log(), HasSubstr("group 1 lacks the subvolume"));
  EXPECT_EQ(listed("map(.state)"), R"(["unfinished","unfinished","ready"])");
  create("/made");
  sh(command("remove", "/removed") + "; touch b/made/file");
  EXPECT_NE(stat_of("b/made").st_ino, first);
  EXPECT_THAT(admin("fsck", "--repair").out, HasSubstr("quarantine"));
  expect_equal_copies();
  write_file("brick/made/hidden", "");
  EXPECT_THAT(admin("fsck").out, HasSubstr("/made/hidden: lies in group 0's brick"));
}

TEST_F(Homes, TwoOldCopiesOfAnObjectDoNotOutvoteTheOneThatItsHomeVouchesFor) {
  start({2, 3});
  create("/home", "--group 1");
  write_file("a/home/large", random_bytes(3 * kMiB));
  sh("sync a/home/large");
  const auto object = [&](size_t n) { return object_of("a/home/large", brick(n)); };
  sh(fmt::format("cp -a {} old", object(0)));
  const std::string later =
      random_bytes(3 * kMiB).replace(kMiB, 5, "later").replace(2 * kMiB, 5, "later");
  write_at(open_file("a/home/large", O_WRONLY | O_SYNC), 0, later);
  await_empty_dirty_logs();
  const std::string right = digest(read_file(object(2)));
  for (const size_t n : {0, 1}) sh("cp -a old " + object(n));
  EXPECT_EQ(admin("fsck", "--repair").status, 0);
  for (const size_t n : {0, 1, 2}) EXPECT_EQ(digest(read_file(object(n))), right);
}

TEST_F(Homes, AFileCopiedFromAnotherGroupsBrickGetsAnIdOfItsOwn) {
  start({2, 1});
  create("/home", "--group 1");
  sh("mkdir a/home/d; echo inside >a/home/d/file; echo outside >a/file");
  const std::string root = root_of("/home", brick(1));
  sh(fmt::format("cp -a {0} brick/copy; cp -a brick/file {0}", root));
  sh("echo again | tee -a b/copy/d/file b/home/file");
  EXPECT_EQ(sh("cat brick/file " + root + "/d/file"), "outside\ninside");
  EXPECT_EQ(sh("cat brick/copy/d/file " + root + "/file | xargs"), "inside again outside again");
}

TEST_F(Homes, ABlankBrickInALostHomesPlaceUsesNoIdAgain) {
  start({2, 1});
  create("/old", "--group 1");
  const ino_t old = stat_of("a/old").st_ino;
  brick(1).stop();
  const std::string bricks = brick(1).address() + " " + add_brick("blank", "").address();
  EXPECT_THAT(admin("volume replace-brick", bricks).err, HasSubstr("its subvolumes"));
  sh(admin_command("volume replace-brick", bricks + " --force"));
  create("/new", "--group 1");
  EXPECT_NE(stat_of("a/new").st_ino, old);
  EXPECT_EQ(errno_from([] { stat_of("b/old"); }), ESTALE);
  sh(command("remove", "/old"));
  expect_equal_copies();
}

TEST_F(Homes, RescueFollowsJunctionsAndNeedsNone) {
  start({2, 1});
  sh("mkdir a/all");
  create("/all/home", "--group 1");
  write_file("a/all/home/large", random_bytes(4 * kMiB));
  sh("cd a/all/home; mkdir d; echo text >d/small; ln d/small link; chmod 750 .");
  const std::string lone = fmt::format("alone/subvolume-{}/files", stat_of("a/all/home").st_ino);
  const std::string describe =
      " && find . -printf '%p %m %n %T@\\n' | sort && cat all/home/l* | md5sum";
  const std::string wanted = sh("cd a" + describe);
  for (Mount* mount : {&a(), &b()}) mount->unmount();
  for (const size_t n : {0, 1}) brick(n).stop();

  sh("rdmafs rescue brick1 brick --to whole");
  EXPECT_EQ(sh("cd whole" + describe), wanted);
  EXPECT_THAT(run("rdmafs rescue brick --to top").out,
              HasSubstr("./all/home: its names are in group 1"));
  EXPECT_EQ(run("rdmafs rescue brick1 --to alone").status, 1);
  EXPECT_EQ(read_file(lone + "/d/small"), "text\n");
}

TEST_F(Homes, TheHomeGivesTheMetricsUnderThePathInTheVolume) {
  const std::string first = add_brick("brick", "--metrics 127.0.0.1:9001").address();
  sh(fmt::format("rdmafs volume create vol {} {} --key-file key", first,
                 add_brick("brick1", "--metrics 127.0.0.1:9002").address()));
  create("/home", "--group 1 --files 7");
  const auto samples = [](int port) {
    return sh(
        fmt::format("curl -sf --noproxy '*' http://127.0.0.1:{}/metrics | sed -n "
                    "'s/^rdmafs_subvolume_limit_//p'",
                    port));
  };
  ASSERT_TRUE(eventually([&] { return !samples(9002).empty(); }));
  EXPECT_EQ(samples(9002), R"(files{volume="vol",group="1",path="/home"} 7)");
  EXPECT_EQ(samples(9001), "");
}

}  // namespace
}  // namespace rdmafs::test
