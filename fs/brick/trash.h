#pragma once

#include <map>
#include <set>

#include "fs/brick/replicated_store.h"
#include "net/loop/range_lock.h"

namespace rdmafs::fs {

/// Whether a disk has so little room left that the trash must give way.
bool is_short_of_room(const GetSpace::Reply& space);

/// A home's trash, for one term. It knows which files the trash logs name, so that those are not
/// freed, and drops the oldest records once their time is up or a disk is short of room.
class Trash : Immovable {
 public:
  /// Each takes about 200 bytes of memory. Past this, the oldest give way.
  static constexpr size_t kMaxNames = 5'000'000;

  struct Parts {
    ReplicatedStore& store;
    const Options& options;
    /// Called for a file that the trash no longer holds.
    std::function<void(FileId)> released;
    /// Whether that file is still being freed.
    std::function<bool(FileId)> is_being_freed;
    /// Whether a mirror is short of room or, if the argument says so, a brick of another group.
    std::function<Task<bool>(bool)> is_other_brick_short;
  };

  /// Keeps a file from being freed while its name is being removed or restored.
  class Hold : Immovable {
   public:
    Hold(Trash& trash, FileId file);
    ~Hold();

    /// What to add to the request. Empty if the trash is off.
    std::optional<Trashing> begin_removal();
    void end_removal(const std::optional<TrashPlace>& place, const Attributes& left);

   private:
    Trash& trash_;
    const FileId file_;
    FileId log_ = FileId::kNone;
  };

  explicit Trash(Parts parts);
  void start() { background_.spawn(run()); }

  [[nodiscard]] bool is_loaded() const { return is_loaded_; }
  [[nodiscard]] bool has_record(FileId file) const;
  [[nodiscard]] bool is_on() const;
  [[nodiscard]] const TrashTotals& totals() const { return totals_; }
  /// Until the logs have been read, it holds every file.
  [[nodiscard]] bool holds(FileId file) const;
  /// Whether the file would be gone but for the trash. A client whose cache still has its name must
  /// then not reach it.
  [[nodiscard]] bool hides(FileId file) const;

  Task<Result<Empty>> drop(DropTrash::Request request);
  /// If a disk is short of room, it drops some of the oldest records and waits for their files to
  /// be freed. Returns whether it has.
  Task<bool> give_way();
  void close();

 private:
  struct Log {
    uint32_t kept = 0;
    /// The removals under way that write to it.
    uint32_t writers = 0;
  };

  [[nodiscard]] bool is_due(const Time& removed) const;
  [[nodiscard]] bool is_freeing() const;
  void add(FileId file, const TrashPlace& place, uint64_t size);
  Task<> run();
  Task<Result<>> load();
  /// Drops some records whose time is up. Returns whether it has.
  Task<bool> expire();
  /// Drops records of the oldest log: those that are due, and more until they come to `bytes`.
  Task<bool> drop_oldest(uint64_t bytes);
  Task<> delete_spent_logs();

  const Parts parts_;
  ReplicatedStore& store_;
  /// The sizes of the files that the kept records name.
  std::map<std::pair<FileId, TrashPlace>, uint64_t> records_;
  TrashTotals totals_;
  /// How many of those may have objects.
  uint64_t large_ = 0;
  std::map<FileId, Log> logs_;
  std::multiset<FileId> held_;
  /// The log that takes new records, and how many it has been given.
  FileId current_ = FileId::kNone;
  uint32_t in_current_ = 0;
  /// No kept record in the oldest log is older.
  Time oldest_;
  std::vector<FileId> last_dropped_;
  uint64_t times_yielded_ = 0;
  bool is_loaded_ = false;
  bool is_closed_ = false;
  RangeLock dropping_;
  Condition filled_;
  Scope background_;
};

}  // namespace rdmafs::fs
