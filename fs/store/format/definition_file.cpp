#include "fs/store/format/definition_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "fs/options/option_table.h"
#include "net/base/text.h"
#include "net/rpc/key.h"

namespace rdmafs::fs {
namespace {

using TomlNode = toml::node_view<const toml::node>;

Result<toml::table> parse_toml(std::string_view text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return fail(EINVAL, "line {}: {}; mend it, or restore it from a backup",
                error.source().begin.line, error.description());
  }
}

struct TomlKey {
  std::string_view name;
  toml::node_type type = toml::node_type::string;
};

const char* type_text(toml::node_type type) {
  if (type == toml::node_type::string) return "text in quotes";
  if (type == toml::node_type::boolean) return "true or false";
  return type == toml::node_type::array ? "a list" : "a whole number";
}

/// So that a slip of the hand is not taken for a value that was left out.
Result<> check_keys(TomlNode node, std::initializer_list<TomlKey> known) {
  if (!node.is_table()) {
    return fail(EINVAL, "line {}: a table belongs here", node.node()->source().begin.line);
  }
  for (const auto& [name, value] : *node.as_table()) {
    const auto line = value.source().begin.line;
    const auto* key = std::ranges::find(known, folded(name.str()), &TomlKey::name);
    if (key == known.end()) {
      return fail(EINVAL, "line {}: '{}' does not belong here; mend its spelling, or remove it",
                  line, printable(name.str()));
    }
    if (key->name != name.str())
      return fail(EINVAL, "line {}: write {} in lower case", line, key->name);
    if (key->type != value.type()) {
      return fail(EINVAL, "line {}: {} must be {}", line, key->name, type_text(key->type));
    }
  }
  return {};
}

std::string text_at(TomlNode node) {
  return std::string(trimmed(node.value_or(std::string_view())));
}

std::vector<TomlNode> items_at(TomlNode node) {
  std::vector<TomlNode> items;
  for (size_t n = 0; node[n]; ++n) items.push_back(node[n]);
  return items;
}

Result<Group> parse_group(TomlNode node) {
  const auto spelled = check_keys(node, {{"founder"},
                                         {"bricks", toml::node_type::array},
                                         {"base-term", toml::node_type::integer},
                                         {"keeps-own-view", toml::node_type::boolean},
                                         {"draining", toml::node_type::boolean}});
  if (!spelled) return propagate(spelled);
  const auto founder = token_from_hex(text_at(node["founder"]));
  if (!founder)
    return fail(EINVAL, "a group lacks a proper founder; restore the file from another brick");
  Group group{.founder = *founder,
              .base_term = node["base-term"].value_or(Term{0}),
              .keeps_own_view = node["keeps-own-view"].value_or(false),
              .is_draining = node["draining"].value_or(false)};
  for (const TomlNode brick : items_at(node["bricks"])) {
    const auto known = check_keys(brick, {{"id"},
                                          {"address"},
                                          {"joining", toml::node_type::boolean},
                                          {"leaving", toml::node_type::boolean}});
    if (!known) return propagate(known);
    const auto id = token_from_hex(text_at(brick["id"]));
    if (!id) return fail(EINVAL, "a brick lacks a proper id; restore the file from another brick");
    const auto address =
        brick["address"] ? Address::parse(text_at(brick["address"])) : Result<Address>();
    if (!address) return propagate(address);
    group.members.push_back(
        {*id, *address, brick["joining"].value_or(false), brick["leaving"].value_or(false)});
  }
  return group;
}

// What is at its default is left out, since release 1 refuses a key that it does not know.
toml::table group_table(const Group& group) {
  toml::array bricks;
  for (const Member& member : group.members) {
    toml::table brick{{"id", to_hex(member.id)}};
    if (!member.address.host.empty()) brick.insert("address", member.address.text());
    if (member.is_joining) brick.insert("joining", true);
    if (member.is_leaving) brick.insert("leaving", true);
    bricks.push_back(std::move(brick));
  }
  toml::table table{{"founder", to_hex(group.founder)}, {"bricks", bricks}};
  if (group.base_term != 0) table.insert("base-term", static_cast<int64_t>(group.base_term));
  if (group.keeps_own_view) table.insert("keeps-own-view", true);
  if (group.is_draining) table.insert("draining", true);
  return table;
}

Result<Token> token_at(TomlNode node) {
  if (const auto token = token_from_hex(text_at(node))) return *token;
  return fail(EINVAL, "a key lacks a proper id; restore the file from another brick or a backup");
}

Result<IssuedKey> parse_issued_key(TomlNode node) {
  const auto spelled = check_keys(node, {{"id"},
                                         {"volume-key"},
                                         {"name"},
                                         {"subvolume", toml::node_type::integer},
                                         {"read-only", toml::node_type::boolean},
                                         {"expires", toml::node_type::integer}});
  const auto id = spelled ? token_at(node["id"]) : propagate(spelled);
  const auto volume_key = id ? token_at(node["volume-key"]) : id;
  if (!volume_key) return propagate(volume_key);
  return IssuedKey{*id,
                   *volume_key,
                   text_at(node["name"]),
                   static_cast<FileId>(node["subvolume"].value_or(int64_t{0})),
                   node["read-only"].value_or(false),
                   node["expires"].value<int64_t>()};
}

Result<KeyTable> parse_key_table(TomlNode top) {
  KeyTable table;
  if (top["volume-key"]) {
    const auto volume_key = token_at(top["volume-key"]);
    if (!volume_key) return propagate(volume_key);
    table.volume_key = *volume_key;
  }
  for (const TomlNode node : items_at(top["issued-keys"])) {
    auto key = parse_issued_key(node);
    if (!key) return propagate(key);
    table.issued.push_back(std::move(*key));
  }
  for (const TomlNode node : items_at(top["passes"])) {
    const auto client = token_at(node);
    if (!client) return propagate(client);
    table.passes.push_back(*client);
  }
  return table;
}

void add_key_table(const KeyTable& table, toml::table& top) {
  toml::array issued;
  for (const IssuedKey& key : table.issued) {
    toml::table entry{{"id", to_hex(key.id)},
                      {"volume-key", to_hex(key.volume_key)},
                      {"name", key.name},
                      {"read-only", key.is_read_only}};
    if (key.scope != FileId::kNone) entry.insert("subvolume", static_cast<int64_t>(key.scope));
    if (key.expires) entry.insert("expires", *key.expires);
    issued.push_back(std::move(entry));
  }
  toml::array passes;
  for (const Token& client : table.passes) passes.push_back(to_hex(client));
  if (table.volume_key) top.insert("volume-key", to_hex(*table.volume_key));
  if (!issued.empty()) top.insert("issued-keys", issued);
  if (!passes.empty()) top.insert("passes", passes);
}

}  // namespace

