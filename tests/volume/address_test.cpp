// The ways to name a volume, and bricks whose addresses change.

#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Addresses : public ReplicaTest {
 protected:
  static std::string rdmafs(const std::string& words) {
    return sh("rdmafs " + words + " --key-file key");
  }
};

TEST_F(Addresses, SeveralHostsOrAMountPointWorkWhileTheFirstIsDown) {
  start({1, 3});
  brick().stop();
  const std::string hosts =
      fmt::format("{},{},{}:/vol", brick().address(), brick(1).address(), brick(2).address());
  Mount c("c", hosts, "");
  sh("mkdir c/d; ln -s a link");
  for (const std::string& name :
       {hosts, std::string("a"), std::string("./c/d/"), std::string("link")}) {
    rdmafs("volume set " + name + " compression off");
    EXPECT_THAT(rdmafs("key list " + name), HasSubstr("NAME"));
    const std::string checks = run("rdmafs doctor -o transport=tcp --key-file key " + name).out;
    EXPECT_THAT(checks, testing::AllOf(HasSubstr("Connection refused"), HasSubstr("proved both")));
  }
  const Outcome refused = run("rdmafs volume info brick --key-file key");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("or name a mount of it"));
}

TEST_F(Addresses, APathInAMountStandsForThatDirectoryOfTheVolume) {
  start({1, 1});
  sh("mkdir a/all");
  add_mount("sub", "", "/vol/all");
  rdmafs("subvolume create sub/new");
  rdmafs("key issue b/all/new lab.key --name lab");
  EXPECT_THAT(rdmafs("key list sub"), HasSubstr(" /all/new "));
}

class AddressesOf : public Addresses, public testing::WithParamInterface<Shape> {};

INSTANTIATE_TEST_SUITE_P(Any, AddressesOf, testing::Values(Shape{1, 1}, Shape{2, 1}, Shape{2, 3}),
                         [](const auto& one) {
                           return fmt::format("{}x{}", one.param.groups, one.param.copies);
                         });

TEST_P(AddressesOf, AllBricksCanChangeAtOnce) {
  start(GetParam());
  const std::string bytes = random_bytes(5 * kMiB);
  write_file("a/file", bytes);
  a().unmount();
  b().unmount();
  const size_t count = brick_count();
  for (size_t n = 0; n < count; ++n) brick(n).stop();
  for (size_t n = 0; n < count; ++n) add_brick(brick_name(n), "");
  const std::string moved = brick(count).address() + ":/vol";
  for (size_t n = 0; n < count; ++n) {
    rdmafs(fmt::format("volume replace-brick {} {} {}", moved, brick(n).address(),
                       brick(count + n).address()));
  }
  expect_equal_copies();
  const Mount c("c", moved, "");
  EXPECT_EQ(digest(read_file("c/file")), digest(bytes));
}

}  // namespace
}  // namespace rdmafs::test
