#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "client/volume/context.h"
#include "net/loop/range_lock.h"

namespace rdmafs::client {

/// One pass over a directory. An entry's index is its position: entries are only ever added, so a
/// position survives deletes, and also a brick that comes back listing in another order.
class Listing : Immovable {
 public:
  using Entry = ListedName;

  /// An entry's inode, and how long ago the brick had it under that name.
  struct FreshEntry {
    InodeRef inode;
    Duration age{};
  };

  Listing(const Context& context, InodeRef directory)
      : context_(context), directory_(std::move(directory)), fetching_(context.loop) {}

  Listing(const Context& context, SavedListing saved);
  [[nodiscard]] SavedListing save() const { return {directory_->save(), entries_, !next_}; }

  /// Fetches entries until `index` is among them or there are no more.
  Task<Result<>> reach(size_t index);

  /// Begins a pass. The first keeps what was fetched ahead of it, if that is still fresh.
  void rewind();

  [[nodiscard]] const InodeRef& directory() const { return directory_; }
  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] const Entry& at(size_t index) const { return entries_.at(index); }

  /// Whether a prefetched listing is too old to be used.
  [[nodiscard]] bool is_outdated() const;

  /// Empty if the attributes that came with the entry may be out of date.
  std::optional<FreshEntry> fresh_entry(size_t index);

 private:
  Task<Result<>> fetch();
  bool take_delegated(const Delegation& directory);
  Result<> take_batch(std::string_view bytes, Delegations::Ticket ticket);
  void keep_if_whole();
  [[nodiscard]] bool batch_is_fresh() const;
  /// The attributes that come with such an entry are not those of the subvolume.
  [[nodiscard]] bool is_junction(const Entry& entry) const {
    return fs::crosses_homes(directory_->id(), entry.id);
  }

  const Context& context_;
  const InodeRef directory_;
  RangeLock fetching_;

  std::vector<Entry> entries_;
  std::optional<uint64_t> next_ = 0;
  uint64_t binding_ = 0;                   // To which next_ belongs.
  std::unordered_set<std::string> known_;  // Filled only when a new binding forces a second pass.
  bool begun_ = false;
  /// Of the directory, when the pass began.
  Delegations::Stamp stamp_;

  std::vector<fs::Attributes> batch_;  // Of the last entries.
  TimePoint batch_time_;
  uint32_t batch_edits_ = 0;
};

}  // namespace rdmafs::client
