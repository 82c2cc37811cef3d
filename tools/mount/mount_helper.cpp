// mount.rdmafs and mount.fuse.rdmafs: what mount(8) runs, by its conventions for a helper.

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>

#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/mount/mount_request.h"

namespace rdmafs::tools {
namespace {

/// FUSE's own helper has options with which it changes the user, and then runs rdmafs.
bool needs_fuse_helper(const Words& lists) {
  return std::ranges::any_of(lists, [](const std::string& list) {
    const std::string words = "," + list;
    return words.find(",setuid=") != words.npos || words.find(",drop_privileges") != words.npos;
  });
}

int run_fuse_helper(const std::string& source, const std::string& mountpoint, const Words& lists) {
  const std::string options = fmt::format("{}", fmt::join(lists, ","));
  ::execl("/sbin/mount.fuse3", "mount.fuse3", source.c_str(), mountpoint.c_str(), "-t",
          "fuse.rdmafs", "-o", options.c_str(), nullptr);
  return conclude(fail_errno("cannot run /sbin/mount.fuse3"));
}

}  // namespace

int mount_helper(Words words) {
  MountRequest request;
  Words lists;
  std::string unused;
  std::string mount_namespace;
  bool is_sloppy = false;
  bool is_verbose = false;
  bool skips_mtab = false;
  Arguments arguments("mount.rdmafs",
                      "Mounts a volume for mount(8). `rdmafs --help` has the options.");
  arguments.require("VOLUME", request.source, "HOST[:PORT],...:/NAME[/SUBDIR]");
  arguments.require("MOUNTPOINT", request.mountpoint, "A directory");
  arguments.allow("-o", lists, "Options, as NAME=VALUE,...");
  arguments.flag("-f", request.is_fake, "Check the arguments, and mount nothing");
  arguments.flag("-s", is_sloppy, "Pass over options that are unknown or another filesystem's");
  arguments.flag("-v", is_verbose, "Say what is being done");
  arguments.flag("-n", skips_mtab, "Has no effect, since /etc/mtab is never written");
  arguments.allow("-t", unused, "Has no effect");
  arguments.allow("-N", mount_namespace, "The file of the mount namespace to mount in");
  if (const auto status = arguments.parse(std::move(words))) return *status;

  if (!mount_namespace.empty()) {
    const Fd file(::open(mount_namespace.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || ::setns(file.get(), CLONE_NEWNS) != 0)
      return conclude(fail_errno("cannot enter the namespace {}", mount_namespace));
  }
  if (needs_fuse_helper(lists) && !request.is_fake)
    return run_fuse_helper(request.source, request.mountpoint, lists);

  // mount(8) names nosuid and nodev where it wants them.
  if (::geteuid() == 0) request.settings = {{"suid", ""}, {"dev", ""}};
  const auto pass_over = [](const Error& error) {
    complain({EINVAL, "passing over: " + error.text()});
  };
  for (const std::string& list : lists) {
    const auto parsed = fs::parse_settings(list, fs::Program::kMount,
                                           is_sloppy ? fs::PassOver(pass_over) : nullptr);
    if (!parsed) return complain(parsed.error(), kWrongUsage);
    request.settings.insert(request.settings.end(), parsed->begin(), parsed->end());
  }
  const int status = carry_out(request);
  if (status == kSuccess && is_verbose) {
    fmt::print("mount.rdmafs: {} {} on {}\n", request.is_fake ? "would mount" : "mounted",
               printable(request.source), printable(request.mountpoint));
  }
  return status;
}

}  // namespace rdmafs::tools
