#pragma once

#include "fs/store/ids/file_table.h"
#include "fs/store/subvolume/accounts.h"

namespace rdmafs::fs {

/// Empty unless the directory is a subvolume's root, or a junction.
Result<std::optional<Declaration>> declaration_of(const BrickDirectory& brick,
                                                  const File& directory);

/// Walks the subvolumes that are new or in doubt. It labels each file that lacks its label, and
/// counts it. Any thread may call, but only one may step(). Calls block.
///
/// Files go on changing. The walk locks the directory that it lists and the file that it counts,
/// Accounts follows the changes to files that it has counted, and whoever gives a file another name
/// visits that file on the walk's behalf.
class Recount : Immovable {
 public:
  Recount(const BrickDirectory& directory, FileTable& files, Accounts& accounts,
          IdMutexes& name_locks, IdMutexes& size_locks, const Log& log)
      : directory_(directory),
        files_(files),
        accounts_(accounts),
        name_locks_(name_locks),
        size_locks_(size_locks),
        log_(log) {}

  /// Does a few milliseconds of one walk. After a failure, a later step tries again.
  Result<> step();
  Result<> visit(const Accounts::WalkId& walk, const LocalFile& file);

 private:
  /// Each returns where to go on, unless the directory is finished.
  Result<std::optional<uint64_t>> list_root(const Accounts::WalkId& walk, uint64_t position);
  Result<std::optional<uint64_t>> list_inner(const Accounts::WalkId& walk,
                                             const Accounts::Place& place);
  Result<std::optional<uint64_t>> list(const Accounts::WalkId& walk, const LocalFile& directory,
                                       uint64_t position);

  const BrickDirectory& directory_;
  FileTable& files_;
  Accounts& accounts_;
  IdMutexes& name_locks_;
  IdMutexes& size_locks_;
  const Log& log_;
};

}  // namespace rdmafs::fs
