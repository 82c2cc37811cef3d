#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "client/volume/listing.h"

namespace rdmafs::client {

/// Opens directory listings, and prefetches them for a tree walk. A walk opens subdirectories in
/// the order in which they were listed. So once it has opened one, the next few are fetched ahead.
class Lister : Immovable {
 public:
  explicit Lister(const Context& context) : context_(context) {}

  /// Returns with the first entries fetched.
  Task<Result<std::shared_ptr<Listing>>> open(InodeRef directory);
  [[nodiscard]] std::shared_ptr<Listing> restore(SavedListing saved) const {
    return std::make_shared<Listing>(context_, std::move(saved));
  }

 private:
  /// A directory that was listed lately, and those of its subdirectories that nobody has opened.
  struct Level {
    FileId directory{};
    std::deque<FileId> unvisited;
  };

  std::shared_ptr<Listing> take_ahead(const Inode& directory);
  void look_ahead_of(const Inode& directory);
  void remember_level(const Listing& listing);

  const Context& context_;
  std::deque<Level> levels_;
  std::deque<std::shared_ptr<Listing>> ahead_;
};

}  // namespace rdmafs::client
