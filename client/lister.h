#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/listing.h"

namespace rdmafs::client {

/// Opens listings. A walk opens a directory's subdirectories in the order listed, so once it has
/// gone into one, the next few are fetched before it asks.
///
/// Likewise, whoever comes back to files that were listed a while ago tends to come back to all of
/// them, so one listing then answers the lookups in a directory.
class Lister : Immovable {
 public:
  explicit Lister(const Context& context) : context_(context) {}

  /// Returns with the first entries fetched.
  Task<Result<std::shared_ptr<Listing>>> open(InodeRef directory);

  /// Answers a lookup by the thread `asker`, or is empty if the brick must be asked. It only ever
  /// confirms an expired regular file under the name that it had, and only to a thread that is
  /// going through the directory. So whoever polls a name, or waits for a new one, reaches the
  /// brick.
  Task<std::optional<Listing::Sighting>> recall(InodeRef directory, std::string name, pid_t asker);

 private:
  /// A directory in which one thread has lately looked up names that had expired.
  struct Revisit {
    FileId directory{};
    pid_t asker = 0;
    uint64_t lookups = 0;
    std::shared_ptr<Listing> listing;
    std::unordered_map<std::string, size_t> unasked;  // Indices into the listing.
  };

  /// A directory that was listed lately, and those of its subdirectories that nobody has opened.
  struct Level {
    FileId directory{};
    std::deque<FileId> unvisited;
  };

  std::shared_ptr<Listing> take_ahead(const Inode& directory);
  void look_ahead_of(const Inode& directory);
  void remember_level(const Listing& listing);
  std::shared_ptr<Revisit> revisit_of(FileId directory, pid_t asker);
  Task<> list_again(std::shared_ptr<Revisit> revisit, InodeRef directory);

  const Context& context_;
  std::deque<Level> levels_;
  std::deque<std::shared_ptr<Listing>> ahead_;
  std::deque<std::shared_ptr<Revisit>> revisits_;
};

}  // namespace rdmafs::client
