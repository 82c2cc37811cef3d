#pragma once

#include <list>
#include <map>

#include "net/rpc/client_session.h"
#include "net/rpc/server.h"
#include "tests/net/link/sim_rig.h"
#include "tests/sim/memory_network.h"

namespace rdmafs::test {

/// One request to the CountingService. Its payload and its reply's follow from its number.
struct Entry {
  uint64_t number = 0;
  uint32_t request_bytes = 0;
  uint32_t reply_bytes = 0;
  /// How long the service takes.
  uint64_t work_us = 0;
  /// A read, which may run again, rather than a change.
  bool repeatable = false;
  static auto fields(auto& m) {
    return std::tie(m.number, m.request_bytes, m.reply_bytes, m.work_us, m.repeatable);
  }
};

/// A service that fails the test if a change runs twice, or arrives damaged.
class CountingService final : public Service {
 public:
  explicit CountingService(Loop& loop) : loop_(loop) {}

  [[nodiscard]] Result<Key> find_key(const std::optional<KeyIdentity>& /*named*/) const override {
    return Key("secret");
  }
  [[nodiscard]] bool requires_encryption() const override { return is_encrypted; }
  Result<Greeted> greet(const Join& join, const KeyIdentity& key) override;
  Task<Result<Packed>> serve(Peer& peer, PackedRequest request) override;
  [[nodiscard]] bool is_repeatable(uint16_t rpc) const override;
  Task<> depart(Peer& peer) override;

  /// How often each entry has begun to run.
  std::map<uint64_t, int> runs;
  int departures = 0;
  bool is_encrypted = false;

 private:
  Loop& loop_;
};

/// A brick and its clients, with real sessions and real RDMA links on simulated hosts.
class World : public TwoHosts {
 public:
  struct Client {
    Client(World& world, sim::Host& host, const rdma::Config& config, const Key& key,
           const std::string& volume);

    [[nodiscard]] bool on(LinkInUse link) const { return session.status().link == link; }
    [[nodiscard]] std::string reason() const { return session.status().reason; }

    int times_forgotten = 0;
    rdma::Transport transport;
    ClientSession session;
  };

  /// Calls that keep coming, and how they have fared.
  struct Load {
    int callers = 8;
    /// Draws each call; its number is filled in.
    std::function<Entry()> draw;
    /// A caller stops after this many calls, or when `stop` is set.
    uint64_t calls_each = UINT64_MAX;
    /// One call in ten is given up after at most this time, unless it is zero.
    Duration most_patience{};
    bool stop = false;

    uint64_t answered = 0;
    Duration longest_call{};
  };

  explicit World(const sim::Profile& profile = {}, uint64_t seed = 1,
                 rdma::Config brick_config = {});

  /// A new process, which knows nothing of the last.
  void restart_brick();
  [[nodiscard]] Server& server() { return brick_->server; }
  [[nodiscard]] const rdma::Counters& brick_counters() const {
    return brick_->transport.counters();
  }

  /// Connects as a mount does, by default from client_host.
  Result<Client*> mount(const rdma::Config& config = {}, bool fallback = true,
                        sim::Host* host = nullptr);
  /// Whether the client is on that link within `limit`.
  [[nodiscard]] bool reaches(const Client& client, LinkInUse link, Duration limit);

  /// Makes the call, and checks the reply and that it ran.
  Task<Result<>> call(Client& client, Entry entry);
  Result<> call_and_wait(Client& client, Entry entry = {}) {
    return loop.wait(call(client, entry));
  }

  /// Starts the load's callers. Any call that fails, fails the test.
  Load& start(Client& client, Load load);
  /// Stops every load, and tells whether all their calls were answered in time.
  [[nodiscard]] bool finish_loads();
  /// Calls of mixed kinds and sizes, that take up to `most_work` each.
  std::function<Entry()> mixed_calls(Duration most_work);

  sim::MemoryNetwork tcp{loop};
  CountingService service{loop};
  Key client_key{"secret"};
  std::string volume = "vol";
  std::list<sim::Host> other_hosts;
  std::list<Client> clients;

 private:
  struct BrickProcess {
    explicit BrickProcess(World& world);
    rdma::Transport transport;
    Server server;
    rdma::Listener listener;
  };

  Task<> keep_calling(Client& client, Load& load);

  rdma::Config brick_config_;
  std::optional<BrickProcess> brick_;
  uint64_t last_number_ = 0;
  std::list<Load> loads_;
  Scope callers_{loop};
};

}  // namespace rdmafs::test
