#pragma once

#include "tests/simulation/world.h"

namespace rdmafs::simulation {

/// Waits until every copy of the group has counted what its disk holds in the subvolume, which is
/// its only one, and has this name in the brick's top directory. Returns why not, if that does not
/// come. Unless the subvolume `must_exist`, it may be a plain directory.
Task<std::optional<std::string>> find_miscount(World& world, size_t group, std::string name,
                                               bool must_exist);

}  // namespace rdmafs::simulation
