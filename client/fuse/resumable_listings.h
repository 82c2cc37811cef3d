#pragma once

#include <deque>
#include <memory>

#include "client/volume/listing.h"

namespace rdmafs::client::fuse {

/// Listings that outlive their descriptors. The kernel's NFS server opens a directory anew for each
/// part of it that a client reads, and seeks to where the last part ended. In a new listing that
/// position would be another name's, once some have been removed. So such a listing gets a *tag*,
/// which its offsets carry, and is kept for a while.
class ResumableListings {
 public:
  using Tag = uint32_t;
  static constexpr Duration kLifetime = 10min;
  /// A short listing counts as kLeastNames.
  static constexpr size_t kMaxNames = 1'000'000;
  static constexpr size_t kLeastNames = 250;

  /// Null if it has been dropped, or is another directory's.
  [[nodiscard]] std::shared_ptr<Listing> find(Tag tag, FileId directory) const;
  /// Call whenever one is read from.
  void keep(Tag tag, std::shared_ptr<Listing> listing, TimePoint now);
  /// Drops those that are past the limits. The latest may have any size.
  void trim(TimePoint now);

 private:
  struct Kept {
    Tag tag = 0;
    std::shared_ptr<Listing> listing;
    TimePoint used;
  };

  /// The latest comes first.
  std::deque<Kept> kept_;
};

}  // namespace rdmafs::client::fuse
