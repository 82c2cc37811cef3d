#pragma once

#include "tests/simulation/world.h"

// A *canary* is a synced file with a part on every group. Its parts are easy to find on the disks,
// so it shows whether a copy was overwritten even when nobody serves the volume. Here too, a
// failure that no fault excuses is a violation.

namespace rdmafs::simulation {

/// With kLeftOpen, the last write may still be in the mount, and nothing is synced.
enum class Ending : uint8_t { kSynced, kLeftOpen };

/// Returns the text of each part, or nothing after a failure.
Task<std::vector<std::string>> write_canary(World& world, Ending ending = Ending::kSynced);
/// This needs only the clients' home, and group 0 for a client that must mount first.
Task<> make_canary_directory(World& world);
/// Reads those parts back. Once the file is open, any failure is a violation.
Task<> expect_canary(World& world, std::vector<std::string> parts);

/// Returns its name, or nothing after a failure.
Task<std::string> remove_canary(World& world, std::vector<std::string> parts);

struct PlaceOnDisk {
  sim::NodeId file = 0;
  uint64_t offset = 0;
};
/// A page of some file on the brick's disk that starts with the text.
std::optional<PlaceOnDisk> find_canary_part(const BrickHost& host, std::string_view part);
inline bool has_canary_part(const BrickHost& host, std::string_view part) {
  return find_canary_part(host, part).has_value();
}

}  // namespace rdmafs::simulation
