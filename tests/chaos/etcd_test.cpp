// The etcd that tests run.

#include "tests/support/etcd.h"

#include <fmt/core.h>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

using EtcdForTests = ClusterTest;

TEST_F(EtcdForTests, KeepsItsDataUntilItIsWiped) {
  Etcd etcd;
  ASSERT_EQ(etcd.ctl("put name kept").status, 0);
  etcd.stop();
  EXPECT_NE(etcd.ctl("get name --command-timeout 200ms --dial-timeout 200ms").status, 0);
  etcd.start();
  EXPECT_EQ(etcd.ctl("get name").out, "name\nkept\n");
  etcd.wipe();
  etcd.start();
  const Outcome wiped = etcd.ctl("get name");
  EXPECT_EQ(wiped.status, 0);
  EXPECT_EQ(wiped.out, "");
}

TEST_F(EtcdForTests, ThreeMembersServeWithoutOneButNotWithoutTwo) {
  Etcd etcd(3);
  const auto writes = [&] { return etcd.ctl("put name value --command-timeout 1s").status == 0; };
  etcd.member(0).stop();
  EXPECT_TRUE(eventually(writes));
  etcd.member(1).crash();
  EXPECT_FALSE(writes());
  etcd.member(0).start();
  EXPECT_TRUE(eventually(writes));
}

TEST_F(EtcdForTests, UnderTlsTheGatewayWantsAClientCertificate) {
  const Etcd etcd({.tls = true});
  const std::string ask = fmt::format("curl -sSf --noproxy '*' --cacert {} -d '{{}}' {}/v3/kv/txn",
                                      etcd.ca_file(), etcd.urls());
  EXPECT_THAT(sh(fmt::format("{} --cert {} --key {}", ask, etcd.cert_file(), etcd.key_file())),
              testing::HasSubstr("\"succeeded\":true"));
  EXPECT_NE(run(ask).status, 0);
}

}  // namespace
}  // namespace rdmafs::test
