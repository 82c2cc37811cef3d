#pragma once

#include "fs/store/ids/id_set.h"
#include "fs/store/store.h"

namespace rdmafs::fs {

/// Walks a home's tree for the files that are large or have a layout. Calls block.
///
/// A rename can carry a file from where the walk has yet to go to where it has been. So its caller
/// also tells it of every file whose names change meanwhile, and it looks at each file once.
class MoveScan {
 public:
  struct Found {
    /// In the brick, for messages.
    std::string path;
    /// An error if it, or a directory at this path, cannot be examined.
    Result<GetLayout::Reply> file;
  };

  /// Looks at the files in `named`, and goes on with the walk for a moment.
  std::vector<Found> step(Store& store, const std::vector<FileId>& named);

  /// Whether the last step met no directory, so that no file can have been missed.
  [[nodiscard]] bool is_finished() const { return is_finished_; }
  [[nodiscard]] uint64_t files_seen() const { return files_seen_; }

 private:
  struct Directory {
    FileId id{};
    std::string path;
    uint64_t position = 0;
  };

  Result<> list(Store& store, Directory directory);
  Result<> examine_entry(Store& store, const File& directory, const std::string& name,
                         const std::string& path);
  Result<> examine(Store& store, FileId id, const std::string& path);
  void note(const Result<>& outcome, const std::string& path);

  std::vector<Directory> directories_{{FileId::kRoot}};
  IdSet seen_;
  std::vector<Found> found_;
  uint64_t files_seen_ = 0;
  bool is_finished_ = false;
};

}  // namespace rdmafs::fs
