#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fs/options/options.h"
#include "fs/protocol/key_table.h"
#include "net/base/address.h"
#include "net/link/link.h"

namespace rdmafs::fs {

/// A group's place in its volume. Group 0 holds the volume's top directory.
using GroupIndex = uint16_t;

/// The limit comes from a mount's status, which has a line for each brick and must fit one extended
/// attribute.
constexpr size_t kMaxBricks = 128;
constexpr size_t kMaxCopies = 3;

/// A volume's feature level. It says which features a volume's bricks may use; docs/upgrading.md
/// lists them. Release 1 knows only level 1, and neither sends nor keeps the number.
using Level = uint32_t;
constexpr Level kNewestLevel = 2;

/// Numbers one member's time as its group's primary, as in Raft. A later term has a higher number.
/// A brick that has no mirror serves in its Group::base_term.
using Term = uint64_t;

/// A definition's version is its primary's term, and a count below that. So two primaries never
/// give out the same one, and the later primary's is higher.
constexpr uint64_t first_version_of(Term term) { return term << 24; }

/// One brick of a group.
struct Member {
  Token id{};
  /// The host is empty for a brick that began as a volume of its own, until another joins it.
  Address address;
  /// It is being filled, and does not count as one of the group's copies yet, like a Raft learner.
  bool is_joining = false;
  /// It is to go, once those that stay are in sync. A joining member that is called off has both.
  bool is_leaving = false;

  bool operator==(const Member&) const = default;
  static auto fields(auto& m) { return std::tie(m.id, m.address, m.is_joining, m.is_leaving); }
};

/// One brick, or several that hold copies of the same files. Each is then a *mirror* of the others.
struct Group {
  /// Empty once the group has been drained and *dropped*. Its number is never used again.
  std::vector<Member> members;
  /// The member whose files the group starts from.
  Token founder{};
  /// Above every term in which the group had mirrors before, since clients ignore a term that
  /// falls. It rises whenever the group goes back to one brick.
  Term base_term = 0;
  /// The founder keeps the group's view, in place of etcd, while it is copied to its replacement.
  bool keeps_own_view = false;
  /// Its objects are being moved to other groups.
  bool is_draining = false;

  [[nodiscard]] const Member* find(const Token& brick) const;
  [[nodiscard]] bool is_mirrored() const { return members.size() > 1; }
  [[nodiscard]] bool is_dropped() const { return members.empty(); }
  [[nodiscard]] bool takes_objects() const { return !is_dropped() && !is_draining; }
  /// Whether a member is joining or leaving.
  [[nodiscard]] bool is_changing() const;
  /// How many members it had before that change, and will have after it.
  [[nodiscard]] size_t copies() const;
  [[nodiscard]] size_t copies_to_be() const;

  bool operator==(const Group&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.members, m.founder, m.base_term, m.keeps_own_view, m.is_draining);
  }
};

/// What a volume consists of. Only group 0 changes it. Every brick keeps a copy, and whoever meets
/// a higher version takes that.
struct Definition {
  Token id{};
  std::string name;
  uint64_t version = 0;
  std::vector<Group> groups;
  /// From `rdmafs volume set`.
  std::vector<Setting> settings;
  /// The URLs of etcd's members, for a replicated volume.
  std::vector<std::string> etcd;

  /// The level is never lowered.
  Level level = 1;
  /// Only a holder of the volume key is shown these.
  KeyTable keys;
  /// Not 0 while objects are being moved: out of the draining groups or, if there is none, so that
  /// all groups have their share. Each such *data move* has another number.
  uint64_t move_id = 0;
  /// The last data move that was not called off.
  uint64_t completed_move_id = 0;

  static Definition of_one_brick(const Token& id, const std::string& name, const Token& brick);

  /// Fails, in words for an administrator, unless this can be served. The other
  /// functions assume that it has passed.
  [[nodiscard]] Result<> check() const;

  [[nodiscard]] size_t copies() const { return groups.front().copies(); }
  [[nodiscard]] bool is_replicated() const { return copies() > 1; }
  /// The groups that have not been dropped.
  [[nodiscard]] std::vector<GroupIndex> groups_in_use() const;
  [[nodiscard]] bool is_draining() const;
  [[nodiscard]] bool is_changing_members() const;
  /// Whether the bricks are at work on a change of the volume's shape. There is one at a time.
  [[nodiscard]] bool is_reshaping() const { return move_id != 0 || is_changing_members(); }
  /// What the volume is once that work is done. `last_term` must be at least that of every group
  /// which is changing.
  [[nodiscard]] Definition completed(Term last_term) const;
  /// Release 1 needs groups of equal size, and etcd for any that has several bricks.
  [[nodiscard]] Definition for_release_1() const;
  [[nodiscard]] std::optional<GroupIndex> group_of(const Token& brick) const;
  [[nodiscard]] const Member* find(const Token& brick) const;
  /// Every brick, group by group.
  [[nodiscard]] std::vector<Member> bricks() const;

  bool operator==(const Definition&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.id, m.name, m.version, m.groups, m.settings, m.etcd, m.level, m.keys,
                    m.move_id, m.completed_move_id);
  }
};

Result<> check_etcd_urls(const std::vector<std::string>& urls);
/// For showing a URL. Release 1 has let volumes store one with a user and a password.
std::string without_password(std::string url);

/// Decodes and checks one that came over the wire.
Result<Definition> decode_definition(std::string_view bytes);

}  // namespace rdmafs::fs
