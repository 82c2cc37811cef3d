#include "tools/admin/reshape/copies.h"

#include "tools/admin/reshape/reshaping.h"
#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

using fs::Definition;

fs::Member& listed(Definition& definition, const Survey::Brick& brick) {
  return *std::ranges::find(definition.groups[brick.group].members, brick.member.id,
                            &fs::Member::id);
}

/// A brick that gets its first mirror cannot serve without a few more records on its disk.
Result<> check_can_be_copied(const Survey::Brick& brick) {
  constexpr uint64_t kLeastBytes = 1 << 20;
  constexpr uint64_t kLeastInodes = 16;
  if (!brick.report) return propagate(brick.report);
  const auto& space = brick.report->space;
  if (!space)
    return fail(EIO, "the disk of the brick at {} does not answer; check it", brick.name());
  if (space->free_bytes >= kLeastBytes &&
      (space->total_files == 0 || space->free_files >= kLeastInodes))
    return {};
  return fail(ENOSPC, "{} needs {} and {} inodes free to be copied; remove a few files",
              brick.name(), amount_text(kLeastBytes), kLeastInodes);
}

/// The bricks that leave may have the only good copy of what this one lacks.
Result<> check_may_stay(const Survey& survey, const Survey::Brick& brick) {
  if (!survey.is_healthy(brick)) {
    return fail(EBUSY, "{} is to stay, but is not in sync; wait for `rdmafs volume heal --wait`",
                brick.name());
  }
  const auto& scrub = brick.report->scrub;
  if (!scrub || scrub->damaged_count == 0) return {};
  return fail(EBUSY,
              "{} is to stay, but has {}; run `rdmafs volume scrub --wait`, and restore or remove "
              "what it cannot mend",
              brick.name(), counted(scrub->damaged_count, "damaged file"));
}

void add_joining(fs::Group& group, fs::Member member) {
  if (!group.is_mirrored()) group.founder = group.members.front().id;
  member.is_joining = true;
  group.members.push_back(std::move(member));
}

/// One `replace-brick`, as an edit of the definition.
struct Replacement {
  const Survey& survey;
  const Survey::Brick& old;
  const Candidate& heir;
  const IfDown if_down;
  Definition& definition;
  fs::Group& group = definition.groups[old.group];

  Result<> apply() {
    const fs::Member* known = group.find(heir.member.id);
    const bool has_begun = known != nullptr && known->is_joining && !known->is_leaving;
    if (old.member.id == heir.member.id) return swap();  // It has only moved.
    if (has_begun && listed(definition, old).is_leaving)
      return if_down == IfDown::kAcceptLoss && !old.report && group.keeps_own_view ? cut_short()
                                                                                   : Result<>();
    if (auto blank = check_blank(heir, false); !blank) return blank;
    if (can_copy_online()) return begin();
    if (if_down == IfDown::kFail) return fail(EHOSTDOWN, "{} cannot be copied now", old.name());
    if (group.is_mirrored() && !(group.keeps_own_view && group.founder == old.member.id)) {
      const auto allowed = check_has_other_copy(survey, old);
      return allowed ? swap() : allowed;
    }
    if (auto allowed = check_may_lose(); !allowed) return allowed;
    return group.is_mirrored() ? go_on_alone() : swap();
  }

  [[nodiscard]] bool can_copy_online() const {
    const auto is_running = [&](const Survey::Brick& brick) {
      return brick.group != old.group || brick.report;
    };
    return check_not_reshaping(definition) && survey.is_in_sync(old) &&
           std::ranges::all_of(survey.bricks, is_running);
  }

  Result<> begin() {
    if (!group.is_mirrored()) {
      if (auto able = check_can_be_copied(old); !able) return able;
      group.keeps_own_view = true;
    }
    record_first_address(survey, definition);
    listed(definition, old).is_leaving = true;
    add_joining(group, heir.member);
    return {};
  }

  Result<> swap() {
    fs::Member& member = listed(definition, old);
    member.id = heir.member.id;
    member.address = heir.member.address;
    return {};
  }

  [[nodiscard]] Result<> check_may_lose() const {
    if (old.report && definition.is_reshaping()) return check_not_reshaping(definition);
    if (old.group == 0 || old.report) {
      return fail(EBUSY,
                  "{} has no mirror to fill a blank brick from; {}stop it, copy its directory with "
                  "`rsync -aHAX --sparse`, start a brick on the copy, and run this again",
                  old.name(), definition.level >= 2 ? "start it, or " : "upgrade the volume, or ");
    }
    if (if_down == IfDown::kAcceptLoss) return {};
    return fail(EBUSY,
                "{} has no mirror, so its subvolumes and the files that have a part on it would be "
                "lost; add --force to accept that",
                old.name());
  }

  /// The old brick has died while it was being copied, and the group's view is lost with it.
  Result<> cut_short() {
    const auto& copy = heir.report.member_status.copy_status;
    if (copy && copy->in_sync_at != 0 && copy->state <= fs::CopyState::kCrashed)
      return go_on_alone();
    return fail(EBUSY,
                "{} has only part of the files; bring {} back, or replace it with a blank brick",
                heir.member.address.text(), old.name());
  }

  Result<> go_on_alone() {
    fs::Term last_term = 0;
    for (const Survey::Brick& brick : survey.bricks) {
      if (brick.report) last_term = std::max(last_term, brick.report->member_status.epoch);
    }
    group.members = {heir.member};
    group.members.front().is_joining = true;
    definition = definition.completed(last_term);
    return {};
  }
};

}  // namespace

