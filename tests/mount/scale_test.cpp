// What large trees cost. The files are made on the brick's disk, which is quicker.

#include <fmt/core.h>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

constexpr size_t kFilesPerFolder = 1000;

class Scale : public ClusterTest {
 protected:
  static void make_tree(const std::string& top, size_t files) {
    must(mkdir(top.c_str(), 0755));
    for (size_t n = 0; n < files / kFilesPerFolder; ++n) {
      make_files(fmt::format("{}/{}", top, n), kFilesPerFolder);
    }
  }

  /// Counts the files, with a stat of each.
  static size_t walk(const std::string& top) {
    return std::stoul(sh(fmt::format("find {} -type f -printf '%s\\n' | wc -l", top)));
  }
};

TEST_F(Scale, AWalkTakesBoundedMemoryWhichIsUsedAgain) {
  const size_t files = sized(30'000, 30'000, 1'000'000);
  add_brick();
  Process& client = add_mount("a").process();
  make_tree("brick/one", files);
  make_tree("brick/two", files);

  const size_t idle = client.resident_bytes();
  ASSERT_EQ(walk("a/one"), files);
  const size_t first = client.resident_bytes();
  EXPECT_LT(brick().process().descriptors(), 1000U);
  // A remount makes the kernel drop the names that it has cached for this mount, and no others.
  sh("mount -i -o remount a");
  ASSERT_EQ(walk("a/two"), files);
  const size_t second = client.resident_bytes();
  fmt::print("{} files: {} KiB idle, {} after one walk, {} after another; {} descriptors\n", files,
             idle / kKiB, first / kKiB, second / kKiB, brick().process().descriptors());

  // 500 MiB for a million files is 524 bytes for each.
  constexpr size_t kSlack = 4 * kMiB;
  EXPECT_LT(first - idle, files * 500 + kSlack);
  EXPECT_LT(second, first + (first - idle) / 4 + kSlack);
}

TEST_F(Scale, AListingCostsInProportionToItsLength) {
  const size_t many = sized(30'000, 30'000, 100'000);
  add_brick();
  Mount& mount = add_mount("a");
  const auto work = [&] { return brick().process().cpu_time() + mount.process().cpu_time(); };
  const auto cost_of_listing = [&](size_t files) {
    make_files(fmt::format("brick/{}", files), files);
    const size_t rpcs = mount.rpcs();
    const auto start = work();
    EXPECT_EQ(list_names(fmt::format("a/{}", files)).size(), files);
    const auto cost = work() - start;
    EXPECT_LT(mount.rpcs() - rpcs, files / 20);
    fmt::print("{} entries: {} requests, {} ms of processor time\n", files, mount.rpcs() - rpcs,
               cost / 1ms);
    return cost;
  };
  const auto small = cost_of_listing(many / 20);
  // Linear work gives 20, and quadratic work 400.
  EXPECT_LT(cost_of_listing(many) / small, 100);
}

}  // namespace
}  // namespace rdmafs::test
