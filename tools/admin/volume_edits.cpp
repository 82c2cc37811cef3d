#include "tools/admin/volume_edits.h"
#include "tools/admin/client_list.h"
#include "tools/admin/keys/issued_keys.h"

#include <algorithm>

namespace rdmafs::tools {
namespace {

using fs::Definition;

/// Time for new groups to elect their primaries and fill their empty backups.
constexpr Duration kStartLimit = 12s;

struct Candidate {
  fs::Member member;
  fs::Describe::Report report;
};

Result<std::vector<Candidate>> meet(Admin& admin, const std::vector<Address>& addresses) {
  std::vector<Candidate> candidates;
  for (const Address& address : addresses) {
    auto report = admin.describe(address);
    if (!report) return propagate(report);
    candidates.push_back({{report->greeting.brick, address}, std::move(*report)});
  }
  return candidates;
}

Result<> check_blank(const Candidate& brick, bool may_hold_files) {
  const std::string name = brick.member.address.text();
  if (const auto& volume = brick.report.greeting.definition) {
    return fail(EEXIST,
                "the brick at {} belongs to the volume '{}'; use one that was started on an empty "
                "directory, without --volume",
                name, volume->name);
  }
  if (!brick.report.space)
    return fail(EIO, "the disk of the brick at {} does not answer; check it", name);
  if (!brick.report.holds_files || may_hold_files) return {};
  return fail(ENOTEMPTY,
              "the brick at {} holds files, which only a volume's first brick may; empty {}", name,
              brick.report.directory);
}

/// A brick that is too old would take the definition, and drop what it does not know.
Result<> check_level(const Candidate& brick, fs::Level level) {
  const fs::Greeting& greeting = brick.report.greeting;
  if (greeting.newest_level >= level) return {};
  return fail(EPROTONOSUPPORT,
              "the brick at {} runs rdmafs {}, which does not know level {}; upgrade it",
              brick.member.address.text(), greeting.version, level);
}

/// Every client receives the definition.
Result<> check_has_no_password(const std::vector<std::string>& urls) {
  if (std::ranges::all_of(urls, [](const auto& url) { return fs::without_password(url) == url; }))
    return {};
  return fail(EINVAL,
              "a URL of etcd must hold no user or password; put USER:PASSWORD in a file on each "
              "brick, and name that with -o etcd.credentials-file");
}

/// Through a brick, which has the way to etcd and the certificates. One of release 1 cannot tell.
Result<> check_etcd(Admin& admin, const std::vector<Candidate>& bricks,
                    const std::vector<std::string>& urls) {
  const auto asked = std::ranges::find_if(
      bricks, [](const Candidate& brick) { return brick.report.greeting.newest_level > 1; });
  if (urls.size() < 2 || asked == bricks.end()) return {};
  if (auto sound = fs::check_etcd_urls(urls); !sound) return sound;
  return without_value(admin.ask<fs::CheckEtcd>(asked->member, {urls}));
}

/// Bricks and clients on other hosts would look for such a brick on their own.
Result<> check_reach(const Definition& definition) {
  const auto is_loopback = [](const fs::Member& member) {
    const std::string& host = member.address.host;
    return host == "localhost" || host == "::1" || host.starts_with("127.");
  };
  const std::vector<fs::Member> members = definition.bricks();
  const auto local = std::ranges::find_if(members, is_loopback);
  if (local == members.end() || std::ranges::all_of(members, is_loopback)) return {};
  return fail(EINVAL, "other hosts cannot reach a brick at {}; name it as they would",
              local->address.text());
}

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
  for (size_t group = first_group; group < survey->definition.groups.size(); ++group) {
    if (survey->primary(group) != nullptr) continue;
    return fail(EHOSTDOWN, "group {} is defined but does not serve yet: {}", group,
                survey->trouble(group));
  }
  if (!is_ready(*survey))
    admin.console().print(
        "Copies are still being filled; `rdmafs volume heal` shows how far they are.");
  return {};
}

Result<> check_replaceable(const Survey& survey, const Survey::Brick& old, bool force) {
  if (survey.definition.is_replicated()) {
    const auto is_other_copy = [&](const Survey::Brick& brick) {
      return brick.group == old.group && &brick != &old && brick.report && survey.is_in_sync(brick);
    };
    if (std::ranges::any_of(survey.bricks, is_other_copy)) return {};
    return fail(EBUSY,
                "no other copy of {} is in sync and running; wait for one to heal, or see `rdmafs "
                "volume promote`",
                old.name());
  }
  if (old.group == 0 || old.report) {
    return fail(EBUSY,
                "{} has no mirror to fill a blank brick from; stop it, copy its directory with "
                "`rsync -aHAX --sparse`, start a brick on the copy, and run this again",
                old.name());
  }
  if (force) return {};
  return fail(EBUSY,
              "{} has no mirror, so its subvolumes and the files that have a part on it would be "
              "lost; add --force to accept that",
              old.name());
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
    if (plan.copies != 0 && plan.copies != definition.copies()) {
      return fail(
          EINVAL,
          "the volume has replica {}, and that cannot change; copy its files to a new volume",
          definition.copies());
    }
    const auto is_added = [&](const Candidate& brick) {
      return definition.find(brick.member.id) != nullptr;
    };
    if (std::ranges::all_of(*bricks, is_added)) return {};
    for (const Candidate& brick : *bricks) {
      if (auto blank = check_blank(brick, false); !blank) return blank;
      if (auto able = check_level(brick, definition.level); !able) return able;
    }
    // A brick that began alone has never been told how others reach it.
    fs::Member& first = definition.groups.front().members.front();
    if (first.address.host.empty()) first.address = survey.bricks.front().member.address;
    return append_groups(definition, *bricks, definition.copies());
  };
  const auto survey = admin.redefine(volume, add);
  if (!survey) return propagate(survey);
  return await_groups(admin, volume,
                      survey->definition.group_of(bricks->front().member.id).value_or(0));
}

Result<> replace_brick(Admin& admin, const fs::VolumeAddress& volume, const Address& old,
                       const Address& fresh, bool force) {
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
  const auto replace = [&](const Survey& survey, Definition& definition) -> Result<> {
    const fs::Member* listed = definition.find(heir.member.id);
    // A brick that began alone has no address on record, so there is none to correct.
    if (listed != nullptr && listed->address.host.empty()) return {};
    const auto found = survey.find(old);
    if (!found)
      return listed != nullptr && listed->address == fresh ? Result<>() : propagate(found);
    if (auto able = check_level(heir, definition.level); !able) return able;
    const Survey::Brick& brick = **found;
    if (brick.member.id != heir.member.id) {  // Otherwise it has only moved.
      Result<> allowed = check_blank(heir, false);
      if (allowed) allowed = check_replaceable(survey, brick, force);
      if (!allowed) return allowed;
    }
    auto& members = definition.groups[brick.group].members;
    *std::ranges::find(members, brick.member.id, &fs::Member::id) = heir.member;
    return check_reach(definition);
  };
  const auto survey = admin.redefine(volume, replace);
  if (!survey || !original) return without_value(survey);
  // An earlier run may have stopped before it told the old brick, which would go on as primary.
  const auto& known = original->greeting.definition;
  if (!known || known->id != survey->definition.id) return {};
  return admin.offer({original->greeting.brick, old}, survey->definition);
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
  if (!survey.definition.is_replicated())
    return fail(EINVAL, "{} has no mirror to be rebuilt from", brick.name());
  if (auto allowed = check_replaceable(survey, brick, false); !allowed) return allowed;
  return without_value(admin.ask<fs::Distrust>(brick.member, {}));
}

}  // namespace rdmafs::tools
