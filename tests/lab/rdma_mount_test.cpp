// The two programs on real verbs, inside rdma-lab.

#include "tests/lab/rdma_cluster.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

TEST_F(Rdma, TheBytesCrossRdmaAndNotTcp) {
  add_brick();
  add_mount("a", "fallback=on");
  add_mount("b", "fallback=on");
  sh(R"(nft -f - <<RULES
    table inet count {
      counter rdma_bytes {}
      counter tcp_bytes {}
      chain input {
        type filter hook input priority 0
        tcp sport 24117 counter name tcp_bytes accept
        tcp dport 24117 counter name tcp_bytes accept
        counter name rdma_bytes
      }
    }
RULES)");
  write_file("big", random_bytes(64 * kMiB));
  sh("mkdir tree; cp -r " RDMAFS_SOURCE_DIR "/{docs,net,rdma} tree; cp -r tree big a");
  sh("diff -r tree b/tree; cmp big b/big");
  const auto counted = [](const char* name) {
    return std::stoull(sh(
        fmt::format("nft -j list counter inet count {} | jq '.nftables[1].counter.bytes'", name)));
  };
  const size_t over_rdma = counted("rdma_bytes");
  const size_t over_tcp = counted("tcp_bytes");
  sh("nft delete table inet count");
  fmt::print("{} bytes crossed RDMA, and {} TCP\n", over_rdma, over_tcp);
  EXPECT_GT(over_rdma, 128 * kMiB);
  EXPECT_LT(over_tcp, 64 * kKiB);
}

TEST_F(Rdma, AStreamIsNotCopiedEvenWhenSmallWritesAreMerged) {
  add_brick();
  const Mount& a = add_mount("a");
  const Mount& b = add_mount("b");
  const auto copies = [&] {
    return a.status(".bricks[0].rdma.bulk_copies") + b.status(".bricks[0].rdma.bulk_copies");
  };
  const std::string before = copies();
  sh("dd if=/dev/zero of=a/large bs=1M count=16; cat b/large >/dev/null");
  EXPECT_EQ(copies(), before);
  sh("dd if=/dev/zero of=a/merged bs=64k count=256");
  EXPECT_EQ(copies(), before);
}

TEST_F(Rdma, H2ReadAheadFollowsTheWindow) {
  add_brick();
  add_mount("a");
  add_mount("b", "rdma.bulk-size=48MiB");  // The window of a port of 200 Gbit/s.
  const auto has_read_ahead = [](const char* mount, const std::string& kib) {
    const std::string command =
        fmt::format("cat /sys/class/bdi/$(mountpoint -d {})/read_ahead_kb", mount);
    return eventually([&] { return sh(command) == kib; });
  };
  EXPECT_TRUE(has_read_ahead("a", "4096"));
  EXPECT_TRUE(has_read_ahead("b", "24576"));
}

TEST_F(Rdma, F1MountsWithACqLargerThanTheAdapterHas) {
  mount_twice("rdma.cq-size=4194304");
  EXPECT_EQ(a_->status(".bricks[0].rdma.cq_requested"), "4194304");
  EXPECT_GE(std::stoul(a_->status(".bricks[0].rdma.cq_granted")), largest_cq());
  check_full_depth();
  EXPECT_EQ(a_->status(".bricks[0].failovers"), "0");
}

TEST_F(Rdma, WorksWithTheSmallestPools) {
  mount_twice("rdma.send-count=4,rdma.recv-count=4,rdma.buffer-size=4k,rdma.bulk-size=1M");
  EXPECT_EQ(a_->status(".bricks[0].rdma.credits"), "3");
  check_full_depth();
  check_sizes_around({2048, 4096}, 140);
  check_sizes_around({kMiB}, 1);
  EXPECT_EQ(a_->status(".bricks[0].failovers"), "0");
}

TEST_F(Rdma, F14StoresEverySizeAroundTheInlineAndBulkLimits) {
  mount_twice();
  check_sizes_around({256}, 255);
  check_sizes_around({6144, 8192}, 140);
  check_sizes_around({kMiB - 4096, kMiB, 4 * kMiB}, 1);
  EXPECT_EQ(a_->status(".bricks[0].failovers"), "0");
}

