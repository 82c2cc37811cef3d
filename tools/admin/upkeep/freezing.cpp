#include "tools/admin/upkeep/freezing.h"

#include <set>

#include "tools/admin/group_session.h"
#include "tools/admin/keys/issued_keys.h"

namespace rdmafs::tools {
namespace {

using fs::SetFreeze;
using State = SetFreeze::State;
using Step = SetFreeze::Step;

/// What each brick answers, in the survey's order. All are asked at once.
std::vector<Result<State>> take_step(Admin& admin, const Survey& survey, SetFreeze::Request step,
                                     Duration limit = Admin::kErrandLimit) {
  std::vector<Task<Result<SetFreeze::Reply>>> calls;
  for (const Survey::Brick& brick : survey.bricks) {
    if (brick.report) calls.push_back(admin.start<SetFreeze>(brick.member, step, limit));
  }
  const auto replies = admin.console().run(all_of(admin.loop(), std::move(calls)));
  std::vector<Result<State>> states;
  auto next = replies.begin();
  for (const Survey::Brick& brick : survey.bricks) {
    const auto reply = brick.report ? *next++ : propagate(brick.report);
    states.push_back(reply ? Result<State>(reply->before) : propagate(reply));
  }
  return states;
}

Result<> check_may_freeze(const Survey& survey) {
  if (auto able = check_has_level_2(survey.definition, "freezing"); !able) return able;
  for (const Survey::Brick& brick : survey.bricks) {
    if (survey.primary(brick.group) == nullptr)
      return fail(EHOSTDOWN, "group {} does not serve: {}", brick.group,
                  survey.trouble(brick.group));
    if (survey.primary(brick.group) == &brick && brick.report->frozen_seconds) {
      return fail(EBUSY, "it is frozen already, for {} s more; thaw it first",
                  *brick.report->frozen_seconds);
    }
  }
  if (!survey.definition.is_reshaping()) return {};
  return fail(EBUSY, "its shape is being changed; wait for that, or call it off");
}

// A change may be on its way to a backup until its primary has answered a Sync.
Result<> hold_and_seal(Admin& admin, const fs::VolumeAddress& volume, const Survey& survey,
                       Duration limit) {
  const auto held = take_step(admin, survey, {Step::kHold, static_cast<uint32_t>(limit / 1ms)});
  for (size_t n = 0; n < held.size(); ++n) {
    if (survey.bricks[n].report && !held[n]) return propagate(held[n]);
  }
  GroupSession session(admin, volume);
  if (auto opened = session.open(); !opened) return opened;
  for (const fs::GroupIndex group : survey.definition.groups_in_use()) {
    if (auto synced = session.call<fs::Sync>(group, {fs::FileId::kRoot}); !synced)
      return propagate(synced);
  }
  const auto sealed = take_step(admin, survey, {Step::kSeal}, limit);
  for (size_t n = 0; n < sealed.size(); ++n) {
    if (!survey.bricks[n].report || sealed[n] == State::kHeld) continue;
    if (!sealed[n]) return propagate(sealed[n]);
    return fail(ETIMEDOUT, "the freeze ended on {} before it was complete; try a longer --for",
                survey.bricks[n].name());
  }
  return {};
}

}  // namespace

Result<> freeze_volume(Admin& admin, const fs::VolumeAddress& volume, Duration limit) {
  const auto survey = admin.survey(volume);
  if (auto able = survey ? check_may_freeze(*survey) : propagate(survey); !able) return able;
  if (auto frozen = hold_and_seal(admin, volume, *survey, limit); !frozen) {
    take_step(admin, *survey, {Step::kThaw});
    return frozen;
  }
  for (const Survey::Brick& brick : survey->bricks) {
    if (!survey->is_healthy(brick))
      admin.console().print(brick.name() + " is not in sync; leave its disk out of the backup.");
  }
  return {};
}

// A backup that stayed frozen and has been given no change vouches for a primary that has gone.
Result<> thaw_volume(Admin& admin, const fs::VolumeAddress& volume) {
  const auto survey = admin.survey(volume);
  if (!survey) return propagate(survey);
  if (auto able = check_has_level_2(survey->definition, "freezing"); !able) return able;
  const auto states = take_step(admin, *survey, {Step::kLook});
  const auto thawed = take_step(admin, *survey, {Step::kThaw});
  for (size_t n = 0; n < thawed.size(); ++n) {
    const std::string brick = survey->bricks[n].name();
    if (!thawed[n])
      admin.console().print(brick + " does not answer, and may stay frozen until the time is up.");
  }
  const auto is_thawed = [](const Result<State>& state) { return state == State::kThawed; };
  if (std::ranges::all_of(states, is_thawed)) return fail(EINVAL, "the volume was not frozen");

  std::set<fs::GroupIndex> vouched;
  for (size_t n = 0; n < states.size(); ++n) {
    const Survey::Brick& brick = survey->bricks[n];
    if (states[n] == State::kSealed && survey->is_in_sync(brick)) vouched.insert(brick.group);
    if (states[n] == State::kLapsed || states[n] == State::kHeld) {
      return fail(ETIMEDOUT,
                  "the freeze had lapsed on {}, so the snapshots may not fit together; take them "
                  "again, with a longer --for",
                  brick.name());
    }
  }
  for (const fs::GroupIndex group : survey->definition.groups_in_use()) {
    if (vouched.contains(group)) continue;
    return fail(EHOSTDOWN,
                "the freeze may have lapsed in group {}, whose bricks are away or were rebooted; "
                "take the snapshots again",
                group);
  }
  return {};
}

}  // namespace rdmafs::tools
