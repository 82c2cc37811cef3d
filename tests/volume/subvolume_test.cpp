// Subvolumes: their limits, their counts, their borders, and adopting a directory.

#include "tests/volume/subvolume_test.h"
#include "tests/support/injection.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

using Subvolumes = SubvolumeTest;

class SubvolumesOn : public Subvolumes, public testing::WithParamInterface<Shape> {};

INSTANTIATE_TEST_SUITE_P(Any, SubvolumesOn, testing::Values(Shape{1, 1}, Shape{2, 2}),
                         [](const auto& one) { return one.index == 0 ? "OneBrick" : "Mirrors"; });

TEST_P(SubvolumesOn, ASizeLimitStopsEveryWayToGrowAndRemovingWorks) {
  start(GetParam());
  create("/home", "--size 4M --group 0");
  write_file("a/home/file", random_bytes(3 * kMiB));
  for (const char* grow : {"dd if=/dev/zero of=b/home/file bs=1M seek=5 count=1 conv=notrunc",
                           "truncate -s 5M b/home/file", "fallocate -l 1G b/home/file",
                           "fallocate --zero-range -l 5M b/home/file", "cp b/home/file b/home/copy",
                           "dd if=/dev/zero bs=64k count=99 >>b/home/file"}) {
    EXPECT_THAT(run(grow).err, HasSubstr("Disk quota exceeded")) << grow;
  }
  EXPECT_THAT(run("fallocate --keep-size -l 1G b/home/file").err, HasSubstr("supported"));
  EXPECT_THAT(b().log(), HasSubstr("a subvolume has reached its limit of 4194304 bytes"));
  EXPECT_EQ(listed(".[0].bytes"), std::to_string(4 * kMiB));
  EXPECT_EQ(errno_of_writing("a/outside", 5 * kMiB), 0);

  sh(command("set", "/home", "--size '1 k'"));
  write_at(open_file("a/home/file", O_WRONLY | O_SYNC), 0, "an overwrite needs no room");
  sh("truncate -s 2M a/home/file; rm a/home/*");
  EXPECT_EQ(errno_of_writing("a/home/file", kKiB), 0);
  sh(command("set", "/home", "--size None"));
  EXPECT_EQ(errno_of_writing("a/home/file", 5 * kMiB), 0);
  expect_counts_of("brick/home");
  EXPECT_EQ(sh("cat brick*.log | grep -c 'cannot make a change' || true"), "0");
  expect_equal_copies();
}

TEST_P(SubvolumesOn, EightClientsAtOnceDoNotOverrunALimit) {
  start(GetParam());
  const size_t home = GetParam().groups - 1;
  create("/home", fmt::format("--size 20M --group {}", home));
  for (const char* name : {"c", "d", "e", "f", "g", "h"}) add_mount(name);
  run("for m in {a..h}; do dd if=/dev/zero of=$m/home/$m bs=1M count=99 & done; wait");
  const auto mib_on_disk = [folders = home == 0 ? "brick/home" : "brick2/[0-9]*"] {
    return std::stoul(sh(fmt::format(
        "du -cm {} brick{{,2}}/.rdmafs/objects 2>/dev/null | tail -1 | cut -f1 || true", folders)));
  };
  EXPECT_LE(mib_on_disk(), 20 + 8 * 32);
  expect_counts_of("a/home");
  EXPECT_EQ(listed(".[0].bytes | . > 19 * 1048576 and . <= 20 * 1048576"), "true");
  EXPECT_TRUE(eventually([&] { return mib_on_disk() <= 22; })) << "objects keep what was refused";
}

TEST_F(Subvolumes, AFileLimitCountsEachFileOnceAndDfShowsBothLimits) {
  start({1, 1});
  create("/home", "--files 3 --size 1M");
  sh("cd a/home; mkdir d; head -c 8192 /dev/zero >d/file; ln -s d link; ln d/file again");
  EXPECT_EQ(errno_of(mkdir("b/home/more", 0755)), EDQUOT);
  EXPECT_EQ(listed("."),
            R"([{"path":"/home","group":0,"bytes":8192,"files":3,)"
            R"("size_limit":1048576,"files_limit":3,"counting":false,"state":"ready"}])");
  add_mount("c", "", "/vol/home");
  for (const std::string path : {"b/home", "b/home/d/file", "c"})
    EXPECT_EQ(sh("df --output=size,used,avail,itotal,iused " + path + " | tail -1 | xargs"),
              "1024 8 1016 3 3");
  EXPECT_EQ(sh("df --output=size b | tail -1"), sh("df --output=size brick | tail -1"));

  const Fd nameless = open_file("a/home/again", O_WRONLY | O_SYNC);
  sh("rm a/home/again a/home/d/file");
  expect_counts_of("brick/home");
  EXPECT_EQ(errno_from([&] { write_at(nameless, 2 * kMiB, "x"); }), EDQUOT);
}

