#include "tests/simulation/shape.h"

namespace rdmafs::simulation {

// Small volumes come most often: they cost less, and their faults meet each other sooner.
Shape::Shape(uint64_t seed, sim::Dice& dice)
    : copy_threads(seed % 4 == 3 ? 2 : 0),
      has_subvolume(seed % 3 == 0),
      has_upkeep(seed >= kFirstUpkeepSeed),
      is_reshaped(has_upkeep ? seed % 5 == 0 : seed >= kFirstReshapingSeed) {
  groups = dice.one_of({1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 4});
  if (!has_subvolume && seed % 2 == 0) home = groups - 1;
  has_issued_key = home != 0 && seed % 4 == 0;
  copies = dice.one_of({1, 2, 2, 3, 3});
  clients = dice.one_of({1, 2, 2, 2, 3, 4});
  is_calm = dice.one_in(6);
  is_reckless = dice.one_in(8);
  lease = dice.one_of({3s, 10s, 30s, 30s});
  options = fmt::format("lease-timeout={}", lease / 1s);
  options += dice.one_of({"", "", ",attribute-timeout=0"});
  if (seed % 7 == 5) options += ",encryption=on";
  if (dice.one_in(10)) options += ",delegations=off";
  if (has_upkeep) {
    keeps_trash_long = dice.one_in(2);
    options += fmt::format(",scrub-interval={},scrub-rate=1GiB,trash-time={}", dice.one_of({3, 10}),
                           keeps_trash_long ? "1d" : "3s");
  }
  max_delegated = dice.one_of({8, 10'000, 10'000, 10'000});
  if (!dice.one_in(6)) {
    options += ",transport=tcp";
    return;
  }
  const auto model =
      dice.one_of({sim::Profile::mlx5(), sim::Profile::bnxt_re(), sim::Profile::small_cq(),
                   sim::Profile::irdma(), sim::Profile::cxgb4(), sim::Profile::soft_iwarp()});
  adapters.assign(dice.one_of({1, 2}), model);
  if (dice.one_in(3)) adapters.front().speed_mbit /= 2;
  options += fmt::format(",rdma.send-count={}", dice.one_of({4, 5, 16}));
  options += fmt::format(",rdma.recv-count={}", dice.one_of({4, 7, 16}));
  options += fmt::format(",rdma.buffer-size={}", dice.one_of({4096, 8192, 20'000}));
  options += fmt::format(",rdma.cq-size={}", dice.one_of({0, 8, 524288}));
  options += fmt::format(",rdma.bulk-size={}", dice.one_of({"1M", "4M"}));
}

std::string Shape::text() const {
  return fmt::format(
      "{} groups of {}, home {}{}, {} clients, {} adapters and {} copy threads each, {} faults, {}",
      groups, copies, home, has_issued_key ? " with a key of its own" : "", clients,
      adapters.size(), copy_threads, is_calm ? "single" : "overlapping", options);
}

}  // namespace rdmafs::simulation
