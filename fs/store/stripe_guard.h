#pragma once

#include <array>
#include <set>
#include <shared_mutex>

#include "fs/store/format/brick_directory.h"
#include "fs/store/ids/file_table.h"

namespace rdmafs::fs {

/// Checks reads and writes against a file's layout. It refuses a request for the tree whose bytes
/// lie in objects, and a write to an object with another generation. In a volume of one group it
/// costs no system call. Any thread may call.
class StripeGuard : Immovable {
 public:
  using Shared = std::shared_lock<std::shared_mutex>;
  using Exclusive = std::unique_lock<std::shared_mutex>;

  explicit StripeGuard(const BrickDirectory& directory) : directory_(directory) {}

  /// Whether these bytes can be read without a check. Never blocks.
  [[nodiscard]] bool is_plain(FileId id, uint64_t offset, uint64_t size) const {
    return !directory_.is_striped() || is_object(id) || in_first_unit(offset, size);
  }

  // Each fails with kStaleLayout.
  /// Call it after reading, since a move may give the file a layout, and free these bytes.
  [[nodiscard]] Result<> admit_read(const File& file, uint64_t offset, uint64_t size) const;
  /// The answer holds for as long as the lock does.
  Result<Shared> admit_write(const File& file, uint64_t offset, uint64_t size,
                             Generation generation);
  /// Likewise for bytes at the end, which must not move meanwhile.
  Result<Exclusive> admit_append(const File& file, uint64_t size);

  /// Lets a file that cannot be given a layout grow in the tree, or with false, ends that.
  void keep_whole(FileId id, bool wanted);

  /// Takes the file's lock, for whoever changes the file's layout, or the object's generation.
  Exclusive exclude(FileId id) { return Exclusive(mutex_of(id)); }

 private:
  Result<> check_whole(const File& file);
  std::shared_mutex& mutex_of(FileId id) { return mutexes_[number(id) % mutexes_.size()]; }

  const BrickDirectory& directory_;
  std::array<std::shared_mutex, 251> mutexes_;
  std::mutex keeping_whole_;
  std::set<FileId> kept_whole_;
};

}  // namespace rdmafs::fs
