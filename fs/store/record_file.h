#pragma once

#include <string>
#include <string_view>

#include "net/fd.h"
#include "net/result.h"

namespace rdmafs::fs {

/// A file of one disk sector that holds one small record and is rewritten in place. So an update
/// is all or nothing, and works on a full disk. Calls block.
class RecordFile {
 public:
  static constexpr size_t kMaxRecordBytes = 496;

  /// Creates the file, with an empty record, if it is missing.
  static Result<RecordFile> open(int directory, const char* name);

  /// Fails with EBADMSG if the checksum is wrong.
  [[nodiscard]] Result<std::string> read() const;

  /// Outlasts the process; after sync(), a power cut too.
  [[nodiscard]] Result<> write(std::string_view record) const;
  [[nodiscard]] Result<> sync() const;

  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  explicit RecordFile(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace rdmafs::fs
