#pragma once

#include "tools/admin/admin.h"

// What `rdmafs key issue`, `list` and `revoke` do.

namespace rdmafs::tools {

/// Stores the key's secret for its holder.
using SaveKey = std::function<Result<>(const Key&)>;

/// Takes the name, `is_read_only` and the expiry from `wanted`, and the scope from the address. The
/// key is saved before the volume lists it, so a crash leaves at worst a file that admits nobody.
Result<Survey> issue_key(Admin& admin, const fs::VolumeAddress& volume, fs::IssuedKey wanted,
                         const SaveKey& save);

/// Revokes every key of this name: a rotation may have left an older one.
Result<Survey> revoke_key(Admin& admin, const fs::VolumeAddress& volume, std::string_view name);

struct KeyReport : fs::IssuedKey {
  /// Of its subvolume, or "/". Empty if the subvolume is gone, or its path is not known.
  std::string path;
  /// Whether it is from before the last rotation.
  bool is_outdated = false;
};

Result<std::vector<KeyReport>> list_keys(Admin& admin, const fs::VolumeAddress& volume);

/// The id of the volume key that this command runs with.
const Token& own_volume_key(const Admin& admin);

/// For what release 1's bricks would not understand.
Result<> check_has_level_2(const fs::Definition& definition, std::string_view feature);

}  // namespace rdmafs::tools
