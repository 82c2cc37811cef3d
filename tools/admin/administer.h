#pragma once

#include "fs/system/setup.h"
#include "tools/admin/admin.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"

namespace rdmafs::tools {

/// Parses the arguments, runs `check` on them, and then `act`.
inline int administer(Arguments& arguments, Words words, const std::function<Result<>()>& check,
                      const std::function<Result<>(Admin&)>& act) {
  arguments.allow_options(fs::Program::kMount);
  if (const auto status = arguments.parse(std::move(words))) return *status;
  if (auto sound = check(); !sound) return complain(sound.error(), kWrongUsage);
  fs::prepare_process();
  constexpr size_t kDefaultPool = 4;
  if (auto enough = fs::check_resources({.copy_threads = 0}, kDefaultPool); !enough)
    return conclude(enough);
  const auto admin = Admin::open(arguments.settings());
  return conclude(admin ? act(**admin) : propagate(admin));
}

inline Result<> no_check() { return {}; }

/// For `rdmafs FAMILY WORDS...`.
inline int run_family(std::string_view family, std::string_view summary,
                      std::span<const Command> commands, Words words) {
  const std::string word = words.empty() ? "" : words.front();
  if (const auto status = run_command(commands, std::move(words))) return *status;
  if (word != "--help" && word != "-h") {
    return complain(
        {EINVAL, fmt::format("'{0} {1}' is not a command; see `rdmafs {0} --help`", family, word)},
        kWrongUsage);
  }
  fmt::print("{} Each command has its own --help:\n{}", summary,
             list_commands(fmt::format("rdmafs {}", family), commands));
  return kSuccess;
}

}  // namespace rdmafs::tools
