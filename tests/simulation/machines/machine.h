#pragma once

#include <string>

#include "net/rpc/key.h"
#include "tests/sim/dice.h"
#include "tests/sim/fabric.h"
#include "tests/simulation/history.h"

namespace rdmafs::simulation {

/// A simulated host: its address, its clocks, its adapter, and whether it runs at all.
class Machine : Immovable {
 public:
  /// The clocks of two machines differ by at most twice this many thousandths. Leases allow for
  /// 200.
  static constexpr int64_t kMostDrift = 40;

  Machine(sim::Fabric& fabric, History& log, std::string label, std::string host, uint64_t seed,
          const std::vector<sim::Profile>& adapters)
      : time(fabric.loop()),
        history(log),
        name(std::move(label)),
        address(std::move(host)),
        dice(seed),
        verbs(fabric),
        drift_(dice.one_of<int64_t>({0, -kMostDrift, kMostDrift})) {
    time.blocking_stalls = false;
    for (size_t n = 0; n < adapters.size(); ++n) add_adapter(n, adapters[n]);
  }

  static std::string adapter_name(size_t number) { return fmt::format("sim{}", number); }
  /// The first has the machine's address, and the second is on a network of its own.
  void add_adapter(size_t number, const sim::Profile& profile) {
    const std::string second = "198.51.100" + address.substr(address.rfind('.'));
    verbs.add_device(adapter_name(number), profile, {{number == 0 ? address : second}});
  }

  /// It goes on while the machine is suspended, as CLOCK_BOOTTIME does.
  [[nodiscard]] TimePoint boot_clock() const {
    const Duration real = time.now().time_since_epoch();
    return TimePoint(real + real / 1000 * drift_);
  }
  [[nodiscard]] TimePoint monotonic_clock() const {
    return (suspensions_ == 0 ? boot_clock() : suspended_at_) - slept_;
  }
  /// It moves in steps, as the clock that stamps files does.
  [[nodiscard]] timespec wall_clock() const {
    const Duration since_1970 = (boot_clock().time_since_epoch() + wall_offset) / 4ms * 4ms;
    return {since_1970 / 1s, (since_1970 % 1s).count()};
  }
  /// How much true time it takes for this machine's clocks to go on by at least `local`.
  [[nodiscard]] Duration true_duration(Duration local) const {
    return (local / (1000 + drift_) + 1ns) * 1000;
  }

  void suspend() {
    if (suspensions_++ == 0) suspended_at_ = boot_clock();
    update_adapter();
  }
  void wake() {
    if (--suspensions_ == 0) slept_ += boot_clock() - suspended_at_;
    update_adapter();
  }
  /// Call it in pairs, first with false. Such pairs may overlap.
  void set_power(bool is_on) {
    boots_ += is_on ? 0 : 1;
    power_cuts_ += is_on ? -1 : 1;
    update_adapter();
  }
  [[nodiscard]] bool is_running() const { return power_cuts_ == 0 && suspensions_ == 0; }
  /// Rises whenever it loses power.
  [[nodiscard]] uint64_t boot() const { return boots_; }

  sim::SimLoop& time;
  History& history;
  const std::string name;
  const std::string address;
  sim::Dice dice;
  sim::Host verbs;
  size_t copy_threads = 0;
  /// What its programs read when they start.
  Key key_file{"the first volume key"};
  Duration wall_offset = std::chrono::years(50);
  /// While this is above 0, its programs get no processor time, as after SIGSTOP.
  int pauses = 0;
  /// Told of each line that its programs log.
  std::function<void(std::string_view)> on_log = [](std::string_view) {};

 private:
  void update_adapter() { verbs.crashed = !is_running(); }

  const int64_t drift_;
  int power_cuts_ = 0;
  uint64_t boots_ = 1;
  int suspensions_ = 0;
  TimePoint suspended_at_;
  Duration slept_{};
};

}  // namespace rdmafs::simulation
