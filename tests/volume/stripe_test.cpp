// Files that lie on several bricks.

#include <sys/file.h>

#include <random>

#include "tests/support/injection.h"
#include "tests/support/parallel.h"
#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Stripes : public VolumeTest {
 protected:
  void SetUp() override {
    VolumeTest::SetUp();
    start({3, 1}, "-o lease-timeout=2");
  }

  static size_t stored_bytes(const std::string& path) { return stat_of(path).st_blocks * 512; }
};

TEST_F(Stripes, ASmallFileStaysOnTheFirstBrickAndALargeOneIsSpread) {
  write_file("a/small", random_bytes(kMiB));
  EXPECT_EQ(digest(read_file("brick/small")), digest(random_bytes(kMiB)));
  EXPECT_EQ(count_objects(), 0U);

  const std::string bytes = random_bytes(13 * kMiB);
  write_file("a/large", bytes);
  EXPECT_EQ(digest(read_file("b/large")), digest(bytes));
  EXPECT_LE(stored_bytes("brick/large"), kMiB + 64 * kKiB);
  for (size_t n = 0; n < 3; ++n)
    EXPECT_EQ(stat_of(object_of("a/large", brick(n))).st_size, 4 * kMiB);
  EXPECT_THAT(stored_bytes("b/large"),
              testing::AllOf(testing::Ge(13 * kMiB), testing::Lt(14 * kMiB)));
}

TEST_F(Stripes, WhatWasCutOffComesBackAsZeros) {
  const std::string bytes = random_bytes(9 * kMiB);
  for (const size_t size : {size_t{0}, kMiB - 1, kMiB, kMiB + 1, 3 * kMiB + 5, 4 * kMiB}) {
    write_file("a/file", bytes);
    must(truncate("b/file", static_cast<off_t>(size)));
    EXPECT_EQ(digest(read_file("a/file")), digest(bytes.substr(0, size)));
    must(truncate("a/file", std::ssize(bytes)));
    EXPECT_EQ(digest(read_file("b/file")),
              digest(bytes.substr(0, size) + std::string(bytes.size() - size, '\0')));
    EXPECT_LT(stored_bytes("b/file"), size + 64 * kKiB);
  }
}

TEST_F(Stripes, ATruncationSyncsTheFileAndEachObjectAndNothingElse) {
  write_synced("a/file", random_bytes(9 * kMiB));
  must(truncate("a/file", 8 * kMiB));  // The first also makes a directory.
  std::list<Injection> syncs;
  for (size_t n = 0; n < 3; ++n) syncs.emplace_back(brick(n).process(), "fsync", "");
  must(truncate("a/file", 5 * kMiB));
  size_t count = 0;
  for (const Injection& of_brick : syncs) count += of_brick.count();
  EXPECT_EQ(count, 1U + 3);
}

TEST_F(Stripes, AHolderSeesTheChangeTimeThatASyncLeaves) {
  write_file("a/file", random_bytes(3 * kMiB));
  sh("stat a/file b/file; sleep 0.02; sync a/file");
  EXPECT_TRUE(eventually([] { return sh("stat -c %z {a,b,brick}/file | uniq | wc -l") == "1"; }));
}

TEST_F(Stripes, HolesAreFoundAcrossBricks) {
  constexpr off_t kFar = (off_t{5} << 30) + 8192;
  const Fd file = open_file("a/file", O_RDWR | O_CREAT);
  write_at(file, 3 * kMiB - 4096, random_bytes(kMiB));
  write_at(file, kFar, "end");
  must(fsync(file.get()));
  const Fd other = open_file("b/file", O_RDWR);
  EXPECT_EQ(lseek(other.get(), 0, SEEK_DATA), 3 * kMiB - 4096);
  EXPECT_EQ(lseek(other.get(), 3 * kMiB - 4096, SEEK_HOLE), 4 * kMiB - 4096);
  EXPECT_EQ(lseek(other.get(), 4 * kMiB, SEEK_DATA), kFar);
  EXPECT_EQ(lseek(other.get(), kFar, SEEK_HOLE), kFar + 3);
  EXPECT_EQ(read_at(other, kFar - 2, 100), std::string("\0\0end", 5));

  must(fallocate(other.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 4096, 8 * kMiB));
  EXPECT_EQ(lseek(other.get(), 0, SEEK_DATA), kFar);
  EXPECT_LT(stat_of(other).st_blocks * 512, 64 * kKiB);
}

