#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "fs/protocol/replica_rpcs.h"
#include "fs/replica/heal/progress_file.h"
#include "fs/store/format/member_record.h"
#include "fs/store/format/record_file.h"
#include "fs/store/store.h"

namespace rdmafs::fs {

/// Records where this copy may differ from another member's, so that a heal need not compare every
/// file. It has the DirtyItems of recent changes, not their data. It also keeps what else a member
/// must remember across restarts: its MemberRecord and its ProgressFile. Any thread may call. Calls
/// block unless they say otherwise.
///
/// An item is recorded before it is changed, and dropped once every member has the change. So the
/// log grows while a member is away. Items are never synced: after a power cut the copy is no
/// longer intact, and every file is compared.
class DirtyLog : Immovable {
 public:
  /// Past this many items, comparing everything takes little longer.
  static constexpr size_t kMaxItems = 1 << 20;

  static Result<std::unique_ptr<DirtyLog>> open(Store& store, const Log& log);
  /// Removes its files, for a brick that has no mirrors any more.
  static Result<> erase(const BrickDirectory& directory);
  DirtyLog(Superblock& superblock, RecordFile file, RecordFile progress,
           std::string_view stored_progress)
      : superblock_(superblock),
        file_(std::move(file)),
        progress_(std::move(progress), stored_progress) {}

  ProgressFile& progress() { return progress_; }

  // These never block.
  /// The lowest term that the member follows.
  [[nodiscard]] Term min_term() const { return min_term_; }
  /// The highest epoch that it has seen.
  [[nodiscard]] uint64_t epoch() const { return epoch_; }
  /// The last epoch at which it was in sync.
  [[nodiscard]] uint64_t in_sync_at() const { return in_sync_at_; }
  /// False from a power cut or a disk error until mark_intact(), and for a new or copied member.
  [[nodiscard]] bool is_intact() const { return state() == CopyState::kIntact; }
  [[nodiscard]] CopyState state() const;
  [[nodiscard]] CopyStatus copy_status() const;
  [[nodiscard]] bool is_empty() const { return empty_; }

  /// Stores each number that is higher than the stored one.
  Result<> raise(Term min_term, uint64_t epoch, uint64_t in_sync_at = 0);
  /// Records that this copy's files, as they are now, are the group's.
  Result<> mark_intact();
  /// Sets the progress after a heal or an election, rather than by applying changes.
  Result<> resume_at(const CopyProgress& progress);
  /// Records that the age of this copy's files is unknown.
  Result<> mark_unverified();

  /// Records the items of the change that will have this sequence number. A heal passes 0.
  Result<> record(const DirtyItems& items, uint64_t sequence);
  /// Records that any file may differ.
  Result<> record_everything();
  /// Returns nothing if any file may differ.
  std::optional<DirtyItems> items();
  /// Call when the items' sequence numbers no longer compare with those to come, as after a heal.
  /// All items on record then count as those of the change with this number.
  void rebase(uint64_t sequence);
  /// Drops items, now that every member has the changes up to this one.
  void trim(uint64_t sequence);

 private:
  /// One of the log's two files. New items go to one, while the other waits to be emptied.
  struct Segment {
    LocalFile file;
    std::set<DirtyItem> items;
    uint64_t last_sequence = 0;
    uint64_t bytes = 0;

    /// Fails with ENOENT, and is ready for use, if the file had to be made.
    Result<> load(const BrickDirectory& directory, const char* name);
    void clear();
  };

  Result<> load(Store& store, const Log& log, MemberRecord record, bool is_new);
  std::optional<std::string> find_tampering(Store& store, const MemberRecord& record) const;
  void note_size() { progress_.set_dirty_log_bytes(current_.bytes + previous_.bytes); }
  Result<> save(const MemberRecord& record);
  template <class T>
  Result<> save(T MemberRecord::* field, T value);
  Result<> overflow(uint64_t sequence);

  Superblock& superblock_;
  const RecordFile file_;
  ProgressFile progress_;
  std::atomic<bool> has_progress_ = false;
  std::atomic<Term> min_term_ = 0;
  std::atomic<uint64_t> epoch_ = 0;
  std::atomic<uint64_t> in_sync_at_ = 0;
  std::atomic<WriteVerifier> verifier_ = 0;
  std::atomic<bool> empty_ = false;

  std::mutex mutex_;
  MemberRecord saved_;
  uint64_t everything_until_ = 0;
  Segment current_;
  Segment previous_;
};

}  // namespace rdmafs::fs
