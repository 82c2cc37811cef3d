#include "fs/brick/move/move_plan.h"

#include <xxhash.h>

#include <numeric>

namespace rdmafs::fs {
namespace {

class Planner {
 public:
  Planner(const GetLayout::Reply& file, const MoveGoal& goal)
      : file_(file),
        goal_(goal),
        rooms_(goal.rooms),
        units_((std::max(file.attributes.size, uint64_t{1}) - 1) / kStripeUnit),
        data_bytes_(std::min(file.attributes.blocks * 512, units_ * kStripeUnit)) {
    // Rendezvous hashing: each file has its own order of the groups, which a new one does not
    // upset.
    std::ranges::sort(rooms_, {}, [&](const Room& room) {
      const std::string seed = encode(file.attributes.id) + encode(room.group);
      return XXH3_64bits(seed.data(), seed.size());
    });
    if (!file.layout) return;
    for (const Layout::Object& object : file.layout->objects) plan_.groups.push_back(object.group);
    plan_.bytes.resize(plan_.groups.size());
  }

  Result<std::optional<MovePlan>> plan() {
    for (size_t object = 0; object < plan_.groups.size(); ++object) {
      if (goal_.emptied.contains(plan_.groups[object]) && !evacuate(object))
        return fail(ENOSPC, "no group has room for it; remove files, or add a group");
    }
    if (goal_.spreads && !is_changed_ && units_ > 0) spread();
    return is_changed_ ? std::optional(plan_) : std::nullopt;
  }

 private:
  [[nodiscard]] uint64_t bytes_of(size_t object) const {
    return file_.layout->objects[object].blocks * 512;
  }

  void assign(size_t object, Room& room) {
    plan_.groups[object] = room.group;
    plan_.bytes[object] = bytes_of(object);
    room.available_bytes -= bytes_of(object);
    is_changed_ = true;
  }

  /// To the group that has the fewest of the file's objects, among those with room.
  bool evacuate(size_t object) {
    const auto best = std::ranges::min_element(rooms_, {}, [&](const Room& room) {
      return std::pair(room.available_bytes < bytes_of(object),
                       std::ranges::count(plan_.groups, room.group));
    });
    if (best == rooms_.end() || best->available_bytes < bytes_of(object)) return false;
    assign(object, *best);
    return true;
  }

  // A file of a few units cannot use every group. It belongs in the first ones in its order.
  void spread() {
    const uint64_t share = data_bytes_ / std::clamp<uint64_t>(rooms_.size(), 1, units_);
    std::erase_if(rooms_, [&](const Room& room) { return room.available_bytes <= share; });
    rooms_.resize(std::min(rooms_.size(), kMaxStripeWidth));
    const std::span ideal(rooms_.data(), std::min<uint64_t>(rooms_.size(), units_));
    const bool is_at_home =
        !file_.layout && ideal.size() == 1 && ideal.front().group == home_of(file_.attributes.id);
    if (ideal.empty() || is_at_home) return;
    if (plan_.groups.size() < ideal.size()) return restripe(ideal.size());
    for (Room& room : ideal) offer(room, ideal);
  }

  void restripe(size_t used) {
    const uint64_t share = data_bytes_ / used;
    if (std::ranges::min(rooms_, {}, &Room::available_bytes).available_bytes < share) return;
    plan_ = {};
    for (const Room& room : rooms_) {
      plan_.bytes.push_back(plan_.groups.size() < used ? share : 0);
      plan_.groups.push_back(room.group);
    }
    is_changed_ = true;
  }

  /// Gives a group that the file does not use one of its objects: a second one in some group or, if
  /// the group was not there to be chosen when the file was laid out, one that is out of place.
  void offer(Room& room, std::span<const Room> ideal) {
    const std::span used(plan_.groups.data(), std::min<uint64_t>(plan_.groups.size(), units_));
    if (std::ranges::count(used, room.group) != 0) return;
    const auto& laid_out = file_.layout->objects;
    const bool is_newcomer =
        std::ranges::count(laid_out, room.group, &Layout::Object::group) == 0 &&
        (laid_out.size() < kMaxStripeWidth ||
         room.group > std::ranges::max(laid_out, {}, &Layout::Object::group).group);
    auto spare = std::ranges::find_if(
        used, [&](GroupIndex group) { return std::ranges::count(used, group) > 1; });
    if (spare == used.end() && is_newcomer) {
      spare = std::ranges::find_if(used, [&](GroupIndex group) {
        return std::ranges::count(ideal, group, &Room::group) == 0;
      });
    }
    const auto object = static_cast<size_t>(spare - used.begin());
    if (spare != used.end() && room.available_bytes >= bytes_of(object)) assign(object, room);
  }

  const GetLayout::Reply& file_;
  const MoveGoal& goal_;
  std::vector<Room> rooms_;
  /// The file's units past the first, and the data in them.
  const uint64_t units_;
  const uint64_t data_bytes_;
  MovePlan plan_;
  bool is_changed_ = false;
};

}  // namespace

uint64_t MovePlan::total_bytes() const { return std::reduce(bytes.begin(), bytes.end()); }

Result<std::optional<MovePlan>> plan_move(const GetLayout::Reply& file, const MoveGoal& goal) {
  return Planner(file, goal).plan();
}

}  // namespace rdmafs::fs
