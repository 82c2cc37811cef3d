#pragma once

#include "fs/replica/backup.h"
#include "fs/replica/election/rules.h"

namespace rdmafs::fs {

/// How a member's term as primary has ended.
struct TermEnd {
  /// Not 0 if the term ended only because a member refuses every term below this one.
  Term wanted_term = 0;
  /// Other members turned out to have changes that this copy lacks.
  bool was_behind = false;
};

/// A member's side of elections. Whenever no primary has been heard from for kElectionDelay, it
/// reads the view and decides whether this member may take over. An election has no votes: the
/// winner is whoever first swaps the view in etcd for one that names it as primary.
///
/// A member that is in the view and knows its position has every acknowledged change, and stands at
/// once. After a restart it must first ask the others, in a *pre-vote* (rules.h).
class Candidacy : Immovable {
 public:
  /// `lead` is called when the member has won, and returns when its term has ended.
  Candidacy(ReplicaState& state, Backup& backup, std::function<Task<TermEnd>()> lead);

  /// Takes up this member's place in the group. Call it before run(), and on every change.
  void set_group(const Group& group);
  /// Returns only some time after withdraw().
  Task<> run();
  /// The member will not stand again.
  void withdraw() { withdrawn_ = true; }
  /// Call when a primary opens a stream. Returns whether its term is new to this member.
  bool note_primary(Term term);
  /// Has it look at the view now, since the primary has handed over.
  void wake() { woken_.notify_all(); }
  /// See Promote.
  Task<Result<>> promote(uint64_t epoch);

 private:
  /// Why a candidate may take over.
  enum class Claim : uint8_t {
    /// It has followed the last primary, or been it, since this process started.
    kLive,
    /// The pre-vote decided Decision::Kind::kStand.
    kProven,
    /// The pre-vote decided Decision::Kind::kStandAsBest, or an administrator chose it.
    kBest,
  };

  [[nodiscard]] TimePoint earliest_stand() const;
  Task<> consider(GroupView view);
  Task<Decision> pre_vote(GroupView view);
  Task<> act_on(Decision decision, GroupView view);
  /// Takes this member out of the in-sync set.
  Task<> resign(GroupView view);
  Task<> mark_unverified();
  Task<> stand(GroupView view, Claim claim);
  /// Returns whether the member is now primary.
  Task<bool> swap_view(GroupView view, GroupView wanted, Claim claim);
  /// Stores what must be on disk before the swap.
  Task<Result<>> prepare(Claim claim, bool may_be_half_healed, bool founds_group);
  /// Gives a winner without a position the first one of its term. Its files are the group's from
  /// here on.
  Task<Result<>> begin_term(Term term, Claim claim);
  Task<> lead(Claim claim);
  Task<Result<>> force_view(uint64_t epoch);

  ReplicaState& state_;
  MemberRole& role_;
  Backup& backup_;
  const std::function<Task<TermEnd>()> lead_;

  /// Only the group's first brick may write its first view.
  bool is_founder_ = false;
  /// See Group::base_term.
  Term base_term_ = 0;
  /// Members stand one after another, so that they seldom collide.
  Duration stagger_{};
  bool withdrawn_ = false;
  bool promoting_ = false;
  /// How many members answered the last pre-vote, and since when no more have.
  size_t answering_ = 0;
  TimePoint answering_since_;
  /// The latest term that this member has followed, held or waited for.
  Term known_term_;
  /// Gives a member with a better claim the time to win, and to call.
  TimePoint wait_until_;
  /// See TermEnd.
  Term wanted_term_ = 0;
  Condition woken_;
};

}  // namespace rdmafs::fs
