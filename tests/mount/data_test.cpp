// File contents. What goes in through a/ is checked through b/.

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstring>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

using Data = TwoMounts;
using FullDisk = ClusterTest;

class Mapping : Immovable {
 public:
  /// Of plain memory, if there is no file.
  Mapping(const Fd& file, size_t size)
      : bytes_(static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                       MAP_SHARED | (file ? 0 : MAP_ANONYMOUS), file.get(), 0))),
        size_(size) {
    must(bytes_ == MAP_FAILED ? -1 : 0, "mmap");
  }
  ~Mapping() { munmap(bytes_, size_); }

  [[nodiscard]] char* data() const { return bytes_; }
  [[nodiscard]] std::string_view view() const { return {bytes_, size_}; }

 private:
  char* bytes_;
  size_t size_;
};

TEST_F(Data, FilesOfEverySizeArriveWhole) {
  for (const size_t edge : {size_t{1}, 4 * kKiB, 8 * kKiB, 64 * kKiB, 128 * kKiB, kMiB, 3 * kMiB}) {
    for (const size_t size : {edge - 1, edge, edge + 1}) {
      const std::string bytes = random_bytes(size, size);
      write_file("a/file", bytes);
      EXPECT_EQ(digest(read_file("b/file")), digest(bytes));
      const size_t plain = chosen_shape().groups == 1 ? size : kMiB;
      EXPECT_EQ(digest(read_file("brick/file").substr(0, plain)), digest(bytes.substr(0, plain)));
    }
  }
}

TEST_F(Data, ALargeFileArrivesWhole) {
  write_file("original", random_bytes(sized(16, 64, 1024) * kMiB));
  sh("cp original a/file; cmp original b/file");
}

TEST_F(Data, AWriterSeesItsOwnWritesAtOnce) {
  const Fd file = open_file("a/file", O_RDWR | O_CREAT);
  write_at(file, 0, "0123456789");
  write_at(file, 4, "xy");
  EXPECT_EQ(stat_of("a/file").st_size, 10);
  EXPECT_EQ(read_file("a/file"), "0123xy6789");
  must(ftruncate(file.get(), 5));
  write_at(file, 7, "z");
  EXPECT_EQ(read_at(file, 0, 100), std::string("0123x\0\0z", 8));
  must(fsync(file.get()));
  EXPECT_EQ(read_file("b/file"), std::string("0123x\0\0z", 8));
}

TEST_F(Data, HolesAreKeptAndFound) {
  constexpr off_t kFar = off_t{5} << 30;
  Fd file = open_file("a/file", O_RDWR | O_CREAT);
  write_at(file, 0, std::string(kMiB, 'x'));
  write_at(file, kFar, "end");
  EXPECT_EQ(lseek(file.get(), 0, SEEK_HOLE), off_t{kMiB});
  EXPECT_EQ(lseek(file.get(), kMiB, SEEK_DATA), kFar);
  EXPECT_EQ(errno_of(lseek(file.get(), kFar + 3, SEEK_DATA)), ENXIO);
  close_file(std::move(file));
  EXPECT_EQ(read_at(open_file("b/file", O_RDONLY), kFar - 1, 9), std::string("\0end", 4));
  EXPECT_LT(stat_of("b/file").st_blocks * 512, off_t{2 * kMiB});
}

TEST_F(Data, FallocateReservesPunchesAndZeroes) {
  std::string bytes = random_bytes(64 * kKiB);
  Fd file = open_file("a/file", O_RDWR | O_CREAT);
  write_all(file, bytes);
  must(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 100, 9000));
  must(fallocate(file.get(), FALLOC_FL_ZERO_RANGE, 20000, 10));
  must(fallocate(file.get(), 0, 0, kMiB));
  must(fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, 2 * kMiB));
  bytes.replace(100, 9000, 9000, '\0').replace(20000, 10, 10, '\0').resize(kMiB);
  EXPECT_EQ(digest(read_at(file, 0, 2 * kMiB)), digest(bytes));
  close_file(std::move(file));
  EXPECT_EQ(digest(read_file("b/file")), digest(bytes));
  EXPECT_GE(stat_of("b/file").st_blocks * 512, off_t{2 * kMiB});
}

TEST_F(Data, CopyFileRangeStaysOnTheBrick) {
  const std::string bytes = random_bytes(32 * kMiB);
  write_file("a/from", bytes);
  const Fd from = open_file("b/from", O_RDONLY);
  Fd to = open_file("b/to", O_WRONLY | O_CREAT);
  const size_t before = b().rpcs();
  while (must(copy_file_range(from.get(), nullptr, to.get(), nullptr, bytes.size(), 0)) > 0) {
  }
  close_file(std::move(to));
  // To read and write the bytes would take two requests for each MiB.
  EXPECT_LT(b().rpcs() - before, 32U);
  EXPECT_EQ(digest(read_file("a/to")), digest(bytes));
}

