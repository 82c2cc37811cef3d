#pragma once

#include "fs/brick/replicated_store.h"

namespace rdmafs::fs {

/// Gives the path in the volume of a subvolume's root in this group, or an empty one.
using JunctionPath = std::function<std::string(FileId)>;

/// Does what FindPaths asks for.
Task<Result<std::vector<std::string>>> find_paths(ReplicatedStore& store, std::vector<FileId> files,
                                                  JunctionPath junction_path);

}  // namespace rdmafs::fs
