#pragma once

#include <set>

#include "fs/brick/stripe/placement.h"
#include "fs/cluster/volume_connection.h"
#include "net/loop/range_lock.h"

namespace rdmafs::fs {

/// A home's calls to the groups that hold objects, which may include the home itself. It also keeps
/// track of their free space, to place new files.
class DataGroups : Immovable {
 public:
  static constexpr Duration kUsualLimit = 10s;

  DataGroups(Loop& loop, VolumeConnection& volume, GroupIndex own)
      : loop_(loop), volume_(volume), own_(own), refreshing_(loop) {}

  [[nodiscard]] GroupIndex own() const { return own_; }

  /// Fails with kGroupAway rather than wait for long. The request may then still run.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call(GroupIndex index, typename Rpc::Request request,
                                         Duration limit = kUsualLimit) {
    if (is_away(index)) co_return fail(kGroupAway);
    std::optional<Result<typename Rpc::Reply>> reply;
    Condition answered(loop_);
    Scope calling(loop_);
    calling.spawn(
        store_result(volume_.group(index)->call<Rpc>(std::move(request)), &reply, &answered));
    for (const TimePoint begun = loop_.now(); !reply;) {
      if (!is_worth_waiting(index, loop_.now() - begun, limit)) co_return fail(kGroupAway);
      const TimePoint next_look = loop_.now() + 100ms;
      co_await answered.wait_until(next_look);
    }
    co_return std::move(*reply);
  }

  /// Like call(), for one of a file's objects.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call_object(const Layout& layout, size_t object,
                                                typename Rpc::Request request) {
    request.file = layout.id_of(object);
    // These take as long as the disk does, and starting them again would not help.
    constexpr bool kSlow = std::is_same_v<Rpc, Allocate> || std::is_same_v<Rpc, Sync>;
    const Duration limit = kSlow ? Duration::max() : kUsualLimit;
    auto reply = co_await call<Rpc>(layout.objects[object].group, std::move(request), limit);
    if (reply.code() == ESTALE && !std::is_same_v<Rpc, ShapeObject>)
      co_return lost_object(layout, object);
    co_return reply;
  }

  /// Deletes these objects of a file.
  Task<Result<>> remove(FileId file, std::vector<ObjectPlace> objects);

  /// Whether a call would fail at once with kGroupAway.
  bool is_away(GroupIndex index);
  /// Whether it is connected now. One that is not may be in a moment.
  /// A dropped group counts as up, since its calls are answered.
  bool is_up(GroupIndex index) {
    return !is_away(index) && (volume_.group(index)->is_up() || volume_.group(index)->is_dropped());
  }
  /// See GroupConnection::verifier().
  WriteVerifier verifier(GroupIndex index) {
    return volume_.group(index) != nullptr ? volume_.group(index)->verifier() : 0;
  }
  /// Takes up a definition, unless it is older.
  void follow(const Definition& definition) { volume_.adopt(definition); }
  /// From now on every group is away.
  void close() { closed_ = true; }

  /// The volume's space. A group that is away counts as it was last seen, and a filesystem that
  /// several groups share counts once.
  Task<GetSpace::Reply> total_space();
  /// The groups for a new layout.
  Task<std::vector<GroupIndex>> choose_groups();
  /// Asks the groups for their space, unless that was begun since `not_before`.
  Task<> refresh_space(TimePoint not_before);
  /// As of that time: how much a move may bring to each group that takes objects and has answered.
  [[nodiscard]] std::vector<Room> rooms_for_moves() const;
  /// Likewise: whether clients keep any group busy.
  [[nodiscard]] bool is_any_busy() const;
  /// Call when a group has turned out to be full.
  void forget_space() { refreshed_at_.reset(); }

 private:
  struct Space {
    GetSpace::Reply last;
    bool reachable = false;
  };

  bool is_worth_waiting(GroupIndex index, Duration waited, Duration limit);

  Loop& loop_;
  VolumeConnection& volume_;
  const GroupIndex own_;
  std::set<GroupIndex> given_up_;
  bool closed_ = false;
  std::vector<Space> space_;
  std::optional<TimePoint> refreshed_at_;
  RangeLock refreshing_;
};

}  // namespace rdmafs::fs
