#pragma once

#include <optional>
#include <string>

#include "tests/sim/dice.h"
#include "tests/sim/fabric.h"

namespace rdmafs::simulation {

/// What a seed picks before anything runs.
struct Shape {
  Shape(uint64_t seed, sim::Dice& dice);

  [[nodiscard]] std::string text() const;

  /// From this seed on, the administrator keeps changing the volume's shape.
  static constexpr uint64_t kFirstReshapingSeed = 1'000'000;
  /// From this one on, the bricks keep scrubbing and have a trash, and every fifth is reshaped.
  static constexpr uint64_t kFirstUpkeepSeed = 2'000'000;

  /// These two are as at the start.
  size_t groups = 1;
  size_t copies = 1;
  size_t clients = 1;
  /// Of each machine. Without any, the volume uses TCP alone.
  std::vector<sim::Profile> adapters;
  size_t copy_threads = 0;
  /// Unless this is 0, the clients mount a subvolume that has this home.
  size_t home = 0;
  /// They have a key for that subvolume alone.
  bool has_issued_key = false;
  /// A workload makes one.
  bool has_subvolume = false;
  /// See client::Volume::Config.
  size_t max_delegated = 0;
  Duration lease = 30s;
  /// For every brick, and so for the volume.
  std::string options;
  /// Each fault strikes a healthy volume, so a group with mirrors must lose nothing and go on
  /// serving.
  bool is_calm = false;
  /// A copy may be put back although it is the only one in sync.
  bool is_reckless = false;
  bool has_upkeep = false;
  /// Nothing expires during the run.
  bool keeps_trash_long = false;
  bool is_reshaped = false;
};

}  // namespace rdmafs::simulation
