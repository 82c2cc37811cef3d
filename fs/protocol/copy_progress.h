#pragma once

// How far one copy of a group has come. Members compare these records before an election, so that a
// copy which was restored or rolled back is not taken for one that is up to date.

#include <algorithm>
#include <tuple>
#include <vector>

#include "fs/protocol/greeting.h"

namespace rdmafs::fs {

/// Names a change by its primary's term and its sequence number, like a Raft log index. Members
/// that have applied the same one last have the same files.
struct Position {
  Term term = 0;
  uint64_t sequence = 0;

  auto operator<=>(const Position&) const = default;
  static auto fields(auto& m) { return std::tie(m.term, m.sequence); }
};

/// The last changes that have been acknowledged to clients, as far as one member knows.
struct Acknowledged {
  /// Every copy in sync had this one.
  Position committed;
  /// Every copy in sync had this one when an fsync ended, so its `stable` is at least this.
  Position synced;

  bool operator==(const Acknowledged&) const = default;
  static auto fields(auto& m) { return std::tie(m.committed, m.synced); }
};

/// How far a copy has come. It is stored beside the files, so a backup or a snapshot of the brick
/// has the progress that goes with its files.
struct CopyProgress {
  static constexpr const char* kFileName = "progress";
  static constexpr size_t kMaxGaps = 8;

  /// Records that a member became primary just after a restart, and went from the change `after`
  /// straight to the start of `term`. If another member knows of an acknowledged change in between,
  /// this member's disk had been rolled back.
  struct Gap {
    Position after;
    Term term = 0;
    /// It had lost power, so only what was synced counts.
    bool follows_crash = false;

    bool operator==(const Gap&) const = default;
    static auto fields(auto& m) { return std::tie(m.after, m.term, m.follows_crash); }
  };

  /// The last change that the copy has applied.
  Position applied;
  /// What it had applied when its last fsync ended, of whichever file. Earlier changes to other
  /// files may still be unsynced. After a power cut, `applied` may be ahead of the files.
  Position stable;
  /// The last change that altered a file, rather than the brick's own records. Founding the group
  /// counts as one.
  Position changed;
  /// How many syncs it has made since `changed`.
  uint64_t syncs = 0;
  Acknowledged acknowledged;
  /// The dirty log no longer has the changes up to this position, nor those before this epoch.
  Position trimmed;
  uint64_t trimmed_epoch = 0;
  /// The gaps that have not yet been checked against every member.
  std::vector<Gap> gaps;

  /// Whether one of its gaps has a change that the other copy knows to be acknowledged.
  [[nodiscard]] bool has_skipped(const CopyProgress& other) const {
    return std::ranges::any_of(gaps, [&](const Gap& gap) {
      // The other's own last sync may have been acknowledged too. While this copy has nothing that
      // the other lacks, it costs little to assume so. An fsync of its own may have promised some.
      const bool has_promised = std::max(changed, acknowledged.synced).term >= gap.term;
      const Position synced =
          !has_promised ? std::min({other.stable, other.changed, other.acknowledged.committed})
                        : Position();
      const Position change = gap.follows_crash ? std::max(synced, other.acknowledged.synced)
                                                : other.acknowledged.committed;
      return gap.after < change && change.term < gap.term;
    });
  }
  /// Whether this copy, which must be intact, lacks a change that the other knows to be
  /// acknowledged.
  [[nodiscard]] bool lacks(const CopyProgress& other) const {
    return applied < other.acknowledged.committed || has_skipped(other);
  }

  bool operator==(const CopyProgress&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.applied, m.stable, m.changed, m.syncs, m.acknowledged, m.trimmed,
                    m.trimmed_epoch, m.gaps);
  }
};

/// How far a copy can be trusted, from best to worst. On the wire: never renumber.
enum class CopyState : uint8_t {
  /// It has every change that it applied.
  kIntact = 0,
  /// It has lost power or had a disk error, and is sure only of what was synced.
  kCrashed = 1,
  /// It is new, was copied or restored, or was found to be rolled back. Its age is unknown.
  kUnverified = 2,
  /// Some of its files are known to be wrong.
  kCorrupt = 3,
};

/// What a member tells the others before an election.
struct CopyStatus {
  CopyState state = CopyState::kUnverified;
  /// The highest epoch that the member has stored, and the last at which it knew itself to be in
  /// sync.
  uint64_t epoch = 0;
  uint64_t in_sync_at = 0;
  CopyProgress progress;
  /// False if the copy may be further on than its progress says, since release 1 keeps none.
  bool is_exact = false;

  static auto fields(auto& m) {
    return std::tie(m.state, m.epoch, m.in_sync_at, m.progress, m.is_exact);
  }
};

}  // namespace rdmafs::fs
