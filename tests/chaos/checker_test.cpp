// Each test spoils a sound history in one way.

#include "tests/chaos/checker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace rdmafs::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Verdict : public testing::Test {
 protected:
  void SetUp() override {
    add(Op::kAppend, "log", 1, 10, 11);
    add(Op::kAppend, "log", 2, 12, 15);
    add(Op::kAppend, "log", 3, 13, 14);
    add(Op::kStore, "file", 1, 10, 11);
    add(Op::kStore, "file", 2, 20, 25);
    add(Op::kLoad, "file", 1, 12, 13);
    add(Op::kHold, "lock", 0, 10, 15);
    add(Op::kHold, "lock", 1, 16, 20);
    add(Op::kCreate, "kept", 7, 10, 11);
    add(Op::kRename, "kept", 7, 12, 13);
    add(Op::kCreate, "gone", 8, 14, 15);
    add(Op::kUnlink, "gone", 8, 16, 17);
    add(Op::kClaim, "claim", 0, 10, 12);
    add(Op::kClaim, "claim", 0, 11, 13, EEXIST);
  }

  void add(Op op, const std::string& path, uint64_t value, int began, int ended, int error = 0) {
    const auto at = [](int second) { return Instant(std::chrono::seconds(second)); };
    events_.push_back({op, path, value, at(began), at(ended), error, "a"});
  }

  std::vector<Breach> breaches() {
    std::ranges::sort(events_, {}, &Event::began);
    std::vector<Breach> found;
    for (const Violation& violation : check_history(events_, remains_)) {
      found.push_back(violation.breach);
    }
    return found;
  }

  std::vector<Event> events_;
  Remains remains_{.logs = {{"log", {1, 2, 3}}}, .files = {{"kept.moved", 7}, {"claim", 0}}};
};

TEST_F(Verdict, ASoundHistoryPasses) { EXPECT_THAT(breaches(), IsEmpty()); }

TEST_F(Verdict, AHistoryWithoutOneKindOfCallFails) {
  std::erase_if(events_, [](const Event& event) { return event.op == Op::kHold; });
  EXPECT_THAT(breaches(), ElementsAre(Breach::kIdle));
}

TEST_F(Verdict, ALostAppend) {
  remains_.logs["log"] = {1, 3};
  EXPECT_THAT(breaches(), ElementsAre(Breach::kLost));
  remains_.logs.clear();
  EXPECT_THAT(breaches(), ElementsAre(Breach::kLost, Breach::kLost, Breach::kLost));
}

TEST_F(Verdict, ARepeatedAppend) {
  remains_.logs["log"] = {1, 2, 3, 2};
  EXPECT_THAT(breaches(), ElementsAre(Breach::kRepeated));
}

TEST_F(Verdict, ARecordThatNobodyAppended) {
  remains_.logs["log"] = {1, 0, 2, 3};
  EXPECT_THAT(breaches(), ElementsAre(Breach::kInvented));
}

TEST_F(Verdict, OnlyAppendsThatOverlapMayChangePlaces) {
  remains_.logs["log"] = {1, 3, 2};
  EXPECT_THAT(breaches(), IsEmpty());
  remains_.logs["log"] = {2, 1, 3};
  EXPECT_THAT(breaches(), ElementsAre(Breach::kReordered));
}

TEST_F(Verdict, AnAppendMayBeInDoubtOnlyWhenRepliesWereForgotten) {
  add(Op::kAppend, "log", 4, 30, 35, EIO);
  add(Op::kAmnesia, "", 0, 20, 29);
  add(Op::kAmnesia, "", 0, 36, 40);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kError));
  add(Op::kAmnesia, "", 0, 31, 33);
  EXPECT_THAT(breaches(), IsEmpty());
  remains_.logs["log"].push_back(4);
  EXPECT_THAT(breaches(), IsEmpty());
  remains_.logs["log"].push_back(4);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kRepeated));
}

TEST_F(Verdict, NothingElseMayFailEvenThen) {
  add(Op::kAmnesia, "", 0, 30, 40);
  add(Op::kAppend, "log", 4, 31, 35, ESTALE);
  add(Op::kStore, "file", 3, 31, 35, EIO);
  add(Op::kClaim, "other", 0, 31, 35, EIO);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kError, Breach::kError, Breach::kError));
}

TEST_F(Verdict, AReadDuringAWriteMaySeeEitherVersion) {
  add(Op::kLoad, "file", 2, 21, 22);
  add(Op::kLoad, "file", 1, 24, 30);
  EXPECT_THAT(breaches(), IsEmpty());
}

TEST_F(Verdict, AStaleRead) {
  add(Op::kLoad, "file", 1, 26, 27);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kStale));
}

TEST_F(Verdict, AReadOfAVersionThatWasNotYetWritten) {
  add(Op::kLoad, "file", 2, 18, 19);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kInvented));
}

TEST_F(Verdict, TwoLockHolders) {
  add(Op::kHold, "lock", 2, 19, 21);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kTwoHolders));
}

TEST_F(Verdict, ALockHolderThatMissesTheLastOnesWrite) {
  add(Op::kHold, "lock", 1, 21, 22);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kStale));
}

TEST_F(Verdict, ALockedCounterThatJumps) {
  add(Op::kHold, "lock", 3, 21, 22);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kInvented));
}

TEST_F(Verdict, CallsThatMeetTheirOwnEffect) {
  add(Op::kCreate, "x", 1, 30, 31, EEXIST);
  add(Op::kRename, "y", 1, 30, 31, ENOENT);
  add(Op::kUnlink, "z", 1, 30, 31, ENOENT);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kRepeated, Breach::kRepeated, Breach::kRepeated));
}

TEST_F(Verdict, AClaimThatBothWin) {
  add(Op::kClaim, "claim", 0, 30, 31);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kTwoHolders));
}

TEST_F(Verdict, AClaimThatNobodyWins) {
  add(Op::kClaim, "other", 0, 30, 31, EEXIST);
  EXPECT_THAT(breaches(), ElementsAre(Breach::kRepeated));
}

TEST_F(Verdict, ALostCreate) {
  remains_.files.erase("claim");
  EXPECT_THAT(breaches(), ElementsAre(Breach::kLost));
}

TEST_F(Verdict, LostContents) {
  remains_.files["kept.moved"] = 0;
  EXPECT_THAT(breaches(), ElementsAre(Breach::kLost));
}

TEST_F(Verdict, ALostRename) {
  remains_.files = {{"kept", 7}, {"claim", 0}};
  EXPECT_THAT(breaches(), ElementsAre(Breach::kLost, Breach::kLost));
}

TEST_F(Verdict, ALostUnlink) {
  remains_.files["gone"] = 8;
  EXPECT_THAT(breaches(), ElementsAre(Breach::kLost));
}

TEST_F(Verdict, AFileThatNobodyMade) {
  remains_.files["stray"] = 1;
  EXPECT_THAT(breaches(), ElementsAre(Breach::kInvented));
}

}  // namespace
}  // namespace rdmafs::test
