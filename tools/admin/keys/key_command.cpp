// rdmafs key.

#include <fmt/ranges.h>
#include <unistd.h>

#include <ctime>
#include <set>

#include "tools/admin/administer.h"
#include "tools/admin/keys/rotation.h"
#include "tools/common/date.h"
#include "tools/common/json.h"
#include "tools/common/table.h"

namespace rdmafs::tools {
namespace {

void print_uninformed(const Survey& survey, std::string_view effect) {
  for (const std::string& brick : survey.uninformed())
    fmt::print("{} is down. It {} until it is back and hears from the others.\n", brick, effect);
}

Result<> check_names_volume(const fs::VolumeAddress& volume) {
  if (volume.subdirectory.empty()) return {};
  return fail(EINVAL, "this is for a whole volume; write HOST:/{}", volume.name);
}

Result<> read_expiry(const std::string& text, fs::IssuedKey& key) {
  if (text.empty()) return {};
  key.expires = parse_deadline(text);
  if (!key.expires) {
    return fail(EINVAL, "--expires cannot be '{}'; write 2030-01-31, or 2030-01-31T09:30:00Z",
                printable(text));
  }
  if (!key.has_expired(std::time(nullptr))) return {};
  return fail(EINVAL, "--expires {} is in the past; give a later date", printable(trimmed(text)));
}

int issue_key_command(Words words) {
  std::string path;
  std::string expiry;
  fs::IssuedKey key;
  Arguments arguments("rdmafs key issue",
                      "Writes a key with which a client can mount, but not administer.");
  arguments.require_directory("HOST[:PORT]:/NAME, or with /DIR, only that subvolume");
  arguments.require("FILE", path, "Where to write it; an existing file is left alone");
  arguments.require("--name", key.name, "What to call it, such as the host that gets it");
  arguments.flag("--read-only", key.is_read_only, "Let it change nothing");
  arguments.allow("--expires", expiry,
                  "Its last day, as 2030-01-31, or its end, as 2030-01-31T09:30:00Z");
  const auto check = [&] {
    key.name = std::string(trimmed(key.name));
    const auto named = fs::check_key_name(key.name);
    return named ? read_expiry(expiry, key) : named;
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) -> Result<> {
    const auto survey = issue_key(admin, arguments.volume(), key,
                                  [&](const Key& issued) { return issued.save(path); });
    if (!survey) return propagate(survey);
    fmt::print("Issued '{}'. Copy {} to the client, and mount with -o key-file.\n", key.name, path);
    print_uninformed(*survey, "refuses the key");
    return {};
  });
}

std::string state_of(const KeyReport& key) {
  return key.has_expired(std::time(nullptr)) ? "expired" : key.is_outdated ? "outdated" : "valid";
}

void print_keys_table(const std::vector<KeyReport>& keys) {
  Table table{{"NAME", "PATH", "ACCESS", "EXPIRES", "STATE"}};
  for (const KeyReport& key : keys) {
    table.push_back({key.name, key.path.empty() ? "?" : key.path,
                     key.is_read_only ? "read-only" : "read-write",
                     key.expires ? date_text(*key.expires) : "never", state_of(key)});
  }
  fmt::print("{}", table_text(table));
  if (std::ranges::any_of(keys, &KeyReport::is_outdated))
    fmt::print("\nAn outdated key is from before a rotation, and admits nobody new.\n");
}

void print_keys_json(const std::vector<KeyReport>& keys) {
  Json all = Json::array();
  for (const KeyReport& key : keys) {
    all.push_back({{"name", key.name},
                   {"path", key.path.empty() ? Json() : Json(key.path)},
                   {"read_only", key.is_read_only},
                   {"expires", key.expires ? Json(date_text(*key.expires)) : Json()},
                   {"state", state_of(key)}});
  }
  print_json({{"keys", all}});
}

int list_keys_command(Words words) {
  bool as_json = false;
  Arguments arguments("rdmafs key list", "Shows the issued keys and their rights, but no secret.");
  arguments.require_volume();
  arguments.flag("--json", as_json, "Print an object");
  const auto check = [&] { return check_names_volume(arguments.volume()); };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    const auto keys = list_keys(admin, arguments.volume());
    if (keys) (as_json ? print_keys_json : print_keys_table)(*keys);
    return without_value(keys);
  });
}

