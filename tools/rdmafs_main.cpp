// rdmafs: mounts a volume, or runs one of the commands below.

#include <array>

#include "net/rpc/key.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"

namespace rdmafs::tools {
namespace {

int keygen_command(Words words) {
  std::string path;
  Arguments arguments("rdmafs keygen",
                      "Writes a new key, for a volume's bricks and clients to share.");
  arguments.require("FILE", path, "Where to write it; an existing file is left alone");
  if (const auto status = arguments.parse(std::move(words))) return *status;
  return conclude(Key::generate().save(path));
}

constexpr std::array kCommands{
    Command{"status", "Show which link each mount uses, and why", status_command},
    Command{"top", "Watch a mount's rates, latencies and links", top_command},
    Command{"restart", "Move a mount to the installed program", restart_command},
    Command{"doctor", "Check this host's RDMA, and the way to a volume", doctor_command},
    Command{"bench", "Measure each link to a volume", bench_command},
    Command{"volume", "Make, show and change volumes", volume_command},
    Command{"subvolume", "Count and limit what directories use", subvolume_command},
    Command{"key", "Issue, revoke and rotate keys", key_command},
    Command{"trash", "List and restore what was removed", trash_command},
    Command{"fsck", "Check a volume, and mend it", fsck_command},
    Command{"rescue", "Copy files out of stopped bricks", rescue_command},
    Command{"keygen", "Write a new key", keygen_command},
};

int rdmafs_command(Words words) {
  if (const auto status = take_over_command(words)) return *status;
  if (std::string_view(program_invocation_short_name).starts_with("mount."))
    return mount_helper(std::move(words));
  if (const auto status = run_command(kCommands, words)) return *status;
  if (words.size() == 1 && words.front().find_first_of(":-") == std::string::npos) {
    return complain(
        {EINVAL, fmt::format("'{}' is not a command; see `rdmafs --help`", words.front())},
        kWrongUsage);
  }
  return mount_command(std::move(words), "Other commands, each with its own --help:\n" +
                                             list_commands("rdmafs", kCommands));
}

}  // namespace
}  // namespace rdmafs::tools

int main(int argc, char** argv) { return rdmafs::tools::rdmafs_command({argv + 1, argv + argc}); }
