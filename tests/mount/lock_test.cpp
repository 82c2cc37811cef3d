// flock and fcntl locks between clients, and what becomes of them when one side fails.

#include <fmt/core.h>
#include <sys/file.h>

#include <csignal>

#include "tests/support/cluster.h"
#include "tests/support/parallel.h"

namespace rdmafs::test {
namespace {

/// How long a test watches for something that must not happen.
constexpr Milliseconds kWhile = 500ms;

enum class Api : uint8_t { kFlock, kFcntl, kOpenFile };

int lock_range(const Fd& file, int command, short type, off_t start, off_t length) {
  struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  return errno_of(fcntl(file.get(), command, &range));
}

Fd open_shared(const std::string& mount) { return open_file(mount + "/file", O_RDWR | O_CREAT); }

/// Each test runs with each kind of whole-file lock.
class Locks : public TwoMounts, public testing::WithParamInterface<Api> {
 protected:
  static int lock(const Fd& file, short type = F_WRLCK, bool wait = true) {
    if (GetParam() == Api::kFcntl) return lock_range(file, wait ? F_SETLKW : F_SETLK, type, 0, 0);
    if (GetParam() == Api::kOpenFile) {
      return lock_range(file, wait ? F_OFD_SETLKW : F_OFD_SETLK, type, 0, 0);
    }
    const int operation = type == F_WRLCK ? LOCK_EX : (type == F_RDLCK ? LOCK_SH : LOCK_UN);
    return errno_of(flock(file.get(), operation | (wait ? 0 : LOCK_NB)));
  }

  static int try_lock(const Fd& file, short type = F_WRLCK) { return lock(file, type, false); }

  static Fd open_locked(const std::string& mount) {
    Fd file = open_shared(mount);
    EXPECT_EQ(lock(file), 0);
    return file;
  }