TEST_F(Stripes, ManyWritersFillOneFile) {
  constexpr int kWriters = 8;
  constexpr size_t kPiece = 300'001;
  const std::string bytes = random_bytes(kWriters * 6 * kPiece);
  on_both_mounts(kWriters, [&](const std::string& mount, int thread) {
    Fd file = open_file(mount + "/file", O_WRONLY | O_CREAT);
    for (size_t at = thread * kPiece; at < bytes.size(); at += kWriters * kPiece) {
      write_at(file, static_cast<off_t>(at), bytes.substr(at, kPiece));
    }
    close_file(std::move(file));
  });
  EXPECT_EQ(digest(read_file("a/file")), digest(bytes));
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes));
}

TEST_F(Stripes, AppendsStayWholeAcrossUnits) {
  constexpr size_t kRecord = 150'001;
  constexpr size_t kRecords = 12;
  on_both_mounts(4, [&](const std::string& mount, int thread) {
    const Fd log = open_file(mount + "/log", O_WRONLY | O_CREAT | O_APPEND);
    for (size_t n = 0; n < kRecords; ++n)
      write_all(log, std::string(kRecord, static_cast<char>('a' + thread)));
  });
  const std::string log = read_file("a/log");
  ASSERT_EQ(log.size(), 4 * kRecords * kRecord);
  std::map<char, size_t> counts;
  for (size_t at = 0; at < log.size(); at += kRecord) {
    ASSERT_GE(log.find_first_not_of(log[at], at), at + kRecord) << "torn at " << at;
    ++counts[log[at]];
  }
  EXPECT_THAT(counts, testing::Each(testing::Pair(testing::Ge('a'), kRecords)));
}

TEST_F(Stripes, WritesThatRaceTruncationsLeaveNothingBehind) {
  write_file("a/file", "");
  const std::string bytes = random_bytes(2 * kMiB);
  on_both_mounts(2, [&](const std::string& mount, int thread) {
    const Fd file = open_file(mount + "/file", O_RDWR);
    for (int n = 0; n < 30; ++n) {
      thread == 0 ? write_at(file, n % 4 * kMiB, bytes)
                  : static_cast<void>(must(ftruncate(file.get(), n % 3 * kMiB)));
    }
    must(fsync(file.get()));
  });
  must(truncate("b/file", 0));
  must(truncate("b/file", 6 * kMiB));
  EXPECT_EQ(digest(read_file("a/file")), digest(std::string(6 * kMiB, '\0')));
}

TEST_F(Stripes, ObjectsGoWhenTheLastUserDoes) {
  const std::string bytes = random_bytes(5 * kMiB);
  write_file("a/file", bytes);
  Fd held = open_file("b/file", O_RDWR);
  sh("rm a/file");
  brick().restart();
  EXPECT_FALSE(eventually([] { return count_objects() != 3; }, kAWhile));
  EXPECT_EQ(digest(read_at(held, 0, 6 * kMiB)), digest(bytes));
  held = Fd();
  EXPECT_TRUE(eventually([] { return count_objects() == 0; }));
}

TEST_F(Stripes, ALostObjectIsAnErrorAndNeverZeros) {
  write_file("a/file", random_bytes(7 * kMiB));
  brick(1).stop();
  sh("rm " + object_of("a/file", brick(1)));
  brick(1).start();
  EXPECT_EQ(errno_from([] { read_file("b/file"); }), EIO);
  EXPECT_THAT(b().log(), HasSubstr("/file: group 1 has lost its part"));
  const Fd file = open_file("b/file", O_RDWR);
  EXPECT_EQ(errno_of(fsync(file.get())), EIO);
  must(ftruncate(file.get(), 6 * kMiB));
  EXPECT_EQ(errno_from([] { read_file("b/file"); }), EIO);

  write_file("a/file", random_bytes(7 * kMiB, 2));
  EXPECT_EQ(digest(read_file("b/file")), digest(random_bytes(7 * kMiB, 2)));
}

