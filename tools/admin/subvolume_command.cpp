// rdmafs subvolume: reads the words of each subcommand, and prints its outcome.

#include <charconv>

#include "fs/options/option_table.h"
#include "net/base/text.h"
#include "tools/admin/administer.h"
#include "tools/admin/group_call.h"
#include "tools/admin/subvolume_edits.h"
#include "tools/common/amount.h"
#include "tools/common/json.h"
#include "tools/common/table.h"

namespace rdmafs::tools {
namespace {

/// JSON's numbers are exact up to here.
constexpr uint64_t kHighestLimit = uint64_t{1} << 53;

std::optional<uint64_t> read_count(std::string_view text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  const bool is_sound = error == std::errc() && end == text.end() && count <= kHighestLimit;
  return is_sound ? std::optional(count) : std::nullopt;
}

std::optional<uint64_t> read_size(std::string_view text) {
  const double bytes = fs::parse_size(text).value_or(-1);
  const bool is_sound = bytes >= 0 && bytes <= static_cast<double>(kHighestLimit);
  return is_sound ? std::optional(static_cast<uint64_t>(bytes)) : std::nullopt;
}

/// --size and --files.
class LimitFlags {
 public:
  explicit LimitFlags(Arguments& arguments) {
    arguments.allow("--size", size_,
                    "The most that its files' sizes add up to, such as 500G; or none");
    arguments.allow("--files", files_, "The most files and directories in it; or none");
  }

  Result<> read(SubvolumeLimits& limits) const {
    if (!read(size_, read_size, limits.bytes))
      return fail(EINVAL, "--size cannot be '{}'; give a size from 1 to 8192T, or none", size_);
    if (!read(files_, read_count, limits.files))
      return fail(EINVAL, "--files cannot be '{}'; give a whole number from 1 to 2^53, or none",
                  files_);
    return {};
  }

 private:
  // Elsewhere 0 often means no limit, so it is refused rather than guessed at.
  static bool read(const std::string& text, std::optional<uint64_t> (*parse)(std::string_view),
                   std::optional<uint64_t>& limit) {
    if (text.empty()) return true;
    limit = fs::folded(trimmed(text)) == "none" ? fs::kNoLimit : parse(trimmed(text));
    return limit.value_or(0) != 0;
  }

