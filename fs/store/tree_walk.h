#pragma once

#include "fs/store/store.h"

namespace rdmafs::fs {

/// Walks a copy's tree in steps, which block. It may miss a file that is renamed meanwhile, or meet
/// it twice, and it leaves out what it cannot examine.
class TreeWalk {
 public:
  struct Found {
    FileId id{};
    /// In the brick, with a leading slash.
    std::string path;
    bool is_regular = false;
  };

  /// `labels` says whether a file that no client has seen is given an id, or left out. Only a brick
  /// without mirrors may give ids by itself.
  std::vector<Found> step(Store& store, bool labels);
  [[nodiscard]] bool is_finished() const { return directories_.empty(); }

 private:
  struct Directory {
    FileId id{};
    std::string path;
    uint64_t position = 0;
  };

  std::vector<Directory> directories_{{FileId::kRoot}};
};

/// The file's path in the brick, if the kernel knows one. Fails with ESTALE if it has no name.
/// Blocks.
Result<std::optional<std::string>> known_path(Store& store, FileId file);

}  // namespace rdmafs::fs
