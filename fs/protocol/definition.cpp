#include "fs/protocol/definition.h"

#include <algorithm>
#include <set>

#include "fs/options/volume_address.h"
#include "net/rpc/codec.h"
#include "net/rpc/key.h"

namespace rdmafs::fs {
namespace {

/// More than the largest volume takes with a full KeyTable, and well inside a greeting.
constexpr size_t kMaxDefinitionBytes = size_t{192} << 10;

Result<> check_members(const std::vector<Member>& members) {
  if (members.size() > kMaxBricks) {
    return fail(E2BIG, "a volume can have at most {} bricks; make a second volume", kMaxBricks);
  }
  std::set<Token> ids;
  std::set<std::string> addresses;
  for (const Member& member : members) {
    const std::string address = member.address.text();
    if (members.size() > 1 && !Address::parse(address)) {
      return fail(EINVAL, "a brick has no proper address; give each as HOST[:PORT]");
    }
    if (!ids.insert(member.id).second || !addresses.insert(address).second) {
      return fail(EINVAL, "the brick at {} is named twice; name each brick once", address);
    }
  }
  return {};
}

Result<> check_group(const Group& group, const Definition& volume) {
  const auto is_allowed = [](size_t copies) { return copies >= 1 && copies <= kMaxCopies; };
  if (!is_allowed(group.copies()) || !is_allowed(group.copies_to_be()) ||
      group.copies() != volume.copies() ||
      group.copies_to_be() != volume.groups.front().copies_to_be()) {
    return fail(EINVAL, "every group needs the same number of bricks, from 1 to {}", kMaxCopies);
  }
  if (group.keeps_own_view) {
    if (group.copies() == 1 && group.copies_to_be() == 1 && group.find(group.founder) != nullptr)
      return {};
    return fail(EINVAL, "only a brick that has no mirror can keep its group's view");
  }
  if (!group.is_mirrored() || !volume.etcd.empty()) return {};
  return fail(EINVAL, "a replicated volume needs etcd; name its members with --etcd URL,...");
}

Result<> check_groups(const Definition& volume) {
  if (volume.groups.empty() || !volume.groups.front().takes_objects())
    return fail(EINVAL, "the volume lacks its first group");
  if (volume.groups.size() > kMaxBricks) {
    return fail(E2BIG, "a volume can have at most {} groups in its life; make a second volume",
                kMaxBricks);
  }
  for (const Group& group : volume.groups) {
    if (auto sound = group.is_dropped() ? Result<>() : check_group(group, volume); !sound)
      return sound;
    if (volume.level < 2 && (!group.takes_objects() || volume.is_reshaping()))
      return fail(EINVAL, "changing a volume's shape needs level 2; see `rdmafs volume upgrade`");
  }
  return {};
}

}  // namespace

bool Group::is_changing() const {
  return copies() != members.size() || copies_to_be() != members.size();
}

size_t Group::copies() const { return std::ranges::count(members, false, &Member::is_joining); }

size_t Group::copies_to_be() const {
  return std::ranges::count(members, false, &Member::is_leaving);
}

const Member* Group::find(const Token& brick) const {
  const auto found = std::ranges::find(members, brick, &Member::id);
  return found == members.end() ? nullptr : &*found;
}

Definition Definition::of_one_brick(const Token& id, const std::string& name, const Token& brick) {
  return {id, name, 1, {Group{{Member{brick}}, brick}}, {}, {}, kNewestLevel};
}

Result<> Definition::check() const {
  if (auto named = check_volume_name(name); !named) return named;
  if (version == 0 || version > INT64_MAX) return fail(EINVAL, "the version is out of range");
  if (level == 0) return fail(EINVAL, "the level is out of range");
  if (auto even = check_groups(*this); !even) return even;
  if (auto listed = keys.check(); !listed) return listed;
  const auto urls = check_etcd_urls(etcd);
  return urls ? check_members(bricks()) : urls;
}

Result<> check_etcd_urls(const std::vector<std::string>& urls) {
  for (const std::string& url : urls) {
    if ((!url.starts_with("http://") && !url.starts_with("https://")) ||
        url.find_first_of(" \t") != url.npos || printable(url) != url) {
      return fail(EINVAL, "'{}' is not a URL of etcd; write http://HOST:2379 or https://HOST:2379",
                  printable(without_password(url)));
    }
  }
  return {};
}

std::string without_password(std::string url) {
  const size_t end = url.rfind('@');
  if (end == url.npos) return url;
  const size_t scheme = url.find("://");
  const size_t start = scheme < end ? scheme + 3 : 0;
  return url.replace(start, end - start, "***");
}

std::vector<GroupIndex> Definition::groups_in_use() const {
  std::vector<GroupIndex> all;
  for (size_t index = 0; index < groups.size(); ++index) {
    if (!groups[index].is_dropped()) all.push_back(index);
  }
  return all;
}

bool Definition::is_draining() const { return std::ranges::any_of(groups, &Group::is_draining); }

bool Definition::is_changing_members() const {
  return std::ranges::any_of(groups, &Group::is_changing);
}

Definition Definition::completed(Term last_term) const {
  // Until its bricks hear of this, a group may elect again, or have a copy promoted.
  constexpr Term kTermLeap = 1 << 20;
  Definition after = *this;
  if (move_id != 0) after.completed_move_id = std::exchange(after.move_id, 0);
  for (Group& group : after.groups) {
    if (std::exchange(group.is_draining, false)) group.members.clear();
    if (!group.is_changing()) continue;
    std::erase_if(group.members, [](const Member& member) { return member.is_leaving; });
    for (Member& member : group.members) member.is_joining = false;
    if (group.is_mirrored()) continue;
    group.founder = group.members.front().id;
    group.base_term = std::max(group.base_term, last_term) + kTermLeap;
    group.keeps_own_view = false;
  }
  return after;
}

// Groups are filled up with stand-ins at multicast addresses, to which TCP sends nothing. Joining
// members are shown if there is room, since one may become primary.
Definition Definition::for_release_1() const {
  size_t size = std::ranges::max(groups, {}, [](const Group& one) {
                  return one.members.size();
                }).members.size();
  if (size > kMaxCopies || size * groups.size() > kMaxBricks) size = copies();
  Definition shown = *this;
  for (size_t index = 0; index < groups.size(); ++index) {
    std::vector<Member>& members = shown.groups[index].members;
    if (members.size() > size)
      std::erase_if(members, [](const Member& one) { return one.is_joining; });
    while (members.size() < size) {
      const Token stand_in{static_cast<uint8_t>(index), static_cast<uint8_t>(members.size())};
      members.push_back({stand_in, {fmt::format("224.0.{}.{}", index, members.size())}});
    }
  }
  if (size > 1 && etcd.empty()) shown.etcd = {"http://none.invalid"};
  return shown;
}

std::optional<GroupIndex> Definition::group_of(const Token& brick) const {
  for (size_t index = 0; index < groups.size(); ++index) {
    if (groups[index].find(brick) != nullptr) return static_cast<GroupIndex>(index);
  }
  return std::nullopt;
}

const Member* Definition::find(const Token& brick) const {
  const auto group = group_of(brick);
  return group ? groups[*group].find(brick) : nullptr;
}

std::vector<Member> Definition::bricks() const {
  std::vector<Member> all;
  for (const Group& group : groups) std::ranges::copy(group.members, std::back_inserter(all));
  return all;
}

Result<Definition> decode_definition(std::string_view bytes) {
  if (bytes.size() > kMaxDefinitionBytes) return malformed();
  auto definition = decode<Definition>(bytes);
  if (!definition) return definition;
  if (auto sound = definition->check(); !sound) return propagate(sound);
  return definition;
}

}  // namespace rdmafs::fs