TEST_F(Rdma, DoctorPassesEveryStep) {
  add_brick();
  const Diagnosis doctor(volume() + " --key-file key");
  EXPECT_EQ(doctor.status, 0) << doctor.lines;
  EXPECT_THAT(doctor.lines, HasSubstr(fmt::format("limits: ok: CQ {} (wants 128)", largest_cq())));
  for (const char* line :
       {"fuse: ok", "permissions: ok", "10 Gbit/s",
        is_iwarp() ? "port 1: ok: active, iWARP" : "port 1: ok: active, RoCE, MTU 4096",
        is_iwarp() ? "UDP port 3935" : "::ffff:192.0.2.1 (RoCE v2)", "rdma connect: ok",
        "small SEND: ok", "large READ: ok", "large WRITE: ok"}) {
    EXPECT_THAT(doctor.lines, HasSubstr(line));
  }
  // Nothing ties a Soft-iWARP device to its interface.
  EXPECT_TRUE(is_iwarp() || doctor.lines.find("subnets: warning: lab") != std::string::npos);
  sh("rdmafs doctor --report report.json");
  EXPECT_EQ(sh("jq -c '[.devices[].ports[] | .state]' report.json"),
            R"(["4: ACTIVE","4: ACTIVE"])");
}

TEST_F(Rdma, F4ABlackHoleLeavesAMountOnTcp) {
  EXPECT_THAT(reason_while("lab-fault drop"), HasSubstr("get no answer"));
  fmt::print("the mount worked after {} ms, and with transport=tcp after {} ms\n",
             mount_took_.count(), plain_mount_took_.count());
}

TEST_F(Rdma, F10ASmallMtuOnTheWayIsNamed) {
  EXPECT_THAT(reason_while("lab-fault drop-large"), HasSubstr("a large READ fails"));
}

// iWARP is TCP, which agrees on a segment size by itself.
TEST_F(Rdma, F10ASmallMtuAtTheBrickIsNamedOrDoesNoHarm) {
  if (is_iwarp()) {
    sh("ip link set lab1 mtu 1500");
    mount_twice();
    return check_sizes_around({kMiB}, 1);
  }
  EXPECT_THAT(reason_while("ip link set lab1 mtu 1500"),
              HasSubstr("MTU is 4096 on rxe0 here but 1024"));
}

std::string with_locked_memory(size_t bytes) {
  return fmt::format("prlimit --memlock={} setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock",
                     bytes);
}

TEST_F(Rdma, ALowLockedMemoryLimitIsNamed) {
  EXPECT_THAT(reason_while("true", with_locked_memory(16 * kKiB)),
              HasSubstr("the locked-memory limit is 16 KiB"));
}

TEST_F(Rdma, H13RootInAUserNamespaceIsBoundByThatLimit) {
  EXPECT_THAT(Diagnosis("", "prlimit --memlock=2097152 unshare --map-root-user").lines,
              HasSubstr("locked memory: warning: 2 MiB"));
  EXPECT_THAT(Diagnosis("", "prlimit --memlock=2097152").lines,
              HasSubstr("locked memory: ok: unlimited"));
}

