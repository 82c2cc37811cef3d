#pragma once

#include <functional>

#include "fs/protocol/home.h"
#include "fs/protocol/subvolume_rpcs.h"
#include "net/loop/task.h"

namespace rdmafs::fs {

/// Sends the request to some group.
using AskForSubvolumes = std::function<Task<Result<Bytes>>(ListSubvolumes::Request)>;

/// All that the group lists, or only those of one `home`, in the order of their roots' ids.
Task<Result<std::vector<Subvolume>>> fetch_subvolumes(AskForSubvolumes ask,
                                                      std::optional<GroupIndex> home);

}  // namespace rdmafs::fs
