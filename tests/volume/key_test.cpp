// Issuing and revoking keys. rights_test.cpp sends what a mount never would.

#include "tests/volume/key_test.h"

#include <sys/file.h>
#include <sys/mount.h>

#include "tests/support/injection.h"
#include "tests/volume/load.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

using Keys = KeyTest;
class KeysOn : public KeyTest, public testing::WithParamInterface<Shape> {};

INSTANTIATE_TEST_SUITE_P(Any, KeysOn, testing::Values(Shape{1, 1}, Shape{2, 2}),
                         [](const auto& one) { return one.index == 0 ? "OneBrick" : "Mirrors"; });

TEST_P(KeysOn, ASubvolumesKeyDoesAllThereAndOutlastsAKill) {
  start(GetParam());
  const size_t home = GetParam().groups - 1;
  sh("mkdir a/all");
  create("/all/proj", fmt::format("--size 100M --group {}", home));
  const std::string bytes = random_bytes(5 * kMiB);
  write_file("a/all/proj/old", bytes);
  issue("lab", "/all/proj");
  EXPECT_THAT(refusal_of("lab.key"),
              HasSubstr("only for the subvolume /all/proj; mount HOST:/vol/all/proj"));
  EXPECT_THAT(refusal_of("lab.key", "/all"), HasSubstr("only for the subvolume"));
  mount_with("lab", "/all/proj");
  EXPECT_EQ(sh("df -BM --output=size lab | tail -1 | xargs"), "100M");
  const Fd held = open_file("lab/held", O_RDWR | O_CREAT);
  must(flock(held.get(), LOCK_EX));
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(digest(read_file("lab/old")), digest(bytes));
    sh("cd lab; mkdir -p d/e; cp old d/new; ln d/new d/e/link; ln -s new d/soft; mv d/new "
       "d/e/link2;"
       "setfattr -n user.a -v b d; truncate -s 4M d/e/link; echo more >>d/e/link; sync d/e/link;"
       "cmp -n 4M old ../b/all/proj/d/e/link2; touch d/x; mv d/x d/soft; ls -lR >/dev/null; rm -r "
       "d");
    if (round == 0) primary(home).restart();
  }
  EXPECT_EQ(run("flock -n a/all/proj/held true").status, 1);
  EXPECT_EQ(
      sh(admin_command("volume clients", "--json") + " | jq -c '.clients | map(.key) | sort'"),
      R"([null,null,"lab"])");

  sh("mv a/all a/moved; mkdir a/moved/proj/below; touch a/moved/proj/below/file");
  add_mount("again", "key-file=lab.key", "/vol/moved/proj/below");
  EXPECT_TRUE(exists("again/file"));
}

TEST_F(Keys, AnAdoptedDirectorysStripedFilesCanBeReadWithItsKey) {
  start({2, 1});
  const std::string bytes = random_bytes(5 * kMiB);
  sh("mkdir a/data");
  write_file("a/data/large", bytes);
  create("/data");
  issue("reader", "/data", "--read-only");
  mount_with("reader", "/data");
  EXPECT_EQ(digest(read_file("reader/large")), digest(bytes));
  EXPECT_THAT(sh("findmnt -no OPTIONS reader"), testing::StartsWith("ro,"));
  must(mount(nullptr, "reader", nullptr, MS_REMOUNT, nullptr));
  for (const char* change : {"echo x >>reader/large", "mkdir reader/d", "flock reader/large true"})
    EXPECT_THAT(run(change).err, HasSubstr("Read-only file system")) << change;
  sh("flock -s reader/large true");
}

TEST_F(Keys, AnIssuedOneCannotAdministerOrServe) {
  start({1, 1});
  issue("node");
  mount_with("node");
  write_file("node/file", "text");
  for (const std::string& line :
       {admin_command("volume set", "compression off"), admin_command("volume status"),
        admin_command("fsck"), admin_command("volume evict", "$(uname -n)"),
        admin_command("key issue", "more.key --name more"), command("create", "/sub")})
    expect_refusal(line + " --key-file node.key", 1, "this takes the volume key");
  EXPECT_THAT(run("mkdir other; rdmafs-brick other --key-file node.key").err,
              HasSubstr("holds an issued key"));
  EXPECT_EQ(run(admin_command("doctor", "--key-file node.key -o transport=tcp")).status, 0);
}

