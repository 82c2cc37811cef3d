#pragma once

#include "tests/volume/volume_test.h"

namespace rdmafs::test {

class SubvolumeTest : public ReplicaTest {
 protected:
  std::string command(const std::string& verb, const std::string& path,
                      const std::string& arguments = "") {
    return fmt::format("rdmafs subvolume {} {} {} -o key-file=key,{}", verb, volume("/vol" + path),
                       arguments, backup_servers());
  }

  void create(const std::string& path, const std::string& arguments = "") {
    sh(command("create", path, arguments));
  }

  /// What a jq filter makes of the list.
  std::string listed(const std::string& filter) {
    return sh(command("list", "", "--json") + " | jq -rc '.subvolumes | " + filter + "'");
  }

  void expect_refusal(const std::string& line, int status, const std::string& words) {
    const Outcome refused = run(line);
    EXPECT_EQ(refused.status, status) << line;
    EXPECT_THAT(refused.err, testing::HasSubstr(words)) << line;
    const std::string_view complaint =
        std::string_view(refused.err).substr(refused.err.find("rdmafs: "));
    EXPECT_EQ(std::ranges::count(complaint, '\n'), 1) << refused.err;
  }

  /// For the only subvolume.
  void expect_counts_of(const std::string& folder) {
    const std::string walked = sh("find " + folder +
                                  " -mindepth 1 -printf '%i %y %s\\n' | sort -u | awk '$2 == \"f\" "
                                  "{ sum += $3 } END { printf \"[%d,%d]\", sum, NR }'");
    ASSERT_TRUE(eventually([&] { return listed(".[0].counting") == "false"; }));
    EXPECT_EQ(listed(".[0] | [.bytes, .files]"), walked);
  }

  static int errno_of_writing(const std::string& path, size_t size) {
    return errno_from([&] { write_file(path, std::string(size, 'x')); });
  }
};

}  // namespace rdmafs::test
