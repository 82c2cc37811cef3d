#pragma once

// The rules of a *pre-vote*, which decide whether a member that does not know its position may take
// over, as after a restart. etcd knows which copies were in sync, but not whether their disks have
// since lost power or been restored. So the candidate asks every member for its CopyStatus, and
// compares them. docs/replication.md states the rules, and tests/model/restart.pml checks them.

#include <optional>
#include <string>
#include <vector>

#include "fs/protocol/copy_progress.h"
#include "fs/replica/election/group_view.h"
#include "net/loop/loop.h"

namespace rdmafs::fs {

/// How long the members that answer wait for the others, before they decide without them.
constexpr Duration kAbsenceWait = 10s;

/// A member that has answered.
struct MemberReport {
  Token id{};
  CopyStatus copy_status;
  bool is_primary = false;
  /// Release 1 tells only whether it is intact, and its epoch.
  bool is_release_1 = false;
};

struct PreVote {
  /// The view, read before anybody was asked.
  GroupView view;
  /// The candidate's own comes first.
  std::vector<MemberReport> reports;
  /// Every member of the group.
  std::vector<Token> members;
  /// Whether nobody else has answered for kAbsenceWait.
  bool has_waited = false;
  /// Whether the volume has several groups. Its files then depend on their attributes.
  bool is_striped = false;
  /// How many of the members do not count towards the group's minimum, as they join or leave.
  size_t extra_members = 0;
};

struct Decision {
  enum class Kind : uint8_t {
    kWait,
    /// The view lists the candidate, but another member knows of a change that it lacks.
    kRolledBack,
    /// The candidate has every synced change and, if it is intact, every acknowledged one.
    kStand,
    /// No copy that was in sync can prove itself, and the candidate is the best that there is.
    kStandAsBest,
  };

  Kind kind = Kind::kWait;
  /// For an administrator. Empty if the wait is only for another member to act.
  std::string trouble;
};

/// For a group whose view in etcd is older than a member knows it to be.
constexpr const char* kEtcdLostView =
    "etcd has lost this group's latest record; if no brick of it serves, choose one with `rdmafs "
    "volume promote`";

/// The fewest copies in sync with which a group takes changes: one of two, or two of three.
constexpr size_t minimum_of(size_t copies) { return (copies + 1) / 2; }

/// Whether the group can do without its leaving members, if this is its view.
bool can_spare_leaving(const Group& group, const GroupView& view);

/// The view must have an epoch, unless the candidate is the group's founder.
Decision decide_election(const PreVote& pre_vote);

}  // namespace rdmafs::fs
