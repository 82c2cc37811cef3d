// Seeing a volume's clients, evicting one, and their key files.

#include <sys/file.h>

#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Clients : public ReplicaTest {
 protected:
  /// What a jq filter makes of the list.
  std::string clients(const std::string& filter) {
    return sh(admin_command("volume clients", "--json") + " | jq -rc '.clients | " + filter + "'");
  }
};

class ClientsOn : public Clients, public testing::WithParamInterface<Shape> {};

INSTANTIATE_TEST_SUITE_P(Any, ClientsOn, testing::Values(Shape{1, 1}, Shape{2, 2}),
                         [](const auto& one) { return one.index == 0 ? "OneBrick" : "Mirrors"; });

TEST_P(ClientsOn, TheListHasOnlyMountsAndTheBusiestFirst) {
  start(GetParam());
  write_file("a/large", random_bytes(4 * kMiB));
  const Fd locked = open_file("a/large", O_RDWR);
  must(flock(locked.get(), LOCK_EX));
  Process busy("until [ -e stop ]; do echo x >>b/log; done", "out", "out");
  EXPECT_EQ(clients("map([.host, .version, .transport, .locks])"),
            fmt::format(R"([["{0}","{1}","tcp",0],["{0}","{1}","tcp",1]])", sh("uname -n"),
                        RDMAFS_VERSION));
  EXPECT_EQ(
      clients(
          "[.[0].requests_per_s > 0, (.[1] | .open_files, (.written_bytes / 1048576 | floor))]"),
      "[true,1,4]");
  write_file("stop", "");
  ASSERT_EQ(busy.wait(), 0);

  const std::string id = clients("map(select(.locks == 0))[0].id");
  b().unmount();
  for (const std::string event : {"joined", "left"})
    EXPECT_TRUE(eventually([&] {
      return run(fmt::format("grep -q '{} at .* has {}' brick*.log", id, event)).status == 0;
    }));
}

TEST_P(ClientsOn, AnEvictedOneLosesItsLocksAndItsLateWritesButMayGoOn) {
  start(GetParam());
  write_file("a/file", std::string(3 * kMiB, '.'));
  const Fd file = open_file("a/file", O_RDWR);
  must(flock(file.get(), LOCK_EX));
  const std::string id = clients("map(select(.locks == 1))[0].id");
  write_at(file, 2 * kMiB, "late");
  a().process().signal(SIGSTOP);

  sh(admin_command("volume evict", "$(tr a-f A-F <<<" + id + ")"));
  sh("flock -n b/file dd if=/dev/zero of=b/file bs=1M seek=2 count=1 conv=notrunc");
  a().process().signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return a().log().find("lost its locks") != std::string::npos; }));
  EXPECT_EQ(errno_from([&] { write_at(file, 0, "later"); }), EIO);
  EXPECT_EQ(digest(read_file("b/file")), digest(std::string(2 * kMiB, '.') + std::string(kMiB, 0)));
  write_file("a/other", "works");
  EXPECT_EQ(read_file("b/other"), "works");
}

TEST_F(Clients, OneThatHoldsUpAGracePeriodCanBeEvicted) {
  start({1, 1}, "-o lease-timeout=3600");
  const Fd file = open_file("a/file", O_RDWR | O_CREAT);
  must(flock(file.get(), LOCK_EX));
  const std::string id = clients("map(select(.locks == 1))[0].id");
  a().process().signal(SIGSTOP);
  brick().restart();
  sh("ls b");
  EXPECT_EQ(clients("map(select(.address == null).id)[]"), id);
  sh(admin_command("volume evict", id) + "; flock -n b/file true");
  a().process().signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return a().log().find("lost its locks") != std::string::npos; }));
}

TEST_F(Clients, EvictingNeedsANameThatFitsOne) {
  start({1, 1});
  EXPECT_THAT(admin("volume evict", "nobody").err, HasSubstr("no client is called 'nobody'"));
  EXPECT_THAT(admin("volume evict", "$(uname -n)").err, HasSubstr("fits several clients"));
  b().unmount();
  ASSERT_TRUE(eventually([&] { return clients("length") == "1"; }));
  EXPECT_THAT(admin("volume evict", "$(uname -n)").out, HasSubstr("Evicted"));
}

TEST_F(Clients, AMountWhoseKeyIsRefusedReadsItsFileAgain) {
  start({2, 1});
  const std::string bytes = random_bytes(3 * kMiB);
  write_file("a/file", bytes);
  sh("rdmafs keygen new; mv new key");
  for (const size_t n : {0, 1}) brick(n).restart();
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes));
  EXPECT_THAT(b().log(), HasSubstr("has a new key"));
  sh(admin_command("volume add-brick", add_brick("brick2", "").address()));
  EXPECT_TRUE(eventually([&] { return b().status(".bricks | length") == "3"; }));
}

TEST_F(Clients, DoctorWarnsOfAKeyFileThatOthersCanRead) {
  const auto check = [] { return run("rdmafs doctor --key-file key -o transport=tcp").out; };
  EXPECT_THAT(check(), ContainsRegex("ok +key file"));
  must(chmod("key", 0640));
  EXPECT_THAT(check(), ContainsRegex("warning +key file +the group"));
  must(chmod("key", 0604));
  EXPECT_THAT(check(), ContainsRegex("warning +key file +every user"));
}

}  // namespace
}  // namespace rdmafs::test
