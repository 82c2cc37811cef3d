#pragma once

#include "fs/brick/stripe/stripe_sync.h"

namespace rdmafs::fs {

/// The home's handlers for the requests on a file's contents, when the file is striped or may
/// become so. Each has to involve the file's objects, in other groups, as well as the file itself.
class Stripes : Immovable {
 public:
  /// Files in `deleting` count as gone.
  Stripes(ReplicatedStore& store, DataGroups& groups, const std::set<FileId>& deleting)
      : store_(store),
        groups_(groups),
        layouts_(store, groups, deleting),
        sync_(store, groups, layouts_) {}

  LayoutManager& layouts() { return layouts_; }

  Task<Result<Changed>> commit(Commit::Request request, Origin origin);
  Task<Result<Changed>> truncate(SetAttributes::Request request, Origin origin);
  Task<Result<Changed>> append(Append::Request request, Origin origin);
  Task<Result<Changed>> allocate(Allocate::Request request, Origin origin);
  Task<Result<Seek::Reply>> seek(Seek::Request request);
  Task<Result<Sync::Reply>> sync(Sync::Request request) { return sync_.sync(request); }

  /// Ends the work in the background.
  void close() {
    layouts_.close();
    sync_.close();
  }

 private:
  /// Applies a Commit to the store.
  Task<Result<Changed>> record(Commit::Request request, Origin origin);
  Task<Result<Changed>> append_striped(Append::Request request, Origin origin);
  /// Runs the changes to the objects, and then commits them.
  Task<Result<Changed>> store_and_commit(Commit::Request request,
                                         std::vector<Task<Result<Commit::Stored>>> stores,
                                         Origin origin);
  Task<Result<uint64_t>> seek_in(const Layout& layout, size_t object, Seek::Request request);

  ReplicatedStore& store_;
  DataGroups& groups_;
  LayoutManager layouts_;
  StripeSync sync_;
  /// Gives each Commit a range of the file's lock to itself.
  uint64_t commits_ = 0;
};

}  // namespace rdmafs::fs
