#include "fs/brick/stripe/data_groups.h"

namespace rdmafs::fs {
namespace {

/// Enough for a connection to be made.
constexpr Duration kPatience = 1s;
constexpr Duration kSpaceLifetime = 2s;

/// A filesystem that makes inodes as it needs them reports none at all.
bool lacks_inodes(const GetSpace::Reply& space) {
  constexpr uint64_t kFewest = 8;
  return space.total_files != 0 && space.free_files < kFewest;
}

}  // namespace

bool DataGroups::is_away(GroupIndex index) {
  const GroupConnection* group = volume_.group(index);
  if (closed_ || group == nullptr) return true;
  if (group->is_up() || group->is_dropped()) given_up_.erase(index);
  return given_up_.contains(index);
}

bool DataGroups::is_worth_waiting(GroupIndex index, Duration waited, Duration limit) {
  if (waited >= kPatience && !volume_.group(index)->is_up()) given_up_.insert(index);
  return waited < limit && !is_away(index);
}

// A dropped group has none.
Task<Result<>> DataGroups::remove(FileId file, std::vector<ObjectPlace> objects) {
  std::vector<Task<Result<Empty>>> calls;
  for (const ObjectPlace place : objects)
    calls.push_back(call<RemoveObjects>(place.group, {{object_id(file, place.series)}}));
  auto removed = co_await all_of(loop_, std::move(calls));
  std::erase_if(removed, [](const auto& outcome) { return outcome.code() == ESTALE; });
  co_return first_failure(removed);
}

Task<> DataGroups::refresh_space(TimePoint not_before) {
  RangeLock::Guard guard(refreshing_);
  co_await guard.wait();
  const size_t count = volume_.definition().groups.size();
  if (refreshed_at_ >= not_before && space_.size() == count) co_return;
  const TimePoint begun = loop_.now();
  std::vector<Task<Result<GetSpace::Reply>>> questions;
  for (size_t index = 0; index < count; ++index) {
    questions.push_back(call<GetSpace>(index, {.this_group = true}, kPatience));
  }
  const auto answers = co_await all_of(loop_, std::move(questions));
  space_.resize(count);
  for (size_t index = 0; index < count; ++index) {
    space_[index] = {answers[index].value_or(space_[index].last), answers[index].has_value()};
    if (volume_.group(index)->is_dropped()) space_[index] = {};
  }
  refreshed_at_ = begun;
}

Task<GetSpace::Reply> DataGroups::total_space() {
  co_await refresh_space(loop_.now());
  GetSpace::Reply total = space_[own_].last;  // Only the home limits the number of files.
  std::set<uint64_t> counted{total.filesystem};
  for (const Space& space : space_) {
    if (!counted.insert(space.last.filesystem).second) continue;
    total.total_bytes += space.last.total_bytes;
    total.free_bytes += space.last.free_bytes;
    total.available_bytes += space.last.available_bytes;
  }
  co_return total;
}

std::vector<Room> DataGroups::rooms_for_moves() const {
  std::vector<Room> rooms;
  for (size_t index = 0; index < space_.size(); ++index) {
    const GetSpace::Reply& space = space_[index].last;
    if (space_[index].reachable && volume_.definition().groups[index].takes_objects())
      rooms.push_back(
          {static_cast<GroupIndex>(index), lacks_inodes(space) ? 0 : space.room_for_moves()});
  }
  return rooms;
}

bool DataGroups::is_any_busy() const {
  return std::ranges::any_of(space_, [](const Space& space) { return space.last.is_busy; });
}

Task<std::vector<GroupIndex>> DataGroups::choose_groups() {
  const TimePoint recently = loop_.now() - kSpaceLifetime;
  co_await refresh_space(recently);
  std::vector<Room> rooms;
  for (size_t index = 0; index < space_.size(); ++index) {
    const GroupConnection& group = *volume_.group(index);
    if (!group.is_up() || !volume_.definition().groups[index].takes_objects()) continue;
    if (!space_[index].reachable) refreshed_at_.reset();  // It may be back.
    if (space_[index].reachable && !lacks_inodes(space_[index].last)) {
      rooms.push_back({static_cast<GroupIndex>(index), space_[index].last.available_bytes});
    }
  }
  // With no inode anywhere, the attempt gives the error.
  if (rooms.empty() && space_[own_].reachable) rooms.push_back({own_});
  co_return place_stripes(std::move(rooms), [this] { return loop_.random(); });
}

}  // namespace rdmafs::fs
