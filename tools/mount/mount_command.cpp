// rdmafs VOLUME MOUNTPOINT

#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/mount/mount_process.h"
#include "tools/mount/mount_request.h"

namespace rdmafs::tools {

int mount_command(Words words, const std::string& commands) {
  MountRequest request;
  Arguments arguments("rdmafs", "Mounts a volume, as `mount -t rdmafs` does.");
  arguments.require("VOLUME", request.source, "HOST[:PORT],...:/NAME[/SUBDIR]");
  arguments.require("MOUNTPOINT", request.mountpoint, "A directory");
  arguments.flag("-f", request.stays_in_foreground, "Stay in the foreground");
  arguments.allow_options(fs::Program::kMount);
  arguments.footer(commands + "\n" + fs::options_help(fs::Program::kMount));
  if (const auto status = arguments.parse(std::move(words))) return *status;
  request.settings = arguments.settings();
  return carry_out(request);
}

std::optional<int> take_over_command(const Words& words) {
  if (words != Words{std::string(kTakeOverFlag)}) return std::nullopt;
  return conclude(take_over_mount());
}

}  // namespace rdmafs::tools
