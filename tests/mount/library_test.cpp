// librdmafs, through its C header alone.

#include <fmt/core.h>
#include <rdmafs.h>

#include <cstring>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

class Library : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    uv_loop_init(&loop_);
  }

  void TearDown() override {
    if (fs_ != nullptr) disconnect();
    uv_run(&loop_, UV_RUN_DEFAULT);
    EXPECT_EQ(uv_loop_close(&loop_), 0) << "the library left something on the loop";
    ClusterTest::TearDown();
  }

  /// Calls a function with a callback, and turns the loop until that has come.
  template <class Function, class... Arguments>
  int64_t await(Function function, Arguments... arguments) {
    std::optional<int64_t> result;
    function(arguments..., store, &result);
    EXPECT_EQ(result, std::nullopt) << "called back from inside the call";
    while (!result) uv_run(&loop_, UV_RUN_ONCE);
    return *result;
  }

  static void store(void* context, int64_t result) {
    *static_cast<std::optional<int64_t>*>(context) = result;
  }

  int64_t connect(const std::string& options = "key-file=key") {
    return await([&](rdmafs_cb done, void* context) {
      fs_ = rdmafs_connect(&loop_, volume().c_str(), options.c_str(), done, context);
    });
  }

  void disconnect() {
    EXPECT_EQ(await(rdmafs_disconnect, std::exchange(fs_, nullptr)), 0);
    EXPECT_EQ(uv_loop_alive(&loop_), 0);
  }

  rdmafs_file_t* open(const char* path, int flags) {
    rdmafs_file_t* file = nullptr;
    if (await(rdmafs_open, fs_, path, flags, 0640, &file) != 0)
      throw std::runtime_error(rdmafs_error(fs_));
    return file;
  }

  int64_t try_open(const char* path, int flags) {
    rdmafs_file_t* file = nullptr;
    return await(rdmafs_open, fs_, path, flags, 0640, &file);
  }

  rdmafs_buffer_t* buffer_of(std::string_view bytes) {
    rdmafs_buffer_t* buffer = rdmafs_buffer_new(fs_, bytes.size());
    std::memcpy(rdmafs_buffer_data(buffer), bytes.data(), bytes.size());
    return buffer;
  }

  std::string read(rdmafs_file_t* file, uint64_t offset, size_t size) {
    rdmafs_buffer_t* buffer = nullptr;
    const int64_t got = await(rdmafs_read, file, offset, size, &buffer);
    if (got < 0) throw std::runtime_error(rdmafs_error(fs_));
    std::string bytes(static_cast<char*>(rdmafs_buffer_data(buffer)), got);
    rdmafs_buffer_free(buffer);
    return bytes;
  }

  uv_loop_t loop_{};
  rdmafs_t* fs_ = nullptr;
};

TEST_F(Library, WritesInParallelWhatAMountReadsAndTheOtherWayRound) {
  create_volume({2, 1});
  add_mount("a");
  ASSERT_EQ(connect(), 0);
  const std::string bytes = random_bytes(5 * kMiB);
  rdmafs_file_t* file = open("/file", O_RDWR | O_CREAT | O_EXCL);
  std::array<std::optional<int64_t>, 5> results;
  for (size_t n = 0; n < results.size(); ++n) {
    rdmafs_write(file, n * kMiB, buffer_of(bytes.substr(n * kMiB, kMiB)), kMiB, store,
                 &results.at(n));
  }
  EXPECT_EQ(await(rdmafs_fsync, file), 0);
  EXPECT_EQ(await(rdmafs_close, file), 0);
  EXPECT_THAT(results, testing::Each(int64_t{kMiB}));
  EXPECT_EQ(digest(read_file("a/file")), digest(bytes));

  write_file("a/file", "from the mount");
  file = open("file", O_RDWR | O_APPEND);
  brick().restart();
  EXPECT_EQ(await(rdmafs_write, file, 0, buffer_of(", and more"), 5), 5);
  EXPECT_EQ(read(file, 5, 100), "the mount, and");
  EXPECT_EQ(read(open("file", O_RDWR | O_TRUNC), 0, 100), "");
}

