#pragma once

#include "tools/mount/hand_over.h"

namespace rdmafs::tools {

/// Mounts, calls `ready` once that works, and serves until the mount ends.
Result<> run_mount(const MountPlan& plan, const std::function<void()>& ready);

/// Takes a mount over from the process that has started this one, and serves until it ends.
Result<> take_over_mount();

}  // namespace rdmafs::tools
