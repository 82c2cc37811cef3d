#pragma once

#include <mutex>

#include "fs/protocol/move_rpcs.h"
#include "fs/store/format/brick_directory.h"

namespace rdmafs::fs {

/// .rdmafs/view, which stands in for etcd while a brick without mirrors is being replaced. It holds
/// one key, the last that was written. Any thread may call, and every call blocks.
class ViewFile : Immovable {
 public:
  explicit ViewFile(const BrickDirectory& directory) : directory_(directory) {}

  Result<SwapView::Reply> handle(const SwapView::Request& request);

 private:
  const BrickDirectory& directory_;
  std::mutex mutex_;
  /// An answer must never be taken back by a power cut.
  bool is_synced_ = false;
};

}  // namespace rdmafs::fs
