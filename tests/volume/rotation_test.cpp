// rdmafs key rotate.

#include <sys/file.h>

#include "tests/support/capture.h"
#include "tests/support/injection.h"
#include "tests/volume/key_test.h"
#include "tests/volume/load.h"

namespace rdmafs::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Rotation : public KeyTest {
 protected:
  std::string rotate(const std::string& file, const std::string& flags = "") {
    std::string said = sh(key_command("rotate", file + " " + flags));
    volume_key_ = file;
    return said;
  }

  /// The tests' own commands read the file `key`.
  void distribute() { sh(fmt::format("cp {} key", volume_key_)); }
};

/// The file that a brick is replacing when it is killed.
class RotationWithAKillAt : public Rotation, public testing::WithParamInterface<const char*> {};

INSTANTIATE_TEST_SUITE_P(Storing, RotationWithAKillAt, testing::Values("*/keys", "*/volume.toml"),
                         [](const auto& one) {
                           return one.index == 0 ? "TheKey" : "TheDefinition";
                         });

TEST_P(RotationWithAKillAt, GivesClientsUnderLoadNoError) {
  start({2, 3});
  const Fd held = open_file("a/held", O_RDWR | O_CREAT);
  must(flock(held.get(), LOCK_EX));
  Load load;
  load.await_progress();
  Brick& victim = primary();
  std::optional<Injection> fatal(std::in_place, victim.process(), "renameat,renameat2,rename",
                                 "signal=KILL", std::vector<std::string>{GetParam()});
  Process rotating(key_command("rotate", "new"), "said", "said");
  ASSERT_TRUE(eventually([&] { return !victim.process().running(); }));
  fatal.reset();
  load.await_progress();
  victim.restart();
  ASSERT_EQ(rotating.wait(2min), 0) << read_file("said");
  EXPECT_THAT(read_file("said"), Not(HasSubstr("shut out")));
  for (size_t n = 0; n < brick_count(); ++n) {
    EXPECT_THAT(
        run(fmt::format("rdmafs volume info {}:/vol --key-file key", brick(n).address())).err,
        HasSubstr("key is not the brick's"));
  }
  load.await_progress();
  load.stop_and_verify();
  const std::string bytes = random_bytes(5 * kMiB);
  write_file("a/large", bytes);
  EXPECT_EQ(digest(read_file("b/large")), digest(bytes));
  EXPECT_EQ(run("flock -n b/held true").status, 1);
  sh("cp new key");
  expect_equal_copies();
}

TEST_F(Rotation, MountsCarryOnThroughTwoAndThroughRestartsWithTheOldFiles) {
  create_volume({2, 1});
  sh("cp key a.key");
  mount_with("a");
  create("/proj", "--group 1");
  issue("lab", "/proj");
  issue("unused");
  const Mount& lab = mount_with("lab", "/proj");
  const std::string bytes = random_bytes(3 * kMiB);
  for (const std::string file : {"second", "third"}) {
    Capture capture;
    const std::string said = rotate(file);
    EXPECT_THAT(said, HasSubstr(file == "second" ? "again: lab, unused." : "again: lab."));
    EXPECT_THAT(said, ContainsRegex("lab +carries on"));
    const std::string secret = sh("cat " + file);
    EXPECT_EQ((capture.stop() + said + sh("cat *.log brick/.rdmafs/volume.toml")).find(secret),
              std::string::npos);
    if (file == "second") sh("cp second a.key");  // It is out of date after the next one.
    for (const size_t n : {0, 1}) brick(n).restart();
    write_file("lab/" + file, bytes);
    EXPECT_EQ(digest(read_file("a/proj/" + file)), digest(bytes));
  }
  for (const char* file : {"key", "second"})
    EXPECT_THAT(refusal_of(file), HasSubstr("key is not the brick's"));
  EXPECT_THAT(refusal_of("lab.key", "/proj"), HasSubstr("from before a rotation"));
  EXPECT_THAT(sh(key_command("list", "")),
              ContainsRegex("lab +/proj +read-write +never +outdated"));
  EXPECT_EQ(sh("stat -c %a third brick/.rdmafs/keys | uniq"), "600");

  sh(key_command("revoke", "lab"));
  EXPECT_TRUE(is_shut_out(lab, "has been revoked"));
}

TEST_F(Rotation, AMountThatCarriesOnCanBeEvictedForGood) {
  start({1, 1});
  b().unmount();
  const std::string id = sh(key_command("rotate", "new") + " | awk '/carries on/ {print $1}'");
  // As after a crash of the command.
  EXPECT_THAT(sh(key_command("rotate", "new")), ContainsRegex(id + ".*carries on"));
  sh(admin_command("volume evict", id + " --key-file new"));
  EXPECT_TRUE(is_shut_out(a(), "may not carry on"));
  sh("cp new key");
  write_file("a/file", "works with the new file");
}

TEST_F(Rotation, StopsForAClientThatDoesNotAnswerAndCanBeFinished) {
  start({1, 1});
  b().process().freeze();
  expect_refusal(key_command("rotate", "new"), 1,
                 "the old key is still in force: these clients do not answer");
  expect_refusal(key_command("rotate", "rival"), 1, "another rotation has begun");
  add_mount("c");
  b().process().signal(SIGCONT);
  EXPECT_THAT(rotate("new"), Not(HasSubstr("shut out")));
  sh("touch a/1 b/2 c/3");

  b().process().freeze();
  EXPECT_THAT(rotate("newer", "--force"), HasSubstr("shut out"));
  b().process().signal(SIGCONT);
  EXPECT_TRUE(is_shut_out(b(), "from before a rotation"));
  distribute();
  sh("touch b/4");
}

TEST_F(Rotation, NoDefinitionBringsTheOldKeyBack) {
  start({1, 1});
  const std::string old_secret = sh("cat key");
  rotate("new");
  ASSERT_TRUE(eventually(
      [&] { return read_file("brick/.rdmafs/keys").find(old_secret) == std::string::npos; }));
  brick().stop();
  sh("sed -i /^volume-key/d brick/.rdmafs/volume.toml");
  brick().start();
  EXPECT_THAT(refusal_of("key"), HasSubstr("key is not the brick's"));
}

TEST_F(Rotation, AKeyThatIsLostAfterOneCanBeReplacedInTheFile) {
  start({1, 1});
  rotate("lost");
  sh("rm key; rdmafs keygen key");
  brick().restart();
  EXPECT_THAT(refusal_of("lost"), HasSubstr("key is not the brick's"));
  write_file("a/file", "text");
  volume_key_ = "key";
  rotate("found");
  brick().stop();
  sh("echo >>brick/.rdmafs/keys; truncate -s -9 brick/.rdmafs/keys");
  EXPECT_THAT(run(brick().command()).err, HasSubstr(".rdmafs/keys is damaged"));
  distribute();
  sh("rm brick/.rdmafs/keys");
  brick().start();
  EXPECT_EQ(read_file("b/file"), "text");
}

}  // namespace
}  // namespace rdmafs::test
