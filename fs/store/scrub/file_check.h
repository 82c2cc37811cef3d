#pragma once

#include "fs/store/store.h"

namespace rdmafs::fs {

/// Reads one file or object from the disk, in steps, and compares it with its digest. One that has
/// none, or has been changed, is given one. The outcome is in the store's Digests.
class FileCheck : Immovable {
 public:
  struct Config {
    uint32_t pass = 0;
    /// A file that has changed more recently gets no digest.
    std::chrono::steady_clock::duration rest{};
    /// Whether to leave a sound file that this pass has checked already.
    bool skips_checked = false;
  };

  FileCheck(Store& store, FileId file, Config config)
      : store_(store), id_(file), config_(config), watch_(store.digests, file) {}

  /// Returns how many bytes it has read. Blocks. After a failure, it is done.
  Result<uint64_t> step();
  [[nodiscard]] bool is_done() const { return is_done_; }
  /// Whether this pass has a verdict on the file.
  [[nodiscard]] bool is_checked() const { return is_checked_; }

 private:
  /// Returns whether the file is to be read.
  Result<bool> begin();
  /// Returns whether there is more.
  Result<bool> read_block(const Buffer& room);
  Result<> finish(bool is_readable);

  Store& store_;
  const FileId id_;
  const Config config_;
  Digests::Watch watch_;
  File file_;
  /// The file as it was at the beginning, with the hash that it should have, if that is known.
  Digest expected_;
  uint64_t offset_ = 0;
  uint64_t end_ = 0;
  uint64_t hash_ = 0;
  uint64_t bytes_read_ = 0;
  bool is_done_ = false;
  bool is_checked_ = false;
};

/// Where the bytes end that a file keeps in itself, rather than in objects. Blocks.
Result<uint64_t> end_of_own_bytes(const LocalFile& file);

}  // namespace rdmafs::fs