int revoke_key_command(Words words) {
  std::string name;
  Arguments arguments("rdmafs key revoke",
                      "Takes an issued key back, ends its sessions and frees their locks.");
  arguments.require_volume();
  arguments.require("NAME", name, "From `rdmafs key list`");
  const auto check = [&] {
    name = std::string(trimmed(name));
    return fs::check_key_name(name);
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) -> Result<> {
    const auto survey = revoke_key(admin, arguments.volume(), name);
    if (!survey) return propagate(survey);
    fmt::print("Revoked '{}'.\n", name);
    print_uninformed(*survey, "accepts the key");
    return {};
  });
}

void print_rotation(const Rotation& rotation, const std::string& path) {
  fmt::print(
      "The new volume key is in {}. The old one admits nobody new.\n"
      "Copy it over the key file on every host that has the old one: those that administer, mount "
      "or serve.\nThe bricks have stored it, and need no restart.\n",
      path);
  std::set<std::string> names;
  const fs::KeyTable& keys = rotation.survey.definition.keys;
  for (const fs::IssuedKey& key : keys.issued) {
    if (key.volume_key != keys.volume_key) names.insert(key.name);
  }
  fmt::print(
      "Issued keys admit nobody new either{}{}.\n",
      names.empty() ? ", and there are none" : ". Issue these again: ", fmt::join(names, ", "));
  if (rotation.clients.empty()) return;
  Table table{{"ID", "HOST", "ADDRESS", "KEY", "STATE"}};
  for (const ClientReport& one : rotation.clients) {
    table.push_back({fs::short_name(one.id), one.session.host, one.address, one.key_text(),
                     one.has_next_pass ? "carries on" : "shut out"});
  }
  fmt::print("\n{}\nEnd any that you do not know with `rdmafs volume evict`.\n", table_text(table));
}

Result<> rotate_to_file(Admin& admin, const fs::VolumeAddress& volume, const std::string& path,
                        bool force) {
  RotationPlan plan{Key::generate(), [&](const Key& key) { return key.save(path); }, force};
  const auto in_the_way =
      fail(EEXIST, "{} exists, and is not from an unfinished rotation; name a new file", path);
  if (::access(path.c_str(), F_OK) == 0) {
    const auto earlier = Key::load(path);
    if (!earlier || earlier->identity().is_derived()) return in_the_way;
    plan = {*earlier, nullptr, force};
  }
  const auto rotation = rotate_key(admin, volume, plan);
  if (!rotation) return rotation.code() == EEXIST ? in_the_way : propagate(rotation);
  print_rotation(*rotation, path);
  print_uninformed(rotation->survey, "accepts both keys");
  return {};
}

int rotate_key_command(Words words) {
  std::string path;
  bool force = false;
  Arguments arguments("rdmafs key rotate",
                      "Replaces the volume key, and with it every issued key. Mounts that are up "
                      "carry on. All bricks must be up.");
  arguments.require_volume();
  arguments.require("FILE", path,
                    "Where to write the new key. To finish a rotation, name its file again");
  arguments.flag("--force", force, "Shut out the clients that cannot carry on");
  const auto check = [&] { return check_names_volume(arguments.volume()); };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    return rotate_to_file(admin, arguments.volume(), path, force);
  });
}

constexpr std::array kKeyCommands{
    Command{"issue", "Write a key for a client, with limited rights", issue_key_command},
    Command{"list", "Show the issued keys", list_keys_command},
    Command{"revoke", "Take one back", revoke_key_command},
    Command{"rotate", "Replace the volume key, while jobs run", rotate_key_command},
};

}  // namespace

int key_command(Words words) {
  return run_family("key", "Decides who may use a volume.", kKeyCommands, std::move(words));
}

}  // namespace rdmafs::tools
