#include "tests/simulation/machines/brick_host.h"

#include "fs/brick/brick.h"
#include "net/rpc/server.h"
#include "rdma/link/listener.h"
#include "tests/simulation/machines/program.h"

namespace rdmafs::simulation {

namespace {

/// No other process uses a simulated brick's disk.
class QuietDisk final : public fs::OutsideWatch {
 public:
  static Result<std::unique_ptr<OutsideWatch>> watch(Loop& loop, const std::string& /*directory*/) {
    return std::make_unique<QuietDisk>(loop);
  }
  explicit QuietDisk(Loop& loop) : never_(loop) {}

  Task<Result<Changes>> next() override {
    co_await never_.wait();
    co_return Changes();
  }

 private:
  Condition never_;
};

}  // namespace

/// One life of the brick's process, put together as in tools/brick/main.cpp.
class BrickHost::Run final : public fs::Host {
 public:
  explicit Run(BrickHost& host)
      : host_(host),
        disk_(host.filesystem, [this](Call call) { return host_.admit(program_.loop, call); }),
        program_(host.network_, host.machine),
        stopping_(program_.loop) {}

  Result<> start() {
    const auto reconfigured = [this](const fs::Options& now) { program_.network.rdma(now); };
    auto opened = fs::Brick::open(
        loop(), {*this, program_.network, host_.etcd_.opener(loop()), QuietDisk::watch},
        {fmt::format("/{}", kDirectory), "", host_.settings_, reconfigured});
    if (!opened) return propagate(opened);
    brick = std::move(*opened);
    const auto rdma_addresses = [this] {
      const bool is_wanted = brick->options().transport == fs::Transport::kRdma;
      return is_wanted ? listener_->addresses() : Server::tcp_only();
    };
    server_.emplace(loop(), *brick, Server::Config{brick->options().lease_timeout, rdma_addresses});
    program_.tcp.listen([this](LinkPtr link) { server_->accept(std::move(link)); });
    listener_.emplace(program_.rdma, *SocketAddress::from_numeric({"::"}), *server_);
    return {};
  }

  void terminate() {
    if (stopping_.empty()) stopping_.spawn(stop());
  }
  Process& loop() { return program_.loop; }

  fs::Disk& disk() override { return disk_; }
  TimePoint now() override { return loop().now(); }
  fs::Time wall_clock() override { return fs::Time::from(loop().wall_clock()); }
  Token token() override { return loop().token(); }
  Result<std::string> boot_id() override {
    return fmt::format("{} {}", host_.machine.name, host_.machine.boot());
  }
  size_t descriptor_limit() override { return host_.descriptor_limit_; }
  bool has_marker(const std::string& name) override { return host_.markers_.contains(name); }
  Result<> set_marker(const std::string& name) override {
    if (!loop().is_killed()) host_.markers_.insert(name);
    return {};
  }
  void clear_marker(const std::string& name) override {
    if (!loop().is_killed()) host_.markers_.erase(name);
  }

 private:
  Task<> stop() {
    co_await sleep_for(loop(), 0s);
    loop().log().info("stopping");
    co_await brick->leave();
    program_.tcp.listen({});
    co_await server_->stop();
    listener_.reset();
    server_.reset();
    co_await brick->disconnect();
    co_await program_.rdma.drain();
    if (const auto closed = brick->close(); !closed)
      loop().log().error("{}", closed.error().text());
    loop().kill();
  }

  BrickHost& host_;
  sim::SimDisk disk_;
  Program program_;

 public:
  std::unique_ptr<fs::Brick> brick;