TEST_F(Library, WorksOnNamesAndStaysInsideTheVolume) {
  add_brick();
  sh("cd brick; ln -s d/../d link; ln -s /etc out; ln -s loop loop");
  ASSERT_EQ(connect(), 0);
  EXPECT_EQ(await(rdmafs_mkdir, fs_, "d", 0750), 0);
  EXPECT_EQ(await(rdmafs_mkdir, fs_, "d/", 0750), -EEXIST);
  EXPECT_EQ(await(rdmafs_close, open("../../link/new", O_WRONLY | O_CREAT)), 0);
  EXPECT_EQ(await(rdmafs_rename, fs_, "d/new", "d/./moved"), 0);
  rdmafs_attributes_t attributes{};
  EXPECT_EQ(await(rdmafs_stat, fs_, "link/moved", &attributes), 0);
  EXPECT_EQ(attributes.mode, S_IFREG | 0640U);

  EXPECT_EQ(try_open("out/passwd", O_RDONLY), -EXDEV);
  EXPECT_EQ(try_open("loop", O_RDONLY), -ELOOP);
  EXPECT_EQ(try_open("d", O_RDONLY), -EISDIR);
  EXPECT_EQ(try_open("d/moved/x", O_RDONLY), -ENOTDIR);
  EXPECT_EQ(try_open("absent/", O_WRONLY | O_CREAT), -EISDIR);
  EXPECT_EQ(await(rdmafs_rename, fs_, "d/moved", "absent/"), -ENOTDIR);
  EXPECT_EQ(try_open("d/moved", O_RDWR | O_CREAT | O_EXCL), -EEXIST);
  EXPECT_EQ(await(rdmafs_write, open("d/moved", O_RDONLY), 0, buffer_of("x"), 1), -EBADF);
  EXPECT_EQ(await(rdmafs_unlink, fs_, "d"), -ENOTEMPTY);
  EXPECT_EQ(await(rdmafs_unlink, fs_, "d/moved"), 0);
  EXPECT_EQ(await(rdmafs_unlink, fs_, "d"), 0);

  make_files("brick/many", 3000);
  static std::set<std::string> regular;
  const rdmafs_entry_cb note = [](void* /*context*/, const char* name,
                                  const rdmafs_attributes_t* found) {
    if (S_ISREG(found->mode) && found->links == 1) regular.insert(name);
  };
  EXPECT_EQ(await(rdmafs_list, fs_, "many", note), 0);
  EXPECT_EQ(regular.size(), 3000U);
}

TEST_F(Library, WorksInASubvolumeElsewhereAndListsItWhileItsHomeIsDown) {
  create_volume({3, 1});
  for (const char* home : {"1", "2"}) {
    sh(fmt::format("rdmafs subvolume create {0}/{1} --group {1} --key-file key", volume(), home));
  }
  brick(2).stop();
  ASSERT_EQ(connect(), 0);
  rdmafs_file_t* file = open("1/file", O_RDWR | O_CREAT);
  EXPECT_EQ(await(rdmafs_write, file, 0, buffer_of("text"), 4), 4);
  EXPECT_EQ(await(rdmafs_close, file), 0);
  EXPECT_EQ(sh("cat brick1/*/file"), "text");

  static std::map<std::string, uint32_t> modes;
  const rdmafs_entry_cb note = [](void*, const char* name, const rdmafs_attributes_t* found) {
    modes[name] = found->mode;
  };
  EXPECT_EQ(await(rdmafs_list, fs_, "", note), 0);
  EXPECT_EQ(modes, (decltype(modes){{"1", S_IFDIR | 0755}, {"2", S_IFDIR}}));
}

