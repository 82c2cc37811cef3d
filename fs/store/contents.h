#pragma once

#include <array>
#include <mutex>

#include "fs/rpcs.h"
#include "fs/store/file_table.h"
#include "fs/store/stripe_guard.h"

namespace rdmafs::fs {

/// The RPCs on one file's data and attributes. Any thread may call, and calls block unless they
/// say otherwise.
class Contents : Immovable {
 public:
  Contents(const BrickDirectory& directory, FileTable& files, OpenFiles& open_files,
           StripeGuard& guard, Ledger& ledger, const Log& log)
      : directory_(directory),
        files_(files),
        open_files_(open_files),
        guard_(guard),
        ledger_(ledger),
        log_(log) {}

  /// For a file that has just been pinned. `room` is for the contents.
  Result<Open::Reply> open(const Open::Request& request, const Buffer& room);

  Result<Read::Reply> read(const Read::Request& request, const Buffer& room);

  /// Answers from the page cache, or not at all. Never blocks.
  std::optional<Read::Reply> read_cached(const Read::Request& request, const Buffer& room);

  Result<GetAttributes::Reply> handle(const GetAttributes::Request& request);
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

  /// Opens the file, lets `edit` change it and return the bytes written, and counts the change.
  Result<Changed> change(FileId id, const std::function<Result<uint64_t>(const File&)>& edit);

  /// Nobody opens an object, so nothing else would keep the kernel from forgetting a write-back
  /// error. This syncs those that were written, but not since the last call.
  void sync_idle_objects();
  void forget_object(FileId object);

 private:
  struct Unsynced {
    FilePtr object;
    bool written_lately = true;
  };

  void retain(const File& file);
  Result<Sync::Reply> sync(const File& file, bool data_only);

  const BrickDirectory& directory_;
  FileTable& files_;
  OpenFiles& open_files_;
  StripeGuard& guard_;
  Ledger& ledger_;
  const Log& log_;
  std::array<std::mutex, 64> syncing_;
  std::mutex retaining_;
  std::unordered_map<FileId, Unsynced> unsynced_objects_;
};

}  // namespace rdmafs::fs
