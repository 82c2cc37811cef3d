#pragma once

#include "tests/lab/fabric.h"
#include "tests/support/cluster.h"
#include "tests/support/parallel.h"

namespace rdmafs::test {

inline std::string transport(const Mount& mount) { return mount.status(".bricks[0].transport"); }
inline std::string reason(const Mount& mount) { return mount.status(".bricks[0].fallback_reason"); }

inline bool reaches(const Mount& mount, const std::string& link, Milliseconds limit = kPatience) {
  return eventually(
      [&] {
        std::this_thread::sleep_for(250ms);  // Asking costs the emulated processor dearly.
        return transport(mount) == link;
      },
      limit);
}

/// What `rdmafs doctor --json` found, as lines of "check: result: detail".
struct Diagnosis {
  explicit Diagnosis(const std::string& arguments, const std::string& wrapper = "")
      : status(
            run(fmt::format("{} rdmafs doctor --json {} >doctor.json", wrapper, arguments)).status),
        lines(sh(R"x(jq -r '.checks[] | "\(.check): \(.result): \(.detail)"' doctor.json)x")) {}

  int status;
  std::string lines;
};

/// A brick and its mounts on real verbs, inside rdma-lab.
class Rdma : public ClusterTest {
 protected:
  void TearDown() override {
    EXPECT_EQ(run("ip link set lab1 mtu 9000; lab-fault repair").status, 0);
    ClusterTest::TearDown();
  }

  void mount_twice(const std::string& options = "") {
    add_brick("brick", "--volume vol -o copy-threads=2," + options);
    a_ = &add_mount("a", "copy-threads=2");
    add_mount("b");
  }

  /// Has every slot busy with I/O of mixed sizes, which goes in by one mount and out by the other.
  static void check_full_depth() {
    on_both_mounts(2 * 64, [](const std::string& mount, int thread) {
      const std::string bytes = random_bytes(thread % 16 < 2 ? kMiB : 1000 + 300 * thread, thread);
      write_file(fmt::format("{}/{}", mount, thread), bytes);
      EXPECT_EQ(digest(read_file(fmt::format("{}/{}", mount == "a" ? "b" : "a", thread))),
                digest(bytes));
    });
  }

  /// A request's head has a length of its own, so each limit gets a wide margin below it.
  static void check_sizes_around(std::initializer_list<size_t> limits, size_t below) {
    const Fd in = open_file("a/sizes", O_CREAT | O_WRONLY | O_APPEND);
    off_t offset = stat_of(in).st_size;
    for (const size_t limit : limits) {
      for (size_t size = limit - below; size <= limit + 1; offset += size++) {
        const std::string bytes = random_bytes(size, size);
        write_all(in, bytes);
        const Fd out = open_file("b/sizes", O_RDONLY | O_DIRECT);
        ASSERT_EQ(digest(read_at(out, offset, size)), digest(bytes)) << size;
      }
    }
  }

  /// Mounts in the background while a fault lasts. Returns the reason, which doctor must give too.
  std::string reason_while(const std::string& fault, const std::string& wrapper = "") {
    add_brick();
    sh("mkdir a; " + fault);
    const auto mount_with = [&](const char* options) {
      const Outcome mounted = run(fmt::format(
          "{} rdmafs {} a -o key-file=key,{}; echo data >a/file", wrapper, volume(), options));
      EXPECT_EQ(mounted.status, 0) << mounted.err;
      return mounted.took;
    };
    plain_mount_took_ = mount_with("transport=tcp");
    Mount("a").unmount();
    mount_took_ = mount_with("transport=rdma");
    const Mount mount("a");
    EXPECT_EQ(transport(mount), "tcp");
    const std::string said = reason(mount);
    const Diagnosis doctor(volume() + " --key-file key", wrapper);
    EXPECT_EQ(doctor.status, 1);
    EXPECT_THAT(doctor.lines, testing::HasSubstr(said.substr(said.rfind("; "))));
    return said;
  }

  Mount* a_ = nullptr;
  Milliseconds plain_mount_took_{};
  Milliseconds mount_took_{};
};

}  // namespace rdmafs::test
