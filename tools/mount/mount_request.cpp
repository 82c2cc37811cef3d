#include "tools/mount/mount_request.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-login.h>

#include <array>
#include <filesystem>

#include "client/fuse/kernel_mount.h"
#include "client/fuse/mount.h"
#include "tools/common/cli.h"
#include "tools/common/mounts.h"
#include "tools/mount/mount_process.h"

namespace rdmafs::tools {
namespace {

// mount(8) passes all the options of the fstab line again, so only those that differ are refused.
Result<> remount(const MountPlan& plan, bool is_fake) {
  const auto status = mount_status(plan.mountpoint);
  if (!status) return propagate(status);
  std::map<std::string, std::string> wanted;
  for (const fs::Setting& setting : plan.settings) {
    if (fs::is_option(setting.name)) wanted[setting.name] = setting.value;
  }
  for (const auto& [name, value] : wanted) {
    // Release 1 does not say what it was given.
    if (!status->contains("options") || status->at("options").value(name, "") == value) continue;
    return fail(EINVAL,
                "a remount cannot change {}; unmount first, or see `rdmafs volume set --help`",
                name);
  }
  if (is_fake) return {};
  std::vector<std::string> flags = fs::resolve_options({}, plan.settings).mount_flags;
  if (status->value("key_is_read_only", false)) flags.emplace_back("ro");
  return client::fuse::remount(plan.mountpoint, flags);
}

/// systemd may kill all that a login has started when it ends, so root's mount gets a scope of its
/// own. Another user needs `loginctl enable-linger`, as for any daemon.
void leave_login() {
  uid_t owner = 0;
  sd_bus* bus = nullptr;
  if (::geteuid() != 0 || ::sd_pid_get_owner_uid(0, &owner) < 0 || ::sd_bus_open_system(&bus) < 0)
    return;
  const auto process = static_cast<uint32_t>(::getpid());
  ::sd_bus_set_method_call_timeout(bus, 5'000'000);
  ::sd_bus_call_method(bus, "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                       "org.freedesktop.systemd1.Manager", "StartTransientUnit", nullptr, nullptr,
                       "ssa(sv)a(sa(sv))", fmt::format("rdmafs-mount-{}.scope", process).c_str(),
                       "fail", 2, "PIDs", "au", 1, process, "DefaultDependencies", "b", 0, 0);
  ::sd_bus_flush_close_unref(bus);
}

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
    leave_login();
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

int carry_out(const MountRequest& request) {
  MountPlan plan{request.source, request.mountpoint, request.settings,
                 !request.stays_in_foreground};
  std::error_code ignored;
  for (fs::Setting& setting : plan.settings) {
    if (setting.name.ends_with("-file"))
      setting.value = std::filesystem::absolute(setting.value, ignored);
    if (setting.name == "subdir-mount") plan.source += "/" + setting.value;
  }
  const auto address = fs::VolumeAddress::parse(plan.source);
  if (!address) return complain(address.error(), kWrongUsage);
  if (std::ranges::count(plan.settings, "remount", &fs::Setting::name) != 0)
    return conclude(remount(plan, request.is_fake));

  auto mountpoint = client::fuse::check_mountpoint(plan.mountpoint);
  if (!mountpoint) return complain(mountpoint.error());
  plan.mountpoint = std::move(*mountpoint);
  if (const auto vacant = check_not_mounted(*address, plan.mountpoint); !vacant)
    return conclude(vacant);
  if (request.is_fake) return kSuccess;
  return plan.is_in_background ? run_in_background(plan) : conclude(run_mount(plan, [] {}));
}

}  // namespace rdmafs::tools