TEST_F(Subvolumes, NoNameCrossesABorder) {
  start({1, 1});
  for (const char* path : {"/one", "/two"}) create(path);
  sh("mkdir a/one/d; echo text | tee a/file a/one/file");
  for (const auto& [from, to] : {std::pair("a/file", "a/one/new"), std::pair("a/one/file", "a/new"),
                                 std::pair("a/one/file", "a/two/new")}) {
    EXPECT_EQ(errno_of(rename(from, to)), EXDEV) << from << " to " << to;
    EXPECT_EQ(errno_of(link(from, to)), EXDEV) << from << " to " << to;
  }
  EXPECT_EQ(errno_of(rename("a/two", "a/one/two")), EXDEV);
  must(rename("a/one/file", "a/one/d/file"));
  sh("mv a/one/d a/two; mkdir a/all; mv a/two a/all/second");
  EXPECT_EQ(listed("map([.path, .bytes, .files])"), R"([["/all/second",5,2],["/one",0,0]])");
  must(rmdir("a/one"));
  EXPECT_EQ(listed("length"), "1");
}

TEST_F(Subvolumes, WrongRequestsAreRefusedInOneLineAndChangeNothing) {
  start({1, 1});
  sh("mkdir -p a/all a/linked/d; touch a/file a/linked/d/in; ln a/linked/d/in a/out");
  create("/all/home");
  write_file("a/all/home/kept", "kept");
  const std::string before = sh("getfattr -Rdm - brick/*; find brick/*");
  expect_refusal(command("create", "/linked"), 1, "/linked/d/in has a hard link outside it");
  expect_refusal(command("create", "/all"), 1, "it holds the subvolume /all/home");
  expect_refusal(command("create", "/all/home/inner"), 1, "inside another subvolume");
  expect_refusal(command("create", "/file"), 1, "Not a directory");
  expect_refusal(command("create", "/no/such"), 1, "/no: No such file");
  expect_refusal(command("create", "wrong/name"), 1, "it has no volume");
  expect_refusal(command("set", "/all", "--files 1"), 1, "it is not a subvolume");
  expect_refusal(command("remove", "/linked"), 1, "it is not a subvolume");
  expect_refusal(command("remove", "/all/home"), 1, "it is not empty");
  expect_refusal(command("create", ""), 2, "write HOST:/vol/DIR");
  expect_refusal(command("set", "/all/home"), 2, "give --size, --files or both");
  for (const char* flag :
       {"--size 0", "--size=-1", "--size 1X", "--size 9000T", "--files 1.5", "--group one"})
    expect_refusal(command("create", "/new", flag), 2, "cannot be");
  expect_refusal(command("create", "/new", "--group 1"), 1, "the volume has 1 group,");
  EXPECT_EQ(sh("getfattr -Rdm - brick/*; find brick/*"), before);

  sh("rm a/all/home/kept; " + command("remove", "/all/home"));
  EXPECT_FALSE(exists("b/all/home"));
  EXPECT_EQ(listed("length"), "0");
}