TEST_F(Stripes, AnObjectFromAnotherTimeFailsWrites) {
  write_file("a/file", random_bytes(4 * kMiB));
  sh("setfattr -x trusted.rdmafs.generation " + object_of("a/file", brick(1)));
  const Fd file = open_file("b/file", O_WRONLY);
  std::ignore = errno_from([&] { write_all(file, random_bytes(4 * kMiB)); });
  EXPECT_EQ(errno_of(fsync(file.get())), EIO);
}

TEST_F(Stripes, AFileThatWasCutShortNeedsNoOtherBrick) {
  write_file("a/file", random_bytes(4 * kMiB));
  must(truncate("a/file", 5));
  brick(1).stop();
  brick().restart();
  sh("flock b/file sync b/file");
}

TEST_F(Stripes, AnAppendThatRacesAWriteLandsOnce) {
  write_file("a/file", std::string(2 * kMiB, '.'));
  on_both_mounts(2, [&](const std::string& mount, int thread) {
    const Fd file = open_file(mount + "/file", O_WRONLY | (thread == 0 ? O_APPEND : O_DIRECT));
    for (off_t n = 1; n <= 100; ++n)
      write_at(file, 2 * kMiB + n * 128 * kKiB, thread == 0 ? "A" : "w");
  });
  EXPECT_EQ(std::ranges::count(read_file("a/file"), 'A'), 100);
}

TEST_F(Stripes, OnlyFilesThatNeedABrickWaitForIt) {
  const std::string bytes = random_bytes(8 * kMiB);
  for (const char* name : {"a/read", "a/written", "a/cut", "a/removed"}) write_file(name, bytes);
  brick(2).crash();
  Process reader([&] { return read_file("b/read") == bytes ? 0 : 1; });
  Process writer("dd if=/dev/zero of=b/written bs=1M count=200 conv=notrunc,fsync", "out", "out");
  EXPECT_EQ(writer.wait(kAWhile), std::nullopt);

  write_file("b/small", "served");
  write_file("b/new", bytes);
  EXPECT_EQ(digest(read_file("a/new")), digest(bytes));
  sh("truncate -s 100 a/cut; rm a/removed; df a; ls -l a; ls b; [ $(wc -c <b/cut) = 100 ]");
  add_mount("c");
  EXPECT_TRUE(reader.running() && writer.running());

  brick(2).start();
  EXPECT_EQ(reader.wait(), 0);
  EXPECT_EQ(writer.wait(), 0) << read_file("out");
  EXPECT_TRUE(eventually([] { return count_objects() == 3 * 3 + 2; }));
  EXPECT_TRUE(eventually([&] { return stat_of(object_of("a/cut", brick(2))).st_size == 0; }));
}

using StripesOnDisks = VolumeTest;

TEST_F(StripesOnDisks, APowerCutOnOneBrickFailsTheFsyncOfWhatItHad) {
  for (size_t n = 0; n < 3; ++n) add_disk(brick_name(n));
  start({3, 1});
  const std::string bytes = random_bytes(4 * kMiB);
  std::array<Fd, 3> files;
  for (size_t n = 0; n < files.size(); ++n) {
    files.at(n) = open_file(fmt::format("a/{}", n), O_WRONLY | O_CREAT);
    write_all(files.at(n), n == 0 ? "small" : bytes);
    stat_of(files.at(n));
    if (n == 1) must(fsync(files[1].get()));
  }
  cut_power(brick(1));
  brick(1).start();
  EXPECT_EQ(errno_of(fsync(files[0].get())), 0);
  EXPECT_EQ(errno_of(fsync(files[1].get())), 0);
  EXPECT_EQ(errno_of(fsync(files[2].get())), EIO);
  EXPECT_EQ(digest(read_file("b/1")), digest(bytes));
}

