// `rdmafs doctor` and `rdmafs bench`. These cases run on any host.

#include "tests/lab/rdma_cluster.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

using Doctor = ClusterTest;

TEST_F(Doctor, StopsAtTheFirstStepThatFails) {
  const std::string over_tcp = " -o transport=tcp --key-file ";
  const Diagnosis nobody(volume() + over_tcp + "key");
  EXPECT_EQ(nobody.status, 1);
  EXPECT_THAT(nobody.lines, HasSubstr("tcp: fault: cannot reach a brick"));

  add_brick();
  sh("rdmafs keygen other");
  const Diagnosis stranger(volume() + over_tcp + "other");
  EXPECT_EQ(stranger.status, 1);
  EXPECT_THAT(stranger.lines,
              testing::ContainsRegex("tcp: ok.*\nkey: fault.*key is not the brick's"));

  const Diagnosis well(volume() + over_tcp + "key");
  EXPECT_EQ(well.status, 0) << well.lines;
  EXPECT_THAT(well.lines, HasSubstr("key: ok"));
  EXPECT_EQ(run("rdmafs doctor no-volume").status, 2);
}

TEST_F(Doctor, GivesAMountsReasonForUsingTcp) {
  add_brick();  // On the loopback address, which no adapter has.
  const Mount& mount = add_mount("a");
  const Outcome doctor = run("rdmafs doctor --key-file key " + volume());
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out, HasSubstr(reason(mount)));
}

TEST_F(Doctor, WritesAReportWithoutTheKeyAndOverwritesNothing) {
  add_brick();
  const std::string command =
      fmt::format("rdmafs doctor {} --key-file key -o transport=tcp --report ", volume());
  EXPECT_EQ(run(command + "key").status, 2);
  sh(command + "report.json");
  EXPECT_EQ(sh("jq '.ok and .host.memory_bytes > 0 and .bench[0].links[0].trials.small.p50_us > 0' "
               "report.json"),
            "true");
  EXPECT_THAT(read_file("report.json"), testing::Not(HasSubstr(sh("cat key"))));
  EXPECT_THAT(run("rdmafs doctor --report missing/report").err,
              HasSubstr("cannot write the report"));
}

using Bench = ClusterTest;

/// The links on which `rdmafs bench` moved data in every trial.
std::string benched_links(const std::string& volume) {
  return sh(fmt::format(R"(rdmafs bench {} --key-file key --json | jq -r '[.bricks[0].links[]
    | select([.trials[] | select(0 < .p50_us and .p50_us <= .max_us)] | length == 5)
    | select(.trials.read_1m.mib_per_s > 0 and .trials.write_1m.mib_per_s > 0)
    | .transport] | join(" ")')",
                        volume));
}

TEST_F(Bench, MeasuresTheLinksThatWork) {
  EXPECT_EQ(run("rdmafs bench --key-file key " + volume()).status, 1);
  add_brick();
  EXPECT_EQ(benched_links(volume()), in_lab() ? "tcp rdma" : "tcp");
}

}  // namespace
}  // namespace rdmafs::test