TEST_F(Subvolumes, AnAdoptionSurvivesUseAndAKillAndKeepsInodeNumbers) {
  must(mkdir("brick", 0755));
  must(mkdir("brick/data", 0755));
  for (size_t n = 0; n < sized(4, 10, 1000); ++n) make_files(fmt::format("brick/data/{}", n), 1000);
  start({1, 1});
  const std::string list_inodes =
      "find a/data -path a/data/busy -prune -o -printf '%i %p\\n' | sort | md5sum";
  const std::string inodes = sh(list_inodes);
  // No append: one that the kill catches may fail, as docs/promises.md says.
  Process busy(
      "mkdir a/data/busy; cd a/data/busy; until [ -e ../../stop ]; do mkdir -p d/e; "
      "echo text >d/e/file; cp d/e/file d/copy; mv d $((++n)); done",
      "out", "out");
  // With the walk slowed down, the kill comes in the middle of it.
  std::optional<Injection> slow(std::in_place, brick().process(), "setxattr", "delay_exit=2000");
  Process adopting(command("create", "/data"), "adopted", "adopted");
  ASSERT_TRUE(eventually([&] { return listed(".[0].files > 100") == "true"; }, 4min));
  EXPECT_THAT(sh(command("list", "")), HasSubstr("/data: its use is an estimate"));
  brick().crash();
  slow.reset();
  brick().start();
  EXPECT_EQ(adopting.wait(4min), 0) << read_file("adopted");

  write_file("a/stop", "");
  ASSERT_EQ(busy.wait(kPatience), 0) << read_file("out");
  expect_counts_of("brick/data");
  EXPECT_EQ(sh(list_inodes), inodes);
}

TEST_F(Subvolumes, OnlyABusyOneIsCountedAgainAfterAKill) {
  start({1, 1});
  create("/home", "--size 1M");
  write_file("a/home/first", "1");
  brick().restart();
  expect_counts_of("brick/home");

  // A recount would find this file.
  brick().stop();
  write_file("brick/home/unseen", "1234");
  brick().start();
  brick().restart();
  EXPECT_EQ(listed(".[0] | [.bytes, .size_limit, .counting]"), "[1,1048576,false]");

  brick().stop();
  must(unlink("brick/.rdmafs/usage"));
  brick().start();
  EXPECT_EQ(admin("fsck", "--repair").status, 0);
  expect_counts_of("brick/home");
  EXPECT_EQ(errno_of_writing("a/home/unseen", 2 * kMiB), EDQUOT);
}

TEST_F(Subvolumes, AFileThatAFullDiskLeftWithoutItsLabelCanBeLinkedAndIsCountedLater) {
  add_disk("brick");
  start({1, 1});
  create("/home");
  sh("echo data | tee a/home/file >a/outside; setfattr -x trusted.rdmafs.in brick/home/file");
  // Root's reserve is left, so the brick can still keep its records.
  sh("fallocate -l $(df -B1 --output=avail brick | tail -1) a/filler");
  {
    const Injection errors(brick().process(), "setxattr,fsetxattr", "error=ENOSPC");
    sh(admin_command("fsck", "--repair"));
    ASSERT_TRUE(eventually([&] { return brick().log().find("make room") != std::string::npos; }));
    EXPECT_EQ(errno_of(link("a/home/file", "a/home/second")), 0);
    EXPECT_EQ(errno_of(link("a/outside", "a/home/third")), EXDEV);
  }
  sh("rm a/filler");
  expect_counts_of("a/home");
}

TEST_F(Subvolumes, AHealedCopyTakesOverWithTheLimitsAndTheCounts) {
  start({1, 2});
  Brick& first = primary();
  Brick& second = backup();
  second.stop();
  sh("mkdir -p a/home/d; echo old >a/home/d/old");
  create("/home", "--size 1M");
  write_file("a/home/new", random_bytes(kKiB));
  second.start();
  expect_equal_copies();
  first.stop();
  expect_counts_of(second.name() + "/home");
  EXPECT_EQ(errno_of_writing("a/home/d/old", 2 * kMiB), EDQUOT);
  EXPECT_EQ(errno_of(rename("a/home/new", "a/new")), EXDEV);
}

TEST_F(Subvolumes, ManyAreListedWithTheirMetrics) {
  const size_t count = sized(3, 210, 10'000);
  add_brick("brick", "--volume vol --metrics 127.0.0.1:9001");
  sh(fmt::format("seq {} | xargs -P2 -I% {} >/dev/null", count,
                 command("create", "/%", "--files %")));
  brick().restart();
  EXPECT_EQ(listed("map(select(.path == \"/\\(.files_limit)\")) | length"), std::to_string(count));
  EXPECT_THAT(sh("curl -sf --noproxy '*' http://127.0.0.1:9001/metrics | tee page | promtool check "
                 "metrics; grep 'path=\"/3\"' page | sed 's/{.*}//' | xargs"),
              "rdmafs_subvolume_used_bytes 0 rdmafs_subvolume_used_files 0 "
              "rdmafs_subvolume_limit_files 3");
}

}  // namespace
}  // namespace rdmafs::test