TEST_F(StripesOnDisks, APowerCutJustAfterFsyncDoesNotHideThatAnObjectIsCutShortLater) {
  for (const size_t n : {0, 1}) add_disk(brick_name(n));
  start({2, 1});
  const Fd file = open_file("a/file", O_WRONLY | O_CREAT);
  write_all(file, random_bytes(5 * kMiB));
  const std::string object = object_of("a/file", brick(1));
  must(fsync(file.get()));
  for (const size_t n : {0, 1}) cut_power(brick(n));
  must(truncate(object.c_str(), 0));
  for (const size_t n : {0, 1}) brick(n).start();
  EXPECT_EQ(errno_from([] { read_file("b/file"); }), EIO);
}

TEST_F(Stripes, AClientThatLostItsLockCannotReachTheObjects) {
  write_file("a/file", std::string(5 * kMiB, 'o'));
  const Fd first = open_file("a/file", O_RDWR);
  must(flock(first.get(), LOCK_EX));
  write_at(first, 0, std::string(5 * kMiB, 'a'));
  must(fsync(first.get()));
  brick(1).stop();
  write_at(first, 0, std::string(5 * kMiB, 'x'));  // A part of this waits for the brick.
  a().process().freeze();
  brick(1).start();

  Fd second = open_file("b/file", O_RDWR);
  must(flock(second.get(), LOCK_EX));
  write_at(second, 0, std::string(5 * kMiB, 'b'));
  close_file(std::move(second));
  brick().process().freeze();  // So the first client cannot learn of its loss.
  a().process().signal(SIGCONT);
  std::this_thread::sleep_for(2 * kAWhile);
  brick().process().signal(SIGCONT);
  EXPECT_EQ(errno_of(fsync(first.get())), EIO);
  add_mount("c");
  EXPECT_EQ(digest(read_file("c/file")), digest(std::string(5 * kMiB, 'b')));
}

TEST_F(Stripes, AFileThatAnotherClientCutEndsThere) {
  const std::string bytes = random_bytes(5 * kMiB);
  constexpr off_t kCut = kMiB + 300'001;
  const Fd locked = open_file("b/file", O_RDONLY | O_CREAT);
  for (int round = 0; round < 20; ++round) {
    write_file("a/file", bytes);
    ASSERT_EQ(read_file("b/file").size(), bytes.size());
    must(truncate("a/file", kCut));
    if (round % 2 == 0) {
      EXPECT_EQ(digest(read_file("b/file")), digest(bytes.substr(0, kCut))) << "after an open";
      continue;
    }
    must(flock(locked.get(), LOCK_SH));
    std::string seen;
    for (size_t size = 1; size != seen.size();) {
      size = seen.size();
      seen += read_at(locked, static_cast<off_t>(size), 128 * kKiB);
    }
    EXPECT_EQ(digest(seen), digest(bytes.substr(0, kCut))) << "after a lock";
    must(flock(locked.get(), LOCK_UN));
  }
}

/// Writes, cuts and removes files, and remembers what it has synced.
class Churn {
 public:
  void step(const std::string& mount) {
    const std::string name = std::to_string(random_() % 6);
    const std::string path = mount + "/" + name;
    std::string bytes = synced_[name];
    const bool known = !bytes.empty();
    synced_.erase(name);
    const uint64_t choice = random_() % 4;
    if (choice == 0) {
      unlink(path.c_str());
      return;
    }
    const Fd file = open_file(path, O_RDWR | O_CREAT | (known ? 0 : O_TRUNC));
    const size_t offset = random_() % (5 * kMiB);
    if (choice == 1) {
      bytes.resize(offset);
      must(ftruncate(file.get(), static_cast<off_t>(offset)));
    } else {
      const std::string more = random_bytes(random_() % (3 * kMiB) + 1, random_());
      bytes.resize(std::max(bytes.size(), offset + more.size()));
      write_at(file, static_cast<off_t>(offset),
               bytes.replace(offset, more.size(), more).substr(offset, more.size()));
    }
    must(fsync(file.get()));
    synced_[name] = bytes;
  }

