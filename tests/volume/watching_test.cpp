// Metrics, alerts, `rdmafs top` and logs.

#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using Watching = ReplicaTest;

/// Fails unless promtool accepts the page.
std::string scrape(const std::string& address) {
  return sh(fmt::format(
      "curl -sf --noproxy '*' http://{}/metrics >page; promtool check metrics <page; cat page",
      address));
}

/// Has promtool try the example alerts on these cases.
void expect_alerts(const std::string& cases) {
  write_file("cases.yml",
             "rule_files: [" RDMAFS_SOURCE_DIR "/tools/packaging/alerts.yml]\n" + cases);
  const Outcome tested = run("promtool test rules cases.yml");
  EXPECT_EQ(tested.status, 0) << tested.out << tested.err;
}

TEST_F(Watching, AMountAndABrickServeMetricsWhenAsked) {
  const std::string first = add_brick("brick", "--metrics 127.0.0.1:9001").address();
  sh(fmt::format("rdmafs volume create vol replica 2 {} {} --etcd {} --key-file key", first,
                 add_brick("brick1", "").address(), etcd().urls()));
  add_mount("a", "metrics=127.0.0.1:9002");
  write_file("a/file", random_bytes(3 * kMiB));

  const std::string mount = scrape("127.0.0.1:9002");
  EXPECT_THAT(mount,
              ContainsRegex("rdmafs_request_duration_seconds_count.*request=\"create\"} 1\n"));
  EXPECT_THAT(
      mount,
      ContainsRegex(
          "rdmafs_link_bytes_total[^\n]*link=\"tcp\",direction=\"sent\"} 31457[0-9][0-9]\n"));
  EXPECT_THAT(mount, ContainsRegex("rdmafs_rdma_fallbacks_total[^\n]*reason=\"[a-z_]+\"} [1-9]"));
  EXPECT_THAT(mount, HasSubstr("reason=\"link_lost\"} 0\n"));
  EXPECT_THAT(mount, ContainsRegex("rdmafs_brick_link_degraded[^\n]*} 1\n"));
  EXPECT_THAT(scrape("127.0.0.1:9001"),
              ContainsRegex("request=\"create\"} 1\n.*rdmafs_copies_in_sync[^\n]*} 2"));
  brick(1).stop();
  EXPECT_THAT(scrape("127.0.0.1:9001"), ContainsRegex("rdmafs_copies_in_sync[^\n]*} 1"));

  const Outcome taken =
      run("mkdir b; rdmafs " + volume() + " b -o key-file=key,metrics=127.0.0.1:9002");
  EXPECT_EQ(taken.status, 1);
  EXPECT_THAT(taken.err,
              HasSubstr("cannot serve metrics on 127.0.0.1:9002: Address already in use"));
}

TEST_F(Watching, ABricksMetricsShowItsSpaceAndInodes) {
  mount_local("-t tmpfs -o size=1m,nr_inodes=200,mode=755 tmpfs", "brick");
  add_brick("brick", "--volume vol --metrics 127.0.0.1:9001");
  std::string page;
  ASSERT_TRUE(eventually([&] {
    return (page = scrape("127.0.0.1:9001")).find("rdmafs_disk_size") != std::string::npos;
  }));
  EXPECT_THAT(page, ContainsRegex("rdmafs_disk_size_bytes[^\n]*} 1048576\n"));
  EXPECT_THAT(page, ContainsRegex("rdmafs_disk_available_bytes[^\n]*} (9|10[0-3])[0-9]+\n"));
  EXPECT_THAT(page, ContainsRegex("rdmafs_disk_inodes[^\n]*} 200\n"));
  EXPECT_THAT(page, ContainsRegex("rdmafs_disk_free_inodes[^\n]*} 1[0-9]{2}\n"));
}

TEST_F(Watching, TheAlertFiresOnTcpOnlyWhereRdmaIsWanted) {
  expect_alerts(R"(
tests:
  - input_series:
      - {series: 'rdmafs_brick_link{instance="a",brick="s",link="tcp"}', values: 1x10}
      - {series: 'rdmafs_brick_link_degraded{instance="a",brick="s"}', values: 1x10}
      - {series: 'rdmafs_brick_link{instance="b",brick="s",link="tcp"}', values: 1x10}
      - {series: 'rdmafs_brick_link_degraded{instance="b",brick="s"}', values: 0x10}
    interval: 1m
    alert_rule_test:
      - eval_time: 6m
        alertname: RdmafsOnTcp
        exp_alerts:
          - exp_labels: {instance: a, brick: s, link: tcp}
            exp_annotations:
              summary: a is on TCP to s, but should be on RDMA
              description: Run `rdmafs status` on that host for the reason.
)");
}

