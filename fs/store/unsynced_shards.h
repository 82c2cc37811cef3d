#pragma once

#include <array>
#include <atomic>
#include <functional>

#include "fs/store/ids/id_names.h"
#include "net/base/result.h"

namespace rdmafs::fs {

/// Knows which directories of objects may have a name that is not on stable storage. At the start
/// of a run, all may. Any thread may call.
class UnsyncedShards {
 public:
  /// Call after making an object's name.
  void note_name(FileId object) { ++shard_of(object).made; }

  /// Runs `sync`, unless one has succeeded since the last name was made beside this object.
  Result<> sync_name(FileId object, const std::function<Result<>()>& sync) {
    Shard& shard = shard_of(object);
    const uint64_t made = shard.made;
    if (shard.synced == made) return {};
    auto synced = sync();
    if (synced) shard.synced = made;  // If a later sync has overtaken this, one more is done.
    return synced;
  }

 private:
  struct Shard {
    std::atomic<uint64_t> made = 1;
    std::atomic<uint64_t> synced = 0;
  };

  Shard& shard_of(FileId object) { return shards_.at(number(object) % kObjectShards); }

  std::array<Shard, kObjectShards> shards_;
};

}  // namespace rdmafs::fs
