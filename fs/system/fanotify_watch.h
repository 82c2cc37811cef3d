#pragma once

#include "fs/store/disk/outside_watch.h"

namespace rdmafs::fs {

/// A WatchOutside for Linux. It fails without CAP_SYS_ADMIN on the host, and in a btrfs subvolume.
Result<std::unique_ptr<OutsideWatch>> watch_with_fanotify(Loop& loop, const std::string& directory);

}  // namespace rdmafs::fs
