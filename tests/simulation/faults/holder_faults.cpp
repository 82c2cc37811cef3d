// Faults that strike while a client is using a delegation, so that it cannot hear of a change.

#include "tests/simulation/faults/cuts.h"
#include "tests/simulation/faults/strike.h"

namespace rdmafs::simulation {
namespace {

using client::Volume;

/// One client keeps looking for a name, which another makes once the fault has struck.
class Vigil : public std::enable_shared_from_this<Vigil>, Immovable {
 public:
  explicit Vigil(World& world)
      : holder(world.clients.front()),
        world_(world),
        directory_(fmt::format("vigil-{:x}", world.time.random())) {}

  /// Returns whether the holder has begun to look. No wait here is open-ended, since a volume may
  /// never come back.
  Task<bool> begin() {
    start(world_.clients.back(), &Vigil::make_directory);
    const std::function is_idle = [this] { return waits_.empty(); };
    const bool is_made = co_await world_.until(is_idle, 2s);
    if (!is_made) co_return false;
    start(holder, &Vigil::look);
    const std::function has_begun = [this] { return looks_ > 2; };
    co_return co_await world_.until(has_begun, 2s);
  }

  void change() { start(world_.clients.back(), &Vigil::make_name); }
  [[nodiscard]] bool has_change_returned() const { return has_change_returned_; }

  void end() {
    is_over_ = true;
    waits_.cancel();
  }

  ClientHost& holder;

 private:
  static constexpr const char* kName = "new";

  /// The step keeps this object for as long as it runs.
  void start(ClientHost& client, Task<> (Vigil::*step)(Volume&)) {
    waits_.spawn(run(client, [self = shared_from_this(), step](Volume& volume) {
      return std::invoke(step, *self, volume);
    }));
  }
  static Task<> run(ClientHost& client, ClientHost::Activity activity) {
    co_await client.run(std::move(activity));
  }

  Task<> make_directory(Volume& volume) {
    const client::NewFile wanted{.mode = S_IFDIR | 0755};
    [[maybe_unused]] const auto made =
        co_await volume.names().create(volume.top(), directory_, wanted);
  }

  Task<> make_name(Volume& volume) {
    const auto directory = co_await volume.names().lookup(volume.top(), directory_);
    if (directory) {
      const client::NewFile wanted{.mode = S_IFREG | 0644};
      const auto made = co_await volume.names().create(*directory, kName, wanted);
      is_made_ = made.has_value();
    }
    has_change_returned_ = true;
  }

  Task<> look(Volume& volume) {
    const auto directory = co_await volume.names().lookup(volume.top(), directory_);
    for (; directory && !is_over_; ++looks_) {
      const bool must_be_there = is_made_;
      const auto found = co_await volume.names().lookup(*directory, kName);
      if (found.code() == ENOENT && must_be_there && world_.excuses.losses() == losses_ &&
          !world_.excuses.promises_are_void()) {
        world_.history.violation("checker", "{} does not find a new name", holder.machine.name);
      }
      if (found) co_return;
      co_await sleep_for(holder.loop(), 50ms);
    }
  }

  World& world_;
  const std::string directory_;
  const uint64_t losses_ = world_.excuses.losses();
  size_t looks_ = 0;
  bool has_change_returned_ = false;
  bool is_made_ = false;
  bool is_over_ = false;
  Scope waits_{world_.time};
};

enum class Twist : uint8_t { kDeaf, kBrickKilled, kBrickStopped, kStaysWithPrimary };

void strand(Strike& strike, Twist twist, const Machine& holder, Member& serving, Cuts& cuts) {
  const Machine& brick = serving.host.machine;
  if (twist == Twist::kDeaf) {
    strike.note("{} does not hear {}", holder.name, brick.name);
    return cuts.add(brick.address, holder.address);
  }
  const bool stays = twist == Twist::kStaysWithPrimary;
  strike.note("{} is cut off{}", holder.name, stays ? ", with " + brick.name : "");
  for (const Member* member : strike.world.group(strike.world.shape.home)) {
    if (stays && member == &serving) continue;
    cuts.add_both_ways(holder.address, member->host.machine.address);
    if (stays) cuts.add_both_ways(brick.address, member->host.machine.address);
  }
  if (stays) {
    cuts.add_both_ways(brick.address, strike.world.clients.back().machine.address);
    return cuts.add(brick.address, Etcd::kAddress);
  }
  strike.note("{} {}", twist == Twist::kBrickKilled ? "kill -9" : "stop", brick.name);
  twist == Twist::kBrickKilled ? serving.host.kill() : serving.host.terminate();
}

Task<> strand_holder(Strike& strike) {
  World& world = strike.world;
  if (world.clients.size() < 2) co_return;
  const auto vigil = std::make_shared<Vigil>(world);
  const bool has_begun = co_await vigil->begin();
  const size_t home = world.shape.home;
  Member* serving = world.excuses.copies == 1 ? world.group(home).front() : world.primary(home);
  if (has_begun && serving != nullptr) {
    const Trouble trouble(world, nullptr, kSilences);
    const auto twist = static_cast<Twist>(strike.dice.below(world.excuses.copies == 1 ? 3 : 4));
    Cuts cuts(world.network);
    strand(strike, twist, vigil->holder.machine, *serving, cuts);
    vigil->change();
    co_await world.sleep(3s);
    if (world.shape.is_calm && twist == Twist::kDeaf && !vigil->has_change_returned())
      world.history.violation("checker", "a holder that hears nothing holds a change up for 3 s");
    co_await world.sleep(2s);
  }
  vigil->end();
}

}  // namespace

std::span<const FaultKind> holder_faults() {
  static constexpr std::array kKinds{
      FaultKind{"holder stranded", 2, FaultKind::kNone, strand_holder},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