// On iWARP each link needs a MiB more, for the target of its READs.
TEST_F(Rdma, H1ABrickKeeps24MountsOnFullCreditsIn48MiB) {
  add_brick("brick", fmt::format("--volume vol -o rdma.memory-limit={}MiB", is_iwarp() ? 72 : 48));
  for (int n = 0; n < 24; ++n) {
    add_mount(fmt::format("m{}", n));
    write_file(fmt::format("m{0}/{0}", n), random_bytes(n == 1 ? 16 * kMiB : 100'000, n));
  }
  EXPECT_EQ(sh("rdmafs status --json | jq -c '[.[].bricks[0].rdma.credits] | [length, unique]'"),
            "[24,[63]]");
}

// The brick listens at both ends of both cables, so each cable carries a rail in each direction.
TEST_F(Rdma, H3TwoPortsCarryAStreamAndEitherWillDo) {
  sh("mkdir brick a; lab-link 2 198.51.100");
  {
    Process brick("exec rdmafs-brick brick --volume vol --key-file key", "brick.log", "brick.log");
    ASSERT_TRUE(eventually(
        [] { return run("rdmafs 192.0.2.2:/vol a -o key-file=key,fallback=off").status == 0; }));
    const Mount mount("a");
    const auto comes_to_use = [&](const std::string& count) {
      return eventually([&] {
        std::this_thread::sleep_for(250ms);
        return mount.status(".bricks[0].rdma.rails | length") == count;
      });
    };
    const std::string bytes = random_bytes(16 * kMiB);
    const auto stream = [&] {
      write_file("a/file", bytes);
      EXPECT_EQ(digest(read_file("brick/file")), digest(bytes));
      EXPECT_EQ(digest(read_file("a/file")), digest(bytes));
    };
    const auto expect_all_to_carry_it = [&] {
      ASSERT_TRUE(comes_to_use("4")) << mount.status(".bricks[0]");
      stream();
      EXPECT_GT(std::stoul(mount.status("[.bricks[0].rdma.rails[].bytes] | min")), kMiB);
    };
    expect_all_to_carry_it();
    sh("lab-fault cut 3");
    stream();
    EXPECT_TRUE(comes_to_use("2"));
    EXPECT_THAT(sh("rdmafs status a"), HasSubstr("a port is not used, because"));
    sh("lab-fault repair");
    expect_all_to_carry_it();
    sh("umount a");
  }
  sh("lab-link 2");
}

TEST_F(Rdma, PoolsShrinkToTheLockedMemoryLimit) {
  add_brick();
  sh(fmt::format("mkdir a; {} rdmafs {} a -o key-file=key,fallback=off",
                 with_locked_memory(2 * kMiB), volume()));
  const Mount mount("a");
  EXPECT_LE(std::stoul(mount.status(".bricks[0].rdma.pinned_bytes")), 2 * kMiB);
  write_file("a/file", random_bytes(3 * kMiB));
  EXPECT_EQ(digest(read_file("brick/file")), digest(random_bytes(3 * kMiB)));
}

// The brick changes a thread's credentials for that, after which the thread cannot use RDMA.
TEST_F(Rdma, LastsThroughAFileOfAnotherUser) {
  add_brick();
  const Mount& mount = add_mount("a");
  sh("chmod 777 a; cd a; setpriv --reuid=1000 --regid=1000 --clear-groups timeout -s KILL 20 mkdir "
     "theirs");
  EXPECT_EQ(stat_of("brick/theirs").st_uid, 1000U);
  EXPECT_EQ(mount.status(".bricks[0].failovers"), "0");
  EXPECT_EQ(transport(add_mount("b")), "rdma");
}

TEST_F(Rdma, F3AMountByAnotherNameFindsTheRdmaPath) {
  sh("mkdir brick a");
  Process brick("exec rdmafs-brick brick --volume vol --key-file key", "brick.log", "brick.log");
  ASSERT_TRUE(
      eventually([] { return run("rdmafs 127.0.0.1:/vol a -o key-file=key").status == 0; }));
  EXPECT_EQ(transport(Mount("a")), "rdma");
}

TEST_F(Rdma, F11ABrickBeginsToListenWhenADeviceAppears) {
  sh("lab-fault remove 0; lab-fault remove 1");
  add_brick();
  const Mount& mount = add_mount("a", "fallback=on");
  EXPECT_THAT(reason(mount), HasSubstr("no RDMA device"));
  sh("lab-fault repair");
  EXPECT_TRUE(reaches(mount, "rdma"));
}

TEST_F(Rdma, WithoutFallbackCallsWaitWhileStatusAnswers) {
  add_brick();
  const Mount& mount = add_mount("a");
  sh("lab-fault drop");
  Process writer("echo data >a/file", "writer.log", "writer.log");
  EXPECT_TRUE(reaches(mount, "down"));
  EXPECT_NE(mount.status(".bricks[0].open_requests"), "0");
  EXPECT_TRUE(writer.running());
  sh("lab-fault repair");
  EXPECT_EQ(writer.wait(), 0);
  EXPECT_EQ(read_file("brick/file"), "data\n");
}

TEST_F(Rdma, F12KilledClientsLeaveNothingBehind) {
  Process& brick = add_brick().process();
  const auto held = [&] {
    return std::pair(sh(fmt::format("grep VmPin /proc/{}/status", brick.pid())),
                     brick.descriptors());
  };
  ASSERT_TRUE(
      eventually([&] { return this->brick().log().find("for RDMA") != std::string::npos; }));
  const auto before = held();
  std::vector<Mount*> mounts;
  for (const char* name : {"a", "b", "c", "d"}) mounts.push_back(&add_mount(name));
  EXPECT_NE(held().first, before.first);
  sh("lab-fault drop");  // So that no disconnect tells the brick.
  for (Mount* mount : mounts) mount->crash();
  EXPECT_TRUE(eventually([&] { return held() == before; })) << held().first << held().second;
}

}  // namespace
}  // namespace rdmafs::test
