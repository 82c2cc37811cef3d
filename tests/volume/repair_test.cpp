// A copy that has lost something, or cannot read it, gets it from any copy that can.

#include "tests/support/injection.h"
#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Repair : public ReplicaTest {
 protected:
  void expect_mended() {
    EXPECT_EQ(admin("fsck").status, 1);
    const Outcome repaired = admin("fsck", "--repair");
    EXPECT_EQ(repaired.status, 0) << repaired.out << repaired.err;
    expect_equal_copies();
    add_mount("c");
  }

  const std::string large_ = random_bytes(5 * kMiB);
};

TEST_F(Repair, ADirectoryOfStripedFilesThatThePrimaryHasLostComesBack) {
  start({2, 2});
  sh("mkdir -p a/d/e");
  write_synced("a/d/e/large", large_);
  await_empty_dirty_logs();
  sh("rm -r " + primary().name() + "/d");
  expect_mended();
  EXPECT_EQ(digest(read_file("c/d/e/large")), digest(large_));
  EXPECT_EQ(sh("find brick*/.rdmafs -path '*/quarantine/*'"), "");
}

TEST_F(Repair, APrimaryThatHasLostANameGivesWayRatherThanEraseItFromItsMirrors) {
  start({1, 3});
  sh("mkdir a/d; echo kept >a/d/file");
  await_empty_dirty_logs();
  Brick& damaged = primary();
  sh("rm -r " + damaged.name() + "/d");
  run("mkdir b/d");
  expect_equal_copies();
  EXPECT_EQ(sh("cat brick*/d/file"), "kept\nkept\nkept");
  EXPECT_THAT(damaged.log(), HasSubstr("has lost a name"));
}

TEST_F(Repair, OnlyACopyWithoutFaultsServesIfThereIsOne) {
  start({1, 3});
  sh("echo x >a/x; echo y >a/y");
  await_empty_dirty_logs();
  sh("rm brick1/x; echo bad >brick/y");
  expect_mended();
  EXPECT_EQ(&primary(), &brick(2));
  EXPECT_THAT(brick(1).log(), testing::Not(HasSubstr("serving as primary")));
}

TEST_F(Repair, EachCopyGivesWhatOnlyItStillHas) {
  start({1, 3});
  sh("cd a; for n in 0 1 2; do echo $n >$n; done");
  await_empty_dirty_logs();
  sh("rm brick/{1,2} brick1/{0,2} brick2/{0,1}");
  expect_mended();
  EXPECT_EQ(sh("cat c/0 c/1 c/2"), "0\n1\n2");
}

TEST_F(Repair, AFileThatWasMovedOnOneCopyGoesBack) {
  start({1, 3});
  sh("mkdir a/d a/found; echo kept >a/d/file");
  await_empty_dirty_logs();
  sh(fmt::format("mv {0}/d {0}/found/12", primary().name()));
  expect_mended();
  EXPECT_EQ(sh("cd c; find . -type f"), "./d/file");
}

TEST_F(Repair, ObjectsThatAreShortOrGoneAreServedAndMendedFromTheOtherCopy) {
  start({2, 2});
  for (const char* path : {"a/short", "a/gone"}) write_synced(path, large_);
  await_empty_dirty_logs();
  must(truncate(object_of("a/short", primary(1)).c_str(), 100));
  must(unlink(object_of("a/gone", primary(1)).c_str()));
  for (const char* path : {"b/short", "b/gone"}) EXPECT_EQ(digest(read_file(path)), digest(large_));
  EXPECT_THAT(admin("fsck").out, HasSubstr("/short, in its part in group 1: "));
  expect_mended();
  for (const size_t n : {2, 3}) {
    for (const char* path : {"c/short", "c/gone"})
      EXPECT_EQ(stat_of(object_of(path, brick(n))).st_size, 2 * kMiB);
  }
}

TEST_F(Repair, TwoCopiesThatDifferWithNothingToChooseByAreBothKept) {
  start({1, 2});
  write_synced("a/file", "first");
  await_empty_dirty_logs();
  write_file("brick1/file", "other");
  const Outcome checked = admin("fsck", "--repair");
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(checked.out, HasSubstr("/file: the copies differ"));
  EXPECT_EQ(sh("cat brick/file brick1/file"), "firstother");
}

TEST_F(Repair, TwoCopiesThatHaveLostDataDoNotOutvoteTheOneThatHasIt) {
  start({1, 3});
  for (const char* path : {"a/emptied", "a/shortened", "a/later"}) write_synced(path, large_);
  await_empty_dirty_logs();
  sh("for brick in brick brick1; do truncate -s 0 $brick/emptied; truncate -s 1M $brick/shortened;"
     "for name in emptied shortened; do touch -r brick2/$name $brick/$name; done; done");
  sh("truncate -s 0 brick/later brick1/later; touch -r brick/later brick1/later");
  const Outcome checked = admin("fsck", "--repair");
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(checked.out, HasSubstr("/shortened: the copies differ"));
  EXPECT_THAT(checked.out, HasSubstr("/later: the copies differ"));
  for (const char* path : {"brick/emptied", "brick1/emptied", "brick2/shortened", "brick2/later"})
    EXPECT_EQ(digest(read_file(path)), digest(large_));
}

