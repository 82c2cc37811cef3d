#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fs/store/disk/disk_handle.h"
#include "net/loop/wait.h"

namespace rdmafs::fs {

/// The seam that tells a brick what other processes change on its filesystem.
/// fs/system/fanotify_watch.h has the real one.
class OutsideWatch : Immovable {
 public:
  struct Changes {
    /// The files that have changed, and the directories whose names have. They may be anywhere on
    /// the filesystem, or gone.
    std::vector<DiskHandle> handles;
    /// There were too many to keep, so anything may have changed.
    bool has_overflowed = false;
  };

  virtual ~OutsideWatch() = default;

  /// Waits for the next changes.
  virtual Task<Result<Changes>> next() = 0;
};

/// Watches the filesystem that has this directory.
using WatchOutside =
    std::function<Result<std::unique_ptr<OutsideWatch>>(Loop&, const std::string& directory)>;

}  // namespace rdmafs::fs
