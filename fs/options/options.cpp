#include "fs/options/options.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "fs/options/mount_words.h"
#include "fs/options/option_table.h"

namespace rdmafs::fs {
namespace {

/// One NAME[=VALUE], as it was typed.
struct Item {
  std::string_view name;
  std::optional<std::string> value;
};

const Option* find_option(std::string_view name) {
  const std::string wanted = folded(name);
  for (const Option& option : option_table()) {
    if (wanted == option.name || (!wanted.empty() && wanted == option.alias)) return &option;
  }
  return nullptr;
}

bool takes(Program program, const Option& option) {
  if (program == Program::kBrick) return option.scope != OptionScope::kMount;
  return option.scope != OptionScope::kBrick && option.scope != OptionScope::kBricks;
}

bool is_for_volume(const Option& option) {
  return option.scope == OptionScope::kVolume || option.scope == OptionScope::kBricks;
}

bool belongs_to_volume(const Setting& setting) {
  const Option* option = find_option(setting.name);
  return option != nullptr && is_for_volume(*option);
}

/// Whether `word` is the second half of transport=tcp,rdma, which the comma has cut off.
bool continues_transport(const Item& previous, std::string_view word) {
  return previous.value && find_option(previous.name) == find_option("transport") &&
         (folded(word) == "tcp" || folded(word) == "rdma");
}

std::vector<Item> split_items(std::string_view text) {
  std::vector<Item> items;
  while (!text.empty()) {
    size_t end = std::min(text.find_first_of(",\n"), text.size());
    // An SELinux context is in quotes if it has commas.
    if (const size_t quote = text.substr(0, end).find("=\""); quote != text.npos) {
      const size_t closing = std::min(text.find('"', quote + 2), text.size());
      end = std::min(text.find_first_of(",\n", closing), text.size());
    }
    const std::string_view word = trimmed(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (const size_t equals = word.find('='); equals != std::string_view::npos) {
      items.push_back(
          {trimmed(word.substr(0, equals)), std::string(trimmed(word.substr(equals + 1)))});
    } else if (!items.empty() && continues_transport(items.back(), word)) {
      items.back().value->append(",").append(word);
    } else if (!word.empty()) {
      items.push_back({word, std::nullopt});
    }
  }
  return items;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t replaced = diagonal + (c == to[i] ? 0 : 1);
      diagonal = row[i + 1];
      row[i + 1] = std::min({replaced, row[i] + 1, diagonal + 1});
    }
  }
  return row.back();
}

/// Empty unless one is near.
std::string_view nearest_name(std::string_view name, Program program) {
  const std::string typed = folded(name);
  std::pair<size_t, std::string_view> best{SIZE_MAX, ""};
  const auto consider = [&](std::string_view spelling, std::string_view suggestion) {
    const size_t distance = edit_distance(typed, folded(spelling));
    if (!spelling.empty() && distance < best.first) best = {distance, suggestion};
  };
  for (const Option& option : option_table()) {
    if (!takes(program, option)) continue;
    consider(option.name, option.name);
    consider(option.name.substr(option.name.find('.') + 1), option.name);
    consider(option.alias, option.name);
  }
  if (program == Program::kMount) {
    for (const MountFlag& flag : mount_flags()) consider(flag.name, flag.name);
    for (const std::string_view word : ignored_mount_words()) consider(word, word);
    for (const std::string_view word : {"_netdev", "remount"}) consider(word, word);
  }
  return best.first <= std::max<size_t>(1, (typed.size() + 2) / 4) ? best.second : "";
}

Failure unknown_option(std::string_view name, Program program) {
  const std::string_view near = nearest_name(name, program);
  return fail(EINVAL, "unknown option '{}'; {}--help lists them all", printable(name),
              near.empty() ? "" : fmt::format("did you mean {}? ", near));
}

Result<Setting> check_option(const Option& option, const Item& item, Program program) {
  if (!takes(program, option)) {
    return fail(EINVAL, "option {} is {}", option.name,
                program == Program::kMount ? "a brick's; give it to rdmafs-brick"
                                           : "a mount's; give it to mount");
  }
  if (!item.value || item.value->empty()) {
    return fail(EINVAL, "option {0} needs a value; write {0}=VALUE, with {1}", option.name,
                option.field.accepts);
  }
  Options options;
  if (!option.field.set(options, *item.value)) {
    return fail(EINVAL, "option {} cannot be '{}'; give {}", option.name, printable(*item.value),
                option.field.accepts);
  }
  return Setting{std::string(option.name), option.field.get(options)};
}

/// Adds what one of the words in mount_words.h stands for. Empty if it is none of them.
std::optional<Result<>> add_mount_word(const Item& item, std::vector<Setting>& settings) {
  const std::string name = folded(item.name);
  if (const MountFlag* flag = find_mount_flag(name)) {
    // util-linux 2.39 has these, to say whether it is the mount's flag or the filesystem's.
    constexpr std::array kScopes{"vfs", "fs", "recursive"};
    if (item.value && std::ranges::count(kScopes, folded(*item.value)) == 0)
      return Result<>(fail(EINVAL, "option {0} takes no value; write just {0}", flag->name));
    settings.push_back({std::string(flag->name), ""});
  } else if (is_context_option(name) || name == "subdir-mount") {
    if (item.value.value_or("").empty() || printable(*item.value) != item.value)
      return Result<>(fail(EINVAL, "option {0} needs a value; write {0}=VALUE", name));
    settings.push_back({name, *item.value});
  } else if (name == "remount" || name == folded("_netdev")) {
    settings.push_back({name == "remount" ? name : "_netdev", ""});
  } else if (const auto ours = translate_foreign(item.name, item.value)) {
    const auto parsed = *ours ? parse_settings(**ours, Program::kMount) : propagate(*ours);
    if (!parsed)
      return Result<>(*ours ? propagate(parsed, printable(item.name)) : propagate(parsed));
    settings.insert(settings.end(), parsed->begin(), parsed->end());
  } else if (!name.starts_with("x-") &&
             std::ranges::count(ignored_mount_words(), name, folded) == 0) {
    return std::nullopt;
  }
  return Result<>();
}

/// Adds the setting that the item stands for, if it has any effect.
Result<> add_item(const Item& item, Program program, std::vector<Setting>& settings) {
  if (const Option* option = find_option(item.name)) {
    auto setting = check_option(*option, item, program);
    if (setting) settings.push_back(std::move(*setting));
    return without_value(setting);
  }
  const auto added = add_mount_word(item, settings);
  if (!added) return unknown_option(item.name, program);
  if (program == Program::kMount) return *added;
  return fail(EINVAL, "option {} is a mount's; give it to mount", printable(item.name));
}

void apply_setting(const Setting& setting, Options& options) {
  if (const Option* option = find_option(setting.name)) {
    // Only a volume's value can be refused here, if a later release set it. The default then holds.
    option->field.set(options, setting.value);
  } else if (const MountFlag* flag = find_mount_flag(setting.name)) {
    options.mount_flags.emplace_back(flag->name);
  } else if (is_context_option(setting.name)) {
    options.mount_flags.push_back(setting.name + "=" + setting.value);
  }
}

/// Fills lines of a terminal's width, each of them indented.
std::string wrapped(std::string_view text) {
  constexpr size_t kWidth = 72;
  std::string lines;
  while (!text.empty()) {
    const size_t end = text.size() <= kWidth ? text.size() : text.rfind(' ', kWidth);
    lines += fmt::format("      {}\n", text.substr(0, end));
    text = trimmed(text.substr(end));
  }
  return lines;
}

}  // namespace

