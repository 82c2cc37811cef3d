// Applies the same random operations to a volume and to a local directory, which is the model.
// RDMAFS_TEST_SEED=N picks other operations.

#include <fmt/core.h>
#include <sys/fsuid.h>
#include <sys/xattr.h>

#include <climits>
#include <functional>
#include <random>
#include <thread>

#include "tests/support/cluster.h"
#include "tests/support/sandbox.h"

namespace rdmafs::test {
namespace {

constexpr size_t kHandles = 4;

/// The arguments of one operation, which takes those that it needs.
struct Draw {
  std::string path;
  std::string other;
  size_t handle = 0;
  off_t offset = 0;
  size_t size = 0;
  mode_t mode = 0;
  uid_t user = 0;
  uint64_t bits = 0;

  template <class T>
  [[nodiscard]] T pick(std::initializer_list<T> choices) const {
    return choices.begin()[bits % choices.size()];
  }
};

/// A Draw as it applies to the volume or to the model.
struct Call {
  const Draw& draw;
  const char* path;
  const char* other;
  Fd& file;
  Fd& next_file;
};

std::string describe(const struct stat& status) {
  return fmt::format("mode {:o}, owner {}:{}, {} links, size {}", status.st_mode, status.st_uid,
                     status.st_gid, status.st_nlink, S_ISDIR(status.st_mode) ? 0 : status.st_size);
}

std::string number(long returned) { return std::to_string(must(returned)); }

template <class Fill>
std::string fetched(const Fill& fill) {
  std::string bytes(PATH_MAX, '\0');
  bytes.resize(must(fill(bytes.data(), bytes.size())));
  return bytes;
}

std::string open_handle(const Call& c) {
  c.file = Fd();
  c.file = open_file(c.path,
                     c.draw.pick({O_RDWR | O_CREAT, O_RDONLY, O_RDWR, O_RDWR | O_CREAT | O_EXCL,
                                  O_WRONLY | O_CREAT | O_TRUNC, O_RDWR | O_CREAT | O_APPEND}),
                     c.draw.mode);
  if (S_ISREG(stat_of(c.file).st_mode)) return "a file";
  c.file = Fd();
  return "a directory";
}

std::string write_handle(const Call& c) {
  const std::string bytes = random_bytes(c.draw.size, c.draw.bits);
  return number(pwrite(c.file.get(), bytes.data(), bytes.size(), c.draw.offset));
}

std::string copy_range(const Call& c) {
  off_t from = c.draw.offset / 2;
  off_t to = c.draw.offset;
  return number(copy_file_range(c.file.get(), &from, c.next_file.get(), &to, c.draw.size, 0));
}

std::string allocate(const Call& c) {
  const int mode = c.draw.pick({0, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE});
  return number(fallocate(c.file.get(), mode, c.draw.offset, c.draw.size));
}

std::string rename_path(const Call& c) {
  const int flags = c.draw.pick({0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE});
  return number(renameat2(AT_FDCWD, c.path, AT_FDCWD, c.other, flags));
}

std::string set_times(const Call& c) {
  const timespec time{c.draw.offset, static_cast<long>(c.draw.size)};
  must(utimensat(AT_FDCWD, c.path, std::array{time, time}.data(), AT_SYMLINK_NOFOLLOW));
  const timespec stored = stat_of(c.path).st_mtim;
  return fmt::format("{}.{}", stored.tv_sec, stored.tv_nsec);
}

std::string set_xattr(const Call& c) {
  const std::string value = std::to_string(c.draw.size);
  const int flags = c.draw.pick<int>({0, XATTR_CREATE, XATTR_REPLACE});
  return number(setxattr(c.path, "user.x", value.data(), value.size(), flags));
}

struct Operation {
  std::string_view name;
  int weight;
  std::string (*apply)(const Call&);
};

// clang-format off
constexpr auto kOperations = std::to_array<Operation>({
    {"open", 10, open_handle},
    {"pwrite", 10, write_handle},
    {"copy_file_range", 2, copy_range},
    {"fallocate", 2, allocate},
    {"rename", 6, rename_path},
    {"utimensat", 1, set_times},
    {"setxattr", 2, set_xattr},
    {"pread", 8, [](auto& c) { return digest(read_at(c.file, c.draw.offset, c.draw.size)); }},
    {"ftruncate", 2, [](auto& c) { return number(ftruncate(c.file.get(), c.draw.offset)); }},
    {"fstat", 3, [](auto& c) { return describe(stat_of(c.file)); }},
    {"close", 1, [](auto& c) { return number(close(c.file.release())); }},
    {"read whole", 4, [](auto& c) { return digest(read_file(c.path)); }},
    {"truncate", 2, [](auto& c) { return number(truncate(c.path, c.draw.offset)); }},
    {"lstat", 5, [](auto& c) { return describe(stat_of(c.path)); }},
    {"list", 3, [](auto& c) { return testing::PrintToString(list_names(c.path)); }},
    {"mkdir", 4, [](auto& c) { return number(mkdir(c.path, c.draw.mode)); }},
    {"rmdir", 3, [](auto& c) { return number(rmdir(c.path)); }},
    {"unlink", 5, [](auto& c) { return number(unlink(c.path)); }},
    {"link", 2, [](auto& c) { return number(link(c.path, c.other)); }},
    {"symlink", 1, [](auto& c) { return number(symlink(c.draw.pick({"p", "q/r"}), c.path)); }},
    {"chmod", 2, [](auto& c) { return number(chmod(c.path, c.draw.mode)); }},
    {"chown", 1, [](auto& c) { return number(lchown(c.path, c.draw.pick({0, 1000}), 1000)); }},
    {"removexattr", 1, [](auto& c) { return number(removexattr(c.path, "user.x")); }},
    {"getxattr", 2, [](auto& c) { return fetched(std::bind_front(getxattr, c.path, "user.x")); }},
    {"readlink", 1, [](auto& c) { return fetched(std::bind_front(readlink, c.path)); }},
});
// clang-format on

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {
    for (const Operation& each : kOperations) weighted_.insert(weighted_.end(), each.weight, &each);
  }

