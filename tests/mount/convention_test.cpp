// What mount(8), signals and limits lead an administrator to expect.

#include <sys/mount.h>

#include <csignal>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Conventions : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    sh("mkdir a upper work; for type in rdmafs fuse.rdmafs; do "
       "ln -s $(command -v rdmafs) upper/mount.$type; done");
    mount_local("-t overlay -o lowerdir=/usr/sbin,upperdir=upper,workdir=work overlay",
                "/usr/sbin");
    add_brick();
  }
  void TearDown() override {
    std::ignore = run("umount a");
    ClusterTest::TearDown();
  }

  static Outcome mount(const std::string& words, const std::string& type = "rdmafs") {
    return run(fmt::format("mount -t {} {} a -o key-file=$PWD/key {}", type, volume(), words));
  }
  static std::string shown() { return sh("findmnt -no OPTIONS -M a"); }
};

TEST_F(Conventions, GenericOptionsReachTheKernel) {
  for (const std::string option : {"ro", "nosuid", "nodev", "noexec", "sync", "dirsync", "noatime",
                                   "nodiratime", "lazytime", "nosymfollow"}) {
    EXPECT_EQ(mount("-o " + option, "fuse.rdmafs").status, 0) << option;
    EXPECT_EQ(run("findmnt -M a -O " + option).status, 0) << option;
    sh("umount a");
  }
  EXPECT_EQ(mount("-n -o defaults,strictatime,nofail,nomand,noiversion,x-systemd.automount").status,
            0);
  const std::string all = shown();
  EXPECT_THAT(all, testing::Not(testing::ContainsRegex("nosuid|nodev|relatime")));
  sh("umount a");
  EXPECT_EQ(mount("-o " + all).status, 0) << all;
  EXPECT_EQ(shown().find("nosuid"), std::string::npos);
}

TEST_F(Conventions, RemountChangesFlagsAndRefusesTheRest) {
  ASSERT_EQ(mount("-o nodev,actimeo=3").status, 0);
  sh("mount -o remount,ro $PWD/a");
  EXPECT_EQ(errno_of(mkdir("a/d", 0755)), EROFS);
  sh("mount -o remount,rw,noexec,attribute-timeout=3s $PWD/a; mkdir a/d");
  EXPECT_THAT(shown(), testing::ContainsRegex("nodev.*noexec"));
  EXPECT_THAT(run("mount -o remount,transport=tcp $PWD/a").err,
              HasSubstr("cannot change transport"));
  const Fd writing = open_file("a/file", O_WRONLY | O_CREAT);
  EXPECT_THAT(run("mount -o remount,ro $PWD/a").err, HasSubstr("open for writing"));
}

TEST_F(Conventions, ARemountLeavesAReadOnlyKeysMountReadOnly) {
  sh(fmt::format("rdmafs key issue {} reader --name reader --read-only --key-file key", volume()));
  ASSERT_EQ(mount("-o key-file=$PWD/reader,nosuid=recursive").status, 0);
  sh("mount -o remount,rw,noexec $PWD/a");
  EXPECT_THAT(shown(), testing::ContainsRegex("^ro,nosuid.*noexec"));
}

TEST_F(Conventions, TheHelpersFlagsWorkAndMountsDoNotStack) {
  EXPECT_THAT(mount("-fv").out, HasSubstr("would mount"));
  EXPECT_NE(mount("-f -o nonsense").status, 0);
  EXPECT_FALSE(is_mounted("a"));
  EXPECT_NE(mount("-s -o transport=pigeon").status, 0);
  EXPECT_THAT(mount("-s -o nonsense,soft").err, HasSubstr("passing over"));
  EXPECT_THAT(mount("").err, HasSubstr("already"));
  EXPECT_THAT(run(fmt::format("mount -t rdmafs 127.0.0.1:1,{} a", volume())).err,
              HasSubstr("already"));
  EXPECT_THAT(run(fmt::format("rdmafs localhost:{}:/vol a --key-file key", kDefaultPort)).err,
              HasSubstr("already"));
  sh("rdmafs restart a; umount a");
  EXPECT_FALSE(is_mounted("a"));

  brick().stop();
  Process waiting(fmt::format("mount -t rdmafs {} a -o key-file=$PWD/key,_netdev", volume()),
                  "a.log", "a.log");
  EXPECT_EQ(waiting.wait(700ms), std::nullopt);
  sh("pkill -HUP mount.rdmafs --newest");
  brick().start();
  EXPECT_EQ(waiting.wait(), 0);
}

