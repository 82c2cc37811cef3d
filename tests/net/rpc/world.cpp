#include "tests/net/rpc/world.h"

#include "tests/sim/pattern.h"

namespace rdmafs::test {
namespace {

constexpr uint16_t kChange = kFirstServiceId;
constexpr uint16_t kRead = kFirstServiceId + 1;

}  // namespace

Result<Service::Greeted> CountingService::greet(const Join& join, const KeyIdentity& /*key*/) {
  if (join.volume != "vol") return fail(ENOENT, "it has no such volume");
  return Greeted{join.client, "hello"};
}

Task<Result<Packed>> CountingService::serve(Peer& peer, PackedRequest request) {
  const Entry entry = decode<Entry>(request.body).value();
  const int run = ++runs[entry.number];
  EXPECT_TRUE(run == 1 || entry.repeatable) << "change " << entry.number << " ran twice";
  const Duration work = std::chrono::microseconds(entry.work_us);
  if (work > 0s) co_await sleep_for(loop_, work);
  // Only now, so that a payload whose memory has been reused meanwhile is found out.
  EXPECT_TRUE(request.payload.size() == entry.request_bytes &&
              sim::has_pattern(request.payload, entry.number))
      << "the payload of " << entry.number << " is damaged";
  co_return Packed{encode(entry.number),
                   sim::fill(peer.allocate(request.slot, entry.reply_bytes), ~entry.number)};
}

bool CountingService::is_repeatable(uint16_t rpc) const { return rpc == kRead; }

Task<> CountingService::depart(Peer& /*peer*/) {
  ++departures;
  co_return;
}

World::Client::Client(World& world, sim::Host& host, const rdma::Config& config, const Key& key,
                      const std::string& volume)
    : transport(world.loop, config, host),
      session(world.loop, world.tcp, {kBrickAddress}, key, {random_token(), volume},
              {.forgotten = [this] { ++times_forgotten; }}) {}

World::BrickProcess::BrickProcess(World& world)
    : transport(world.loop, world.brick_config_, world.brick_host),
      server(world.loop, world.service,
             {.rdma_addresses = [this] { return listener.addresses(); }}),
      listener(transport, *SocketAddress::from_numeric({"::"}), server) {}

World::World(const sim::Profile& profile, uint64_t seed, rdma::Config brick_config)
    : TwoHosts(profile, seed), brick_config_(std::move(brick_config)) {
  restart_brick();
  tcp.listen([this](LinkPtr link) { server().accept(std::move(link)); });
}

void World::restart_brick() { brick_.emplace(*this); }

Result<World::Client*> World::mount(const rdma::Config& config, bool fallback, sim::Host* host) {
  Client& client = clients.emplace_back(*this, host != nullptr ? *host : client_host, config,
                                        client_key, volume);
  auto mounted = loop.wait(client.session.open());
  if (mounted) {
    client.session.set_policy({&client.transport, fallback});
    mounted = loop.wait(client.session.settle());
  }
  if (mounted) return &client;
  clients.pop_back();
  return propagate(mounted);
}

bool World::reaches(const Client& client, LinkInUse link, Duration limit) {
  return loop.until([&] { return client.on(link); }, limit);
}

Task<Result<>> World::call(Client& client, Entry entry) {
  entry.number = ++last_number_;
  PackedRequest request{{encode(entry), {}}, entry.repeatable ? kRead : kChange, entry.reply_bytes};
  request.payload = sim::fill(client.session.allocate(entry.request_bytes), entry.number);
  const auto reply = co_await client.session.call(std::move(request));
  if (!reply) co_return propagate(reply);
  if (reply->body != encode(entry.number) || reply->payload.size() != entry.reply_bytes ||
      !sim::has_pattern(reply->payload, ~entry.number) || !service.runs.contains(entry.number)) {
    co_return fail(EBADMSG, "call {} got a wrong reply", entry.number);
  }
  co_return {};
}

World::Load& World::start(Client& client, Load load) {
  Load& started = loads_.emplace_back(std::move(load));
  for (int n = 0; n < started.callers; ++n) callers_.spawn(keep_calling(client, started));
  return started;
}

Task<> World::keep_calling(Client& client, Load& load) {
  for (uint64_t n = 0; n < load.calls_each && !load.stop; ++n) {
    const TimePoint begun = loop.now();
    const bool impatient = load.most_patience > 0s && loop.below(10) == 0;
    const Duration patience = impatient ? loop.up_to(load.most_patience) : 24h;
    auto next = call(client, load.draw());
    const auto outcome = co_await within(loop, patience, std::move(next));
    if (!outcome) continue;
    EXPECT_THAT(*outcome, Succeeds());
    ++load.answered;
    load.longest_call = std::max(load.longest_call, loop.now() - begun);
  }
}

bool World::finish_loads() {
  for (Load& load : loads_) load.stop = true;
  return loop.until([&] { return callers_.empty(); });
}

std::function<Entry()> World::mixed_calls(Duration most_work) {
  return [this, most_work] {
    const auto size = [&]() -> uint32_t {
      const uint64_t kind = loop.below(100);
      if (kind < 50) return 0;
      return loop.below(kind < 90 ? 10'000 : kind < 99 ? 100'000 : kMaxPayloadBytes + 1);
    };
    Entry entry{.request_bytes = size(), .reply_bytes = size()};
    entry.reply_bytes =
        std::min<uint32_t>(entry.reply_bytes, kMaxPayloadBytes - entry.request_bytes);
    entry.work_us = loop.up_to(most_work) / 1us;
    entry.repeatable = loop.below(4) == 0;
    return entry;
  };
}

}  // namespace rdmafs::test
