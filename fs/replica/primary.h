#pragma once

#include <deque>
#include <list>

#include "fs/replica/backup_tracker.h"
#include "fs/replica/replay.h"
#include "fs/replica/replication.h"
#include "net/loop/semaphore.h"

namespace rdmafs::fs {

/// The path of changes through a primary, for one term. It applies them to the local store one
/// after another, numbers them, and passes them on to the backups. A change is *committed*, and its
/// client is answered, once every required backup (see BackupProgress) has applied it too.
///
/// Applied is not synced: a change is in each copy's page cache until a client's fsync.
class Primary final : public Replication {
 public:
  /// For a member that has just won an election, and has a position.
  explicit Primary(ReplicaState& state);

  [[nodiscard]] Term term() const { return term_; }
  std::list<BackupTracker>& backups() { return backups_; }
  /// Adds a tracker for each member that has none, unless that is leaving and out of the view.
  void track_new_members();
  /// Call after changing the trackers or the view.
  void review();
  /// Notified when a tracker has news, or a batch of changes has been applied.
  Condition& news() { return news_; }

  /// Changes are applied from now on.
  void open();
  /// Whether every required backup has answered a heartbeat that was sent within kLease. No other
  /// member can have taken over then.
  [[nodiscard]] bool has_lease() const;
  /// Whether the backup could not take over before the end of what promise_to_serve() has returned.
  /// It may enter the view only then.
  [[nodiscard]] bool is_bound_by_promises(const BackupTracker& backup) const;
  /// The sequence number of the last change that every required backup has.
  [[nodiscard]] uint64_t committed() const;
  /// Records committed() in the copy's progress, from which heartbeats take it.
  void note_committed();
  /// Applies no more changes, and waits up to a second for the backups to catch up.
  Task<> drain();
  /// Every call fails from now on.
  void end();
  [[nodiscard]] bool has_ended() const { return ended_; }
  /// After end(): waits for the batch that the disk is working on.
  Task<> join() { return applying_.join(); }

  Task<Result<Packed>> change(PackedRequest request, Origin origin) override;
  Task<Result<>> confirm(Shown shown) override;
  Duration promise_to_serve(Duration wanted) override;
  Task<Result<Sync::Reply>> sync(Sync::Request request) override;
  Task<Result<Read::Reply>> read_from_backup(Read::Request request) override;
  [[nodiscard]] bool has_changed_members() const override;
  [[nodiscard]] uint64_t reply_cache_id(const Token& client) const override {
    return state_.replies.reply_cache_id(client);
  }
  DiskWatch& disk() override { return state_.disk; }

 private:
  struct Pending {
    PackedRequest request;
    Origin origin;
    ChangeInfo info;
    std::optional<Result<Packed>> outcome;
    /// The last change that the outcome depends on, which must be committed first.
    uint64_t sequence = 0;
    /// It succeeded, and was sent to the backups.
    bool was_passed_on = false;
    /// It failed after it had had some effect, so it must not be run again.
    bool is_half_done = false;
  };
  static constexpr size_t kTouchedSlots = 1024;
  using Batch = std::vector<std::shared_ptr<Pending>>;

  [[nodiscard]] bool has_minimum() const {
    return state_.role.view().in_sync.size() >= state_.minimum;
  }
  /// Whether no member has taken over, or may be about to, that lacks what the committed changes
  /// have left here.
  [[nodiscard]] bool may_show_files() const;
  /// The last change that may have touched these files.
  [[nodiscard]] uint64_t last_change_to(Shown files) const;
  [[nodiscard]] bool may_run(const Pending& pending) const;
  [[nodiscard]] bool has_work() const;
  Batch take_batch();
  Task<> apply_in_order();
  Task<> apply(Batch batch);

  ReplicaState& state_;
  const Term term_;
  const Position start_;
  bool open_ = false;
  bool has_opened_ = false;
  bool ended_ = false;
  /// The group has lacked its minimum for a while, so clients' changes wait in the clients.
  bool refuses_changes_ = false;
  std::deque<std::shared_ptr<Pending>> queue_;
  /// The sequence number of the last change in the local store.
  uint64_t applied_;
  /// By file, the last change that may have touched it. Files share slots, which costs only time.
  std::vector<uint64_t> last_touched_ = std::vector<uint64_t>(kTouchedSlots);
  /// By the lease clock.
  TimePoint promised_until_;
  uint64_t batches_begun_ = 0;
  uint64_t batches_done_ = 0;
  Condition queued_;
  Condition news_;
  Timer holding_;
  Semaphore syncing_;
  std::list<BackupTracker> backups_;
  Scope applying_;
};

}  // namespace rdmafs::fs
