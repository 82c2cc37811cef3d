#pragma once

#include <array>
#include <mutex>

#include "fs/protocol/rpcs.h"
#include "fs/store/ids/file_table.h"
#include "fs/store/root_reserve.h"
#include "fs/store/running_syncs.h"
#include "fs/store/scrub/digests.h"
#include "fs/store/stripe_guard.h"
#include "fs/store/subvolume/subvolumes.h"
#include "fs/store/unsynced_shards.h"

namespace rdmafs::fs {

/// Handles the RPCs on one file's data and attributes. Any thread may call, and calls block unless
/// they say otherwise.
class Contents : Immovable {
 public:
  Contents(const BrickDirectory& directory, FileTable& files, OpenFiles& open_files,
           StripeGuard& guard, Subvolumes& subvolumes, Digests& digests, Superblock& superblock,
           const Log& log)
      : directory_(directory),
        files_(files),
        open_files_(open_files),
        guard_(guard),
        subvolumes_(subvolumes),
        digests_(digests),
        superblock_(superblock),
        log_(log),
        reserve_(directory) {}

  /// The disk's part of an Open, for a file that has just been pinned. `room` is for the contents.
  Result<Open::Reply> open(const Open::Request& request, const Buffer& room);

  Result<Read::Reply> read(const Read::Request& request, const Buffer& room);

  /// Answers from the page cache, or not at all. Never blocks.
  std::optional<Read::Reply> read_cached(const Read::Request& request, const Buffer& room);

  Result<Attributes> handle(const GetAttributes::Request& request);
  Result<SetAttributes::Reply> handle(const SetAttributes::Request& request);
  Result<ReadLink::Reply> handle(const ReadLink::Request& request);
  Result<GetXattr::Reply> handle(const GetXattr::Request& request);
  Result<SetXattr::Reply> handle(const SetXattr::Request& request);
  Result<GetSpace::Reply> handle(const GetSpace::Request& request);
  Result<Write::Reply> handle(const Write::Request& request);
  Result<Append::Reply> handle(const Append::Request& request);
  Result<Sync::Reply> handle(const Sync::Request& request);
  Result<Allocate::Reply> handle(const Allocate::Request& request);
  Result<Seek::Reply> handle(const Seek::Request& request);
  Result<CopyRange::Reply> handle(const CopyRange::Request& request);
  Result<Rewrite::Reply> handle(const Rewrite::Request& request);

  /// Changes a file, and returns the bytes written.
  using Edit = std::function<Result<uint64_t>(const File&)>;

  /// Opens the file, runs `edit`, and counts the change. See kHasSetId. `most_bytes` is the most
  /// data that the edit adds.
  Result<Changed> change(FileId id, const Edit& edit, bool drops_set_id = false,
                         uint64_t most_bytes = 0);
  /// Likewise, for an edit that leaves the file's size and bytes alone.
  Result<Changed> change_attributes(FileId id, const Edit& edit, bool drops_set_id = false,
                                    uint64_t most_bytes = 0);

  UnsyncedShards& unsynced_shards() { return unsynced_shards_; }

 private:
  /// Like change(), for a Write or an Allocate of `size` bytes, which may be to an object. The file
  /// is then at least `least_size` long.
  Result<Changed> change_bytes(const auto& request, uint64_t size, uint64_t least_size,
                               const Edit& edit);
  Result<Changed> run_edit(FileId id, const Edit& edit, bool drops_set_id, uint64_t most_bytes);
  Result<uint64_t> raise_version(const File& object);
  [[nodiscard]] Result<> check_expected(const File& object,
                                        const std::optional<ExpectedObject>& expected) const;
  Result<Sync::Reply> sync(const File& file, bool data_only);

  const BrickDirectory& directory_;
  FileTable& files_;
  OpenFiles& open_files_;
  StripeGuard& guard_;
  Subvolumes& subvolumes_;
  Digests& digests_;
  Superblock& superblock_;
  const Log& log_;
  RootReserve reserve_;
  RunningSyncs syncs_;
  UnsyncedShards unsynced_shards_;
  IdMutexes versioning_;
};

}  // namespace rdmafs::fs