Result<std::vector<Setting>> parse_settings(std::string_view text, Program program,
                                            const PassOver& pass_over) {
  std::vector<Setting> settings;
  for (const Item& item : split_items(text)) {
    const auto added = add_item(item, program, settings);
    if (added) continue;
    if (!pass_over || find_option(item.name) != nullptr) return propagate(added);
    pass_over(added.error());
  }
  return settings;
}

bool is_option(std::string_view name) { return find_option(name) != nullptr; }

Result<std::string> volume_option_name(std::string_view name) {
  const Option* option = find_option(trimmed(name));
  if (option == nullptr) return unknown_option(name, Program::kBrick);
  if (!is_for_volume(*option)) {
    return fail(EINVAL, "option {} is not the volume's; give it with -o where it is to apply",
                option->name);
  }
  return std::string(option->name);
}

Result<Setting> parse_volume_setting(std::string_view name, std::string_view value) {
  const auto known = volume_option_name(name);
  if (!known) return propagate(known);
  return check_option(*find_option(*known), {name, std::string(trimmed(value))}, Program::kBrick);
}

std::vector<Setting> volume_settings(std::span<const Setting> settings) {
  std::vector<Setting> shared;
  std::ranges::copy_if(settings, std::back_inserter(shared), belongs_to_volume);
  return shared;
}

Options resolve_options(std::span<const Setting> volume, std::span<const Setting> own) {
  Options options;
  for (const Setting& setting : volume_settings(volume)) apply_setting(setting, options);
  for (const Setting& setting : own) apply_setting(setting, options);
  return options;
}

std::string options_help(Program program) {
  std::string help = "Options for -o, as NAME=VALUE,...:\n";
  for (const Option& option : option_table()) {
    if (!takes(program, option)) continue;
    const std::string standard = option.field.get(Options());
    help += fmt::format("  {}: {}{}{}\n{}", option.name, option.field.accepts,
                        standard.empty() ? "" : "; by default ", standard, wrapped(option.meaning));
  }
  if (program == Program::kMount) {
    help +=
        "  mount(8)'s generic options, such as ro and _netdev, work too, as do the common ones of "
        "NFS\n  and GlusterFS.\n";
  }
  return help;
}

}  // namespace rdmafs::fs
