#pragma once

#include <map>
#include <memory>
#include <vector>

#include "fs/brick/delegation/holder.h"
#include "fs/brick/handle_table.h"

namespace rdmafs::fs {

/// Which holder has which delegations. An *entry* is one holder's part of one FileSet's block, so
/// files that were made together cost a few bytes each.
///
/// A holder may have opened a file without asking. So from its recall until that is settled, the
/// file counts as open.
class GrantTable : Immovable {
 public:
  /// Of 112 bytes each. Past this, the holder that has the most loses its oldest.
  static constexpr size_t kMaxEntries = 1 << 20;

  using HolderPtr = std::shared_ptr<Holder>;
  /// A recall that a change must wait for.
  struct Awaited {
    HolderPtr holder;
    uint64_t recall = 0;
  };

  GrantTable(Stats& stats, HandleTable& handles, size_t max_entries = kMaxEntries)
      : stats_(stats), handles_(handles), max_entries_(max_entries) {}
  ~GrantTable();

  void add(const HolderPtr& holder, FileId file);
  /// Recalls the file from all holders but `spared`, and adds to `awaited` each of its recalls that
  /// is not settled. Returns whether anybody held it.
  bool recall(FileId file, bool with_neighbours, const Holder* spared,
              std::vector<Awaited>& awaited);
  /// For a holder that has given the file up by itself.
  void remove(const Holder& holder, FileId file);
  /// Call with each set that the holder has settled.
  void settle(const Holder& holder, FileSet files);
  void drop(Holder& holder);

 private:
  /// A block, and a holder's serial number.
  using Key = std::pair<uint64_t, uint64_t>;
  struct Account;

  struct Entry : ListNode {
    Account* account = nullptr;
    uint64_t block = 0;
    uint64_t held = 0;
    /// What has been recalled and may not be settled, and the number of the last such recall.
    uint64_t recalled = 0;
    uint64_t last_recall = 0;
  };
  struct Account {
    HolderPtr holder;
    /// The entries that hold anything, oldest first. The others end when they are settled.
    List<Entry> by_age;
    size_t size = 0;
  };

  void take_back(Entry& entry, uint64_t mask);
  void clear(Entry& entry, uint64_t mask);
  void erase_if_unused(std::map<Key, Entry>::iterator place);
  void unpin(FileSet files);
  void make_room();

  Stats& stats_;
  HandleTable& handles_;
  const size_t max_entries_;
  std::map<uint64_t, Account> accounts_;
  std::map<Key, Entry> entries_;
  /// The sum of the accounts' sizes.
  size_t size_ = 0;
};

}  // namespace rdmafs::fs
