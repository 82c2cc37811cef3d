#pragma once

#include "tools/admin/admin.h"

// The commands that change a volume. Each can be run again after an interruption, and does only
// what is left.

namespace rdmafs::tools {

struct VolumePlan {
  std::string name;
  /// 0 if it was not given.
  size_t copies = 0;
  std::vector<fs::Setting> settings;
  std::vector<std::string> etcd;
  std::vector<Address> bricks;
};

Result<> create_volume(Admin& admin, const VolumePlan& plan);
/// Adds groups or, if the plan has more copies than the volume, begins to fill a mirror for each.
Result<> add_bricks(Admin& admin, const fs::VolumeAddress& volume, const VolumePlan& plan);
/// With no value, the option goes back to its default. `force` accepts that encryption shuts out
/// clients of release 1.
Result<> set_option(Admin& admin, const fs::VolumeAddress& volume, const std::string& name,
                    const std::optional<std::string>& value, bool force = false);
Result<> set_etcd(Admin& admin, const fs::VolumeAddress& volume,
                  const std::vector<std::string>& urls);

/// Raises the volume to the newest level. Returns whether it had to.
Result<bool> upgrade_volume(Admin& admin, const fs::VolumeAddress& volume);
Result<> promote_brick(Admin& admin, const fs::VolumeAddress& volume, const Address& address,
                       bool force);
/// Has the brick's files compared with the other copies', and overwritten where they differ.
Result<> rebuild_brick(Admin& admin, const Survey& survey, const Survey::Brick& brick);

}  // namespace rdmafs::tools
