#pragma once

#include "tests/simulation/machines/brick_host.h"

namespace rdmafs::simulation {

/// By path, all that copies must agree in.
using DiskListing = std::map<std::string, std::string>;
DiskListing list_disk(const BrickHost& host);

/// Describes the first difference between the files and objects on two mirrors' disks. It reads the
/// disks themselves, so it does not depend on fsck.
std::optional<std::string> compare_disks(const BrickHost& one, const BrickHost& other);

}  // namespace rdmafs::simulation
