#pragma once

#include <list>

#include "tests/simulation/excuses.h"

namespace rdmafs::simulation {

/// Looks into the bricks for states that break a promise as soon as the next fault, or the next
/// read, comes at the wrong moment. The workloads alone would need that luck to see them.
class Auditor : Immovable {
 public:
  Auditor(const Shape& shape, sim::SimLoop& time, History& history, std::list<Member>& members,
          Excuses& excuses);

  /// Holds each brick against etcd. This runs by itself at intervals; call it after each swap too.
  void audit();
  /// The directory that the clients mount, if that is a subvolume.
  void set_top(fs::FileId root) { top_ = root; }
  [[nodiscard]] fs::FileId top() const { return top_; }
  /// Call when a client is told that this name has been made in its top directory.
  void check_copies(const std::string& name);
  /// Call when a client has seen such a name, which nobody ever removes.
  void check_seen(const std::string& name);

 private:
  /// The last time that a backup's disk was compared with its primary's.
  struct Comparison {
    uint64_t epoch = 0;
    TimePoint time;
    /// The last change that both had applied.
    fs::Position position;
    std::optional<std::string> difference;
  };

  /// Empty unless etcd lists the member, and it runs and has lost nothing.
  [[nodiscard]] std::optional<fs::MemberStatus> status_if_in_sync(const Member& member);
  [[nodiscard]] bool has_in_top(const BrickHost& host, const std::string& name) const;
  void check_backups(const Member& primary, const fs::CopyProgress& progress);
  void compare(const Member& primary, const fs::CopyProgress& progress, const Member& backup,
               fs::Position applied);

  const Shape& shape_;
  const sim::SimLoop& time_;
  History& history_;
  std::list<Member>& members_;
  Excuses& excuses_;
  fs::FileId top_ = fs::FileId::kRoot;
  /// By the backup's name.
  std::map<std::string, Comparison> comparisons_;
  Timer timer_;
};

}  // namespace rdmafs::simulation