  const Operation& operation() { return *weighted_[below(weighted_.size())]; }

  Draw draw() {
    constexpr std::array<mode_t, 8> kModes{0777, 0777, 0755, 0666, 0700, 01777, 02777, 06777};
    return {.path = path(),
            .other = path(),
            .handle = below(kHandles),
            .offset = static_cast<off_t>(offset()),
            .size = length(),
            .mode = kModes.at(below(kModes.size())),
            .user = below(4) == 0 ? 1000U : 0U,
            .bits = random_()};
  }

  /// Gives a handle a file to begin with, so that operations on it do more than fail.
  Draw first_open(size_t handle) { return {.path = file_path(), .handle = handle, .mode = 0666}; }

 private:
  std::string file_path() { return {'/', "fgh"[below(3)]}; }
  size_t below(size_t limit) { return random_() % limit; }
  size_t length() { return below(below(40) == 0 ? 1200 * kKiB : size_t{16} << below(13)); }
  /// In a striped volume, many are close to where one unit ends.
  size_t offset() {
    return striped_ && below(3) == 0 ? (1 + below(4)) * kMiB - length() % kMiB : length();
  }

  /// Names are few, so that operations meet.
  std::string path() {
    if (below(8) == 0) return file_path();
    std::string path;
    do {
      path += {'/', "pqrs"[below(4)]};
    } while (below(3) == 0);
    return path;
  }

  const bool striped_ = chosen_shape().groups > 1;
  std::mt19937_64 random_;
  std::vector<const Operation*> weighted_;
};

/// A tree and the files that are open in it.
struct Side {
  std::string top;
  std::array<Fd, kHandles> files;