TEST_F(Watching, TheAlertsOnRoomFireOnlyPastTheirMarks) {
  expect_alerts(R"(
tests:
  - input_series:
      - {series: 'rdmafs_disk_size_bytes{instance="a"}', values: 100x20}
      - {series: 'rdmafs_disk_available_bytes{instance="a"}', values: 4x20}
      - {series: 'rdmafs_disk_inodes{instance="a"}', values: 0x20}
      - {series: 'rdmafs_disk_free_inodes{instance="a"}', values: 0x20}
      - {series: 'rdmafs_disk_size_bytes{instance="b"}', values: 100x20}
      - {series: 'rdmafs_disk_available_bytes{instance="b"}', values: 6x20}
      - {series: 'rdmafs_disk_inodes{instance="b"}', values: 100x20}
      - {series: 'rdmafs_disk_free_inodes{instance="b"}', values: 4x20}
      - {series: 'rdmafs_subvolume_limit_bytes{instance="c",path="/1"}', values: 100x20}
      - {series: 'rdmafs_subvolume_used_bytes{instance="c",path="/1"}', values: 91x20}
      - {series: 'rdmafs_subvolume_limit_files{instance="d",path="/2"}', values: 100x20}
      - {series: 'rdmafs_subvolume_used_files{instance="d",path="/2"}', values: 91x20}
      - {series: 'rdmafs_subvolume_limit_bytes{instance="e",path="/3"}', values: 100x20}
      - {series: 'rdmafs_subvolume_used_bytes{instance="e",path="/3"}', values: 89x20}
    interval: 1m
    promql_expr_test:
      - eval_time: 16m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RdmafsDiskNearlyFull",instance="a"}', value: 1}
          - {labels: '{alertname="RdmafsDiskNearlyOutOfInodes",instance="b"}', value: 1}
          - {labels: '{alertname="RdmafsSubvolumeNearlyFull",instance="c"}', value: 1}
          - {labels: '{alertname="RdmafsSubvolumeNearlyFull",instance="d"}', value: 1}
)");
}

TEST_F(Watching, TopShowsWhatAMountIsDoing) {
  start({1, 1});
  const Process busy("while :; do echo x >>a/log; done", "out", "out");
  const std::string screen = sh("rdmafs top a --once");
  EXPECT_THAT(screen, ContainsRegex(brick().address() + " +tcp +[1-9]"));
  EXPECT_THAT(screen, ContainsRegex("append +[1-9][0-9]* +0 +[0-9.]+ [mu]?s"));
  EXPECT_EQ(run("rdmafs top .").status, 1);
}

TEST_F(Watching, TopRanksUsersAndProcesses) {
  start({1, 1});
  sh("install -m 666 /dev/null a/log");
  const Process busy(
      "exec 3>>a/log; exec setpriv --reuid 4242 dd if=/dev/zero bs=10 status=none >&3", "out",
      "out");
  std::string screen;
  EXPECT_TRUE(eventually([&] {
    return testing::Matches(
        ContainsRegex("WRITTEN/S\n4242 +[1-9][0-9]* +0 B +[1-9].*WRITTEN/S\ndd +[0-9]+ +4242 "))(
        screen = sh("rdmafs top a --once"));
  })) << screen;
}

TEST_F(Watching, ALogHoldsBackRepeats) {
  add_brick("brick", "--volume vol");
  sh("mkdir brick/other");
  mount_local("-t tmpfs tmpfs", "brick/other");
  const Mount& mount = add_mount("a");
  for (int n = 0; n < 50; ++n) ASSERT_EQ(errno_from([] { stat_of("a/other"); }), EXDEV);
  EXPECT_EQ(sh("grep -c 'another filesystem' a.log"), "3") << mount.log();
}

}  // namespace
}  // namespace rdmafs::test