Result<Token> parse_identity(std::string_view toml) {
  const auto table = parse_toml(toml);
  if (!table) return propagate(table);
  const auto format = (*table)["format"].value<int64_t>();
  if (format > kDiskFormat) {
    return fail(EPROTONOSUPPORT,
                "the brick has format {}, newer than this release's {}; upgrade rdmafs", *format,
                kDiskFormat);
  }
  const auto spelled = check_keys(TomlNode(*table), {{"format", toml::node_type::integer}, {"id"}});
  if (!spelled) return propagate(spelled);
  const auto id = token_from_hex(text_at((*table)["id"]));
  if (format < 1 || !id) {
    return fail(EINVAL, "it lacks a proper format or id; restore it from a backup");
  }
  return *id;
}

std::string identity_text(const Token& brick, Level format) {
  return fmt::format("format = {}\nid = \"{}\"\n", format, to_hex(brick));
}

Result<Definition> parse_definition(std::string_view toml) {
  const auto table = parse_toml(toml);
  if (!table) return propagate(table);
  const TomlNode top(*table);
  const auto spelled = check_keys(top, {{"id"},
                                        {"name"},
                                        {"version", toml::node_type::integer},
                                        {"level", toml::node_type::integer},
                                        {"etcd", toml::node_type::array},
                                        {"options", toml::node_type::array},
                                        {"groups", toml::node_type::array},
                                        {"move", toml::node_type::integer},
                                        {"completed-move", toml::node_type::integer},
                                        {"volume-key"},
                                        {"issued-keys", toml::node_type::array},
                                        {"passes", toml::node_type::array}});
  if (!spelled) return propagate(spelled);
  const auto id = token_from_hex(text_at(top["id"]));
  if (!id) return fail(EINVAL, "it lacks a proper id; restore it from another brick or a backup");
  Definition definition{*id, text_at(top["name"]), top["version"].value_or(uint64_t{0})};
  definition.level = top["level"] ? top["level"].value_or(Level{0}) : 1;
  definition.move_id = top["move"].value_or(uint64_t{0});
  definition.completed_move_id = top["completed-move"].value_or(uint64_t{0});
  for (const TomlNode node : items_at(top["groups"])) {
    auto group = parse_group(node);
    if (!group) return propagate(group);
    definition.groups.push_back(std::move(*group));
  }
  for (const TomlNode option : items_at(top["options"])) {
    if (auto known = check_keys(option, {{"name"}, {"value"}}); !known) return propagate(known);
    definition.settings.push_back({text_at(option["name"]), text_at(option["value"])});
  }
  for (const TomlNode url : items_at(top["etcd"])) definition.etcd.push_back(text_at(url));
  auto keys = parse_key_table(top);
  if (!keys) return propagate(keys);
  definition.keys = std::move(*keys);
  if (auto sound = definition.check(); !sound) return propagate(sound);
  return definition;
}

std::string definition_text(const Definition& definition) {
  toml::array groups;
  for (const Group& group : definition.groups) groups.push_back(group_table(group));
  toml::array options;
  for (const Setting& setting : definition.settings) {
    options.push_back(toml::table{{"name", setting.name}, {"value", setting.value}});
  }
  toml::array etcd;
  for (const std::string& url : definition.etcd) etcd.push_back(url);

  toml::table top{{"id", to_hex(definition.id)},
                  {"name", definition.name},
                  {"version", static_cast<int64_t>(definition.version)},
                  {"etcd", etcd},
                  {"options", options},
                  {"groups", groups}};
  if (definition.level > 1) top.insert("level", int64_t{definition.level});
  if (definition.move_id != 0) top.insert("move", static_cast<int64_t>(definition.move_id));
  if (definition.completed_move_id != 0)
    top.insert("completed-move", static_cast<int64_t>(definition.completed_move_id));
  add_key_table(definition.keys, top);
  std::ostringstream text;
  text << top << '\n';
  return text.str();
}

}  // namespace rdmafs::fs
