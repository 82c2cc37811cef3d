#include "tools/admin/volume_edits.h"
#include "tools/admin/client_list.h"
#include "tools/admin/keys/issued_keys.h"
#include "tools/admin/new_bricks.h"
#include "tools/admin/reshape/copies.h"
#include "tools/admin/reshape/reshaping.h"

#include <algorithm>

namespace rdmafs::tools {
namespace {

using fs::Definition;

/// Time for new groups to elect their primaries and fill their empty backups.
constexpr Duration kStartLimit = 12s;

Result<> append_groups(Definition& definition, const std::vector<Candidate>& bricks,
                       size_t copies) {
  if (bricks.size() % copies != 0) {
    return fail(EINVAL, "with replica {0}, bricks come in groups of {0}; {1} were named", copies,
                bricks.size());
  }
  for (size_t n = 0; n < bricks.size(); ++n) {
    if (n % copies == 0) definition.groups.push_back({.founder = bricks[n].member.id});
    definition.groups.back().members.push_back(bricks[n].member);
  }
  return check_reach(definition);
}

/// Copying a first brick's files to its mirrors may take longer, and goes on by itself.
Result<> await_groups(Admin& admin, const fs::VolumeAddress& volume, size_t first_group) {
  const auto is_ready = [&](const Survey& survey) {
    return std::ranges::all_of(survey.bricks, [&](const Survey::Brick& brick) {
      return brick.group < first_group || survey.is_healthy(brick);
    });
  };
  const auto survey = admin.await(volume, kStartLimit, is_ready);
  if (!survey) return propagate(survey);
  for (const fs::GroupIndex group : survey->definition.groups_in_use()) {
    if (group < first_group || survey->primary(group) != nullptr) continue;
    return fail(EHOSTDOWN, "group {} is defined but does not serve yet: {}", group,
                survey->trouble(group));
  }
  if (!is_ready(*survey))
    admin.console().print(
        "Copies are still being filled; `rdmafs volume heal` shows how far they are.");
  return {};
}

bool is_encrypted(const Definition& definition) {
  return fs::resolve_options(definition.settings, {}).encryption;
}

}  // namespace

Result<> create_volume(Admin& admin, const VolumePlan& plan) {
  if (auto open = check_has_no_password(plan.etcd); !open) return open;
  const auto bricks = meet(admin, plan.bricks);
  if (!bricks) return propagate(bricks);
  Definition definition{admin.loop().token(), plan.name, 1, {}, plan.settings, plan.etcd,
                        fs::kNewestLevel};
  for (const Candidate& brick : *bricks)
    definition.level = std::min(definition.level, brick.report.greeting.newest_level);
  Result<> sound = append_groups(definition, *bricks, std::max<size_t>(plan.copies, 1));
  if (sound) sound = definition.check();
  if (sound) sound = check_etcd(admin, *bricks, plan.etcd);
  if (!sound) return sound;

  for (const Candidate& brick : *bricks) {
    const auto& begun = brick.report.greeting.definition;
    if (begun && begun->name == plan.name && begun->groups == definition.groups)
      definition = *begun;
  }
  for (const Candidate& brick : *bricks) {
    const auto& begun = brick.report.greeting.definition;
    if (begun && begun->id == definition.id) continue;
    if (auto blank = check_blank(brick, &brick == &bricks->front()); !blank) return blank;
    if (auto able = check_level(brick, definition.level); !able) return able;
  }
  // Group 0 comes last: the volume cannot be mounted before all of its bricks know of it.
  for (size_t n = bricks->size(); n-- > 0;) {
    if (auto taken = admin.offer((*bricks)[n].member, definition); !taken) return taken;
  }
  const fs::VolumeAddress volume{plan.bricks.front(), plan.name};
  if (definition.etcd != plan.etcd) {
    if (auto corrected = set_etcd(admin, volume, plan.etcd); !corrected) return corrected;
  }
  if (auto serving = await_groups(admin, volume, 0); !serving) return serving;
  for (const fs::Setting& setting : plan.settings) {
    if (std::ranges::count(definition.settings, setting) != 0) continue;
    if (auto set = set_option(admin, volume, setting.name, setting.value); !set) return set;
  }
  return {};
}

Result<> add_bricks(Admin& admin, const fs::VolumeAddress& volume, const VolumePlan& plan) {
  const auto bricks = meet(admin, plan.bricks);
  if (!bricks) return propagate(bricks);
  const auto add = [&](const Survey& survey, Definition& definition) -> Result<> {
    const auto is_added = [&](const Candidate& brick) {
      return definition.find(brick.member.id) != nullptr;
    };
    const size_t copies = definition.groups.front().copies_to_be();
    if ((plan.copies == 0 || plan.copies == copies) && std::ranges::all_of(*bricks, is_added))
      return {};
    if (plan.copies != 0 && plan.copies < copies) {
      return fail(EINVAL,
                  "the volume has replica {}; for fewer copies, see `rdmafs volume remove-brick`",
                  copies);
    }
    // A drain may be waiting for the room. A rebalance would end without having used it.
    if (definition.is_changing_members() || (definition.move_id != 0 && !definition.is_draining()))
      return check_not_reshaping(definition);
    for (const Candidate& brick : *bricks) {
      if (auto fit = check_may_join(brick, definition); !fit) return fit;
    }
    record_first_address(survey, definition);
    if (plan.copies > copies) return add_copies(admin, survey, *bricks, plan, definition);
    if (!plan.etcd.empty() && plan.etcd != definition.etcd)
      return fail(EINVAL, "--etcd goes with more copies; to change it, see `rdmafs volume set`");
    return append_groups(definition, *bricks, copies);
  };
  const auto survey = admin.redefine(volume, add);
  if (!survey) return propagate(survey);
  if (survey->definition.is_changing_members())
    return without_value(await_reshaping(admin, volume, kStartLimit));
  return await_groups(admin, volume,
                      survey->definition.group_of(bricks->front().member.id).value_or(0));
}

Result<> set_option(Admin& admin, const fs::VolumeAddress& volume, const std::string& name,
                    const std::optional<std::string>& value, bool force) {
  return without_value(
      admin.redefine(volume, [&](const Survey& /*survey*/, Definition& definition) {
        const bool was_encrypted = is_encrypted(definition);
        std::erase_if(definition.settings,
                      [&](const fs::Setting& setting) { return setting.name == name; });
        if (value) definition.settings.push_back({name, *value});
        std::ranges::sort(definition.settings, {}, &fs::Setting::name);
        if (value && (name == "trash-time" || name.starts_with("scrub-")))
          return check_has_level_2(definition, name);
        if (was_encrypted || !is_encrypted(definition)) return Result<>();
        const auto able = check_has_level_2(definition, "encryption");
        return able && !force ? check_no_release_1(admin, volume, "encryption") : able;
      }));
}

Result<> set_etcd(Admin& admin, const fs::VolumeAddress& volume,
                  const std::vector<std::string>& urls) {
  if (auto open = check_has_no_password(urls); !open) return open;
  const auto set = [&](const Survey& survey, Definition& definition) {
    definition.etcd = urls;
    std::vector<Candidate> running;
    for (const Survey::Brick& brick : survey.bricks) {
      if (brick.report) running.push_back({brick.member, *brick.report});
    }
    return check_etcd(admin, running, urls);
  };
  return without_value(admin.redefine(volume, set));
}

Result<bool> upgrade_volume(Admin& admin, const fs::VolumeAddress& volume) {
  bool is_raised = false;
  const auto raise = [&](const Survey& survey, Definition& definition) -> Result<> {
    if (definition.level == fs::kNewestLevel) return {};
    for (const Survey::Brick& brick : survey.bricks) {
      if (!brick.report)
        return fail(EHOSTDOWN, "{} is down, so its version is unknown; start it or replace it",
                    brick.name());
      if (auto able = check_level({brick.member, *brick.report}, fs::kNewestLevel); !able)
        return able;
    }
    definition.level = fs::kNewestLevel;
    is_raised = true;
    return {};
  };
  const auto survey = admin.redefine(volume, raise);
  if (!survey) return propagate(survey);
  return is_raised;
}

Result<> promote_brick(Admin& admin, const fs::VolumeAddress& volume, const Address& address,
                       bool force) {
  const auto survey = admin.survey(volume);
  const auto found = survey ? survey->find(address) : propagate(survey);
  if (!found) return propagate(found);
  const Survey::Brick& brick = **found;
  if (const Survey::Brick* primary = survey->primary(brick.group)) {
    if (primary == &brick) return {};
    return fail(EBUSY, "its group is served by {}, which will heal it; nothing needs promoting",
                primary->name());
  }
  if (!force) {
    return fail(EPERM,
                "whatever {} has missed would be lost, and erased from the other copies; stop any "
                "that cannot be reached from here, then add --force",
                brick.name());
  }
  fs::Promote::Request request;
  for (const Survey::Brick& other : survey->bricks) {
    if (other.group == brick.group && other.report)
      request.epoch = std::max(request.epoch, other.report->member_status.epoch);
  }
  if (auto promoted = admin.ask<fs::Promote>(brick.member, request); !promoted)
    return propagate(promoted);
  const auto serves = [&](const Survey& now) { return now.primary(brick.group) != nullptr; };
  const auto after = admin.await(volume, kStartLimit, serves);
  if (!after || serves(*after)) return without_value(after);
  return fail(EHOSTDOWN, "it is promoted but does not serve yet: {}", after->trouble(brick.group));
}

Result<> rebuild_brick(Admin& admin, const Survey& survey, const Survey::Brick& brick) {
  if (!survey.definition.groups[brick.group].is_mirrored())
    return fail(EINVAL, "{} has no mirror to be rebuilt from", brick.name());
  if (auto allowed = check_has_other_copy(survey, brick); !allowed) return allowed;
  return without_value(admin.ask<fs::Distrust>(brick.member, {}));
}

}  // namespace rdmafs::tools
