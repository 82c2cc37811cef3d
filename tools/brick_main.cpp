// rdmafs-brick: serves one directory.

#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "fs/brick/brick.h"
#include "fs/store/credentials.h"
#include "fs/volume_address.h"
#include "net/server.h"
#include "net/tcp.h"
#include "rdma/listener.h"
#include "tools/cli.h"
#include "tools/setup.h"

namespace rdmafs::tools {
namespace {

/// Enough for the disk to be kept busy while some wait for fsync.
constexpr const char* kWorkerThreads = "32";

/// One machine needs no set-up: the default key is made on first use.
Result<Key> load_or_create_key(const std::string& path, const Log& log) {
  if (path == fs::kDefaultKeyFile && ::access(path.c_str(), F_OK) != 0 && errno == ENOENT) {
    ::mkdir(std::filesystem::path(path).parent_path().c_str(), 0755);
    const auto made = Key::generate(path);
    if (!made && made.code() != EEXIST) return propagate(made);
    if (made) log.info("created the key {}; copy it to every other host of the volume", path);
  }
  return Key::load(path);
}

std::shared_ptr<Condition> catch_stop_signals(UvLoop& loop) {
  auto signalled = std::make_shared<Condition>(loop);
  for (const int signal : {SIGTERM, SIGINT}) {
    loop.on_signal(signal, [signalled] { signalled->notify_all(); });
  }
  return signalled;
}

Task<Result<>> serve(UvLoop& loop, fs::Brick& brick, Key key, SocketAddress address,
                     fs::Options options) {
  // Before listening, since whoever sees the port open may stop us at once.
  const auto stop_signal = catch_stop_signals(loop);
  rdma::Transport transport(loop, rdma_config(options));
  std::optional<rdma::Listener> rdma;
  Server::Config config{.lease = options.lease_timeout};
  if (options.transport == fs::Transport::kRdma) {
    config.rdma_addresses = [&rdma] { return rdma->addresses(); };
  }
  Server server(loop, brick, std::move(key), config);
  auto tcp =
      TcpListener::open(loop, address, [&server](LinkPtr link) { server.accept(std::move(link)); });
  if (!tcp) co_return propagate(tcp);

  const Log& log = loop.log();
  log.info("serving {} as the volume '{}' on {}", brick.directory().path(),
           brick.directory().identity().volume, (*tcp)->address().numeric().text());
  brick.directory().warn_if_exposed(log);
  if (config.rdma_addresses) {
    const auto addresses = rdma.emplace(transport, address, server).addresses();
    if (!addresses) log.warn("serving over TCP only, for now: {}", addresses.error().text());
  }

  co_await stop_signal->wait();
  log.info("stopping");
  tcp->reset();
  co_await server.stop();
  rdma.reset();
  co_await transport.drain();
  co_return {};
}

Result<> run(const fs::Brick::Config& config, const Address& listen) {
  prepare_process();
  fs::submit_to_quotas();
  ::setenv("UV_THREADPOOL_SIZE", kWorkerThreads, 0);
  const fs::Options options = fs::resolve_options({}, config.settings);
  UvLoop loop;
  loop.run_lone_jobs_in_place();
  const auto sink = open_log(options);
  if (!sink) return propagate(sink);
  loop.log().set_sink(*sink);
  loop.log().set_level(options.log_level);

  const auto addresses = loop.run(loop.resolve(listen));
  if (!addresses) return propagate(addresses);
  const auto brick = fs::Brick::open(loop, config);
  if (!brick) return propagate(brick);
  const auto key = load_or_create_key(options.key_file, loop.log());
  const Result<> served =
      key ? loop.run(serve(loop, **brick, *key, addresses->front(), options)) : propagate(key);
  const Result<> closed = (*brick)->close();
  return served ? closed : served;
}

int brick_command(std::vector<std::string> words) {
  fs::Brick::Config config;
  std::string listen = "::";
  Arguments arguments("rdmafs-brick", "Serves a directory as a brick, in the foreground.");
  arguments.require("DIR", config.directory, "The directory; it must exist, and may hold files");
  arguments.allow("--volume", config.volume, "Serve DIR as a one-brick volume of this name");
  arguments.allow("--listen", listen,
                  fmt::format("HOST[:PORT] (default: every address, port {})", kDefaultPort));
  arguments.allow_options(fs::Program::kBrick);
  arguments.footer(fs::options_help(fs::Program::kBrick));
  if (const auto status = arguments.parse(std::move(words))) return *status;
  config.settings = arguments.settings();

  const auto address = Address::parse(listen);
  const Result<> valid = !address || config.volume.empty() ? without_value(address)
                                                           : fs::check_volume_name(config.volume);
  if (!valid) return complain(valid.error(), kWrongUsage);
  return conclude(run(config, *address));
}

}  // namespace
}  // namespace rdmafs::tools

int main(int argc, char** argv) { return rdmafs::tools::brick_command({argv + 1, argv + argc}); }