TEST_F(Conventions, OtherSystemsWordsWorkOrAreAnswered) {
  sh("mkdir -p brick/sub/inner");
  ASSERT_EQ(mount("-o hard,intr,rsize=8192,NoAC,proto=tcp,direct-io-mode=disable,subdir-mount=/sub")
                .status,
            0);
  EXPECT_TRUE(exists("a/inner"));
  EXPECT_EQ(sh(R"(rdmafs status a --json | jq -c '.options | [.transport, ."entry-timeout"]')"),
            R"(["tcp","0"])");
  sh("umount a");
  for (const auto& [option, answer] : std::map<std::string, std::string>{
           {"soft", "always wait"},
           {"bg", "_netdev"},
           {"acregmax=3", "actimeo"},
           {"actimeo=long", "actimeo: option attribute-timeout cannot"},
           {"direct-io-mode=enable", "O_DIRECT"},
           {"nosiud", "did you mean nosuid"},
           {"frobnicate", "'frobnicate'; --help"},
           {"backup-volfile-servers=2001:db8::1:s1", "in brackets"}}) {
    EXPECT_THAT(mount("-o " + option).err, HasSubstr(answer)) << option;
  }
  for (const char* host : {"224.0.0.1", "s1:0"})
    EXPECT_EQ(run(fmt::format("rdmafs {}:/vol a --key-file key", host)).status, 2) << host;
}

TEST_F(Conventions, AnOldProcessLeavesItsSuccessorMounted) {
  Mount& old = add_mount("a");
  const Fd busy = open_file("a/busy", O_WRONLY | O_CREAT);
  sh("umount -l a");
  ASSERT_EQ(mount("").status, 0);
  old.process().signal(SIGTERM);
  EXPECT_EQ(old.process().wait(), 0);
  EXPECT_TRUE(exists("a/busy"));
}

TEST_F(Conventions, AnOldProcessLeavesASuccessorThatHasItsDeviceNumber) {
  Mount& old = add_mount("a");
  old.process().signal(SIGSTOP);
  must(umount("a"));
  ASSERT_EQ(mount("").status, 0);
  old.process().signal(SIGCONT);
  EXPECT_EQ(old.process().wait(), 0);
  EXPECT_TRUE(is_mounted("a"));
}

TEST_F(Conventions, AHangupEndsNothingAndReopensTheLog) {
  Brick& server = add_brick("other", "--volume vol -o log-file=server.txt");
  Mount client("b", server.address() + ":/vol", "log-file=client.txt");
  sh("rm server.txt client.txt");
  server.process().signal(SIGHUP);
  client.process().signal(SIGHUP);
  EXPECT_TRUE(eventually([] { return exists("server.txt") && exists("client.txt"); }));
  EXPECT_EQ(stat_of("server.txt").st_mode & S_IWOTH, 0U);
  server.stop();
  server.start();
  write_file("b/file", "works");
  EXPECT_THAT(read_file("server.txt"), HasSubstr("stopping"));
  EXPECT_THAT(read_file("client.txt"), HasSubstr("again"));
}

TEST_F(Conventions, TooFewDescriptorsOrThreadsAreAnError) {
  sh("mkdir spare; chmod 644 key; chmod 755 . ..");
  for (const std::string& command :
       {fmt::format("rdmafs -f {} a", volume()), "rdmafs volume status " + volume(),
        std::string("rdmafs-brick spare --listen 127.0.0.1:24999")}) {
    const Outcome few = run("prlimit --nofile=12 " + command + " --key-file key");
    EXPECT_EQ(few.status, 1) << command;
    EXPECT_THAT(few.err, HasSubstr("file descriptors"));
    // The limit does not bind root, so only the effective user stays that.
    const Outcome lone =
        run("setpriv --ruid 54321 --bounding-set -sys_resource,-sys_admin prlimit --nproc=4 " +
            command + " --key-file key");
    EXPECT_EQ(lone.status, 1) << command;
    EXPECT_THAT(lone.err, HasSubstr("threads"));
  }
}

}  // namespace
}  // namespace rdmafs::test
