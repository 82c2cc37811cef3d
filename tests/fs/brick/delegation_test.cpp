// The brick's table of delegations, and what it keeps on a holder's behalf.

#include <malloc.h>

#include "fs/system/linux_host.h"
#include "tests/fs/brick/served_brick.h"

namespace rdmafs::test {
namespace {

using fs::FileSet;
using fs::GrantTable;

class Grants : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    must(mkdir("brick", 0700));
    store_ = fs::Store::open(fs::linux_host(), "brick", "vol", loop_.log()).value();
    store_->open_files.set_grace(false);
    handles_.emplace(*store_, deleting_, [](FileId /*file*/) {});
  }

  GrantTable::HolderPtr new_holder() {
    return std::make_shared<fs::Holder>(loop_, peer_, 0, ++serial_);
  }
  static FileId first_of_block(uint64_t block) { return FileId{block * FileSet::kBlockFiles}; }
  bool counts_as_open(FileId file) { return store_->open_files.is_needed(file); }

  static void answer(GrantTable& table, fs::Holder& holder, uint64_t answered, uint64_t settled) {
    holder.flush();
    for (const FileSet& files : holder.take({0, answered, settled})) table.settle(holder, files);
  }

  /// Per file, for a million files whose ids lie this far apart.
  size_t bytes_each(uint64_t stride) {
    constexpr uint64_t kFiles = 1'000'000;
    GrantTable table(loop_.stats(), *handles_);
    const auto holder = new_holder();
    const size_t before = mallinfo2().uordblks;
    for (uint64_t n = 0; n < kFiles; ++n) table.add(holder, FileId{n * stride});
    EXPECT_EQ(loop_.stats().delegations, kFiles);
    return (mallinfo2().uordblks - before + kFiles / 2) / kFiles;
  }

  UvLoop loop_;
  FakePeer peer_;
  std::unique_ptr<fs::Store> store_;
  std::set<FileId> deleting_;
  std::optional<fs::HandleTable> handles_;

 private:
  uint64_t serial_ = 0;
};

TEST_F(Grants, OnAMillionFilesTakeTheMemoryThatTheManualStates) {
  EXPECT_EQ(bytes_each(1), 2U);
  EXPECT_EQ(bytes_each(FileSet::kBlockFiles), 112U);
  EXPECT_EQ(loop_.stats().delegations, 0U);
}

TEST_F(Grants, AFullTableRecallsTheOldestOfTheLargestHolder) {
  GrantTable table(loop_.stats(), *handles_, 5);
  const auto modest = new_holder();
  const auto greedy = new_holder();
  table.add(modest, first_of_block(1));
  for (uint64_t block = 2; block <= 6; ++block) table.add(greedy, first_of_block(block));
  EXPECT_EQ(modest->issued(), 0U);
  EXPECT_EQ(greedy->issued(), 2U);
  for (uint64_t block = 1; block <= 6; ++block)
    EXPECT_EQ(counts_as_open(first_of_block(block)), block == 2 || block == 3) << block;
}

TEST_F(Grants, ARecalledFileCountsAsOpenAndIsAwaitedUntilItsHolderHasSettledOrGone) {
  GrantTable table(loop_.stats(), *handles_);
  const FileId file{70};
  const FileId neighbour{71};
  const auto awaited_by_a_change = [&] {
    std::vector<GrantTable::Awaited> awaited;
    table.recall(file, true, nullptr, awaited);
    return awaited.size();
  };
  const auto settles = new_holder();
  const auto leaves = new_holder();
  for (const FileId each : {file, neighbour}) table.add(settles, each);
  table.add(leaves, file);
  EXPECT_EQ(awaited_by_a_change(), 2U);

  answer(table, *settles, 1, 0);
  EXPECT_TRUE(counts_as_open(neighbour));
  answer(table, *settles, 1, 1);
  EXPECT_FALSE(counts_as_open(neighbour));
  EXPECT_EQ(awaited_by_a_change(), 1U);
  EXPECT_TRUE(counts_as_open(file));

  table.drop(*leaves);
  EXPECT_EQ(awaited_by_a_change(), 0U);
  EXPECT_FALSE(counts_as_open(file));
}

TEST_F(Grants, AnOldAnswerNeitherEndsALaterRecallNorBringsAPeriod) {
  GrantTable table(loop_.stats(), *handles_);
  const auto holder = new_holder();
  holder->take(fs::Renew());
  holder->begin_period(1h);
  holder->take(fs::Renew());
  for (const FileId file : {FileId{70}, FileId{71}}) {
    std::vector<GrantTable::Awaited> awaited;
    table.add(holder, file);
    table.recall(file, false, nullptr, awaited);
    answer(table, *holder, 1, 1);
  }
  EXPECT_TRUE(holder->may_trust(2));
  EXPECT_FALSE(holder->awaits_period());
  answer(table, *holder, 2, 1);
  EXPECT_FALSE(holder->may_trust(2));
  EXPECT_TRUE(holder->awaits_period());
}

TEST_F(Grants, AnAnswerToRecallsThatWereNeverSentSettlesNothing) {
  GrantTable table(loop_.stats(), *handles_);
  const auto holder = new_holder();
  answer(table, *holder, UINT64_MAX, UINT64_MAX);
  EXPECT_EQ(holder->settled(), 0U);
}

using Delegating = ServedBrick;

TEST_F(Delegating, AClientThatAnswersNoRecallIsGrantedNothingInTheEnd) {
  FakePeer deaf;
  ASSERT_TRUE(reclaim(deaf));
  size_t grants = 0;
  for (uint64_t id = fs::number(new_id()); grants <= fs::Holder::kMostUnsettled; ++grants) {
    if (grants == 1000) id = fs::number(new_id());
    const fs::Create::Request request{.name = {kRoot, std::to_string(grants)},
                                      .file = FileId{id++},
                                      .mode = S_IFREG,
                                      .wants_delegation = true};
    if (!call<fs::Create>(request, &deaf).value().delegated) break;
    ASSERT_EQ(code<fs::SetAttributes>({request.file, {.mode = 0600}}), 0);
  }
  EXPECT_EQ(grants, fs::Holder::kMostUnsettled);
  depart(deaf);
}

}  // namespace
}  // namespace rdmafs::test
