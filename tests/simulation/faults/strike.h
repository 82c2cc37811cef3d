#pragma once

#include <span>

#include "tests/simulation/world.h"

namespace rdmafs::simulation {

/// What a call needs.
enum class Service : uint8_t { kNames, kEveryGroup };

/// One fault, while it lasts.
class Strike : Immovable {
 public:
  /// `suspect` is the machine whose doing has set the fault off, if any.
  Strike(World& struck, uint64_t seed, Duration duration, const Machine* suspect)
      : world(struck), dice(seed), duration_(duration), suspect_(suspect) {}

  /// A brick of the volume: the suspect, or else a primary as often as not.
  Member& victim();
  ClientHost& any_client() { return world.clients.at(dice.below(world.clients.size())); }

  /// Waits for as long as the fault is to last.
  Task<> hold() { return world.sleep(duration_); }
  /// Likewise, for a fault of one brick. If it strikes alone, calls must meanwhile go on, unless
  /// they need that very brick.
  Task<> hold_and_expect_service(const Member& struck);
  /// Likewise, for something that is only slow. If it strikes alone, no view may change.
  Task<> hold_and_expect_patience();
  /// A call that is made now must return within `limit`.
  Task<> expect_service(Service service, Duration limit);
  [[nodiscard]] Duration duration() const { return duration_; }

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    world.history.note("FAULT", format, std::forward<Args>(args)...);
  }

  World& world;
  sim::Dice dice;

 private:
  const Duration duration_;
  const Machine* const suspect_;
};

/// Raises a count for as long as it lives.
class Raised : Immovable {
 public:
  explicit Raised(int& count) : count_(count) { ++count_; }
  ~Raised() { --count_; }

 private:
  int& count_;
};

/// Tells the Excuses that a machine, or with null any machine, may be out of reach while this
/// lives.
class Trouble : Immovable {
 public:
  enum class Clients : uint8_t { kAreHeard, kMaySeemSilent };

  Trouble(World& world, const Machine* machine, Clients clients = Clients::kAreHeard)
      : excuses_(world.excuses), machine_(machine), silences_(clients == Clients::kMaySeemSilent) {
    excuses_.begin_trouble(machine_, silences_);
  }
  ~Trouble() { excuses_.end_trouble(machine_, silences_); }

 private:
  Excuses& excuses_;
  const Machine* const machine_;
  const bool silences_;
};

constexpr auto kSilences = Trouble::Clients::kMaySeemSilent;

/// Keeps a member's brick from being started while it lives.
class Downtime : Immovable {
 public:
  Downtime(World& world, Member& member)
      : trouble_(world, &member.host.machine), hold_(member.host.holds) {}

 private:
  const Trouble trouble_;
  const Raised hold_;
};

/// The machine is off for as long as this lives.
class PowerCut : Immovable {
 public:
  PowerCut(Strike& strike, Member& member)
      : machine_(member.host.machine),
        downtime_(strike.world, member),
        silence_(strike.world, &machine_, kSilences) {
    strike.note("{} loses power", machine_.name);
    member.host.cut_power();
    strike.world.excuses.note_unsynced_at_risk(member);
  }
  ~PowerCut() { machine_.set_power(true); }

 private:
  Machine& machine_;
  const Downtime downtime_;
  const Trouble silence_;
};

struct FaultKind {
  enum Traits : uint8_t {
    kNone = 0,
    kNeedsMirrors = 1,
    kNeedsRdma = 2,
    /// If it strikes a healthy group with mirrors, no change is lost and no call fails.
    kMirrorsHideIt = 4,
    /// It waits for a healthy volume, and the next fault waits for it.
    kRunsAlone = 8,
    kNeedsOneCopy = 16,
    /// Only for Shape::is_reshaped.
    kReshapes = 32,
    /// Only for Shape::has_upkeep.
    kUpkeep = 64,
  };

  std::string_view name;
  /// How often it is drawn, against the others.
  uint64_t weight;
  unsigned traits;
  Task<> (*run)(Strike&);
};

std::span<const FaultKind> admin_faults();
std::span<const FaultKind> disk_faults();
std::span<const FaultKind> election_faults();
std::span<const FaultKind> holder_faults();
std::span<const FaultKind> host_faults();
std::span<const FaultKind> key_faults();
std::span<const FaultKind> network_faults();
std::span<const FaultKind> reshaping_faults();
std::span<const FaultKind> restore_faults();
std::span<const FaultKind> upkeep_faults();

/// `volume add-brick`, unless another command is changing the bricks.
Task<> add_group(Strike& strike);

/// Stops the brick in good order, or kills it if that takes too long, as systemd does.
Task<> stop_brick(World& world, Member& member);

enum class Power : uint8_t { kStaysOn, kIsCut };
/// Kills the brick, and keeps it down for that long.
Task<> take_down(Strike& strike, Member& member, Power power, Duration time);

}  // namespace rdmafs::simulation
