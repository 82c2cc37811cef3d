// The disks' own quotas. These run in the lab, whose kernel is sure to have them, and whose root
// may exceed them.

#include <fmt/core.h>
#include <linux/quota.h>
#include <sys/syscall.h>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

constexpr int kUser = 1000;

class Quota : public ClusterTest {
 protected:
  void add_disk_with_quotas(const std::string& folder) {
    sh("modprobe -a loop quota_v2");
    add_disk(folder, {.mkfs_options = "-O quota,project -E quotatype=usrquota:prjquota",
                      .mount_options = "usrquota,prjquota"});
  }

  static void limit(const std::string& folder, int type, int id, size_t bytes) {
    const if_dqblk limits{.dqb_bhardlimit = bytes / kKiB, .dqb_valid = QIF_BLIMITS};
    must(syscall(SYS_quotactl_fd, open_file(folder, O_RDONLY).get(), QCMD(Q_SETQUOTA, type), id,
                 &limits),
         "set a quota");
  }

  static void make_users_file(const std::string& path) {
    write_file(path, "");
    must(chown(path.c_str(), kUser, kUser));
  }

  static int errno_of_writing(const std::string& path, size_t size) {
    return errno_from([&] { write_file(path, random_bytes(size)); });
  }
};

TEST_F(Quota, AUserPastItGetsEdquotAndOthersDoNot) {
  add_disk_with_quotas("brick");
  limit("brick", USRQUOTA, kUser, 256 * kKiB);
  add_brick();
  add_mount("a");
  make_users_file("a/limited");
  EXPECT_EQ(errno_of_writing("a/limited", kMiB), EDQUOT);
  write_file("a/other", random_bytes(kMiB));
  write_file("a/limited", "within the quota");
}

TEST_F(Quota, CoversStripedDataOfUsersAndOfProjects) {
  constexpr int kProject = 7;
  for (const char* folder : {"brick", "brick1"}) add_disk_with_quotas(folder);
  limit("brick1", USRQUOTA, kUser, 256 * kKiB);
  limit("brick1", PRJQUOTA, kProject, 256 * kKiB);
  sh(fmt::format("mkdir brick/project; chattr +P -p {} brick/project", kProject));
  create_volume({2, 1});
  add_mount("a");
  make_users_file("a/limited");
  EXPECT_EQ(errno_of_writing("a/limited", 3 * kMiB), EDQUOT);
  EXPECT_EQ(errno_of_writing("a/project/limited", 3 * kMiB), EDQUOT);
  EXPECT_EQ(errno_of_writing("a/other", 3 * kMiB), 0);
  EXPECT_EQ(errno_of(chown("a/other", kUser, kUser)), 0);
  EXPECT_EQ(sh("find brick1/.rdmafs/objects -type f -uid 1000 | wc -l"), "2");
}

TEST_F(Quota, OnABackupStopsNeitherAChangeNorAHeal) {
  for (const char* folder : {"brick", "brick1"}) add_disk_with_quotas(folder);
  limit("brick1", USRQUOTA, kUser, 64 * kKiB);
  create_volume({1, 2});
  await_healing();
  add_mount("a");
  const std::string roles =
      admin_command("volume status", "--json") + " | jq -c '[.bricks[].role]'";
  const std::string bytes = random_bytes(256 * kKiB);
  for (const std::string name : {"/replayed", "/healed"}) {
    if (name == "/healed") brick(1).stop();
    make_users_file("a" + name);
    write_file("a" + name, bytes);
    if (name == "/healed") {
      brick(1).start();
      await_healing();
    }
    EXPECT_EQ(sh(roles), R"(["primary","backup"])");
    EXPECT_EQ(digest(read_file("brick1" + name)), digest(bytes));
  }
  EXPECT_THAT(brick(1).log(), testing::Not(testing::HasSubstr("cannot make a change")));
}

}  // namespace
}  // namespace rdmafs::test
