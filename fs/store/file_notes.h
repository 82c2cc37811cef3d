#pragma once

#include "fs/store/format/brick_directory.h"
#include "fs/store/ids/id_names.h"

namespace rdmafs::fs {

/// A directory in .rdmafs with an empty file for each file that has unfinished work, so that the
/// brick finds those again after a restart. A note is only a hint. Any thread may call, and every
/// call blocks.
class FileNotes {
 public:
  FileNotes(const BrickDirectory& directory, std::string name)
      : directory_(directory), name_(std::move(name)) {}

  [[nodiscard]] Result<std::vector<FileId>> list() const {
    std::vector<FileId> files;
    const auto notes = directory_.private_directory().find(name_);
    if (notes.code() == ENOENT) return files;
    if (!notes) return propagate(notes);
    const auto listed = notes->list(0, [&](const LocalEntry& entry) {
      if (const auto id = parse_id_name(entry.name)) files.push_back(*id);
      return true;
    });
    if (!listed) return propagate(listed);
    return files;
  }

  /// The work must go on without its note if the disk is full.
  void add(FileId file) const {
    if (const auto notes = directory_.open_private(name_))
      std::ignore = notes->make_node(id_name(file), S_IFREG | 0600);
  }

  void remove(FileId file) const {
    std::ignore = directory_.private_directory().unlink(name_ + "/" + id_name(file));
  }

 private:
  const BrickDirectory& directory_;
  const std::string name_;
};

}  // namespace rdmafs::fs
