#pragma once

#include "fs/protocol/replica_rpcs.h"
#include "fs/replica/disk_watch.h"

namespace rdmafs::fs {

/// The files that a read tells of: one, or a directory and a file in it. With none, it may be any.
using Shown = std::array<FileId, 2>;

/// What the file service needs from its group's primary, for one term. Primary implements it. Once
/// the term has ended, every call fails with kNotServing.
class Replication : Immovable {
 public:
  virtual ~Replication() = default;

  /// Makes a change on every copy in sync, and returns the encoded reply. If the change from this
  /// origin has already run, in this term or an earlier one, it returns that reply instead. While
  /// too few copies are in sync, a client's change fails with kNotServing, and the brick's own
  /// change waits.
  virtual Task<Result<Packed>> change(PackedRequest request, Origin origin) = 0;
  /// Call after reading the local store, and before answering. It waits until every change that the
  /// read may have seen is on every copy in sync, and until this brick has the lease.
  virtual Task<Result<>> confirm(Shown shown) = 0;
  /// Returns for how long no other member can take over unless this one hands over, up to `wanted`.
  virtual Duration promise_to_serve(Duration wanted) = 0;
  /// Syncs the file on every copy in sync.
  virtual Task<Result<Sync::Reply>> sync(Sync::Request request) = 0;
  /// Reads from the first backup that can. The result needs no confirm().
  virtual Task<Result<Read::Reply>> read_from_backup(Read::Request request) = 0;

  /// Whether the members that stay in the group are in sync, and no leaving one is or can become
  /// so.
  [[nodiscard]] virtual bool has_changed_members() const = 0;
  /// See Reclaim::Reply.
  [[nodiscard]] virtual uint64_t reply_cache_id(const Token& client) const = 0;
  /// For reads, so that one that hangs counts as a stalled disk.
  virtual DiskWatch& disk() = 0;
};

}  // namespace rdmafs::fs
