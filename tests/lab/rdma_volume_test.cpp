// Volumes of several bricks on real verbs, inside rdma-lab.

#include "tests/volume/eavesdropping.h"
#include "tests/volume/volume_test.h"
#include "tests/volume/witness.h"

namespace rdmafs::test {
namespace {

using RdmaVolume = ReplicaTest;

bool uses_links(const Mount& mount, const std::string& links) {
  return eventually([&] {
    std::this_thread::sleep_for(250ms);  // Asking costs the emulated processor dearly.
    return mount.status("[.bricks[].transport] | join(\" \")") == links;
  });
}

TEST_F(RdmaVolume, StripesGoOverMixedLinksWithinOneMemoryLimit) {
  const std::string first = add_brick("brick", "").address();
  const std::string second = add_brick("brick1", "").address();
  const std::string third = add_brick("brick2", "-o transport=tcp").address();
  sh(fmt::format("rdmafs volume create vol {} {} {} --key-file key", first, second, third));
  const Mount& capped = add_mount("a", "rdma.memory-limit=10m");
  const Mount& other = add_mount("b");
  EXPECT_TRUE(uses_links(capped, "rdma rdma tcp"));
  const std::string bytes = random_bytes(10 * kMiB + 1);
  write_file("a/file", bytes);
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes));

  sh(admin_command("volume set", "transport tcp"));
  EXPECT_TRUE(uses_links(other, "tcp tcp tcp"));
  sh(admin_command("volume set", "transport rdma"));
  EXPECT_TRUE(uses_links(other, "rdma rdma rdma"));
  EXPECT_TRUE(uses_links(capped, "rdma rdma rdma"));
  EXPECT_LE(std::stoul(capped.status("[.bricks[].rdma.pinned_bytes] | add")), 10 * kMiB);
  sh("cat b/file >>b/copy; truncate -s 7M a/copy");
  EXPECT_EQ(digest(read_file("a/copy")), digest(bytes.substr(0, 7 * kMiB)));
}

TEST_F(RdmaVolume, EncryptionHidesAllOnEitherLinkAndThroughARotation) {
  create_volume({1, 2});
  const Mount& mount = add_mount("a", "fallback=on,copy-threads=2");
  add_mount("b", "fallback=on");
  ASSERT_TRUE(uses_links(mount, "rdma rdma"));
  EXPECT_THAT(eavesdrop(), testing::ElementsAre("name", "content"));
  sh(admin_command("volume set", "encryption on"));
  const auto expect_hidden_on = [&](const std::string& links) {
    ASSERT_TRUE(uses_links(mount, links));
    const std::string failovers = mount.status("[.bricks[].failovers] | add");
    EXPECT_THAT(eavesdrop(), testing::IsEmpty());
    EXPECT_EQ(mount.status("[.bricks[].failovers] | add"), failovers);
  };
  ASSERT_TRUE(eventually([&] { return mount.status(".bricks | all(.encrypted)") == "true"; }));
  expect_hidden_on("rdma rdma");
  sh("lab-fault drop");
  EXPECT_THAT(eavesdrop(), testing::IsEmpty());
  expect_hidden_on("tcp tcp");
  sh("lab-fault repair; " + admin_command("key rotate", "new") + "; cp new key");
  expect_hidden_on("rdma rdma");
  EXPECT_THAT(run(admin_command("doctor")).out, testing::ContainsRegex("ok +large WRITE"));
}

TEST_F(RdmaVolume, APrimaryIsKilledInTheMiddleOfAStream) {
  start({1, 3});
  Brick& victim = primary();
  ASSERT_TRUE(uses_links(a(), "rdma rdma rdma"));
  // Each brick has a link with each mount, and with each of its mirrors both ways: 12, with two
  // ends.
  EXPECT_TRUE(eventually(
      [] { return std::stoi(sh("rdma resource show qp | grep -c 'type RC' || :")) >= 24; }));
  const std::string bytes = random_bytes(8 * kMiB);
  const Fd file = open_file("a/file", O_WRONLY | O_CREAT);
  write_all(file, bytes);
  victim.crash();
  write_all(file, bytes);
  must(fsync(file.get()));
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes + bytes));
  victim.start();
  expect_equal_copies();
}

TEST_F(RdmaVolume, ChangesItsShapeWhileFilesAreWritten) {
  start({1, 1});
  write_file("a/file", random_bytes(6 * kMiB));
  Witness witness({"file"});
  reshape("replace-brick", brick().address() + blank_bricks(1));
  reshape("add-brick", blank_bricks(1));
  reshape("rebalance", "--wait");
  EXPECT_TRUE(uses_links(a(), "rdma rdma"));
  witness.await_progress();
  reshape("remove-brick", brick(2).address() + " --wait");
  witness.stop_and_verify();
  EXPECT_TRUE(uses_links(b(), "rdma"));
  EXPECT_EQ(admin("fsck").status, 0);
}

}  // namespace
}  // namespace rdmafs::test
