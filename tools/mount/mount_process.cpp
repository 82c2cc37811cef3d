#include "tools/mount/mount_process.h"

#include <fcntl.h>
#include <mntent.h>

#include <csignal>

#include "client/fuse/mount.h"
#include "fs/system/setup.h"
#include "net/link/tcp.h"
#include "rdma/link/transport.h"
#include "tools/common/metrics_endpoint.h"
#include "tools/common/mounts.h"
#include "tools/mount/mount_reports.h"

namespace rdmafs::tools {
namespace {

/// Twice the background jobs, which drop the kernel's pages and may wait for a brick to do so.
constexpr size_t kMountJobs = 16;
/// With fallback=off, a link may take a minute to fail.
constexpr Duration kIntroductionLimit = 90s;
/// Calls wait meanwhile.
constexpr Duration kStateLimit = 10s;

/// Without a helper of our own, FUSE's drops that option, so it is looked up at its source too.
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

/// For the times when there is no log to reopen: before the mount serves, and while it sends its
/// last writes.
void ignore_hangups() { std::ignore = std::signal(SIGHUP, SIG_IGN); }

/// All that a mount's process has.
class MountProcess : Immovable {
 public:
  MountProcess(MountPlan plan, fs::VolumeAddress address, const Keyring& keys)
      : plan_(std::move(plan)),
        own_(fs::resolve_options({}, plan_.settings)),
        config_{std::move(address), plan_.settings},
        tcp_(loop_),
        network_{tcp_, keys, fs::rdma_on_demand(loop_, rdma_), fs::host_name(), own_.encryption} {
    ignore_hangups();
    fs::prepare_loop(loop_, own_, kMountJobs);
    loop_.log().set_level(own_.log_level);
  }

  Result<> mount(const std::function<void()>& ready);
  Result<> take_over(const std::vector<fs::Member>& bricks);

 private:
  [[nodiscard]] Result<Log::Sink> open_log() const {
    return plan_.is_in_background && own_.log_file.empty() ? syslog_sink("rdmafs")
                                                           : fs::open_log(own_);
  }
  Result<> connect(const std::function<void()>& before_retry);
  Task<Result<>> try_volume(std::vector<Address> bricks);
  Result<> restore(std::string_view state);
  void make_mount();
  Task<Result<>> open_metrics();
  /// Serves, unless `opened` is a failure, and then closes all.
  Result<> serve(const Result<>& opened);
  Task<Result<>> restart(std::function<void()> answer);

