#pragma once

#include "fs/replica/election/candidacy.h"
#include "fs/replica/primary.h"

namespace rdmafs::fs {

/// How a primary starts and stops its brick's file service.
struct ServingHooks {
  std::function<void(Term, std::shared_ptr<Replication>)> begin;
  std::function<void()> end;
  /// Returns once no client trusts a delegation from this brick.
  std::function<Task<>()> recall;
};

/// Keeps the view in etcd true for one term. It takes failed and silent backups out of the in-sync
/// set, and puts healed ones in. It lets the Primary serve once every backup in the view has been
/// verified, and ends the term if another member has taken over or this copy turns out to be bad.
class InSyncSetManager : Immovable {
 public:
  InSyncSetManager(ReplicaState& state, ServingHooks hooks);
  ~InSyncSetManager() { primary_->end(); }

  /// Returns when the term has ended, and the store is no longer being changed.
  Task<TermEnd> run();
  /// Ends the term at once.
  void end();
  /// Ends the term, and lets a backup take over without waiting for the lease to run out.
  Task<> hand_over(std::optional<Token> wanted = std::nullopt);
  /// Takes a member out of the in-sync set. Returns when no change waits for it any more, or after
  /// kLease.
  Task<> dismiss(Token member, std::string why);
  /// See Repair.
  Task<Result<>> repair(Token member, DirtyItems items);

  [[nodiscard]] bool is_serving() const { return serving_ && !primary_->has_ended(); }
  [[nodiscard]] bool holds_lease() const { return is_serving() && primary_->has_lease(); }
  [[nodiscard]] std::vector<HealProgress> healing() const;

 private:
  Task<> check_disk();
  /// Lets the members go that are to leave the group, this one included, once it can spare them.
  Task<> release_leaving();
  void check_not_behind();
  Task<> check_view();
  Task<> watch_etcd();
  /// The view that the next swap is to expect in etcd.
  Task<GroupView> expected_view();
  Task<> update_view(std::vector<Token> in_sync, std::vector<BackupTracker*> leavers);
  /// Acts on what etcd has answered. Returns whether the term goes on.
  bool take_view(const Result<GroupView>& view);
  /// Returns the required backups that must leave the view. Others that have failed start over.
  std::vector<BackupTracker*> find_leavers();
  void restart(BackupTracker& backup);
  void begin_if_verified();
  /// Tells the backups how far their dirty logs may be trimmed, and trims this member's own.
  void spread_progress();
  [[nodiscard]] BackupTracker* successor(std::optional<Token> wanted) const;

  ReplicaState& state_;
  const ServingHooks hooks_;
  const std::shared_ptr<Primary> primary_;
  bool serving_ = false;
  TermEnd end_;
  /// What etcd last answered. It differs from the member's view only if etcd has lost data.
  GroupView stored_;
  TimePoint next_read_;
  /// By member, so that each reason is logged once.
  std::map<Token, std::string> last_failure_;
  Condition woken_;
  Scope storing_progress_;
  Scope watching_;
};

}  // namespace rdmafs::fs
