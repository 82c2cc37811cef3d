// The parts of a data move that do no I/O.

#include <gtest/gtest.h>

#include <bitset>
#include <random>

#include "fs/brick/move/move_plan.h"
#include "fs/brick/move/range_set.h"

namespace rdmafs::fs {
namespace {

constexpr uint64_t kPlenty = uint64_t{1} << 50;

/// A dense file with so many units past the first. With no groups, it is whole.
GetLayout::Reply file_in(const std::vector<GroupIndex>& groups, uint64_t units, uint64_t id = 7) {
  const uint64_t size = (units + 1) * kStripeUnit;
  GetLayout::Reply file{{.id = FileId{id}, .size = size, .blocks = size / 512}};
  if (groups.empty()) return file;
  Layout& layout = file.layout.emplace();
  for (const GroupIndex group : groups) layout.objects.push_back({group});
  for (size_t object = 0; object < groups.size(); ++object)
    layout.objects[object].blocks = layout.object_offset(object, size) / 512;
  return file;
}

MoveGoal spreading_over(GroupIndex groups) {
  MoveGoal goal{.spreads = true};
  for (GroupIndex group = 0; group < groups; ++group) goal.rooms.push_back({group, kPlenty});
  return goal;
}

TEST(MovePlans, ADrainTakesOnlyTheDrainedObjectsAndPrefersAnUnusedGroup) {
  MoveGoal goal{.emptied = {1}, .rooms = {{0, kPlenty}, {2, kPlenty}, {3, kPlenty}}};
  const auto plan = plan_move(file_in({2, 1, 0}, 30), goal).value().value();
  EXPECT_EQ(plan.groups, (std::vector<GroupIndex>{2, 3, 0}));
  EXPECT_EQ(plan.total_bytes(), 10 * kStripeUnit);
  EXPECT_FALSE(plan_move(file_in({2, 0}, 30), goal).value());
  EXPECT_FALSE(plan_move(file_in({}, 30), goal).value());

  goal.rooms = {{0, kPlenty}, {2, 0}, {3, 9 * kStripeUnit}};
  EXPECT_EQ(plan_move(file_in({2, 1, 0}, 30), goal).value().value().groups,
            (std::vector<GroupIndex>{2, 0, 0}));
  goal.rooms.front().available_bytes = 0;
  EXPECT_EQ(plan_move(file_in({2, 1, 0}, 30), goal).code(), ENOSPC);
}

TEST(MovePlans, ASecondRebalanceMovesNothing) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (uint64_t id = 2; id < 5000; ++id) {
    const auto count = static_cast<GroupIndex>(2 + random() % 20);
    const uint64_t units = 1 + random() % 24;
    std::vector<GroupIndex> groups(random() % (kMaxStripeWidth + 1));
    for (GroupIndex& group : groups) group = random() % count;
    const MoveGoal goal = spreading_over(count);
    if (const auto plan = plan_move(file_in(groups, units, id), goal).value())
      groups = plan->groups;
    ASSERT_FALSE(plan_move(file_in(groups, units, id), goal).value()) << id;

    groups.resize(std::clamp<size_t>(groups.size(), 1, units));
    ASSERT_EQ(std::set(groups.begin(), groups.end()).size(),
              std::min<size_t>({count, units, kMaxStripeWidth}))
        << id;
  }
}

TEST(MovePlans, ANewGroupGetsItsShareOfFilesThatAreTooShortToSpread) {
  size_t moved = 0;
  for (uint64_t id = 2; id < 3002; ++id) {
    const auto plan = plan_move(file_in({0, 1}, 1, id), spreading_over(3)).value();
    if (plan) {
      ASSERT_EQ(plan->groups, (std::vector<GroupIndex>{2, 1}));
    }
    moved += plan ? 1 : 0;
    ASSERT_FALSE(plan_move(file_in({0, 2, 1}, 1, id), spreading_over(3)).value());
  }
  EXPECT_NEAR(static_cast<double>(moved), 1000, 100);
}

TEST(RangeSets, AgreeWithASetOfBits) {
  constexpr size_t kSize = 200;
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  RangeSet ranges;
  std::bitset<kSize> bits;
  for (int step = 0; step < 20'000; ++step) {
    const uint64_t begin = random() % (kSize - 10);
    const uint64_t choice = random() % 20;
    if (choice == 0) {
      ranges.cut(begin);
      for (uint64_t n = begin; n < kSize; ++n) bits.reset(n);
    } else if (choice < 8 && !ranges.empty()) {
      const Range taken = ranges.take_front(ranges.front().begin + choice);
      for (uint64_t n = 0; n < taken.end; ++n) {
        ASSERT_EQ(bits.test(n), n >= taken.begin);
        bits.reset(n);
      }
    } else {
      const uint64_t end = begin + random() % 10;
      ranges.add({begin, end});
      for (uint64_t n = begin; n < end; ++n) bits.set(n);
    }
    ASSERT_EQ(ranges.bytes(), bits.count());
    ASSERT_EQ(ranges.size(), (bits & ~(bits << 1)).count());
  }
}

}  // namespace
}  // namespace rdmafs::fs
