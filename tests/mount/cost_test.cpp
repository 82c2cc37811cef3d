// What common work costs in requests and bytes, which is the same on any machine.

#include <fmt/core.h>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

constexpr size_t kFiles = 200;
/// For the directory and a range of ids.
constexpr size_t kOverhead = 20;

class Cost : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    add_brick();
  }

  static void make_small_files(const std::string& directory) {
    must(mkdir(directory.c_str(), 0755));
    for (size_t n = 0; n < kFiles; ++n) {
      write_file(fmt::format("{}/{}", directory, n), random_bytes(n * 300, n));
    }
  }

  /// Names and attributes stay cached, so that the counts do not depend on how long a test takes.
  const Mount& add_caching_mount() {
    return add_mount("a", "entry-timeout=600,attribute-timeout=600");
  }

  /// Leaves out releases, which a timer sends and nobody waits for.
  static size_t requests_for(const Mount& mount, const std::string& command) {
    const auto count = [&] {
      return std::stoul(mount.status("[.requests | del(.release)[].count] | add // 0"));
    };
    const size_t before = count();
    sh(command);
    return count() - before;
  }

  static size_t loopback_bytes() {
    return std::stoul(sh("ip -s -j link show lo | jq '.[0].stats64.tx.bytes'"));
  }
};

TEST_F(Cost, UntarringASmallFileTakesTwoRequests) {
  make_small_files("tree");
  sh("chown -R 7:8 tree; tar -cf tree.tar tree");
  EXPECT_LE(requests_for(add_caching_mount(), "tar -xf tree.tar -C a"), 2 * kFiles + kOverhead);
  sh("tar -df tree.tar -C brick");
}

TEST_F(Cost, ReadingAListedFileTakesOneRequestAndAStatNone) {
  make_small_files("brick/tree");
  const Mount& mount = add_caching_mount();
  EXPECT_LE(requests_for(mount, "ls -l a/tree"), 5U);
  EXPECT_LE(requests_for(mount, "cat a/tree/* >all"), kFiles + kOverhead);
  sh("cat brick/tree/* | cmp - all");
  EXPECT_LE(std::stoul(mount.status(".requests.release.count // 0")), kFiles / 2) << "in batches";
}

TEST_F(Cost, AWalkFetchesDirectoriesAheadInBursts) {
  sh("mkdir -p brick/tree/{1..30}");
  const Mount& mount = add_caching_mount();
  sh("ls -U a/tree >order");
  const auto requests_to_list = [&](const std::string& lines) {
    const size_t before = mount.rpcs();
    sh("cd a/tree; ls -U $(sed -n " + lines + "p ../../order)");
    return mount.rpcs() - before;
  };
  EXPECT_EQ(requests_to_list("1"), 1U + 8);
  EXPECT_EQ(requests_to_list("2,7"), 0U);
  EXPECT_EQ(requests_to_list("8,30"), 30U - 9);
}

TEST_F(Cost, SmallWritesAreGatheredAndADirectIoIsOneRequest) {
  const Mount& mount = add_caching_mount();
  EXPECT_LE(requests_for(mount, "dd if=/dev/zero of=a/file bs=4k count=2048"), 64U);
  EXPECT_LE(requests_for(mount, "dd if=a/file of=/dev/null bs=4k count=200 iflag=direct"), 210U);
  EXPECT_LE(
      requests_for(mount, "dd if=/dev/zero of=a/file bs=4k count=200 oflag=direct conv=notrunc"),
      210U);
}

TEST_F(Cost, AnUnalignedWriteIsOneRequest) {
  const Mount& mount = add_caching_mount();
  write_file("record", random_bytes(47008));
  const std::string scatter =
      "for n in {1..50}; do dd if=record of=$0 bs=47008 seek=$((2 * n)) conv=notrunc; done";
  sh("bash -c '" + scatter + "' expected; bash -c '" + scatter + "' a/file; cmp expected a/file");
  EXPECT_LE(std::stoul(mount.status(".requests.write.count")), 50U);
}

TEST_F(Cost, ADirectWriteIsOneRequestFromTheKernel) {
  const std::string io = fmt::format("/proc/{}/io", add_mount("a").process().pid());
  if (in_lab() || !exists(io)) GTEST_SKIP() << "the mount's answers cannot be counted here";
  const auto answers = [&] { return std::stoul(sh("awk '/^syscw/ { print $2 }' " + io)); };
  const size_t before = answers();
  sh("dd if=/dev/zero of=a/file bs=4k count=400 oflag=direct");
  EXPECT_LT(answers() - before, 600U);
}

TEST_F(Cost, AFileThatNobodyElseChangedIsReadFromTheCache) {
  const Mount& mount = add_caching_mount();
  write_file("a/file", random_bytes(8 * kMiB));
  const size_t before = loopback_bytes();
  EXPECT_LE(requests_for(mount, "cmp a/file brick/file"), 6U);
  EXPECT_LT(loopback_bytes() - before, kMiB);
}

TEST_F(Cost, ZstdShrinksTextBothWaysAndPassesNoise) {
  add_mount("a", "compression=zstd");
  add_mount("b", "compression=zstd");
  sh("seq -f 'This is line %g of a long text.' 200000 >text");
  const size_t before = loopback_bytes();
  sh("cp text a/text; cmp text b/text");
  EXPECT_LT(loopback_bytes() - before, stat_of("text").st_size / 2);
  write_file("a/noise", random_bytes(3 * kMiB));
  EXPECT_EQ(digest(read_file("b/noise")), digest(random_bytes(3 * kMiB)));
}

}  // namespace
}  // namespace rdmafs::test