  /// A process that ends once it has the lock, or with the errno of its wait.
  static Process waiter(const std::string& mount) {
    return Process([&] {
      struct sigaction interrupt{};
      interrupt.sa_handler = [](int) {};
      sigaction(SIGUSR1, &interrupt, nullptr);
      return lock(open_shared(mount));
    });
  }
};

class ShortLease : public Locks {
  void SetUp() override { start("-o lease-timeout=2"); }
};

class LongLease : public Locks {
  void SetUp() override { start("-o lease-timeout=600"); }
};

TEST_P(Locks, ReadersShareAndAWriterExcludes) {
  const Fd one = open_shared("a");
  const Fd other = open_shared("b");
  EXPECT_EQ(try_lock(one, F_RDLCK), 0);
  EXPECT_EQ(try_lock(other, F_RDLCK), 0);
  EXPECT_EQ(try_lock(other), EAGAIN);
  EXPECT_EQ(lock(one, F_UNLCK), 0);
  EXPECT_EQ(try_lock(other), 0);
  EXPECT_EQ(try_lock(one, F_RDLCK), EAGAIN);
}

TEST_P(Locks, ACounterRaisedFromBothSidesMissesNothing) {
  const size_t rounds = sized(100, 500, 10'000);
  write_file("a/file", "0");
  on_both_mounts(2, [&](const std::string& mount, int) {
    const Fd file = open_shared(mount);
    for (size_t round = 0; round < rounds; ++round) {
      ASSERT_EQ(lock(file), 0);
      write_at(file, 0, std::to_string(std::stoul(read_at(file, 0, 100)) + 1));
      ASSERT_EQ(lock(file, F_UNLCK), 0);
    }
  });
  EXPECT_EQ(read_file("b/file"), std::to_string(2 * rounds));
}

TEST_P(Locks, AWaitEndsWithASignalOrWhenTheHolderCloses) {
  Fd holder = open_locked("a");
  Process interrupted = waiter("b");
  Process killed = waiter("b");
  Process patient = waiter("b");
  EXPECT_EQ(patient.wait(kWhile), std::nullopt);
  EXPECT_TRUE(eventually([&] {
    interrupted.signal(SIGUSR1);
    return !interrupted.running();
  }));
  EXPECT_EQ(interrupted.wait(), EINTR);
  killed.signal(SIGKILL);
  EXPECT_EQ(killed.wait(), 128 + SIGKILL);

  close_file(std::move(holder));
  EXPECT_EQ(patient.wait(), 0);
  EXPECT_EQ(waiter("a").wait(), 0) << "a wait that was given up has left a lock behind";
}

TEST_P(Locks, MoreWaitersThanSlotsDoNotKeepTheHolderFromUnlocking) {
  const Fd holder = open_locked("a");
  std::list<Process> waiters;
  for (int n = 0; n < 80; ++n) waiters.emplace_back([] { return lock(open_shared("a")); });
  EXPECT_EQ(waiters.back().wait(kWhile), std::nullopt);
  write_at(holder, 0, "still served");
  EXPECT_EQ(lock(holder, F_UNLCK), 0);
  for (Process& process : waiters) ASSERT_EQ(process.wait(), 0);
}

TEST_P(LongLease, ALockIsReclaimedAndGraceEndsWhenAllAreBack) {
  const Fd holder = open_locked("a");
  Process queued = waiter("b");
  EXPECT_EQ(queued.wait(kWhile), std::nullopt);
  a().process().freeze();
  brick().restart();
  EXPECT_TRUE(eventually([&] { return b().status(".bricks[0].transport") != "down"; }));
  EXPECT_EQ(queued.wait(2 * kWhile), std::nullopt) << "granted before the holder could reclaim";
  a().process().signal(SIGCONT);

  write_at(holder, 0, "still mine");
  must(fsync(holder.get()));
  EXPECT_EQ(try_lock(open_shared("b")), EAGAIN);
  EXPECT_EQ(lock(holder, F_UNLCK), 0);
  EXPECT_EQ(queued.wait(), 0);
}

TEST_P(ShortLease, AnIdleClientKeepsItsLockAndADeadOneLosesIt) {
  const Fd holder = open_locked("a");
  Process queued = waiter("b");
  EXPECT_EQ(queued.wait(3s), std::nullopt);
  a().crash();
  EXPECT_EQ(queued.wait(), 0);
}

TEST_P(ShortLease, AClientThatReturnsTooLateCannotWrite) {
  const Fd holder = open_locked("a");
  a().process().freeze();
  const Fd successor = open_locked("b");
  write_at(successor, 0, "successor");
  must(fsync(successor.get()));
  a().process().signal(SIGCONT);

  EXPECT_EQ(errno_from([&] {
              write_at(holder, 0, "too late!");
              must(fsync(holder.get()));
            }),
            EIO);
  EXPECT_EQ(read_file("brick/file"), "successor");
  write_file("a/other", "the mount itself works on");
}

std::string api_name(const testing::TestParamInfo<Api>& api) {
  return std::array{"flock", "fcntl", "ofd"}.at(api.index);
}

const auto kApis = testing::Values(Api::kFlock, Api::kFcntl, Api::kOpenFile);
const auto kMainApis = testing::Values(Api::kFlock, Api::kFcntl);
INSTANTIATE_TEST_SUITE_P(, Locks, kApis, api_name);
INSTANTIATE_TEST_SUITE_P(, LongLease, kMainApis, api_name);
INSTANTIATE_TEST_SUITE_P(, ShortLease, kMainApis, api_name);

using RangeLocks = TwoMounts;

TEST_F(RangeLocks, SplitAreReportedAndGoWithAnyClose) {
  const Fd one = open_shared("a");
  const Fd other = open_shared("b");
  EXPECT_EQ(lock_range(one, F_SETLK, F_WRLCK, 0, 100), 0);
  EXPECT_EQ(lock_range(one, F_SETLK, F_UNLCK, 40, 20), 0);
  EXPECT_EQ(lock_range(other, F_SETLK, F_WRLCK, 40, 20), 0);
  EXPECT_EQ(lock_range(other, F_SETLK, F_WRLCK, 100, 0), 0);
  EXPECT_EQ(lock_range(other, F_SETLK, F_RDLCK, 59, 2), EAGAIN);

  struct flock asked{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 50};
  must(fcntl(other.get(), F_GETLK, &asked));
  EXPECT_EQ(std::tuple(asked.l_type, asked.l_start, asked.l_len), std::tuple(F_WRLCK, 60, 40));

  close_file(open_shared("a"));
  EXPECT_EQ(lock_range(other, F_SETLK, F_WRLCK, 0, 0), 0);
  EXPECT_EQ(errno_of(flock(one.get(), LOCK_EX | LOCK_NB)), 0) << "the two kinds are independent";
}

}  // namespace
}  // namespace rdmafs::test