TEST_F(Keys, OneThatExpiresEndsItsSession) {
  start({1, 1});
  issue("year", "", "--expires ' 2099-02-28t23:30+01:00 '");
  sh("TZ=UTC-2 " + key_command("issue", "day.key --name day --read-only --expires 2099-02-28"));
  EXPECT_EQ(sh(key_command("list", "--json") + " | jq -c '.keys | map([.[]])'"),
            R"([["day","/",true,"2099-02-28T22:00:00Z","valid"],)"
            R"(["year","/",false,"2099-02-28T22:30:00Z","valid"]])");
  issue("brief", "", fmt::format("--expires $(date -ud +{}seconds +%FT%TZ)", sized(15, 5, 5)));
  EXPECT_TRUE(is_shut_out(mount_with("brief"), "has expired"));
  EXPECT_THAT(sh(key_command("list", "")), testing::ContainsRegex("brief .* expired"));
}

TEST_F(Keys, WrongRequestsAreRefusedInOneLineAndChangeNothing) {
  start({1, 1});
  sh("mkdir a/plain");
  issue("taken");
  const std::string before = sh("cat taken.key brick/.rdmafs/volume.toml");
  expect_refusal(key_command("issue", "new --name TAKEN"), 1, "there is a key 'taken' already");
  expect_refusal(key_command("issue", "taken.key --name other"), 1, "File exists");
  expect_refusal(key_command("issue", "new --name x", "/plain"), 1, "it is not a subvolume");
  expect_refusal(key_command("issue", "new --name x", "/absent"), 1, "No such file");
  expect_refusal(key_command("issue", "new --name 'a b'"), 2, "cannot name a key");
  expect_refusal(key_command("issue", "new --name " + std::string(65, 'n')), 2, "up to 64");
  for (const char* date : {"tomorrow", "2099-02-30", "2099-01-01T25:00", "1/2/2099"})
    expect_refusal(key_command("issue", fmt::format("new --name x --expires {}", date)), 2,
                   "cannot be");
  expect_refusal(key_command("issue", "new --name x --expires 2001-01-01"), 2, "in the past");
  expect_refusal(key_command("revoke", "nobody"), 1, "has no key 'nobody'");
  for (const char* file : {"key", "taken.key"})
    expect_refusal(key_command("rotate", file), 1, "name a new file");
  expect_refusal(key_command("rotate", "new", "/plain"), 2, "for a whole volume");
  EXPECT_EQ(sh("cat taken.key brick/.rdmafs/volume.toml"), before);
  EXPECT_FALSE(exists("new"));
}

TEST_F(Keys, ARevocationUnderLoadReachesABrickThatWasKilledMeanwhile) {
  start({2, 3});
  issue("thief");
  const Mount& thief = mount_with("thief");
  const Fd held = open_file("thief/locked", O_RDWR | O_CREAT);
  must(flock(held.get(), LOCK_EX));
  Load load;
  load.await_progress();
  Brick& victim = primary();
  {
    // It dies while it stores the definition.
    const Injection fatal(victim.process(), "renameat,renameat2,rename", "signal=KILL",
                          {"*/volume.toml"});
    EXPECT_THAT(sh(key_command("revoke", "' Thief '")), HasSubstr(victim.address() + " is down"));
  }
  victim.restart();
  EXPECT_TRUE(eventually([] { return run("flock -n a/locked true").status == 0; }));
  EXPECT_TRUE(is_shut_out(thief, "has been revoked"));
  EXPECT_THAT(refusal_of("thief.key"), HasSubstr("has been revoked"));
  load.await_progress();
  load.stop_and_verify();
  expect_equal_copies();

  sh("rm thief.key");
  issue("thief");
  EXPECT_TRUE(exists("thief/log"));
}

TEST_F(Keys, ASubvolumesUnlinkedOpenFileOutlastsTheReplacementOfItsBrick) {
  create_volume({1, 1});
  sh("rdmafs subvolume create " + volume("/vol/own") + " --key-file key");
  issue("guest", "/own");
  mount_with("guest", "/own");
  write_file("guest/file", "still here");
  const Fd file = open_file("guest/file", O_RDWR | O_DIRECT);
  must(unlink("guest/file"));
  reshape("replace-brick", brick().address() + blank_bricks(1));
  EXPECT_EQ(read_at(file, 0, 4096), "still here");
}

}  // namespace
}  // namespace rdmafs::test
