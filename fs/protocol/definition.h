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

/// One brick of a group.
struct Member {
  Token id{};
  /// The host is empty for a brick that began as a volume of its own, until another joins it.
  Address address;

  bool operator==(const Member&) const = default;
  static auto fields(auto& m) { return std::tie(m.id, m.address); }
};

/// One brick, or several that hold copies of the same files. Each is then a *mirror* of the others.
struct Group {
  std::vector<Member> members;
  /// The member whose files the group starts from.
  Token founder{};

  [[nodiscard]] const Member* find(const Token& brick) const;

  bool operator==(const Group&) const = default;
  static auto fields(auto& m) { return std::tie(m.members, m.founder); }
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

  static Definition of_one_brick(const Token& id, const std::string& name, const Token& brick);

  /// Fails, in words for an administrator, unless this can be served. The other
  /// functions assume that it has passed.
  [[nodiscard]] Result<> check() const;

  [[nodiscard]] size_t copies() const { return groups.front().members.size(); }
  [[nodiscard]] bool is_replicated() const { return copies() > 1; }
  [[nodiscard]] std::optional<GroupIndex> group_of(const Token& brick) const;
  [[nodiscard]] const Member* find(const Token& brick) const;
  /// Every brick, group by group.
  [[nodiscard]] std::vector<Member> bricks() const;

  bool operator==(const Definition&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.id, m.name, m.version, m.groups, m.settings, m.etcd, m.level, m.keys);
  }
};

Result<> check_etcd_urls(const std::vector<std::string>& urls);
/// For showing a URL. Release 1 has let volumes store one with a user and a password.
std::string without_password(std::string url);

/// Decodes and checks one that came over the wire.
Result<Definition> decode_definition(std::string_view bytes);

}  // namespace rdmafs::fs
