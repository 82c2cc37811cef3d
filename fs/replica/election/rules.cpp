#include "fs/replica/election/rules.h"

#include <fmt/format.h>

#include <algorithm>

namespace rdmafs::fs {
namespace {

using Outcome = Decision::Kind;

constexpr const char* kOutOfDate =
    "this copy is out of date, and waits to be healed; start a brick that is in sync";
constexpr const char* kNeedsChoice =
    "no copy of this group can be shown to be the best; choose one with `rdmafs volume promote`";

Decision wait(std::string trouble = {}) { return {Outcome::kWait, std::move(trouble)}; }

class Rules {
 public:
  explicit Rules(const PreVote& pre_vote)
      : pre_vote_(pre_vote),
        view_(pre_vote.view),
        all_(pre_vote.reports),
        self_(all_.front()),
        everyone_answered_(all_.size() == pre_vote.members.size()),
        all_exact_(std::ranges::all_of(
            all_, [](const MemberReport& one) { return one.copy_status.is_exact; })) {}

  [[nodiscard]] Decision decide() const {
    if (any([](const MemberReport& one) { return one.is_primary; }))
      return wait(view_.has(self_.id) ? "" : kOutOfDate);
    if (any([&](const MemberReport& one) { return one.copy_status.epoch > view_.epoch; }))
      return wait(kEtcdLostView);
    if (view_.epoch == 0)
      return everyone_answered_ || pre_vote_.has_waited ? Decision{Outcome::kStand} : wait();
    if (is_disproved(self_)) return {Outcome::kRolledBack};
    if (is_eligible(self_)) return decide_as_eligible();
    if (any([&](const MemberReport& one) { return is_eligible(one); })) return wait(kOutOfDate);
    return decide_with_none_eligible();
  }

 private:
  [[nodiscard]] bool any(auto test) const { return std::ranges::any_of(all_, test); }
  [[nodiscard]] size_t count(auto test) const { return std::ranges::count_if(all_, test); }

  static bool is_intact(const MemberReport& one) {
    return one.copy_status.state == CopyState::kIntact;
  }
  static bool claims_currency(const MemberReport& one) {
    return one.copy_status.state <= CopyState::kCrashed;
  }

  /// Higher for a later state of the files.
  [[nodiscard]] auto rank(const MemberReport& one) const {
    const CopyStatus& shown = one.copy_status;
    const bool is_sound = shown.state != CopyState::kCorrupt;
    const uint64_t last_epoch = all_exact_ ? 0 : shown.in_sync_at;
    const CopyProgress progress = all_exact_ ? shown.progress : CopyProgress();
    return std::tuple(last_epoch, progress.changed, is_sound, progress.syncs, claims_currency(one),
                      view_.has(one.id), shown.in_sync_at);
  }

  /// Whether `other` knows of something that `one` would have if it really were in sync.
  [[nodiscard]] bool disproves(const MemberReport& other, const MemberReport& one) const {
    const CopyStatus& claim = one.copy_status;
    const CopyStatus& known = other.copy_status;
    const Acknowledged& acknowledged = known.progress.acknowledged;
    if (claim.progress.has_skipped(known.progress)) return true;
    const bool is_behind = is_intact(one) ? claim.progress.applied < acknowledged.committed
                                          : claim.progress.stable < acknowledged.synced;
    if (claim.is_exact && is_behind) return true;
    if (!claim.is_exact || !known.is_exact) return claim.epoch < known.in_sync_at;
    // A power cut may set progress back, so between two that are in sync, the rank decides.
    if (is_intact(one) || (view_.has(other.id) && claims_currency(other))) return false;
    return std::pair(claim.epoch, claim.progress.changed) <
           std::pair(known.in_sync_at, known.progress.changed);
  }

  [[nodiscard]] bool is_disproved(const MemberReport& one) const {
    return view_.has(one.id) && claims_currency(one) &&
           any([&](const MemberReport& other) { return &other != &one && disproves(other, one); });
  }
  [[nodiscard]] bool is_proven(const MemberReport& one) const {
    return claims_currency(one) && !is_disproved(one);
  }
  [[nodiscard]] bool is_eligible(const MemberReport& one) const {
    return view_.has(one.id) && is_proven(one);
  }