  const MountPlan plan_;
  const std::string program_ = own_program();
  const fs::Options own_;
  const client::Volume::Config config_;
  UvLoop loop_;
  TcpDialer tcp_;
  std::optional<rdma::Transport> rdma_;
  fs::Network network_;
  std::optional<client::Volume> volume_;
  std::unique_ptr<MetricsEndpoint> metrics_;
  std::optional<client::fuse::Mount> mount_;
};

// A mount that fails says only why. What led up to that is for log-level=debug.
Result<> MountProcess::mount(const std::function<void()>& ready) {
  const auto sink = open_log();
  if (!sink) return propagate(sink);
  const Log::Sink first = own_.log_file.empty() ? stderr_sink() : *sink;
  const auto early = std::make_shared<std::vector<std::pair<LogLevel, std::string>>>();
  const Log::Sink hold = [early](LogLevel level, std::string_view line) {
    early->emplace_back(level, line);
  };
  loop_.log().set_sink(own_.log_level == LogLevel::kDebug ? first : hold);

  Result<> opened = connect([&] { early->clear(); });
  if (opened) opened = check_not_mounted(config_.address, plan_.mountpoint, volume_->id());
  if (opened) opened = loop_.run(open_metrics());
  if (opened) {
    make_mount();
    opened = loop_.run(mount_->open(plan_.source, plan_.mountpoint));
  }
  if (opened) {
    for (const auto& [level, line] : *early) first(level, line);
    loop_.log().set_sink(*sink);
    ready();
  }
  return serve(opened);
}

Result<> MountProcess::connect(const std::function<void()>& before_retry) {
  for (const TimePoint begun = loop_.now();; before_retry()) {
    auto connected = loop_.run(volume_.emplace(loop_, network_, config_).connect());
    if (!is_worth_retrying(plan_, connected.code(), loop_.now() - begun)) return connected;
    std::ignore = loop_.run(volume_->close());  // Nothing has been written.
    loop_.run(sleep_for(loop_, 500ms));
  }
}

void MountProcess::make_mount() {
  const auto status = [this] {
    return status_json(*volume_, loop_.stats(), plan_.mountpoint, plan_.settings);
  };
  mount_.emplace(loop_, *volume_,
                 client::fuse::Mount::Hooks{status, std::bind_front(&MountProcess::restart, this)});
  for (const int signal : {SIGTERM, SIGINT}) loop_.on_signal(signal, [this] { mount_->end(); });
  loop_.on_signal(SIGHUP, [this] { fs::reopen_log(loop_.log(), own_); });
}

Task<Result<>> MountProcess::open_metrics() {
  const MetricsEndpoint::Render render = [this] {
    return mount_metrics(*volume_, loop_.stats(), rdma_ ? rdma_->counters() : rdma::Counters());
  };
  auto opened = co_await MetricsEndpoint::open(loop_, own_.metrics, render);
  if (opened) metrics_ = std::move(*opened);
  co_return without_value(opened);
}

Result<> MountProcess::serve(const Result<>& opened) {
  if (opened) loop_.run(mount_->serve());
  if (mount_) loop_.run(mount_->close());
  loop_.forget_signals();
  ignore_hangups();
  mount_.reset();
  metrics_.reset();
  const Result<> closed = loop_.run(volume_->close());
  if (!closed && plan_.is_in_background) loop_.log().error("{}", closed.error().text());
  if (rdma_) loop_.run(rdma_->drain());
  return opened ? closed : opened;
}

// ---- Handing over

Task<Result<>> MountProcess::restart(std::function<void()> answer) {
  // A process that has just taken over is still connecting.
  const TimePoint connected_by = loop_.now() + 3s;
  while (volume_->absence() && loop_.now() < connected_by) co_await sleep_for(loop_, 5ms);
  if (auto able = volume_->check_may_save(); !able) co_return able;
  const Introduction introduction{kMountStateVersion, plan_, network_.keys.save(),
                                  volume_->save_connection().bricks};
  const std::string context = program_ + " cannot take over";
  Successor successor(loop_);
  const auto started = co_await successor.start(program_, mount_->descriptor());
  if (!started) co_return propagate(started, "cannot run " + program_);
  std::string message = encode(introduction);
  const auto willing = co_await successor.ask(std::move(message), kIntroductionLimit);
  if (!willing) co_return propagate(willing, context);

  const TimePoint begun = loop_.now();
  auto done = co_await mount_->pause();
  if (!done) co_return done;
  done = volume_->check_may_save();
  if (done) {
    message = encode(MountState{network_.keys.save(), volume_->save(), mount_->save()});
    const auto taken = co_await successor.ask(std::move(message), kStateLimit);
    if (!taken) done = propagate(taken, context);
  }
  if (!done) {
    co_await mount_->resume();
    co_return done;
  }
  loop_.log().info("handing over to {}, after {} ms", program_, (loop_.now() - begun) / 1ms);
  metrics_.reset();
  answer();
  successor.take_over();
}

// ---- Taking over

Task<Result<>> MountProcess::try_volume(std::vector<Address> bricks) {
  fs::VolumeConnection trial(loop_, network_,
                             {.volume = config_.address.name, .settings = plan_.settings});
  auto reached = co_await trial.open(std::move(bricks));
  if (reached) {
    auto settled = co_await trial.settle();
    reached = std::move(settled);
  }
  co_await trial.close();
  co_return reached;
}

Result<> MountProcess::restore(std::string_view state) {
  auto saved = decode<MountState>(state);
  if (!saved) return fail(EPROTO, "it cannot read the mount's state");
  network_.keys = Keyring(saved->keys);
  if (auto restored = volume_.emplace(loop_, network_, config_, saved->volume.connection)
                          .restore(saved->volume);
      !restored)
    return restored;
  make_mount();
  return mount_->restore(std::move(saved->mount), plan_.mountpoint, kHandOverFuse);
}

Result<> MountProcess::take_over(const std::vector<fs::Member>& bricks) {
  const auto answer = [](const Result<>& outcome) {
    const auto sent = send_message(kHandOverSocket, outcome ? "" : outcome.error().text());
    if (!outcome || !sent) ::_exit(1);  // A destructor might end the mount.
  };
  std::vector<Address> addresses;
  addresses.reserve(bricks.size());
  for (const fs::Member& brick : bricks) addresses.push_back(brick.address);
  const auto sink = open_log();
  answer(sink ? loop_.run(try_volume(std::move(addresses))) : propagate(sink));
  const auto state = receive_message(kHandOverSocket);
  answer(state ? restore(*state) : propagate(state));
  // If the old process has died instead, its state still holds.
  std::ignore = receive_message(kHandOverSocket);
  ::close(kHandOverSocket);

  loop_.log().set_sink(*sink);
  volume_->resume();
  loop_.run(mount_->resume());
  loop_.log().info("rdmafs {} has taken over {}", RDMAFS_VERSION, plan_.mountpoint);
  if (const auto opened = loop_.run(open_metrics()); !opened)
    loop_.log().error("{}", opened.error().text());
  return serve({});
}

}  // namespace

Result<> run_mount(const MountPlan& plan, const std::function<void()>& ready) {
  fs::prepare_process();
  if (auto enough = fs::check_resources(fs::resolve_options({}, plan.settings), kMountJobs);
      !enough)
    return enough;
  const auto address = fs::VolumeAddress::parse(plan.source);
  const auto key =
      address ? Key::load(fs::resolve_options({}, plan.settings).key_file) : propagate(address);
  return key ? MountProcess(plan, *address, *key).mount(ready) : propagate(key);
}

Result<> take_over_mount() {
  fs::prepare_process();
  for (const int inherited : {kHandOverSocket, kHandOverFuse})
    ::fcntl(inherited, F_SETFD, FD_CLOEXEC);
  const auto message = receive_message(kHandOverSocket);
  if (!message) return fail(EINVAL, "only a mount runs this; see `rdmafs restart --help`");
  auto introduction = decode<Introduction>(*message);
  if (introduction && introduction->version > kMountStateVersion) {
    introduction = fail(EPROTONOSUPPORT, "it is rdmafs {}, and too old to read this mount's state",
                        RDMAFS_VERSION);
  }
  const auto address =
      introduction ? fs::VolumeAddress::parse(introduction->plan.source) : propagate(introduction);
  if (!address) return send_message(kHandOverSocket, address.error().text());
  return MountProcess(introduction->plan, *address, Keyring(introduction->keys))
      .take_over(introduction->bricks);
}

}  // namespace rdmafs::tools
