#pragma once

#include "client/brick_connection.h"
#include "client/handle_pool.h"
#include "client/inode.h"
#include "net/scope.h"

namespace rdmafs::client {

/// What the parts of a Volume share.
struct Context {
  Loop& loop;
  const fs::Options& options;
  BrickConnection& brick;
  InodeTable& inodes;
  HandlePool& handles;
  /// For work that outlives the call that started it.
  Scope& background;
};

}  // namespace rdmafs::client
