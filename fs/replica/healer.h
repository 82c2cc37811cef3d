#pragma once

#include "fs/id_set.h"
#include "fs/replica/site.h"

namespace rdmafs::fs {

/// The primary's side of one heal. It works in rounds while clients go on, each round taking what
/// changed during the last, and holds changes back only for a final round that is short.
class Healer : Immovable {
 public:
  Healer(Site& site, Mirror& mirror, Bond bond, HealProgress& progress)
      : site_(site), mirror_(mirror), bond_(bond), progress_(progress) {}

  /// `level` is called at the moment when the member has the primary's position. For one that
  /// `lacks_room`, all that is to go goes before any data comes.
  Task<Result<>> run(bool lacks_room, std::function<void()> level);

  /// Call after each change, before the next can begin.
  void note(const std::vector<Item>& items) { changed_.insert(items.begin(), items.end()); }

 private:
  Task<Result<>> gather();
  /// With a `brake`, changes get only that small a part of the time: one in so many.
  Task<Result<>> run_round(unsigned brake);
  Task<Result<>> run_step(bool ends_round);
  /// While changes are held back, a member that hangs must not be waited for.
  Task<Result<>> in_time(Task<Result<>> step);
  Task<Result<>> send_bytes(std::vector<Mend::Extent> extents);
  Task<Result<>> patch(std::vector<Mend::Extent> extents);
  Task<Result<>> admit();

  Site& site_;
  Mirror& mirror_;
  const Bond bond_;
  HealProgress& progress_;

  bool everything_ = false;
  bool makes_room_ = false;
  bool holds_changes_ = false;
  /// A file that has not been compared may move to a directory that has, so this outlasts a round.
  IdSet compared_;
  std::set<Item> items_;
  std::set<Item> blocked_;
  std::set<Item> changed_;
  FileId last_sent_{};
};

}  // namespace rdmafs::fs
