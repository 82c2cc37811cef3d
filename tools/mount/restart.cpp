// rdmafs restart: moves a mount to the installed program.

#include "fs/options/status_xattr.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/common/mounts.h"

namespace rdmafs::tools {
namespace {

Result<> restart(const std::string& path) {
  const auto before = mount_status(path);
  if (!before) return propagate(before);
  if (!before->contains("version"))
    return fail(EOPNOTSUPP, "{} was mounted by release 1, which cannot hand over; mount it anew",
                path);
  const std::string mountpoint = mountpoint_of(path);
  const auto trouble = ask_mount(mountpoint, fs::kRestartXattr, 180s);
  if (!trouble) return propagate(trouble);
  if (!trouble->empty())
    return fail(EIO, "{} is not restarted, and goes on as it was: {}", mountpoint, *trouble);
  const auto after = mount_status(mountpoint);
  if (!after) return propagate(after);
  fmt::print("{} runs rdmafs {} now, as process {}.\n", mountpoint, after->value("version", "?"),
             after->value("pid", 0));
  return {};
}

}  // namespace

int restart_command(Words words) {
  std::string path;
  Arguments arguments("rdmafs restart",
                      "Moves a mount to the program that is installed now, where the one that "
                      "mounted it was. Jobs carry on. If that fails, the old one goes on serving.");
  arguments.require("MOUNTPOINT", path, "The mount");
  arguments.allow_options(fs::Program::kMount);
  if (const auto status = arguments.parse(std::move(words))) return *status;
  const auto is_key = [](const fs::Setting& setting) { return setting.name == "key-file"; };
  if (!std::ranges::all_of(arguments.settings(), is_key))
    return complain({EINVAL, "a restart keeps the mount's options; to change them, mount it anew"},
                    kWrongUsage);
  return conclude(restart(path));
}

}  // namespace rdmafs::tools
