#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>

#include "client/fuse/mount.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/mount/mount_process.h"

namespace rdmafs::tools {
namespace {

void leave_terminal() {
  ::setsid();
  std::ignore = ::chdir("/");
  const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null.get(), stream);
}

// The fork comes first, since neither a loop nor an RDMA device survives one. The child keeps the
// terminal until the mount works, so that a failure is printed where the user can see it.
int run_in_background(const MountPlan& plan) {
  std::array<int, 2> ends{};
  const pid_t child = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) return conclude(fail_errno("cannot start the mount's process"));
  const Fd listening(ends[0]);
  Fd telling(ends[1]);
  char mounted = 0;
  if (child == 0) {
    return conclude(run_mount(plan, [&] {
      leave_terminal();
      std::ignore = ::write(telling.get(), &mounted, 1);
    }));
  }
  telling = Fd();
  if (::read(listening.get(), &mounted, 1) == 1) return kSuccess;
  int status = 0;
  ::waitpid(child, &status, 0);
  if (WIFEXITED(status)) return kFailure;
  return conclude(fail(EIO, "the mount's process died of signal {}; run it with -f to see why",
                       WTERMSIG(status)));
}

}  // namespace

int mount_command(Words words, const std::string& commands) {
  if (words == Words{std::string(kTakeOverFlag)}) return conclude(take_over_mount());
  MountPlan plan;
  bool foreground = false;
  Arguments arguments("rdmafs", "Mounts a volume, as `mount -t fuse.rdmafs` does.");
  arguments.require("VOLUME", plan.source, "HOST[:PORT],...:/NAME[/SUBDIR]");
  arguments.require("MOUNTPOINT", plan.mountpoint, "A directory");
  arguments.flag("-f", foreground, "Stay in the foreground");
  arguments.allow_options(fs::Program::kMount);
  arguments.footer(commands + "\n" + fs::options_help(fs::Program::kMount));
  if (const auto status = arguments.parse(std::move(words))) return *status;
  plan.settings = arguments.settings();
  plan.is_in_background = !foreground;
  for (fs::Setting& setting : plan.settings) {
    std::error_code ignored;
    if (setting.name == "log-file")
      setting.value = std::filesystem::absolute(setting.value, ignored);
  }

  const auto address = fs::VolumeAddress::parse(plan.source);
  if (!address) return complain(address.error(), kWrongUsage);
  auto mountpoint = client::fuse::check_mountpoint(plan.mountpoint);
  if (!mountpoint) return complain(mountpoint.error());
  plan.mountpoint = std::move(*mountpoint);
  return foreground ? conclude(run_mount(plan, [] {})) : run_in_background(plan);
}

}  // namespace rdmafs::tools
