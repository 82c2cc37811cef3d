#pragma once

#include <string>
#include <vector>

#include "tools/admin.h"

namespace rdmafs::tools {

/// Compares the copies that a group has in sync, while clients may be changing them.
class CopyCheck : Immovable {
 public:
  struct Difference {
    std::string name;
    /// The one copy that two others outvote, if there is one.
    const Survey::Brick* odd = nullptr;
  };

  CopyCheck(Loop& loop, fs::VolumeConnection& volume, const Survey& survey, fs::GroupIndex group);

  /// The file is compared now or later.
  Task<Result<>> add(fs::FileId file, std::string name);
  Task<Result<>> finish();

  [[nodiscard]] const std::vector<Difference>& differences() const { return differences_; }
  /// Files that changed whenever they were looked at.
  [[nodiscard]] size_t busy() const { return busy_; }

 private:
  struct Entry {
    fs::Fingerprint::Part part;
    std::string name;
  };
  /// By copy, then by part.
  using Prints = std::vector<std::vector<fs::Fingerprint::Print>>;

  Task<Result<Prints>> fetch(fs::Fingerprint::Request request);
  Task<Result<>> compare_waiting();
  /// Returns whether the copies agree after all.
  Task<Result<bool>> look_again(Entry entry);

  Loop& loop_;
  fs::VolumeConnection& volume_;
  std::vector<const Survey::Brick*> copies_;
  std::vector<Entry> waiting_;
  std::vector<Difference> differences_;
  size_t busy_ = 0;
};

}  // namespace rdmafs::tools