  std::string size_;
  std::string files_;
};

Result<> check_names_directory(const fs::VolumeAddress& address) {
  if (!address.subdirectory.empty()) return {};
  return fail(EINVAL, "a subvolume is a directory in a volume; write HOST:/{}/DIR", address.name);
}

using State = SubvolumeReport::State;

/// What to know about one whose figures are missing or rough. Otherwise it is empty.
std::string note_on(const SubvolumeReport& one) {
  const fs::GroupIndex home = fs::home_of(one.root);
  if (one.state == State::kAway) return group_away_text(home);
  if (one.state == State::kUnfinished)
    return fmt::format("group {} lacks it; run the `create` or `remove` that was cut short", home);
  if (!one.counted_files) return "";
  return fmt::format("its use is an estimate until it has been counted; {} so far",
                     counted(*one.counted_files, "file"));
}

Result<> print_table(const Result<std::vector<SubvolumeReport>>& subvolumes) {
  if (!subvolumes) return propagate(subvolumes);
  Table table{{"PATH", "GROUP", "USED", "SIZE LIMIT", "FILES", "FILES LIMIT"}};
  std::string notes;
  for (const SubvolumeReport& one : *subvolumes) {
    table.push_back({one.path, std::to_string(fs::home_of(one.root)), amount_text(one.used.bytes),
                     one.limit.bytes == fs::kNoLimit ? "none" : amount_text(one.limit.bytes),
                     std::to_string(one.used.files),
                     one.limit.files == fs::kNoLimit ? "none" : std::to_string(one.limit.files)});
    if (one.state != State::kReady) std::fill(table.back().begin() + 2, table.back().end(), "?");
    if (const std::string note = note_on(one); !note.empty())
      notes += fmt::format("{}: {}\n", printable(one.path), note);
  }
  fmt::print("{}{}{}", table_text(table), notes.empty() ? "" : "\n", notes);
  return {};
}

Result<> print_one(const Result<SubvolumeReport>& subvolume) {
  return subvolume ? print_table(std::vector{*subvolume}) : propagate(subvolume);
}

Json describe_subvolume(const SubvolumeReport& one) {
  const bool is_ready = one.state == State::kReady;
  const auto use = [&](uint64_t used) { return is_ready ? Json(used) : Json(); };
  const auto limit = [](uint64_t most) { return most == fs::kNoLimit ? Json() : Json(most); };
  return {{"path", one.path},
          {"group", fs::home_of(one.root)},
          {"bytes", use(one.used.bytes)},
          {"files", use(one.used.files)},
          {"size_limit", limit(one.limit.bytes)},
          {"files_limit", limit(one.limit.files)},
          {"counting", one.counted_files.has_value()},
          {"state", is_ready                    ? "ready"
                    : one.state == State::kAway ? "away"
                                                : "unfinished"}};
}

int create_subvolume_command(Words words) {
  SubvolumeLimits limits;
  std::string group;
  std::optional<uint64_t> home;
  Arguments arguments("rdmafs subvolume create",
                      "Makes a directory whose use is counted and can be limited. One that exists "
                      "is adopted in place, and may be in use.");
  arguments.require_directory("HOST[:PORT]:/NAME/DIR");
  LimitFlags flags(arguments);
  arguments.allow("--group", group,
                  "The group for its names and small files; by default, the one with most room");
  const auto check = [&]() -> Result<> {
    home = read_count(trimmed(group));
    if (!group.empty() && home.value_or(fs::kMaxBricks) >= fs::kMaxBricks)
      return fail(EINVAL, "--group cannot be '{}'; give a number from `rdmafs volume info`", group);
    const auto named = check_names_directory(arguments.volume());
    return named ? flags.read(limits) : named;
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    return print_one(create_subvolume(admin, arguments.volume(), limits, home));
  });
}

int set_subvolume_command(Words words) {
  SubvolumeLimits limits;
  Arguments arguments(
      "rdmafs subvolume set",
      "Changes a subvolume's limits, at once. A limit below its use removes nothing.");
  arguments.require_directory("HOST[:PORT]:/NAME/DIR");
  LimitFlags flags(arguments);
  const auto check = [&]() -> Result<> {
    Result<> sound = check_names_directory(arguments.volume());
    if (sound) sound = flags.read(limits);
    if (sound && !limits.bytes && !limits.files)
      return fail(EINVAL, "give --size, --files or both");
    return sound;
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    return print_one(limit_subvolume(admin, arguments.volume(), limits));
  });
}

int list_subvolumes_command(Words words) {
  bool as_json = false;
  Arguments arguments("rdmafs subvolume list", "Shows each subvolume's use and limits.");
  arguments.require_directory("HOST[:PORT]:/NAME, or with /DIR, only those in that directory");
  arguments.flag("--json", as_json, "Print an object");
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) -> Result<> {
    const auto subvolumes = list_subvolumes(admin, arguments.volume());
    if (!subvolumes || !as_json) return print_table(subvolumes);
    Json all = Json::array();
    for (const SubvolumeReport& one : *subvolumes) all.push_back(describe_subvolume(one));
    print_json({{"subvolumes", all}});
    return {};
  });
}

int remove_subvolume_command(Words words) {
  Arguments arguments("rdmafs subvolume remove",
                      "Removes a subvolume and its directory, if that is empty.");
  arguments.require_directory("HOST[:PORT]:/NAME/DIR");
  const auto check = [&] { return check_names_directory(arguments.volume()); };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    auto removed = remove_subvolume(admin, arguments.volume());
    if (removed) fmt::print("Removed.\n");
    return removed;
  });
}

constexpr std::array kSubvolumeCommands{
    Command{"create", "Make one, or adopt a directory", create_subvolume_command},
    Command{"set", "Change its limits", set_subvolume_command},
    Command{"list", "Show each one's use and limits", list_subvolumes_command},
    Command{"remove", "Remove one that is empty", remove_subvolume_command},
};

}  // namespace

int subvolume_command(Words words) {
  return run_family("subvolume", "Counts and limits what directories use.", kSubvolumeCommands,
                    std::move(words));
}

}  // namespace rdmafs::tools
