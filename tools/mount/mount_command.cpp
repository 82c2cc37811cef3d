#include <fcntl.h>
#include <mntent.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "client/fuse/mount.h"
#include "fs/system/setup.h"
#include "net/link/tcp.h"
#include "rdma/link/transport.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/common/metrics_endpoint.h"
#include "tools/mount/mount_reports.h"

namespace rdmafs::tools {
namespace {

struct MountPlan {
  std::string source;
  std::string mountpoint;
  fs::VolumeAddress address;
  std::vector<fs::Setting> settings;
  /// Called once the mount works.
  std::function<void(Log&)> ready;
};

Task<Result<>> serve(UvLoop& loop, client::Volume& volume, MountPlan plan,
                     std::function<void()> mounted) {
  client::fuse::Mount mount(loop, volume,
                            [&] { return status_json(volume, loop.stats(), plan.mountpoint); });
  for (const int signal : {SIGTERM, SIGINT, SIGHUP})
    loop.on_signal(signal, [&mount] { mount.end(); });
  auto opened = co_await mount.open(plan.source, plan.mountpoint);
  if (opened) {
    mounted();
    co_await mount.serve();
  }
  co_await mount.close();
  loop.forget_signals();
  co_return opened;
}

/// FUSE's mount helper drops that option on its way here, so it is looked up at its source too.
bool is_netdev(const MountPlan& plan) {
  if (std::ranges::count(plan.settings, "_netdev", &fs::Setting::name) != 0) return true;
  const std::unique_ptr<FILE, int (*)(FILE*)> fstab(::setmntent(_PATH_MNTTAB, "re"), ::endmntent);
  while (const mntent* line = fstab ? ::getmntent(fstab.get()) : nullptr) {
    if (line->mnt_fsname == plan.source && ::hasmntopt(line, "_netdev") != nullptr) return true;
  }
  return false;
}

/// With _netdev, a brick may still be booting. systemd gives a mount 90 seconds.
bool is_worth_retrying(const MountPlan& plan, int code, Duration waited) {
  constexpr std::array kAway{ECONNREFUSED, ECONNRESET,  EHOSTDOWN,
                             EHOSTUNREACH, ENETUNREACH, ETIMEDOUT};
  return waited < 80s && std::ranges::count(kAway, code) != 0 && is_netdev(plan);
}

Result<> run(const MountPlan& plan) {
  fs::prepare_process();
  const fs::Options own = fs::resolve_options({}, plan.settings);
  auto key = Key::load(own.key_file);
  if (!key) return propagate(key);
  UvLoop loop;
  // Twice the background jobs, which drop the kernel's pages and may wait for a brick to do so.
  fs::prepare_loop(loop, own, 16);
  const auto sink = fs::open_log(own);
  if (!sink) return propagate(sink);
  loop.log().set_level(own.log_level);
  // A mount that fails says only why. What led up to that is for log-level=debug.
  std::vector<std::pair<LogLevel, std::string>> early;
  const Log::Sink hold = [&early](LogLevel level, std::string_view line) {
    early.emplace_back(level, line);
  };
  loop.log().set_sink(own.log_level == LogLevel::kDebug ? *sink : hold);
  const auto mounted = [&] {
    for (const auto& [level, line] : early) (*sink)(level, line);
    loop.log().set_sink(*sink);
    if (plan.ready) plan.ready(loop.log());
  };

  TcpDialer tcp(loop);
  std::optional<rdma::Transport> rdma;
  const fs::Network network{tcp, *key, fs::rdma_on_demand(loop, rdma), fs::host_name(),
                            own.encryption};
  std::optional<client::Volume> volume;
  Result<> served;
  for (const TimePoint begun = loop.now();; early.clear()) {
    served =
        loop.run(volume.emplace(loop, network, client::Volume::Config{plan.address, plan.settings})
                     .connect());
    if (!is_worth_retrying(plan, served.code(), loop.now() - begun)) break;
    std::ignore = loop.run(volume->close());  // Nothing has been written.
    loop.run(sleep_for(loop, 500ms));
  }
  if (served) {
    const auto metrics = loop.run(MetricsEndpoint::open(loop, own.metrics, [&] {
      return mount_metrics(*volume, loop.stats(), rdma ? rdma->counters() : rdma::Counters());
    }));
    served = metrics ? loop.run(serve(loop, *volume, plan, mounted)) : propagate(metrics);
  }
  const Result<> closed = loop.run(volume->close());
  if (!closed && plan.ready) loop.log().error("{}", closed.error().text());
  if (rdma) loop.run(rdma->drain());
  return served ? closed : served;
}

void leave_terminal(Log& log, bool logs_to_file) {
  if (!logs_to_file) log.set_sink(syslog_sink("rdmafs"));
  ::setsid();
  std::ignore = ::chdir("/");
  const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null.get(), stream);
}

// The fork comes first, since neither a loop nor an RDMA device survives one. The child keeps the
// terminal until the mount works, so that a failure is printed where the user can see it.
int run_in_background(MountPlan plan) {
  std::array<int, 2> ends{};
  const pid_t child = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) return conclude(fail_errno("cannot start the mount's process"));
  const Fd listening(ends[0]);
  Fd telling(ends[1]);
  char mounted = 0;
  if (child == 0) {
    plan.ready = [&](Log& log) {
      leave_terminal(log, !fs::resolve_options({}, plan.settings).log_file.empty());
      std::ignore = ::write(telling.get(), &mounted, 1);
    };
    return conclude(run(plan));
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

  auto address = fs::VolumeAddress::parse(plan.source);
  if (!address) return complain(address.error(), kWrongUsage);
  plan.address = std::move(*address);
  auto mountpoint = client::fuse::check_mountpoint(plan.mountpoint);
  if (!mountpoint) return complain(mountpoint.error());
  plan.mountpoint = std::move(*mountpoint);
  return foreground ? conclude(run(plan)) : run_in_background(std::move(plan));
}

}  // namespace rdmafs::tools
