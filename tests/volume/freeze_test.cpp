// Freezing a volume, and what snapshots of its disks are then good for.

#include <thread>

#include "tests/volume/volume_test.h"
#include "tests/volume/witness.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Freezing : public ReplicaTest {
 protected:
  static std::string state_of_disks() {
    return sh(
        R"(find brick*/ \( -path '*/.rdmafs/*' ! -path '*/.rdmafs/objects*' -o -name .rdmafs \) \
                 -o -printf '%p %s %T@\n' | sort)");
  }
};

class FreezingWithCopies : public Freezing, public testing::WithParamInterface<size_t> {};

TEST_P(FreezingWithCopies, SnapshotsOfABusyStripedVolumeStartCleanWithAllThatWasSynced) {
  const Shape shape{3, GetParam()};
  for (size_t n = 0; n < 3 * GetParam(); ++n) add_disk(brick_name(n), {.size = "128M"});
  start(shape);
  const std::string bytes = random_bytes(7 * kMiB);
  write_file("a/busy", bytes);
  // On the other mounts, a change that waits may hold the directory's lock in the kernel.
  Mount& reader = add_mount("reader");
  {
    Witness witness({"busy"});
    Process churn("while :; do cp a/busy b/new; truncate -s 2500000 b/new; mv b/new b/old; done",
                  "churn.log", "churn.log");
    witness.await_progress();
    write_synced("a/synced", bytes);
    write_file("a/closed", bytes);
    EXPECT_THAT(reshape("freeze"), HasSubstr("Frozen"));
    const std::string frozen = state_of_disks();
    // No flush, so only what the freeze has synced is in the images.
    for (size_t n = 0; n < brick_count(); ++n) {
      sh(fmt::format("cp --sparse=always {0}.img {0}.snapshot", brick_name(n)));
      std::this_thread::sleep_for(50ms);
    }
    EXPECT_EQ(digest(read_file("reader/synced")), digest(bytes));
    EXPECT_EQ(state_of_disks(), frozen);
    EXPECT_THAT(reshape("thaw"), HasSubstr("held throughout"));
    witness.await_progress();
    witness.stop_and_verify();
    EXPECT_TRUE(churn.running());
  }
  EXPECT_TRUE(eventually([] { return run("umount b").status == 0; }));
  write_synced("a/later", "in no snapshot");
  a().unmount();
  b().unmount();
  reader.unmount();

  for (size_t n = 0; n < brick_count(); ++n) brick(n).stop();
  for (size_t n = 0; n < brick_count(); ++n) disk_of(brick(n)).roll_back();
  std::string one_of_each;
  for (size_t group = 0; group < 3; ++group) one_of_each += brick_name(group * GetParam()) + " ";
  sh("rdmafs rescue " + one_of_each + "--to saved --path /synced");
  EXPECT_EQ(list_names("saved"), std::vector<std::string>{"synced"});
  EXPECT_EQ(digest(read_file("saved/synced")), digest(bytes));

  for (size_t n = 0; n < brick_count(); ++n) brick(n).start();
  expect_equal_copies();
  add_mount("c");
  for (const char* name : {"c/synced", "c/closed"})
    EXPECT_EQ(digest(read_file(name)), digest(bytes));
  EXPECT_FALSE(exists("c/later"));
  EXPECT_EQ(status(".frozen"), "false");
  sh("cat c/* > /dev/null; touch c/works");
}

INSTANTIATE_TEST_SUITE_P(Of, FreezingWithCopies, testing::Values(1, 2));

TEST_F(Freezing, OutlastsAFailoverAndARestart) {
  start({1, 3});
  reshape("freeze");
  expect_refusal(admin("volume freeze"), 1, "frozen already");
  Process making("mkdir a/held", "held.log", "held.log");
  Brick& first = primary();
  first.crash();
  EXPECT_NE(&primary(), &first);
  first.start();
  await_healing();
  for (size_t n = 0; n < 3; ++n) brick(n).restart();
  await_healing();
  EXPECT_EQ(making.wait(1500ms), std::nullopt);
  EXPECT_THAT(admin("volume status").out, HasSubstr("frozen for"));
  EXPECT_EQ(list_names("b"), std::vector<std::string>());
  backup().crash();
  EXPECT_THAT(reshape("thaw"), HasSubstr("held throughout"));
  EXPECT_EQ(making.wait(), 0);
}

TEST_F(Freezing, EndsByItselfAndThawThenFails) {
  add_disk("brick");
  start({2, 1});
  expect_refusal(admin("volume thaw"), 1, "was not frozen");
  for (const char* time : {"0", "2h", "long"})
    expect_refusal(admin("volume freeze", std::string("--for ") + time), 2, "1s to 1h");
  reshape("freeze", "--for 2s");
  sh("mkdir a/late");
  expect_refusal(admin("volume thaw"), 1, "had lapsed");

  reshape("freeze");
  cut_power(brick());
  brick().start();
  expect_refusal(admin("volume thaw"), 1, "may have lapsed in group 0");
  write_file("a/large", random_bytes(3 * kMiB));

  brick(1).stop();
  expect_refusal(admin("volume freeze"), 1, "group 1 does not serve");
  sh("mkdir a/not-frozen");
  brick(1).start();
}

TEST_F(Freezing, RescueTakesOnePathAlsoOutOfASubvolume) {
  start({2, 1});
  sh("mkdir -m 750 a/top; rdmafs subvolume create a/top/far --group 1 --key-file key; "
     "mkdir -p a/top/far/d/e; echo 1 > a/top/far/d/e/file; touch a/other a/top/far/other");
  for (size_t n = 0; n < 2; ++n) brick(n).stop();
  const auto rescue = [](const std::string& path) {
    return run("rm -rf out; rdmafs rescue brick brick1 --to out --path " + path +
               " >&2 && find out | sort | xargs");
  };
  const std::string way =
      "out out/top out/top/far out/top/far/d out/top/far/d/e out/top/far/d/e/file";
  for (const char* path : {"top/far/d/", "/top/far/d/e/file"})
    EXPECT_EQ(rescue(path).out, way + "\n");
  EXPECT_EQ(sh("stat -c %a out/top"), "750");
  for (const char* path : {"top", "top/far"})
    EXPECT_EQ(rescue(path).out, way + " out/top/far/other\n");
  for (const char* path : {"/top/none", ".rdmafs", "../other/x"})
    EXPECT_THAT(rescue(path).err, HasSubstr("cannot find"));
  for (size_t n = 0; n < 2; ++n) brick(n).start();
}

}  // namespace
}  // namespace rdmafs::test