  void verify(const std::string& mount) const {
    for (const auto& [name, bytes] : synced_)
      EXPECT_EQ(digest(read_file(fmt::format("{}/{}", mount, name))), digest(bytes)) << name;
  }

 private:
  std::mt19937_64 random_;
  std::map<std::string, std::string> synced_;
};

TEST_F(Stripes, KillsUnderLoadLoseNothingSyncedAndLeakNothing) {
  Churn churn;
  std::mt19937_64 random;
  for (size_t round = 0; round < sized(4, 12, 200); ++round) {
    const std::string name = fmt::format("victim{}", round);
    Mount& mount = add_mount(name);
    std::atomic<bool> dead = false;
    auto work = std::async(std::launch::async, [&] {
      while (errno_from([&] { churn.step(name); }) == 0) {
      }
      EXPECT_TRUE(dead) << "a call failed while the client lived";
    });
    for (size_t kills = 0; kills < 2; ++kills) {
      std::this_thread::sleep_for(Milliseconds(50 + random() % 200));
      brick((round + kills) % 3).restart();
    }
    std::this_thread::sleep_for(Milliseconds(200 + random() % 300));
    dead = true;
    mount.crash();
    work.get();
    mount.unmount();
    churn.verify("b");
  }
  const Outcome checked = admin("fsck");
  EXPECT_EQ(checked.status, 0) << checked.out;
  sh("rm -f b/*");
  EXPECT_TRUE(eventually(
      [] { return count_objects() == 0 && list_names("brick/.rdmafs/orphans").empty(); }));
}

using Crowd = VolumeTest;

TEST_F(Crowd, ManyClientsWorkOnManyBricks) {
  const size_t clients = sized(8, 64, 64);
  create_volume({sized(4, 16, 16), 1});
  for (size_t n = 0; n < clients; ++n) add_mount(fmt::format("m{}", n));
  constexpr size_t kPart = kMiB + 4099;
  const auto own = [](size_t client) {
    return random_bytes(client % 8 == 0 ? 20 * kMiB : 3 * kMiB + client, client);
  };
  on_both_mounts(static_cast<int>(clients), [&](const std::string& /*mount*/, int client) {
    write_file(fmt::format("m{0}/own{0}", client), own(client));
    Fd shared = open_file(fmt::format("m{}/shared", client), O_RDWR | O_CREAT);
    write_at(shared, static_cast<off_t>(client * kPart), random_bytes(kPart, client));
    close_file(std::move(shared));
    const Fd counter = open_file(fmt::format("m{}/counter", client), O_RDWR | O_CREAT);
    must(flock(counter.get(), LOCK_EX));
    write_at(counter, 0, fmt::format("{:4}", std::atoi(read_at(counter, 0, 4).c_str()) + 1));
  });
  on_both_mounts(static_cast<int>(clients), [&](const std::string& /*mount*/, int client) {
    const size_t next = (client + 1) % clients;
    EXPECT_EQ(digest(read_file(fmt::format("m{}/own{}", client, next))), digest(own(next)));
    const Fd shared = open_file(fmt::format("m{}/shared", client), O_RDONLY);
    EXPECT_EQ(digest(read_at(shared, static_cast<off_t>(next * kPart), kPart)),
              digest(random_bytes(kPart, next)));
  });
  EXPECT_EQ(std::stoul(read_file("m0/counter")), clients);
  EXPECT_EQ(admin("fsck").status, 0);
  fmt::print("Resident: first brick {} KiB, another {} KiB\n",
             brick().process().resident_bytes() / kKiB, brick(1).process().resident_bytes() / kKiB);
}

}  // namespace
}  // namespace rdmafs::test
