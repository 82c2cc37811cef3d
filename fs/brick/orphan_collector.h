#pragma once

#include <functional>
#include <set>

#include "fs/brick/move/moving_files.h"
#include "fs/brick/stripe/stripes.h"
#include "fs/brick/trash.h"

namespace rdmafs::fs {

/// Deletes *orphans*, the files that have lost their last name, once no client has them open. A
/// striped orphan is also the only record of its objects, so it stays until they are deleted,
/// across restarts and however long a group is away.
class OrphanCollector : Immovable {
 public:
  /// `stripes` gives null while the volume has one group.
  OrphanCollector(ReplicatedStore& store, const MovingFiles& moving, const Trash& trash,
                  std::function<Stripes*()> stripes);

  /// Queues the file for deletion, if it is an orphan that nobody has open and the trash does
  /// not hold.
  void consider(FileId file);
  /// The queued files, which can no longer be opened.
  [[nodiscard]] const std::set<FileId>& deleting() const { return deleting_; }
  void close() { background_.cancel(); }

 private:
  Task<> collect();
  Task<> collect_batch(std::vector<FileId> files);

  ReplicatedStore& store_;
  const MovingFiles& moving_;
  const Trash& trash_;
  const std::function<Stripes*()> stripes_;
  std::set<FileId> deleting_;
  std::vector<FileId> due_;
  std::vector<FileId> put_off_;
  Condition has_work_;
  Scope background_;
};

}  // namespace rdmafs::fs
