// Rot beneath a brick's filesystem, and what a scrub makes of it.

#include <thread>

#include "tests/volume/volume_test.h"
#include "tests/volume/witness.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Scrub : public ReplicaTest {
 protected:
  void start_on_disks(Shape shape, const std::string& options = "") {
    for (size_t n = 0; n < shape.groups * shape.copies; ++n) add_disk(brick_name(n));
    start(shape, options);
  }

  /// Returns what is repaired and what is damaged.
  std::string scrub() {
    const Outcome done = run("timeout 100 " + admin_command("volume scrub", "--wait --json"));
    write_file("scrub.json", done.out);
    EXPECT_EQ(done.status, sh("jq '.damaged | length' scrub.json") == "0" ? 0 : 1) << done.err;
    return sh("jq -c '[.repaired, .damaged]' scrub.json");
  }

  /// Flips a bit of these bytes in the brick's disk image, and returns whether it has them.
  static bool rot(const Brick& brick, const std::string& bytes, size_t offset) {
    sh("sync -f " + brick.name());
    const std::string image = brick.name() + ".img";
    const size_t at = read_file(image).find(bytes.substr(offset, 64));
    if (at == std::string::npos) return false;
    write_at(open_file(image, O_WRONLY), static_cast<off_t>(at),
             std::string(1, static_cast<char>(bytes[offset] ^ 4)));
    return true;
  }
  /// Likewise, on the primary or a backup of whichever group has them.
  void rot_in_role(const std::string& role, const std::string& bytes, size_t offset) {
    for (size_t n = 0; n < brick_count(); ++n) {
      if (status(fmt::format(".bricks[{}].role", n)) == role && rot(brick(n), bytes, offset))
        return;
    }
    FAIL() << "no " << role << " has the bytes";
  }

  static int errno_of_read(const std::string& path, off_t offset = 0) {
    return errno_from([&] { read_at(open_file(path, O_RDONLY | O_DIRECT), offset, 4096); });
  }

  const std::string small_ = random_bytes(5000, 1);
  const std::string large_ = random_bytes(5 * kMiB + 77, 2);
};

class ScrubWithCopies : public Scrub, public testing::WithParamInterface<size_t> {};

TEST_P(ScrubWithCopies, MendsPlainFilesAndObjectsOnPrimariesAndBackups) {
  start_on_disks({2, GetParam()});
  sh("mkdir a/d");
  write_file("a/d/small", small_);
  write_file("a/large", large_);
  write_at(open_file("a/sparse", O_WRONLY | O_CREAT), off_t{1} << 36, "end");
  sh("setcap cap_net_raw+p a/d/small");
  const std::string before = sh("stat -c '%n %y %i' a/d/small a/large; getcap a/d/small");
  EXPECT_EQ(scrub(), "[[],[]]");
  EXPECT_GE(std::stoul(sh("jq .checked scrub.json")), 5 * GetParam());

  for (const char* role : {"primary", "backup"}) {
    SCOPED_TRACE(role);
    rot_in_role(role, small_, 4096);
    for (const size_t unit : {1, 2}) rot_in_role(role, large_, unit * kMiB + 8192);
    EXPECT_EQ(scrub(), R"([["/d/small","/large"],[]])");
    EXPECT_EQ(scrub(), "[[],[]]");
    expect_equal_copies();
  }
  EXPECT_EQ(read_file("b/d/small"), small_);
  EXPECT_EQ(digest(read_file("b/large")), digest(large_));
  EXPECT_EQ(sh("cd b; stat -c 'a/%n %y %i' d/small large; cd ..; getcap a/d/small"), before);
  EXPECT_EQ(status(".healthy"), "true");
}

INSTANTIATE_TEST_SUITE_P(Of, ScrubWithCopies, testing::Values(2, 3));