TEST_F(Data, SharedMappingsAreReadAndWritten) {
  std::string bytes = random_bytes(kMiB + 100);
  write_file("a/file", bytes);
  {
    const Mapping mapping(open_file("b/file", O_RDWR), bytes.size());
    EXPECT_EQ(digest(mapping.view()), digest(bytes));
    mapping.data()[5000] = bytes[5000] = '!';
    must(msync(mapping.data(), bytes.size(), MS_SYNC));
    EXPECT_EQ(digest(read_file("a/file")), digest(bytes));
    mapping.data()[kMiB + 99] = bytes.back() = '?';
  }
  // The descriptor was closed long before, so only the end of the mapping sends that last byte.
  EXPECT_TRUE(eventually([&] { return read_file("a/file") == bytes; }));
}

TEST_F(Data, DirectIoPassesEveryCache) {
  const Mapping memory(Fd(), 2 * kMiB);
  const Fd writer = open_file("a/file", O_WRONLY | O_CREAT | O_DIRECT);
  must(ftruncate(writer.get(), 2 * kMiB));
  const Fd reader = open_file("b/file", O_RDONLY | O_DIRECT);
  for (const size_t size : {2 * kMiB, 4 * kKiB, 8 * kKiB}) {
    const std::string bytes = random_bytes(size, size);
    bytes.copy(memory.data(), size);
    write_at(writer, 0, memory.view().substr(0, size));
    std::memset(memory.data(), 0, size);
    ASSERT_EQ(must(pread(reader.get(), memory.data(), size, 0)), std::ssize(bytes));
    EXPECT_EQ(digest(memory.view().substr(0, size)), digest(bytes));
  }
}

TEST_F(Data, AnOpenFileOutlivesItsNameAndThenFreesItsSpace) {
  const auto private_kib = [] {
    return std::stoul(sh("(du -skc brick*/.rdmafs || true) | tail -1"));
  };
  const std::string bytes = random_bytes(8 * kMiB);
  const size_t before = private_kib();
  for (const char* removal : {"rm a/file", "rm b/file", "touch b/new; mv b/new b/file"}) {
    SCOPED_TRACE(removal);
    write_file("b/file", bytes);
    const Fd file = open_file("a/file", O_RDWR);
    sh(removal);
    write_at(file, std::ssize(bytes), "more");
    must(fchmod(file.get(), 0600));
    must(fsync(file.get()));
    EXPECT_EQ(digest(read_at(file, 0, 9 * kMiB)), digest(bytes + "more"));
    EXPECT_EQ(stat_of(file).st_nlink, 0U);
  }
  EXPECT_THAT(list_names("b"), testing::ElementsAre("file"));
  EXPECT_TRUE(eventually([&] { return private_kib() < before + 4 * kKiB; }));
}

TEST_F(FullDisk, GivesEnospcLosesNothingAndRecovers) {
  mount_local("-t tmpfs -o size=16m,mode=755 tmpfs", "brick");
  add_brick();
  add_mount("a");
  const std::string bytes = random_bytes(100 * kKiB);
  EXPECT_EQ(errno_from([] { write_file("a/large", random_bytes(20 * kMiB)); }), ENOSPC);
  EXPECT_EQ(errno_from([&] { write_file("a/small", bytes); }), ENOSPC);
  EXPECT_EQ(errno_from([&] {
              const Fd file = open_file("a/large", O_WRONLY);
              write_at(file, 30 * kMiB, bytes);
              must(fsync(file.get()));
            }),
            ENOSPC);
  EXPECT_EQ(errno_from([&] { write_all(open_file("a/large", O_WRONLY | O_APPEND), bytes); }),
            ENOSPC);

  must(unlink("a/large"));
  EXPECT_TRUE(eventually([&] { return errno_from([&] { write_file("a/small", bytes); }) == 0; }));
  EXPECT_EQ(digest(read_file("brick/small")), digest(bytes));
}

TEST_F(FullDisk, ABrickRestartsOnItSoThatFilesCanBeDeleted) {
  mount_local("-t tmpfs -o size=16m,mode=755 tmpfs", "brick");
  add_brick();
  add_mount("a");
  EXPECT_EQ(errno_from([] { write_file("a/large", random_bytes(20 * kMiB)); }), ENOSPC);
  brick().restart();
  add_mount("b");
  must(unlink("b/large"));
  EXPECT_TRUE(eventually([] { return errno_from([] { write_file("b/new", "room"); }) == 0; }));
}

}  // namespace
}  // namespace rdmafs::test
