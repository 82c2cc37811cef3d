#pragma once

#include "fs/cluster/volume_connection.h"
#include "fs/store/scrub/file_check.h"

namespace rdmafs::fs {

/// Has this copy's damaged files mended from their mirrors, and knows their paths.
class Mender : Immovable {
 public:
  /// Runs a FileCheck to its end.
  using Check = std::function<Task<>(FileId)>;

  Mender(Loop& loop, Store& store, const Network& network, Check check)
      : loop_(loop), store_(store), network_(network), check_(std::move(check)) {}

  /// Sees to the damaged files that are new, or are due for another try.
  Task<> work();
  /// Forgets what was repaired, and makes every damaged file due.
  void begin_pass();
  /// Fills in the files that are damaged or were repaired. Those that have been removed do not
  /// count.
  void report(ScrubStatus& status) const;

 private:
  struct Case {
    std::string path;
    bool is_removed = false;
    TimePoint next_try;
    Duration pause{};
  };

  Task<> see_to(VolumeConnection& volume, FileId file);
  /// Like FindPaths.
  Task<Result<std::vector<std::string>>> find_path(VolumeConnection& volume, FileId file);
  Task<Result<>> mend(VolumeConnection& volume, FileId file);
  [[nodiscard]] bool is_damaged(FileId file) const {
    return store_.digests.health_of(file) != Health::kSound;
  }
  [[nodiscard]] std::string name_of(FileId file) const;

  Loop& loop_;
  Store& store_;
  const Network& network_;
  const Check check_;
  std::map<FileId, Case> cases_;
  uint64_t repaired_count_ = 0;
  std::vector<std::string> repaired_;
};

}  // namespace rdmafs::fs