TEST_F(Scrub, WithOneCopyItNamesTheFileAndRefusesToReadIt) {
  start_on_disks({2, 1});
  brick().stop();
  Brick watched("brick", kDefaultPort, "-o metrics=127.0.0.1:9001");
  watched.start();
  sh("rdmafs subvolume create " + volume("/vol/far") + " --group 1 --key-file key");
  write_file("a/small", small_);
  write_file("a/far/large", large_);
  write_file("a/sound", "fine");
  const auto scrub_all = [&] { return run("rdmafs volume scrub a --wait --key-file key"); };
  EXPECT_EQ(scrub_all().status, 0);
  ASSERT_TRUE(rot(brick(), small_, 0));
  const size_t unit = rot(brick(), large_, kMiB) ? 1 : 2;
  ASSERT_TRUE(unit == 1 || rot(brick(), large_, 2 * kMiB));
  // Its home learns the subvolume's name within seconds.
  EXPECT_TRUE(
      eventually([&] { return scrub_all().out.find("Damaged: /far/large") != std::string::npos; }));
  EXPECT_EQ(scrub_all().status, 1);

  watched.restart();
  sh("chmod 600 a/small; touch a/small; mv a/small a/moved");
  EXPECT_EQ(errno_of_read("b/moved"), EIO);
  EXPECT_EQ(errno_from([] { read_file("b/moved"); }), EIO);
  EXPECT_EQ(errno_of_read("b/far/large", static_cast<off_t>(unit * kMiB)), EIO);
  EXPECT_NE(run("cp b/moved b/copy").status, 0);
  EXPECT_EQ(read_file("b/sound"), "fine");
  EXPECT_THAT(scrub_all().out, HasSubstr("Damaged: /moved"));
  EXPECT_THAT(sh("rdmafs volume status a --key-file key"), HasSubstr("/moved is damaged"));
  EXPECT_EQ(sh("rdmafs volume status a --key-file key --json | jq .healthy"), "false");
  EXPECT_THAT(sh("curl -sf --noproxy '*' http://127.0.0.1:9001/metrics"),
              testing::ContainsRegex("rdmafs_damaged_file\\{.*path=\"/moved\"\\} 1"));
  EXPECT_THAT(run("rdmafs fsck a --key-file key").out, HasSubstr("/moved: cannot be read"));

  watched.stop();
  brick(1).stop();
  EXPECT_THAT(run("rdmafs rescue brick brick1 --to saved").out, HasSubstr("moved.partial"));
  watched.start();
  brick(1).start();
  write_file("a/moved", "restored");
  must(unlink("a/far/large"));
  EXPECT_EQ(read_file("b/moved"), "restored");
  EXPECT_TRUE(eventually([&] { return scrub_all().status == 0; }));
  watched.stop();
  brick().start();
}

TEST_F(Scrub, RotOnEveryCopyIsNamedAndNeverServedEvenByANewBrick) {
  start_on_disks({1, 2});
  write_file("a/file", small_);
  EXPECT_EQ(scrub(), "[[],[]]");
  ASSERT_TRUE(rot(brick(0), small_, 0) && rot(brick(1), small_, 4096));
  EXPECT_EQ(scrub(), R"([[],["/file"]])");
  EXPECT_EQ(errno_of_read("b/file"), EIO);
  expect_refusal(admin("volume remove-brick", "replica 1 " + brick(1).address()), 1,
                 "is to stay, but has 1 damaged file");

  reshape("add-brick", "replica 3" + blank_bricks(1));
  await_healing();
  EXPECT_EQ(scrub(), R"([[],["/file"]])");
  EXPECT_EQ(errno_of_read("b/file"), EIO);
}

TEST_F(Scrub, ANewBrickDoesNotTakeRotToZerosForAHole) {
  start_on_disks({1, 2});
  const std::string bytes = small_.substr(0, 64);
  write_file("a/file", bytes);
  EXPECT_EQ(scrub(), "[[],[]]");
  for (const size_t n : {0, 1}) {
    sh("sync -f " + brick(n).name());
    const std::string image = brick(n).name() + ".img";
    const auto at = static_cast<off_t>(read_file(image).find(bytes));
    write_at(open_file(image, O_WRONLY), at, std::string(bytes.size(), '\0'));
  }
  EXPECT_EQ(scrub(), R"([[],["/file"]])");
  reshape("add-brick", "replica 3" + blank_bricks(1));
  await_healing();
  EXPECT_EQ(errno_of_read("b/file"), EIO);
}

