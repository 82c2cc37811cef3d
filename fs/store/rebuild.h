#pragma once

#include "fs/store/brick_directory.h"
#include "fs/store/id_index.h"
#include "fs/store/ledger.h"

namespace rdmafs::fs {

/// Walks the brick and its orphans, and enters every id that it finds in the index. What cannot be
/// read is left out: the first lookup that reaches it will report why. Blocks.
Result<> rebuild_index(const BrickDirectory& directory, IdIndex& index, Ledger& ledger,
                       const Log& log);

}  // namespace rdmafs::fs