  [[nodiscard]] bool is_better_candidate(const MemberReport& other) const {
    if (!is_eligible(other)) return false;
    if (is_intact(other) != is_intact(self_)) return is_intact(other);
    // Any that is intact will do, and the best may be cut off from etcd.
    if (is_intact(self_)) return !pre_vote_.has_waited && rank(self_) < rank(other);
    // A winner's gap begins at its last sync. It would have to give way to a copy with a later one.
    const auto merit = [&](const MemberReport& one) {
      return std::pair(all_exact_ ? one.copy_status.progress.stable : Position(), rank(one));
    };
    return merit(self_) < merit(other);
  }

  [[nodiscard]] Decision decide_as_eligible() const {
    if (any([&](const MemberReport& other) { return is_better_candidate(other); })) return wait();
    if (everyone_answered_) return {Outcome::kStand};

    const bool is_seconded = count([&](const MemberReport& one) { return is_eligible(one); }) > 1;
    // Enough to include one of any set of copies that can have acknowledged a change.
    const size_t members = pre_vote_.members.size();
    const bool has_majority = count([&](const MemberReport& one) { return is_proven(one); }) >
                              members - minimum_of(members - pre_vote_.extra_members);
    // A member need not have heard of the last change to the view, if another can speak for it.
    uint64_t least_epoch = has_majority ? view_.term : view_.epoch;
    for (const MemberReport& one : all_)
      least_epoch = std::max(least_epoch, one.copy_status.in_sync_at);
    const bool is_current = self_.copy_status.epoch >= least_epoch;
    if (!is_current || !(in_sync_have_answered() || is_intact(self_) || has_majority)) {
      return wait(
          "this copy cannot show that it has everything; start the group's other bricks, or see "
          "`rdmafs volume promote`");
    }
    if (pre_vote_.has_waited || in_sync_have_answered() || (is_intact(self_) && is_seconded))
      return {Outcome::kStand};
    return wait(
        fmt::format("waiting {} s for the group's other bricks, and then going on without them",
                    kAbsenceWait / 1s));
  }

  [[nodiscard]] Decision decide_with_none_eligible() const {
    if (!everyone_answered_) {
      return wait(!in_sync_have_answered()
                      ? kOutOfDate
                      : "the copy that was in sync has been restored or copied, so another may be "
                        "newer; start the group's other bricks, or see `rdmafs volume promote`");
    }
    if (any([](const MemberReport& one) { return one.is_release_1; })) return wait(kNeedsChoice);
    if (any([&](const MemberReport& other) { return rank(self_) < rank(other); }))
      return wait(kOutOfDate);
    const auto is_sound = [](const MemberReport& one) {
      return one.copy_status.state != CopyState::kCorrupt;
    };
    const auto has_diverged = [&](const MemberReport& other) {
      return self_.copy_status.progress.has_skipped(other.copy_status.progress);
    };
    if (any(has_diverged) || (!is_sound(self_) && (pre_vote_.is_striped || any(is_sound))))
      return wait(kNeedsChoice);
    return {Outcome::kStandAsBest};
  }

  [[nodiscard]] bool in_sync_have_answered() const {
    return std::ranges::all_of(pre_vote_.members, [&](const Token& id) {
      return !view_.has(id) || std::ranges::count(all_, id, &MemberReport::id) != 0;
    });
  }

  const PreVote& pre_vote_;
  const GroupView& view_;
  const std::vector<MemberReport>& all_;
  const MemberReport& self_;
  const bool everyone_answered_;
  const bool all_exact_;
};

}  // namespace

// Members that never counted as copies can go as soon as any other is in sync.
bool can_spare_leaving(const Group& group, const GroupView& view) {
  const auto stays_in_sync = [&](const Member& member) {
    return !member.is_leaving && view.has(member.id);
  };
  const bool is_called_off = std::ranges::all_of(
      group.members, [](const Member& member) { return member.is_joining == member.is_leaving; });
  const size_t in_sync = std::ranges::count_if(group.members, stays_in_sync);
  return in_sync >= (is_called_off ? 1 : group.copies_to_be());
}

Decision decide_election(const PreVote& pre_vote) { return Rules(pre_vote).decide(); }

}  // namespace rdmafs::fs
