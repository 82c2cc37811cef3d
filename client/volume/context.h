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
  InodeTable& inodes;
  HandlePool& handles;
  Delegations& delegations;
  /// For work that outlives the call that started it.
  Scope& background;

  /// Where requests about the file go.
  [[nodiscard]] fs::GroupConnection& home(FileId file) const {
    return volume.home(fs::home_of(file));
  }
};

}  // namespace rdmafs::client