Result<> add_copies(Admin& admin, const Survey& survey, const std::vector<Candidate>& bricks,
                    const VolumePlan& plan, Definition& definition) {
  if (auto idle = check_not_reshaping(definition); !idle) return idle;
  const std::vector<fs::GroupIndex> groups = definition.groups_in_use();
  const size_t each = plan.copies - definition.copies();
  if (bricks.size() != each * groups.size()) {
    return fail(EINVAL, "replica {} needs {}, {} for each of {}; {} were named", plan.copies,
                counted(each * groups.size(), "more brick"), each, counted(groups.size(), "group"),
                bricks.size());
  }
  if (auto open = check_has_no_password(plan.etcd); !open) return open;
  if (definition.is_replicated() && !plan.etcd.empty() && plan.etcd != definition.etcd)
    return fail(EINVAL,
                "the volume has another etcd; leave --etcd out, or see `rdmafs volume set`");
  const bool is_first_mirror = !definition.is_replicated();
  if (!plan.etcd.empty()) definition.etcd = plan.etcd;
  for (size_t n = 0; n < bricks.size(); ++n)
    add_joining(definition.groups[groups[n / each]], bricks[n].member);
  Result<> sound = definition.check();
  if (sound) sound = check_reach(definition);

  // From here on, a brick serves only once it has been elected.
  const fs::CheckEtcd::Request check{definition.etcd, true};
  for (size_t n = 0; sound && is_first_mirror && n < survey.bricks.size(); ++n) {
    sound = check_can_be_copied(survey.bricks[n]);
    if (sound) sound = without_value(admin.ask<fs::CheckEtcd>(survey.bricks[n].member, check));
  }
  for (size_t n = 0; sound && n < bricks.size(); ++n)
    sound = without_value(admin.ask<fs::CheckEtcd>(bricks[n].member, check));
  return sound;
}

Result<> remove_copies(Admin& admin, const fs::VolumeAddress& volume, size_t copies,
                       const std::vector<Address>& bricks) {
  const auto remove = [&](const Survey& survey, Definition& definition) -> Result<> {
    const auto leaving = find_leaving(admin, survey, bricks);
    if (!leaving) return propagate(leaving);
    for (const Survey::Brick* brick : *leaving) listed(definition, *brick).is_leaving = true;
    for (const fs::GroupIndex group : definition.groups_in_use()) {
      if (definition.groups[group].copies_to_be() == copies) continue;
      return fail(EINVAL, "group {} would have {}, not {}; `rdmafs volume info` lists each group's",
                  group, counted(definition.groups[group].copies_to_be(), "brick"), copies);
    }
    if (definition == survey.definition) return {};
    for (const Survey::Brick& brick : survey.bricks) {
      if (listed(definition, brick).is_leaving) continue;
      if (auto sound = check_may_stay(survey, brick); !sound) return sound;
    }
    return check_not_reshaping(survey.definition);
  };
  return without_value(admin.redefine(volume, remove));
}

Result<Replaced> replace_brick(Admin& admin, const fs::VolumeAddress& volume, const Address& old,
                               const Address& fresh, IfDown if_down) {
  const auto met = meet(admin, {fresh});
  if (!met) return propagate(met);
  const Candidate& heir = met->front();
  const auto original = old == fresh ? fail(EEXIST) : admin.describe(old);
  if (original && original->greeting.brick == heir.member.id && original->run != heir.report.run) {
    return fail(EBUSY,
                "{} is a copy of {}, which still runs; stop both, copy the directory again, and "
                "start only the copy",
                fresh.text(), old.text());
  }
  const auto is_ours = [&](const Definition& definition) {
    return original && original->greeting.definition &&
           original->greeting.definition->id == definition.id;
  };
  bool is_listed = false;
  const auto replace = [&](const Survey& survey, Definition& definition) -> Result<> {
    const fs::Member* known = definition.find(heir.member.id);
    const auto found = survey.find(old);
    // A brick that began alone has no address on record, so there is none to correct.
    if (known != nullptr && (known->address.host.empty() || (!found && known->address == fresh))) {
      if (!original || is_ours(definition)) return {};
      return fail(EINVAL,
                  "{} is a brick of the volume, and {} is not; unless it has been replaced "
                  "already, name the old one first",
                  fresh.text(), old.text());
    }
    if (!found) return propagate(found);
    is_listed = true;
    Result<> done = check_level(heir, definition.level);
    if (done) done = Replacement{survey, **found, heir, if_down, definition}.apply();
    return done ? check_reach(definition) : done;
  };
  const auto survey = admin.redefine(volume, replace);
  if (!survey) return propagate(survey);
  const fs::Member* member = survey->definition.find(heir.member.id);
  if (member != nullptr && member->is_joining) return Replaced::kBeingCopied;
  if (!is_ours(survey->definition)) return is_listed ? Replaced::kDone : Replaced::kNothingToDo;
  // An earlier run may have stopped before it told the old brick, which would go on as primary.
  const auto told = admin.offer({original->greeting.brick, old}, survey->definition);
  return told ? Result<Replaced>(Replaced::kDone) : propagate(told);
}

Result<> check_has_other_copy(const Survey& survey, const Survey::Brick& brick) {
  const auto is_other_copy = [&](const Survey::Brick& other) {
    return other.group == brick.group && &other != &brick && other.report &&
           survey.is_in_sync(other);
  };
  if (std::ranges::any_of(survey.bricks, is_other_copy)) return {};
  return fail(EBUSY,
              "no other copy of {} is in sync and running; wait for one to heal, or see `rdmafs "
              "volume promote`",
              brick.name());
}

}  // namespace rdmafs::tools
