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

}  // namespace

const Member* Group::find(const Token& brick) const {
  const auto found = std::ranges::find(members, brick, &Member::id);
  return found == members.end() ? nullptr : &*found;
}

Definition Definition::of_one_brick(const Token& id, const std::string& name, const Token& brick) {
  return {id, name, 1, {Group{{Member{brick}}, brick}}, {}, {}, kNewestLevel};
}

Result<> Definition::check() const {
  if (auto named = check_volume_name(name); !named) return named;
  const auto is_uneven = [&](const Group& group) { return group.members.size() != copies(); };
  if (groups.empty() || copies() < 1 || copies() > kMaxCopies ||
      std::ranges::any_of(groups, is_uneven)) {
    return fail(EINVAL, "every group needs the same number of bricks, from 1 to {}", kMaxCopies);
  }
  if (version == 0 || version > INT64_MAX) return fail(EINVAL, "the version is out of range");
  if (level == 0) return fail(EINVAL, "the level is out of range");
  if (is_replicated() && etcd.empty()) {
    return fail(EINVAL, "a replicated volume needs etcd; name its members with --etcd URL,...");
  }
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
