#pragma once

#include "fs/brick/stripe/layout_manager.h"

namespace rdmafs::fs {

/// fsync for striped files, on the home. It syncs a file's objects and then the file, and records
/// in the layout how much of each object is on stable storage. From that record a reader can tell
/// an object that was lost from one whose unsynced writes a power cut took.
class StripeSync : Immovable {
 public:
  StripeSync(ReplicatedStore& store, DataGroups& groups, LayoutManager& layouts);

  Task<Result<Sync::Reply>> sync(Sync::Request request);
  /// Has the file synced in the background, once it is no longer being written.
  void note_written(FileId file);
  void close() { background_.cancel(); }

 private:
  Task<> note_synced(const Layout& layout, const std::vector<GroupVerifier>& verifiers);
  Task<> sync_written();

  ReplicatedStore& store_;
  DataGroups& groups_;
  LayoutManager& layouts_;
  /// Files whose objects have writes that are not known to be synced.
  std::set<FileId> written_;
  Scope background_;
};

}  // namespace rdmafs::fs