TEST_F(Repair, AReadErrorOnThePrimaryIsServedByAMirror) {
  start({1, 2});
  write_synced("a/file", large_);
  Brick& failing = primary();
  const Injection errors(failing.process(), "pread64,preadv2", "error=EIO",
                         {failing.name() + "/file"});
  EXPECT_EQ(digest(read_file("b/file")), digest(large_));
  EXPECT_THAT(failing.log(), HasSubstr("a mirror serves it"));
  EXPECT_THAT(admin("fsck").out, HasSubstr("/file: the copy on " + failing.address() + " differs"));
}

TEST_F(Repair, FsckNamesTheFilesThatNoCopyCanRead) {
  start({2, 1});
  write_synced("a/small", "data");
  write_synced("a/large", large_);
  const Injection in_tree(brick(0).process(), "pread64", "error=EIO", {"brick/small"});
  const Injection in_object(brick(1).process(), "pread64", "error=EIO",
                            {object_of("a/large", brick(1))});
  const Outcome checked = admin("fsck", "--repair");
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(checked.out, HasSubstr("/small: cannot be read"));
  EXPECT_THAT(checked.out, HasSubstr("/large: its part in group 1 cannot be read"));
}

TEST_F(Repair, AChangeOfNamesThatFailsHalfWayReachesTheMirrors) {
  start({1, 2});
  sh("mkdir a/d; touch a/d/removed a/d/renamed");
  size_t heals = 1;
  for (const char* change : {"mkdir a/d/made", "rm a/d/removed", "mv a/d/renamed a/d/moved"}) {
    Brick& failing = primary();
    {
      // The brick lists the directory's attributes once it has changed the name.
      const Injection errors(failing.process(), "flistxattr", "error=ENOMEM",
                             {failing.name() + "/d"});
      EXPECT_NE(run(change).status, 0);
    }
    const std::string expected = std::to_string(++heals);
    EXPECT_TRUE(eventually(
        [&] { return sh("grep -c 'is in sync' " + failing.name() + ".log") == expected; }));
    expect_equal_copies();
  }
  EXPECT_THAT(list_names("brick1/d"), testing::ElementsAre("made", "moved"));
}

TEST_F(Repair, ALackOfMemoryDoesNotMakeAHealPassOverAFile) {
  start({1, 2});
  write_file("a/file", "old");
  Brick& absent = backup();
  Brick& source = primary();
  absent.stop();
  write_synced("a/file", "new");
  source.restart();  // So it has the file open no longer.
  primary();
  {
    const Injection errors(source.process(), "open_by_handle_at", "error=ENOMEM");
    absent.start();
    EXPECT_TRUE(eventually(
        [&] { return source.log().find("Cannot allocate memory") != std::string::npos; }));
  }
  await_healing();
  EXPECT_EQ(read_file(absent.name() + "/file"), "new");
}

TEST_F(Repair, HealingRenamedDirectoriesDoesNotSearchForEach) {
  constexpr size_t kDirectories = 400;
  start({1, 2});
  sh(fmt::format("mkdir a/old{{1..{}}}", kDirectories));
  await_empty_dirty_logs();
  Brick& absent = backup();
  Brick& source = primary();
  absent.stop();
  for (size_t n = 1; n <= kDirectories; ++n)
    must(rename(fmt::format("a/old{}", n).c_str(), fmt::format("a/{}", n).c_str()));
  source.process().freeze();
  absent.start();
  const Injection listings(absent.process(), "getdents64", "");
  source.process().signal(SIGCONT);
  await_healing();
  EXPECT_THAT(listings.count(), testing::AllOf(testing::Gt(0U), testing::Lt(kDirectories / 10)));
  EXPECT_TRUE(exists(absent.name() + "/1"));
}

TEST_F(Repair, RescueCopiesATreeOfAnyDepth) {
  constexpr int kDepth = 20'000;
  add_brick().stop();
  sh(fmt::format(
      R"(perl -e 'chdir "brick"; open F, ">top"; print F "deep"; for (1..{}) {{ mkdir "d"; chdir "d" or die }}
                             link "$ARGV[0]/top", "bottom" or die' $PWD/brick)",
      kDepth));
  const Outcome rescued = run("ulimit -n 64 -s 1024; rdmafs rescue brick --to saved");
  EXPECT_EQ(rescued.status, 0) << rescued.out.substr(0, 300);
  EXPECT_EQ(sh("find saved -name bottom -printf '%d %n %s'"), fmt::format("{} 2 4", kDepth + 1));
}

}  // namespace
}  // namespace rdmafs::test
