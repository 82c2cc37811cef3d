#pragma once

#include <fmt/core.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The commands of the rdmafs program. Each takes the words after its name and returns the exit
// status.

namespace rdmafs::tools {

using Words = std::vector<std::string>;

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(Words);
};

/// Empty unless the first word names one of the commands.
inline std::optional<int> run_command(std::span<const Command> commands, Words words) {
  for (const Command& command : commands) {
    if (words.empty() || words.front() != command.name) continue;
    words.erase(words.begin());
    return command.run(std::move(words));
  }
  return std::nullopt;
}

inline std::string list_commands(std::string_view program, std::span<const Command> commands) {
  std::string list;
  for (const Command& command : commands)
    list += fmt::format("  {} {:<15}{}\n", program, command.name, command.summary);
  return list;
}

/// `commands` is the list of the others, for --help.
int mount_command(Words words, const std::string& commands);
int mount_helper(Words words);
/// Empty unless the words are those with which a restarting mount starts its successor.
std::optional<int> take_over_command(const Words& words);
int bench_command(Words words);
int clients_command(Words words);
int doctor_command(Words words);
int evict_command(Words words);
int fsck_command(Words words);
int rescue_command(Words words);
int restart_command(Words words);
int status_command(Words words);
int subvolume_command(Words words);
int key_command(Words words);
int top_command(Words words);
int trash_command(Words words);
int volume_command(Words words);

}  // namespace rdmafs::tools
