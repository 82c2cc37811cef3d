#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <optional>

#include "fs/store/format/record_file.h"

namespace rdmafs::fs {

/// A record in .rdmafs/intent. It is written before a file is made and cleared once the file has
/// its id, so that the next run can finish a creation that a crash cut short.
struct Intent {
  Name name;
  FileId id{};
  static auto fields(auto& m) { return std::tie(m.name, m.id); }
};

/// Keeps an Intent for each creation that is under way. Any thread may call, and calls block.
class Intents : Immovable {
 public:
  /// They fill one block of a usual disk.
  static constexpr size_t kMaxAtOnce = 8;

  /// One creation's use of a record. The record stays as it is unless it is cleared.
  struct Claim {
    size_t index = 0;
    std::unique_lock<std::mutex> lock;
  };

  /// Passes each intent that the last run left to `finish`, and then clears it.
  Result<> load(const LocalFile& directory, const std::function<Result<>(const Intent&)>& finish);

  Result<Claim> record(const Intent& intent);
  void clear(const Claim& claim) const;

 private:
  Claim claim(FileId id);

  std::optional<RecordFile> file_;
  /// Fewer than kMaxAtOnce if the disk had no room for them all.
  size_t count_ = 0;
  std::array<std::mutex, kMaxAtOnce> in_use_;
};

}  // namespace rdmafs::fs