TEST_F(Library, CallbacksThatCarryOnDuringADisconnectAreAllAnswered) {
  // More than one turn of the loop delivers.
  constexpr size_t kSyncs = 5000;
  struct Chain {
    static void next(void* context, int64_t result) {
      auto& chain = *static_cast<Chain*>(context);
      chain.results.push_back(result);
      if (chain.results.size() <= kSyncs) rdmafs_fsync(chain.file, next, context);
    }

    rdmafs_file_t* file;
    std::vector<int64_t> results;
  };
  add_brick();
  ASSERT_EQ(connect(), 0);
  Chain chain{open("file", O_WRONLY | O_CREAT)};
  rdmafs_write(chain.file, 0, buffer_of("kept"), 4, Chain::next, &chain);
  disconnect();
  ASSERT_EQ(chain.results.size(), 1 + kSyncs);
  EXPECT_EQ(chain.results.front(), 4);
  EXPECT_EQ(chain.results.back(), -ENOTCONN);
  EXPECT_EQ(read_file("brick/file"), "kept");
}

TEST_F(Library, NoFlagOrOptionThatProtectsDataIsIgnored) {
  add_brick();
  write_file("brick/file", "kept");
  ASSERT_EQ(connect(), 0);
  for (const int flag : {O_SYNC, O_DSYNC, O_NOFOLLOW, O_DIRECT, O_ACCMODE}) {
    EXPECT_EQ(try_open("file", O_RDWR | flag), -EINVAL) << flag;
  }
  disconnect();
  EXPECT_EQ(connect("key-file=key,sync"), -EINVAL);
  disconnect();

  ASSERT_EQ(connect("key-file=key,ro"), 0);
  EXPECT_EQ(try_open("file", O_WRONLY | O_TRUNC), -EROFS);
  EXPECT_EQ(try_open("new", O_RDONLY | O_CREAT), -EROFS);
  EXPECT_EQ(await(rdmafs_mkdir, fs_, "new", 0755), -EROFS);
  EXPECT_EQ(await(rdmafs_rename, fs_, "file", "new"), -EROFS);
  EXPECT_EQ(await(rdmafs_unlink, fs_, "file"), -EROFS);
  EXPECT_EQ(read(open("file", O_RDONLY | O_TRUNC | O_CLOEXEC), 0, 100), "kept");
}

TEST_F(Library, RepeatedStatsSendNoRequestAndLeaveTheLoopItsTurns) {
  sh("mkdir -p brick/d; touch brick/d/file");
  add_brick();
  ASSERT_EQ(connect(), 0);
  rdmafs_attributes_t attributes{};
  for (int n = 0; n < 2; ++n) ASSERT_EQ(await(rdmafs_stat, fs_, "d/file", &attributes), 0);

  struct Chain {
    static void next(void* context, int64_t result) {
      auto& chain = *static_cast<Chain*>(context);
      EXPECT_EQ(result, 0);
      if (++chain.done < 20) rdmafs_stat(chain.fs, "d/file", chain.attributes, next, context);
    }
    rdmafs_t* fs;
    rdmafs_attributes_t* attributes;
    int done = 0;
  };
  Chain chain{fs_, &attributes};
  const size_t before = std::stoul(sh("ip -s -j link show lo | jq '.[0].stats64.tx.packets'"));
  Chain::next(&chain, 0);
  for (int seen = chain.done; seen < 20; seen = chain.done) {
    uv_run(&loop_, UV_RUN_ONCE);
    EXPECT_LE(chain.done, seen + 1);
  }
  EXPECT_LT(std::stoul(sh("ip -s -j link show lo | jq '.[0].stats64.tx.packets'")) - before, 20U);
}

TEST_F(Library, AFailureToConnectHasItsReason) {
  EXPECT_EQ(connect(), -ECONNREFUSED);
  EXPECT_THAT(rdmafs_error(fs_), testing::HasSubstr("cannot reach a brick"));
  EXPECT_EQ(try_open("file", O_RDONLY), -ENOTCONN);
  disconnect();
  EXPECT_EQ(connect("transprot=tcp"), -EINVAL);
  EXPECT_THAT(rdmafs_error(fs_), testing::HasSubstr("did you mean transport"));
}

}  // namespace
}  // namespace rdmafs::test