  std::string apply(const Operation& operation, const Draw& draw) {
    const std::string path = top + draw.path;
    const std::string other = top + draw.other;
    const Call call{draw, path.c_str(), other.c_str(), files.at(draw.handle),
                    files.at((draw.handle + 1) % kHandles)};
    std::string result;
    setfsuid(draw.user);
    setfsgid(draw.user);
    const int error = errno_from([&] { result = operation.apply(call); });
    setfsuid(0);
    setfsgid(0);
    return error == 0 ? result : "failed: " + errno_text(error);
  }
};

class Model : public ClusterTest {
 protected:
  /// The mounts take turns. Between turns all files are closed, and caches get time to expire.
  void compare(const std::string& options, size_t turns, size_t steps, Milliseconds pause) {
    const char* chosen = std::getenv("RDMAFS_TEST_SEED");
    const uint64_t seed = chosen != nullptr ? std::stoull(chosen) : 1;
    SCOPED_TRACE(fmt::format("RDMAFS_TEST_SEED={}", seed));
    create_volume();
    mounts_ = {&add_mount("a", options), &add_mount("b", options)};
    sh("mkdir -m 777 model a/top");
    Dice dice(seed);
    size_t absences = 0;
    for (size_t turn = 0; turn < turns; ++turn) {
      set_time_limit(150s);  // For each turn, so that only a hang fails the test on a slow machine.
      // Each mirror in turn misses some of the work, and is healed during the next.
      Brick* absent = chosen_shape().copies > 1 && turn % (turns / 8 + 1) == 0
                          ? &brick(absences++ % chosen_shape().copies)
                          : nullptr;
      if (absent != nullptr) await_healing();
      if (absent != nullptr) absent->stop();
      Mount& mount = *mounts_.at(turn % 2);
      std::jthread restarting([&](const std::stop_token& stop) {
        for (; restarts_ && !stop.stop_requested(); ++*restarts_) EXPECT_NO_THROW(mount.restart());
      });
      ASSERT_NO_FATAL_FAILURE(take_turn(mount.name() + "/top", dice, steps));
      restarting = {};
      if (absent != nullptr) absent->start();
      std::this_thread::sleep_for(pause);
    }
    await_healing();
    EXPECT_GT(successes_, turns * steps / 5) << "too few operations had any effect";
    std::vector<std::string> tops{"a/top", "b/top"};
    for (size_t n = 0; chosen_shape().groups == 1 && n < chosen_shape().copies; ++n)
      tops.push_back(brick(n).name() + "/top");
    EXPECT_THAT(sh(admin_command("fsck")), testing::HasSubstr(" 0 left"));
    for (const std::string& top : tops) {
      EXPECT_EQ(sh(fmt::format("rsync -rlpgoHcni --delete model/ {}", top)), "") << top;
    }
  }

  /// If it is set, the mount whose turn it is keeps being restarted, and this counts that.
  std::optional<size_t> restarts_;

 private:
  void take_turn(const std::string& top, Dice& dice, size_t steps) {
    Side model{"model"};
    Side volume{top};
    for (size_t step = 0; step < steps; ++step) {
      const bool opening = step < kHandles;
      const Operation& operation = opening ? kOperations.front() : dice.operation();
      const Draw draw = opening ? dice.first_open(step) : dice.draw();
      const std::string expected = model.apply(operation, draw);
      if (!expected.starts_with("failed")) ++successes_;
      history_ +=
          fmt::format("{}: {} {} {} handle {} offset {} size {} mode {:o} user {} bits {}: {}\n",
                      top, operation.name, draw.path, draw.other, draw.handle, draw.offset,
                      draw.size, draw.mode, draw.user, draw.bits % 12, expected);
      ASSERT_EQ(volume.apply(operation, draw), expected)
          << "after:\n..."
          << history_.substr(history_.size() - std::min<size_t>(history_.size(), 4000));
    }
  }

  std::array<Mount*, 2> mounts_{};
  std::string history_;
  size_t successes_ = 0;
};

TEST_F(Model, MountsThatCacheNoNamesAgreeWithALocalDirectory) {
  compare("attribute-timeout=0,entry-timeout=0", in_lab() ? 6 : sized(40, 150, 10'000), 40, 0ms);
}

TEST_F(Model, MountsWithDefaultCachesAgreeWithALocalDirectory) {
  compare("", sized(2, 4, 50), in_lab() ? 400 : sized(3000, 8000, 20'000), 1200ms);
}

TEST_F(Model, MountsThatKeepBeingRestartedAgreeWithALocalDirectory) {
  restarts_ = 0;
  compare("", sized(2, 2, 20), sized(400, 5000, 20'000), 1200ms);
  EXPECT_GE(*restarts_, sized(2, 2, 100));
  fmt::print("{} restarts\n", *restarts_);
}

}  // namespace
}  // namespace rdmafs::test