 private:
  std::optional<Server> server_;
  std::optional<rdma::Listener> listener_;
  Scope stopping_;
};

BrickHost::BrickHost(Machine& host, Network& network, Etcd& etcd, std::vector<fs::Setting> settings)
    : machine(host),
      filesystem(host.dice.next(), [&host] { return fs::Time::from(host.wall_clock()); }),
      network_(network),
      etcd_(etcd),
      settings_(std::move(settings)),
      supervisor_(host.time, [this] { supervise(); }) {
  wipe();
  supervisor_.start(0s);
}

BrickHost::~BrickHost() {
  on_exit = [] {};
  kill();
}

bool BrickHost::is_running() const { return run_ && !run_->loop().is_killed(); }

std::optional<fs::MemberStatus> BrickHost::status() const {
  if (!is_running()) return std::nullopt;
  return run_->brick->member_status();
}

bool BrickHost::holds_lease() const { return is_running() && run_->brick->holds_lease(); }

std::vector<fs::Subvolume> BrickHost::subvolumes() const {
  return is_running() ? run_->brick->subvolumes() : std::vector<fs::Subvolume>();
}

bool BrickHost::is_in_mid_job() const { return run_ && run_->loop().is_in_mid_job(); }

void BrickHost::supervise() {
  constexpr Duration kInterval = 50ms;
  constexpr Duration kRestartDelay = 1s;
  supervisor_.start(kInterval);
  if (!is_running()) reap();
  if (run_ || holds > 0 || !machine.is_running() || machine.pauses > 0) return;
  run_ = std::make_unique<Run>(*this);
  const auto started = run_->start();
  machine.history.note(machine.name, "{}", started ? "started" : started.error().text());
  if (started) {
    id_ = to_hex(run_->brick->directory().id());
    return;
  }
  reap();
  supervisor_.start(kRestartDelay);
}

void BrickHost::reap() {
  if (!run_) return;
  run_->loop().kill();
  run_->loop().wait_for_cancelled_jobs();
  run_.reset();
  on_exit();
}

void BrickHost::kill() { reap(); }

void BrickHost::terminate() {
  if (is_running()) run_->terminate();
}

void BrickHost::cut_power() {
  machine.set_power(false);
  reap();
  markers_.clear();
  disk_faults.is_shut_down = false;
  filesystem.lose_power();
}

void BrickHost::wipe() {
  filesystem.restore({{{sim::kRootNode, {.mode = S_IFDIR | 0700}}}}, {});
  filesystem.create(sim::kRootNode, kDirectory, {.mode = S_IFDIR | 0755});
  filesystem.sync_all();
}

bool BrickHost::freeze_at_disk_call(uint64_t calls, std::function<void()> struck) {
  if (frozen_) return false;
  calls_until_frozen_ = calls;
  frozen_ = std::move(struck);
  return true;
}

// The calls of a process that has been killed fail, so that its jobs come to an end with no effect.
Result<> BrickHost::admit(Process& process, Call call) {
  sim::Dice& dice = machine.dice;
  const auto may_wait = [&] { return Fiber::is_inside() && !process.is_finishing_jobs(); };
  if (may_wait() && disk_faults.slowdowns > 0 && call != Call::kLookUp)
    Fiber::sleep(dice.up_to(40ms));
  if (may_wait() && call == Call::kSync) Fiber::sleep(dice.up_to(3ms));
  if (may_wait() && dice.percent(interleaving_)) Fiber::sleep(dice.up_to(200us));
  if (may_wait()) Fiber::wait_until([&] { return disk_faults.stalls == 0 || !may_wait(); });
  if (frozen_ && call >= Call::kChange && --calls_until_frozen_ == 0) {
    process.kill();
    std::exchange(frozen_, {})();
  }
  if (process.is_killed()) return fail(ECANCELED);
  if (call == Call::kCachedRead) {
    const bool is_troubled = disk_faults.is_shut_down || disk_faults.error_percent[Call::kRead] > 0;
    return is_troubled || dice.one_in(2) ? fail(EAGAIN) : Result<>();
  }
  const uint64_t shortage = disk_faults.shortage_percent[call];
  if (shortage > 0 && dice.percent(shortage)) {
    on_shortage();
    return fail(ENOMEM);
  }
  const uint64_t chance = disk_faults.is_shut_down ? 100 : disk_faults.error_percent[call];
  if (chance == 0 || !dice.percent(chance)) return {};
  on_disk_error(call);
  return fail(EIO);
}

}  // namespace rdmafs::simulation
