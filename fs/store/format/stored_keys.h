#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fs/store/format/brick_directory.h"
#include "net/rpc/key.h"

namespace rdmafs::fs {

/// The volume keys that rotations have given a brick, in .rdmafs/keys. The brick does not rewrite
/// its key file, which other volumes may share. It uses the key in that file, unless a rotation has
/// replaced that very key. So an administrator can always put a new one in the file.
class StoredKeys {
 public:
  /// Blocks. A brick that has seen no rotation has none.
  static Result<StoredKeys> load(const BrickDirectory& directory);
  /// Blocks until they are on stable storage.
  [[nodiscard]] Result<> save(const BrickDirectory& directory) const;

  struct InForce {
    Key current;
    /// While a rotation is under way, or after one that was given up.
    std::optional<Key> next;
  };
  [[nodiscard]] InForce choose(const Key& in_file, const KeyTable& table) const;

  /// As they are to be once a rotation has begun.
  [[nodiscard]] StoredKeys with_next(const Key& in_file, const Key& current, const Key& next,
                                     int64_t now) const;
  /// If `current` is the next key, this drops the one before it, so that no definition can bring
  /// that back. Returns whether anything has changed.
  bool finish(const Key& current);
  /// When the last rotation began, in seconds since 1970.
  [[nodiscard]] int64_t begun() const { return begun_; }

  static auto fields(auto& m) { return std::tie(m.previous_, m.next_, m.replaced_, m.begun_); }

 private:
  /// The secrets from which and to which the last rotation was to go. Both are the same once
  /// it is finished.
  std::string previous_;
  std::string next_;
  /// The fingerprints of the last few keys that were replaced, and of the one in the file.
  std::vector<Token> replaced_;
  int64_t begun_ = 0;
};

}  // namespace rdmafs::fs
