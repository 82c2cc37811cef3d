// What a brick does with a request that asks for too much, or that it does not know.

#include "tests/fs/brick/served_brick.h"

namespace rdmafs::test {
namespace {

using namespace fs;

using Limits = ServedBrick;

TEST_F(Limits, AReadCannotAskForMoreThanItsFrameHasRoomFor) {
  PackedRequest request = pack_request<Read>({create("file"), 0, UINT32_MAX});
  request.reply_capacity = 4096;
  EXPECT_EQ(send(request).code(), EPROTO);
}

TEST_F(Limits, AnUnknownRequestIsRefusedByNumber) {
  const auto reply = send({.rpc = 9999});
  EXPECT_EQ(reply.code(), EOPNOTSUPP);
  EXPECT_THAT(reply.error().message, testing::HasSubstr("9999"));
}

TEST_F(Limits, OpenFilesAreCapped) {
  const FileId file = create("file");
  std::vector<Reclaim::Item> items(Reclaim::kMaxItems + 1, {file});
  EXPECT_FALSE(reclaim(peer_, items));
  items.pop_back();
  for (Handle handle = 1; handle <= Open::kMaxHandlesPerClient;) {
    for (Reclaim::Item& item : items) item.handle = ++handle;
    ASSERT_TRUE(reclaim(peer_, items));
  }
  EXPECT_EQ(code<Open>({file, 1}), ENFILE);
  EXPECT_EQ(code<Release>({{2}}), 0);
  EXPECT_EQ(code<Open>({file, 1}), 0);
}

TEST_F(Limits, LockedFilesAreCappedAndCanStillBeUnlocked) {
  const auto lock = [&](uint64_t file, LockMode mode) {
    return code<Lock>({FileId{file}, {.mode = mode}});
  };
  for (uint64_t n = 1; n <= LockTable::kMaxFilesPerClient; ++n)
    ASSERT_EQ(lock(n, LockMode::kShared), 0);
  EXPECT_EQ(lock(0, LockMode::kShared), ENOLCK);
  EXPECT_EQ(lock(1, LockMode::kUnlocked), 0);
  EXPECT_EQ(lock(0, LockMode::kShared), 0);
}

TEST_F(Limits, LocksOnOneFileAreCapped) {
  const auto lock = [&](uint64_t byte) {
    return code<Lock>({kRoot, {.mode = LockMode::kShared, .first = byte, .last = byte}});
  };
  for (uint64_t n = 1; n <= LockTable::kMaxLocksPerFile; ++n) ASSERT_EQ(lock(2 * n), 0);
  EXPECT_EQ(lock(0), ENOLCK);
  EXPECT_EQ(code<Lock>({kRoot, {}}), 0);
  EXPECT_EQ(lock(0), 0);
}

}  // namespace
}  // namespace rdmafs::test
