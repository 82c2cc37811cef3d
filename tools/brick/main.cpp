// rdmafs-brick: serves one directory.

#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "fs/brick/brick.h"
#include "fs/options/volume_address.h"
#include "fs/system/credentials.h"
#include "fs/system/etcd_gateway.h"
#include "fs/system/fanotify_watch.h"
#include "fs/system/linux_host.h"
#include "fs/system/setup.h"
#include "net/link/tcp.h"
#include "net/loop/uv_jobs.h"
#include "net/rpc/server.h"
#include "rdma/link/listener.h"
#include "tools/common/cli.h"
#include "tools/common/metrics_endpoint.h"
#include "tools/common/metrics_page.h"

namespace rdmafs::tools {
namespace {

/// One machine needs no set-up: the default key is made on first use.
Result<Key> load_or_create_key(const std::string& path, const Log& log) {
  if (path == fs::kDefaultKeyFile && ::access(path.c_str(), F_OK) != 0 && errno == ENOENT) {
    ::mkdir(std::filesystem::path(path).parent_path().c_str(), 0755);
    const auto made = Key::generate().save(path);
    if (!made && made.code() != EEXIST) return propagate(made);
    if (made) log.info("created the key {}; copy it to every other host of the volume", path);
  }
  auto key = Key::load(path);
  if (!key || !key->identity().is_derived()) return key;
  return fail(EINVAL, "{} holds an issued key, and a brick needs the volume key; copy that", path);
}

std::shared_ptr<Condition> catch_stop_signals(UvLoop& loop) {
  auto signalled = std::make_shared<Condition>(loop);
  for (const int signal : {SIGTERM, SIGINT}) {
    loop.on_signal(signal, [signalled] { signalled->notify_all(); });
  }
  return signalled;
}

void add_subvolumes(MetricsPage& page, const std::vector<fs::Subvolume>& subvolumes) {
  const auto gauge = [&](std::string_view name, std::string_view help,
                         fs::Usage fs::Subvolume::* which, uint64_t fs::Usage::* measure) {
    page.family(name, help);
    for (const fs::Subvolume& one : subvolumes) {
      const uint64_t value = one.*which.*measure;
      if (value != fs::kNoLimit && !one.path.empty())
        page.sample(static_cast<double>(value), {{"path", one.path}});
    }
  };
  gauge("subvolume_used_bytes", "The sizes of a subvolume's files.", &fs::Subvolume::used,
        &fs::Usage::bytes);
  gauge("subvolume_limit_bytes", "The most that those may add up to.", &fs::Subvolume::limit,
        &fs::Usage::bytes);
  gauge("subvolume_used_files", "The files and directories in it.", &fs::Subvolume::used,
        &fs::Usage::files);
  gauge("subvolume_limit_files", "The most that it may have.", &fs::Subvolume::limit,
        &fs::Usage::files);
}

void add_scrub(MetricsPage& page, const fs::ScrubStatus& scrub) {
  const auto gauge = [&](std::string_view name, std::string_view help, auto value) {
    page.family(name, help);
    page.sample(static_cast<double>(value));
  };
  gauge("scrub_running", "1 while this brick checks its data.", scrub.is_running);
  gauge("scrub_checked_files", "Files and objects that the latest pass has checked.",
        scrub.checked);
  gauge("scrub_repaired_files", "Those that it has mended.", scrub.repaired_count);
  gauge("scrub_finished_timestamp_seconds", "When a pass was last completed, or 0.",
        scrub.finished);
  gauge("damaged_files", "Files and objects that are damaged on this brick.", scrub.damaged_count);
  page.family("damaged_file", "1 for each of those, by its path.");
  for (const std::string& path : std::set(scrub.damaged.begin(), scrub.damaged.end()))
    page.sample(1, {{"path", path}});
}

std::string brick_metrics(const fs::Brick& brick, const Stats& stats,
                          const rdma::Counters& counters) {
  const auto definition = brick.directory().definition();
  const auto group = definition ? definition->group_of(brick.directory().id()) : std::nullopt;
  MetricsPage page({{"volume", definition ? definition->name : ""},
                    {"group", group ? std::to_string(*group) : ""}});
  page.add_common(stats.served, stats, counters);
  page.family("refused_connections_total", "Connections that did not get through the handshake.");
  page.sample(static_cast<double>(stats.refused_connections));
  if (!group) return page.take();
  page.family("recall_timeouts_total", "Times that a change waited for a client that was silent.");
  page.sample(static_cast<double>(stats.recall_timeouts));

  const fs::MemberStatus member_status = brick.member_status();
  const auto gauge = [&](std::string_view name, std::string_view help, uint64_t value) {
    page.family(name, help);
    page.sample(static_cast<double>(value));
  };
  gauge("serving", "1 while this brick is the primary of its group.",
        member_status.role == fs::Role::kPrimary ? 1 : 0);
  gauge("trouble", "1 while this brick reports a fault; `rdmafs volume status` names it.",
        member_status.trouble.empty() ? 0 : 1);
  if (const auto& space = brick.space()) {
    gauge("disk_size_bytes", "The size of this brick's filesystem.", space->total_bytes);
    gauge("disk_available_bytes", "What ordinary users can still have.", space->available_bytes);
    gauge("disk_inodes", "Its inodes, or 0 if it makes them as needed.", space->total_files);
    gauge("disk_free_inodes", "Those that are not in use.", space->free_files);
  }
  gauge("frozen", "1 while `rdmafs volume freeze` holds changes.", brick.is_frozen() ? 1 : 0);
  if (const auto scrub = brick.scrub_status()) add_scrub(page, *scrub);
  if (member_status.role != fs::Role::kPrimary) return page.take();
  gauge("trash_names", "The names in this home's trash.", brick.trash_totals().names);
  gauge("trash_bytes", "The sizes of their files.", brick.trash_totals().bytes);
  uint64_t left = 0;
  for (const fs::HealProgress& heal : member_status.healing)
    left += heal.running ? heal.items_left : 0;
  gauge("copies", "The copies that the group is to have.", definition->copies());
  gauge("copies_in_sync", "Those that have every change.", member_status.in_sync.size());
  gauge("heal_items_left", "Files and names that are known to need comparing.", left);
  if (const auto move = brick.move_progress()) {
    gauge("move_files_left", "Files of this home that a drain or a rebalance has yet to move.",
          move->files_left);
    gauge("move_bytes_left", "The bytes that it has yet to copy for them.", move->bytes_left);
    gauge("move_files_stuck", "Those that it cannot move; `rdmafs volume status` says why.",
          move->files_stuck);
  }
  add_subvolumes(page, brick.subvolumes());
  return page.take();
}

Task<> start_rdma(rdma::Listener& listener, const Log& log) {
  const auto addresses = co_await listener.addresses();
  if (!addresses) log.warn("serving over TCP only, for now: {}", addresses.error().text());
}

Task<Result<>> serve(UvLoop& loop, fs::Brick& brick, rdma::Transport& transport,
                     SocketAddress address) {
  // Before listening, since whoever sees the port open may stop us at once.
  const auto stop_signal = catch_stop_signals(loop);

  const MetricsEndpoint::Render render = [&] {
    return brick_metrics(brick, loop.stats(), transport.counters());
  };
  const auto metrics = co_await MetricsEndpoint::open(loop, brick.options().metrics, render);
  if (!metrics) co_return propagate(metrics);

  std::optional<rdma::Listener> rdma;
  const auto rdma_addresses = [&] {
    return brick.options().transport == fs::Transport::kRdma ? rdma->addresses()
                                                             : Server::tcp_only();
  };
  const Server::Config config{brick.options().lease_timeout, rdma_addresses};
  Server server(loop, brick, config);
  auto tcp =
      TcpListener::open(loop, address, [&server](LinkPtr link) { server.accept(std::move(link)); });
  if (!tcp) co_return propagate(tcp);

  const Log& log = loop.log();
  const std::string where = (*tcp)->address().numeric().text();
  if (const auto definition = brick.directory().definition()) {
    log.info("serving {} as the volume '{}' on {}", brick.directory().path(), definition->name,
             where);
  } else {
    log.info(
        "{} is a blank brick on {}, and waits for `rdmafs volume create` or `add-brick`; if it "
        "should hold a volume, mount its disk",
        brick.directory().path(), where);
  }
  brick.directory().warn_if_exposed(log);
  brick.directory().warn_of_ignored_options(log);
  rdma.emplace(transport, address, server);
  Scope starting(loop);
  if (brick.options().transport == fs::Transport::kRdma) starting.spawn(start_rdma(*rdma, log));

  ::sd_notify(0, "READY=1");
  co_await stop_signal->wait();
  log.info("stopping");
  co_await brick.leave();
  tcp->reset();
  co_await server.stop();
  starting.cancel();
  rdma.reset();
  co_return {};
}

Result<> run(fs::Brick::Config config, const Address& listen) {
  fs::prepare_process();
  fs::submit_to_quotas();
  const fs::Options options = fs::resolve_options({}, config.settings);
  if (auto enough = fs::check_resources(options, UvJobs::kFullPool); !enough) return enough;
  UvLoop loop;
  fs::prepare_loop(loop, options, UvJobs::kFullPool);
  loop.run_lone_jobs_in_place();
  const auto sink = fs::open_log(options);
  if (!sink) return propagate(sink);
  loop.log().set_sink(*sink);
  loop.log().set_level(options.log_level);
  loop.on_signal(SIGHUP, [&] { fs::reopen_log(loop.log(), options); });

  const auto addresses = loop.run(loop.resolve(listen));
  if (!addresses) return propagate(addresses);
  const auto key = load_or_create_key(options.key_file, loop.log());
  if (!key) return propagate(key);

  TcpDialer tcp(loop);
  rdma::Transport transport(loop, fs::rdma_config(options));
  fs::Network network{tcp, *key, [&](const fs::Options& /*options*/) { return &transport; }};
  config.reconfigured = [&](const fs::Options& now) {
    transport.reconfigure(fs::rdma_config(now));
    network.requires_encryption = now.encryption;
  };
  ::umask(0);  // Clients send their own. The log and the key have been made by now.
  const fs::Brick::Seams seams{fs::linux_host(), network, fs::open_etcd_gateway,
                               fs::watch_with_fanotify};
  const auto brick = fs::Brick::open(loop, seams, std::move(config));
  if (!brick) return propagate(brick);

  const Result<> served = loop.run(serve(loop, **brick, transport, addresses->front()));
  loop.run((*brick)->disconnect());
  loop.run(transport.drain());
  const Result<> closed = (*brick)->close();
  return served ? closed : served;
}

int brick_command(std::vector<std::string> words) {
  fs::Brick::Config config;
  std::string listen = "::";
  Arguments arguments("rdmafs-brick", "Serves a directory as a brick, in the foreground.");
  arguments.require("DIR", config.directory, "The directory; it must exist, and may hold files");
  arguments.allow("--volume", config.volume,
                  "Serve DIR as a one-brick volume of this name. Without it, a new brick waits to "
                  "be given a volume");
  arguments.allow("--listen", listen,
                  fmt::format("HOST[:PORT] (default: every address, port {})", kDefaultPort));
  std::string metrics;
  arguments.allow("--metrics", metrics, "HOST:PORT at which to serve Prometheus's metrics");
  arguments.allow_options(fs::Program::kBrick);
  arguments.footer(fs::options_help(fs::Program::kBrick));
  if (const auto status = arguments.parse(std::move(words))) return *status;
  config.settings = arguments.settings();
  const auto more =
      fs::parse_settings(metrics.empty() ? "" : "metrics=" + metrics, fs::Program::kBrick);
  if (!more) return complain(more.error(), kWrongUsage);
  config.settings.insert(config.settings.end(), more->begin(), more->end());

  const auto address = Address::parse(listen);
  if (!address) return complain(address.error(), kWrongUsage);
  const Result<> valid = config.volume.empty() ? Result<>() : fs::check_volume_name(config.volume);
  if (!valid) return complain(valid.error(), kWrongUsage);
  return conclude(run(config, *address));
}

}  // namespace
}  // namespace rdmafs::tools

int main(int argc, char** argv) { return rdmafs::tools::brick_command({argv + 1, argv + argc}); }
