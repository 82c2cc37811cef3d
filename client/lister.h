#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "client/listing.h"

namespace rdmafs::client {

/// Opens listings. A walk opens a directory's subdirectories in the order listed, so once it has
/// gone into one, the next few are fetched before it asks.
class Lister : Immovable {
 public:
  explicit Lister(const Context& context) : context_(context) {}

  /// Returns with the first entries fetched.
  Task<Result<std::shared_ptr<Listing>>> open(InodeRef directory);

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
