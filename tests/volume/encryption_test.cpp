// encryption=on, over TCP. tests/lab has it over RDMA.

#include "tests/volume/eavesdropping.h"
#include "tests/volume/load.h"
#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Encryption : public ReplicaTest {
 protected:
  static std::string encrypted(const Mount& mount) {
    return mount.status(R"([.bricks[] | .encrypted and .transport != "down"] | unique | tojson)");
  }
};

TEST_F(Encryption, IsTurnedOnUnderLoadAndHidesAllBetweenClientsAndBricks) {
  start({2, 2});
  EXPECT_THAT(eavesdrop(), ElementsAre("name", "content"));
  EXPECT_EQ(encrypted(a()), "[false]");
  Load load;
  load.await_progress();
  sh(admin_command("volume set", "encryption on"));
  load.await_progress();
  EXPECT_THAT(eavesdrop(), IsEmpty());
  load.stop_and_verify();
  EXPECT_TRUE(eventually([&] { return encrypted(a()) == "[true]"; }));
  EXPECT_THAT(sh("rdmafs status a"), HasSubstr("encrypted"));
  EXPECT_EQ(encrypted(add_mount("c", "encryption=off")), "[true]");

  Brick& deposed = primary();
  deposed.crash();
  EXPECT_THAT(eavesdrop(), IsEmpty());
  Capture healing;
  deposed.start();
  expect_equal_copies();
  EXPECT_EQ(healing.stop().find("private"), std::string::npos);
  EXPECT_THAT(sh(admin_command("doctor", "-o transport=tcp")), HasSubstr("encrypted"));
}

TEST_F(Encryption, CanBeAskedForByOneMount) {
  create_volume({1, 1});
  const Mount& a = add_mount("a", "encryption=on");
  add_mount("b", "encryption=on");
  EXPECT_EQ(encrypted(add_mount("c")), "[false]");
  brick().restart();
  EXPECT_THAT(eavesdrop(), IsEmpty());
  EXPECT_EQ(encrypted(a), "[true]");
}

TEST_F(Encryption, ThatABrickRequiresCannotBeTurnedOffFromOutside) {
  create_volume({1, 1}, "-o encryption=on");
  sh(admin_command("volume set", "encryption off"));
  add_mount("a");
  add_mount("b", "encryption=off");
  EXPECT_THAT(eavesdrop(), IsEmpty());
}

}  // namespace
}  // namespace rdmafs::test
