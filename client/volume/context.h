#pragma once

#include "client/volume/delegations.h"
#include "fs/cluster/volume_connection.h"
#include "net/loop/scope.h"

namespace rdmafs::client {

/// What the parts of a Volume share.
struct Context {
  Loop& loop;
  const fs::Options& options;
  fs::VolumeConnection& volume;
  /// Group 0.
  fs::GroupConnection& tree;
  InodeTable& inodes;
  HandlePool& handles;
  Delegations& delegations;
  /// For work that outlives the call that started it.
  Scope& background;
};

}  // namespace rdmafs::client
