#pragma once

#include <fmt/core.h>

#include <csignal>

#include "net/base/address.h"
#include "tests/support/cluster.h"

namespace rdmafs::test {

/// How long a test watches for something that must not happen.
constexpr Milliseconds kAWhile = 700ms;

/// A volume of several bricks, mounted on a/ and on b/.
class VolumeTest : public ClusterTest {
 protected:
  void start(Shape shape, const std::string& brick_options = "") {
    create_volume(shape, brick_options);
    a_ = &add_mount("a");
    b_ = &add_mount("b");
  }

  Mount& a() { return *a_; }
  Mount& b() { return *b_; }

  /// Runs `rdmafs COMMAND VOLUME ARGUMENTS`.
  Outcome admin(const std::string& command, const std::string& arguments = "") {
    return run(admin_command(command, arguments));
  }

  /// What a jq filter makes of `rdmafs volume status --json`.
  std::string status(const std::string& filter) {
    return sh(fmt::format("{} | jq -rc '{}'", admin_command("volume status", "--json"), filter));
  }

  static void expect_refusal(const Outcome& outcome, int status, const std::string& cause) {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
  }

  /// Starts blank bricks, named as create_volume() would, and returns their addresses.
  std::string blank_bricks(size_t count) {
    std::string addresses;
    while (count-- > 0) addresses += " " + add_brick(brick_name(brick_count()), "").address();
    return addresses;
  }

  /// Runs `rdmafs volume COMMAND`, which must succeed.
  std::string reshape(const std::string& command, const std::string& arguments = "") {
    return sh("timeout 100 " + admin_command("volume " + command, arguments));
  }

  static size_t count_objects() {
    return std::stoul(sh("(find brick*/.rdmafs/objects -type f || true) | wc -l"));
  }

  /// Where a brick keeps its part of a file.
  static std::string object_of(const std::string& path, const Brick& brick) {
    const ino_t id = stat_of(path).st_ino;
    return fmt::format("{}/.rdmafs/objects/{:02x}/{:016x}", brick.name(), id % 256, id);
  }

  /// Until `rdmafs volume status` has these words.
  void await_trouble(const std::string& words) {
    std::string said;
    EXPECT_TRUE(eventually([&] {
      return (said = admin("volume status").out).find(words) != std::string::npos;
    })) << said;
  }

 private:
  Mount* a_ = nullptr;
  Mount* b_ = nullptr;
};

/// For volumes with mirrors.
class ReplicaTest : public VolumeTest {
 protected:
  /// Waits until the group has one.
  Brick& primary(size_t group = 0) { return find(group, "primary", 0); }
  /// Of group 0.
  Brick& backup(size_t skip = 0) { return find(0, "backup", skip); }

  static void await_empty_dirty_logs() {
    EXPECT_TRUE(eventually([] { return sh("cat brick*/.rdmafs/journal.* | wc -c") == "0"; }));
  }

  void expect_equal_copies() {
    await_healing();
    const Outcome checked = admin("fsck");
    EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
    EXPECT_THAT(checked.out, testing::Not(testing::ContainsRegex("left out|not compared")));
  }

 private:
  Brick& find(size_t group, const std::string& role, size_t skip) {
    const std::string filter = fmt::format(
        R"(.bricks | map(select(.group == {} and .role == "{}"))[{}].address)", group, role, skip);
    std::string address;
    if (!eventually([&] { return (address = status(filter)) != "null"; }))
      throw std::runtime_error("no " + role);
    return brick(Address::parse(address).value().port - kDefaultPort);
  }
};

}  // namespace rdmafs::test
