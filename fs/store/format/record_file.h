#pragma once

#include <string>
#include <string_view>

#include "fs/store/disk/local_file.h"
#include "net/base/result.h"

namespace rdmafs::fs {

/// A file of one disk sector that holds one small record and is rewritten in place. So an update
/// is all or nothing, and works on a full disk. Further records may follow, a sector each, and are
/// named by their `index`. Calls block.
class RecordFile {
 public:
  static constexpr size_t kSectorBytes = 512;
  static constexpr size_t kMaxRecordBytes = 496;

  /// Creates the file, with an empty record, if it is missing.
  static Result<RecordFile> open(const LocalFile& directory, const char* name);

  /// Fails with EBADMSG if the checksum is wrong.
  [[nodiscard]] Result<std::string> read(size_t index = 0) const;

  /// What is written survives a crash of the process. After sync(), it survives a power cut too.
  [[nodiscard]] Result<> write(std::string_view record, size_t index = 0) const;
  [[nodiscard]] Result<> sync() const;

  [[nodiscard]] const LocalFile& local() const { return file_; }

 private:
  explicit RecordFile(LocalFile file) : file_(std::move(file)) {}

  LocalFile file_;
};

}  // namespace rdmafs::fs
