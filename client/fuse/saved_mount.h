#pragma once

#include "client/volume/saved_volume.h"

// What a Mount hands to the process that takes it over; see client/volume/saved_volume.h.

namespace rdmafs::client::fuse {

/// See Node.
struct SavedNode {
  SavedInode inode;
  uint64_t lookups = 0;
  uint64_t told_stamp = 0;
  uint64_t told_size = 0;
  bool has_pages = false;
  bool pages_are_stale = false;
  bool was_resized = false;

  static auto fields(auto& m) {
    return std::tie(m.inode, m.lookups, m.told_stamp, m.told_size, m.has_pages, m.pages_are_stale,
                    m.was_resized);
  }
};

struct SavedChannel {
  /// The kernel's INIT request, which the next session is shown again.
  std::string init;
  /// Of the mount, to tell it from another at the same path.
  uint64_t device = 0;

  static auto fields(auto& m) { return std::tie(m.init, m.device); }
};

/// See Calls::is_last_attempt().
struct SavedRetry {
  int32_t thread = 0;
  fs::FileId file{};

  static auto fields(auto& m) { return std::tie(m.thread, m.file); }
};

struct SavedMount {
  struct OpenListing {
    uint64_t handle = 0;
    SavedListing listing;
    static auto fields(auto& m) { return std::tie(m.handle, m.listing); }
  };

  SavedChannel channel;
  std::vector<SavedNode> nodes;
  uint64_t listings_opened = 0;
  std::vector<OpenListing> listings;
  /// The requests that were waiting for locks, as the kernel sent them.
  std::vector<std::string> parked;
  std::vector<SavedRetry> retries;

  static auto fields(auto& m) {
    return std::tie(m.channel, m.nodes, m.listings_opened, m.listings, m.parked, m.retries);
  }
};

}  // namespace rdmafs::client::fuse
