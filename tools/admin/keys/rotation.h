#pragma once

#include "tools/admin/client_list.h"
#include "tools/admin/keys/issued_keys.h"

// What `rdmafs key rotate` does. fs/protocol/key_rpcs.h describes its steps.

namespace rdmafs::tools {

struct RotationPlan {
  Key key;
  /// Called before any brick is given the key. Empty if the key is from an earlier run, which this
  /// one is to finish.
  SaveKey save;
  /// Accepts that clients without a pass are shut out.
  bool force = false;
};

struct Rotation {
  /// Once the new key is in force.
  Survey survey;
  /// Those that were up. The ones with `has_next_pass` carry on.
  std::vector<ClientReport> clients;
};

/// The old key stays in force unless every brick has the new one. After a failure or a crash, it
/// can be run again with the same key.
Result<Rotation> rotate_key(Admin& admin, const fs::VolumeAddress& volume,
                            const RotationPlan& plan);

}  // namespace rdmafs::tools
