// When a client trusts a delegation, on a simulated clock and with notices in any order.

#include "client/volume/delegations.h"

#include <gtest/gtest.h>

#include "tests/sim/sim_loop.h"

namespace rdmafs::test {
namespace {

using fs::FileId;

class Holding : public testing::Test {
 protected:
  static constexpr size_t kLimit = 3;
  static constexpr FileId kFile{7};

  client::InodeRef inode(FileId id) { return inodes_.intern({.id = id, .links = 1}, loop_.now()); }
  void grant(FileId id) { delegations_.accept(delegations_.ticket(id), inode(id)); }
  bool trusts(FileId id) { return delegations_.trusted(id) != nullptr; }

  void renew(Duration asked_ago = 0s, fs::Term term = 0) {
    const int64_t sent = (loop_.lease_clock() - asked_ago).time_since_epoch().count();
    delegations_.handle_notice(0, notice_frame(fs::Renewed{{term, sent}, 2000}));
  }
  void recall_first(FileId id) {
    delegations_.handle_notice(0, notice_frame(fs::Recall{.sets = {fs::FileSet::of(id)}}));
  }

  sim::SimLoop loop_{1};
  fs::Options options_;
  fs::GroupConnection group_{loop_};
  const client::Homes homes_ = [this](fs::GroupIndex /*home*/) -> auto& { return group_; };
  client::InodeTable inodes_{loop_};
  client::HandlePool handles_{loop_, homes_};
  client::Delegations delegations_{loop_, options_, homes_, inodes_, handles_, kLimit};
};

TEST_F(Holding, APeriodCountsFromWhenItWasAskedFor) {
  grant(kFile);
  EXPECT_FALSE(trusts(kFile));
  renew(1500ms);
  EXPECT_TRUE(trusts(kFile));
  loop_.pass(500ms);
  EXPECT_FALSE(trusts(kFile));
  renew();
  EXPECT_TRUE(trusts(kFile));
}

TEST_F(Holding, APeriodOfAnotherTermCountsForNothing) {
  grant(kFile);
  renew(0s, 1);
  EXPECT_FALSE(trusts(kFile));
}

TEST_F(Holding, OneHomeNeitherRenewsNorRecallsWhatAnotherHasGranted) {
  const FileId elsewhere = fs::id_from(1, 7);
  grant(elsewhere);
  renew();
  EXPECT_FALSE(trusts(elsewhere));
  const int64_t now = loop_.lease_clock().time_since_epoch().count();
  delegations_.handle_notice(1, notice_frame(fs::Renewed{{0, now}, 2000}));
  delegations_.handle_notice(0, notice_frame(fs::Recall{.sets = {fs::Recall::kEverything}}));
  EXPECT_TRUE(trusts(elsewhere));
  EXPECT_EQ(delegations_.accept(delegations_.ticket(kFile), inode(elsewhere)), nullptr);
}

TEST_F(Holding, ARecallVoidsAGrantThatItHasOvertakenAndItsRepeatNoLaterOne) {
  renew();
  const auto ticket = delegations_.ticket(kFile);
  recall_first(kFile);
  EXPECT_EQ(delegations_.accept(ticket, inode(kFile)), nullptr);
  grant(kFile);
  recall_first(kFile);
  EXPECT_TRUE(trusts(kFile));
}

TEST_F(Holding, AGrantFromBeforeAForgottenChangeOfOurOwnIsIgnored) {
  const auto ticket = delegations_.ticket(kFile);
  inode(kFile)->update_after_own_change({.id = kFile, .change = 1, .links = 1});
  EXPECT_EQ(delegations_.accept(ticket, inode(kFile)), nullptr);
}

TEST_F(Holding, TheLeastRecentlyUsedGoFirst) {
  renew();
  for (uint64_t id = 1; id <= 2 * kLimit; ++id) {
    grant(FileId{id});
    EXPECT_TRUE(trusts(FileId{1}));
  }
  EXPECT_FALSE(trusts(FileId{2}));
  EXPECT_TRUE(trusts(FileId{2 * kLimit}));
}

}  // namespace
}  // namespace rdmafs::test
