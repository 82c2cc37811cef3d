#pragma once

#include <functional>
#include <set>

#include "fs/brick/stripes.h"

namespace rdmafs::fs {

/// Deletes the orphans that nobody needs. An orphan is also the record that its objects are to be
/// deleted, so it stays until they are, across restarts and however long a group is away.
class Collector : Immovable {
 public:
  /// `stripes` gives null while the volume has one group.
  Collector(Keeper& keeper, std::function<Stripes*()> stripes);

  /// Condemns the file if it is an orphan that nobody has open.
  void consider(FileId file);
  [[nodiscard]] const std::set<FileId>& condemned() const { return condemned_; }
  void close() { background_.cancel(); }

 private:
  Task<> collect();
  Task<> collect_batch(std::vector<FileId> files);

  Keeper& keeper_;
  const std::function<Stripes*()> stripes_;
  std::set<FileId> condemned_;
  std::vector<FileId> due_;
  std::vector<FileId> put_off_;
  Condition has_work_;
  Scope background_;
};

}  // namespace rdmafs::fs