TEST_F(Scrub, ACopyThatWasAwayMendsItsPrimaryRatherThanTakeItsRot) {
  start_on_disks({1, 2});
  write_file("a/file", small_);
  EXPECT_EQ(scrub(), "[[],[]]");
  Brick& rotten = primary();
  Brick& sound = backup();
  sound.stop();
  ASSERT_TRUE(rot(rotten, small_, 0));
  EXPECT_EQ(scrub(), R"([[],["/file"]])");
  sh(fmt::format("rm {}/.rdmafs/journal.*", sound.name()));  // So everything is compared.
  sound.start();
  await_healing();
  EXPECT_TRUE(eventually([&] { return errno_of_read("b/file") == 0; }));
  EXPECT_THAT(scrub(), testing::EndsWith(",[]]"));
  EXPECT_EQ(read_file(rotten.name() + "/file"), small_);
}

TEST_F(Scrub, AFileThatWasMerelyChangedIsNeverCalledDamaged) {
  start_on_disks({1, 1});
  const std::array names{"through", "outside", "unsynced", "renewed"};
  for (const char* name : names) write_synced(std::string("a/") + name, small_);
  write_synced("a/resting", large_);
  EXPECT_EQ(scrub(), "[[],[]]");
  for (const char* path : {"a/through", "brick/outside"})
    sh(fmt::format("touch -r {0} time; echo x | dd of={0} conv=notrunc; touch -r time {0}", path));
  sh("rm a/renewed; echo other > a/renewed");
  EXPECT_EQ(scrub(), "[[],[]]");

  // Its new bytes reach the disk, and its new times do not.
  sh("sync -f brick");
  write_at(open_file("a/unsynced", O_WRONLY), 0, "new");
  must(sync_file_range(open_file("brick/unsynced", O_RDONLY).get(), 0, 0,
                       SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER));
  cut_power(brick());
  ASSERT_THAT(read_file("brick/unsynced"), testing::StartsWith("new"));
  brick().start();
  // The digests of the other files outlast that.
  ASSERT_TRUE(rot(brick(), large_, 0));
  EXPECT_EQ(scrub(), R"([[],["/resting"]])");
}

TEST_F(Scrub, InTheBackgroundItFindsRotAndLeavesBusyFilesAlone) {
  start_on_disks({1, 2});
  write_file("a/busy", large_.substr(0, 2 * kMiB));
  write_file("a/resting", small_);
  Witness witness({"busy"});
  reshape("set", "scrub-interval 1s");
  EXPECT_TRUE(eventually([&] { return status("[.bricks[].scrub.checked > 0] | all") == "true"; }));
  EXPECT_EQ(scrub(), "[[],[]]");
  Brick& rotten = backup();
  ASSERT_TRUE(rot(rotten, small_, 100));
  EXPECT_TRUE(
      eventually([&] { return rotten.log().find("/resting was damaged") != std::string::npos; }));
  witness.stop_and_verify();
  EXPECT_EQ(read_file(rotten.name() + "/resting"), small_);
  EXPECT_EQ(sh("cat brick*.log | grep -c damaged"), "1");
}

TEST_F(Scrub, KeepsToItsRateAndResumesAfterARestart) {
  start({1, 1});
  for (int n = 0; n < 40; ++n) write_file(fmt::format("a/{}", n), large_.substr(0, kMiB));
  reshape("set", "scrub-rate 8MiB");
  const auto begun = std::chrono::steady_clock::now();
  EXPECT_THAT(reshape("scrub"), HasSubstr("Scrubbing"));
  EXPECT_TRUE(eventually([&] { return std::stoul(status(".bricks[0].scrub.checked")) >= 24; }));
  EXPECT_GT(std::chrono::steady_clock::now() - begun, 2s);
  reshape("set", "scrub-rate 1MiB");
  brick().restart();
  EXPECT_EQ(status(".bricks[0].scrub.running"), "true");
  reshape("set", "scrub-rate 1GiB");
  EXPECT_TRUE(eventually(
      [&] { return status(".bricks[0].scrub | [.running, .checked]") == "[false,40]"; }));
  const size_t read = std::stoul(
      sh(fmt::format("awk '/^rchar/ {{print $2}}' /proc/{}/io", brick().process().pid())));
  EXPECT_LT(read, 20 * kMiB);
}

}  // namespace
}  // namespace rdmafs::test
