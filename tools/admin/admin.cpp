#include "tools/admin/admin.h"

#include <algorithm>

namespace rdmafs::tools {
namespace {

using fs::Describe;
using fs::Role;

constexpr Duration kAnswerLimit = 3s;
/// Time for a failover.
constexpr Duration kPrimaryLimit = 8s;
constexpr Duration kRestartLimit = 30s;

Failure no_answer(const fs::Member& brick) {
  return fail(ETIMEDOUT, "the brick at {} does not answer; check its host, its disk and its log",
              brick.address.text());
}

Result<Describe::Report> parse_report(const Result<Describe::Reply>& reply) {
  if (!reply) return propagate(reply);
  auto report = decode<Describe::Report>(reply->payload.view());
  if (report && report->greeting.definition && !report->greeting.definition->check())
    return malformed();
  return report;
}

/// A primary that stays out of reach is succeeded by a mirror, which is then the one to ask.
Task<> abandon_if_down(Loop& loop, fs::BrickConnection& primary) {
  for (bool was_down = false; !was_down || primary.is_up();) {
    was_down = !primary.is_up();
    co_await sleep_for(loop, kAnswerLimit / 2);
  }
  primary.abandon();
}

/// Snapshots of a frozen volume's disks must show one shape, and nothing could be copied anyway.
Result<> check_keeps_frozen_shape(const Survey& seen, const fs::Definition& wanted) {
  const bool begins_change = (wanted.is_reshaping() && !seen.definition.is_reshaping()) ||
                             wanted.groups.size() != seen.definition.groups.size();
  const auto is_frozen = [](const Survey::Brick& brick) {
    return brick.report && brick.report->frozen_seconds;
  };
  if (!begins_change || std::ranges::none_of(seen.bricks, is_frozen)) return {};
  return fail(EBUSY, "the volume is frozen; wait for its backup, or run `rdmafs volume thaw`");
}

/// Those of etcd, or of bricks that have moved.
bool only_corrects_addresses(const fs::Definition& present, fs::Definition wanted) {
  wanted.etcd = present.etcd;
  for (fs::Group& group : wanted.groups) {
    for (fs::Member& member : group.members) {
      if (const fs::Member* known = present.find(member.id)) member.address = known->address;
    }
  }
  return wanted == present;
}

/// Whether group 0's only brick has died while it was being replaced, and the new one is to go on.
bool ends_own_view(const fs::Definition& present, const fs::Definition& wanted) {
  return present.groups.front().keeps_own_view && !wanted.groups.front().keeps_own_view;
}

}  // namespace

// ---- Survey

const Survey::Brick* Survey::primary(fs::GroupIndex group) const {
  const Brick* latest = nullptr;
  for (const Brick& brick : bricks) {
    if (brick.group != group || !brick.report || !brick.report->greeting.news.serving) continue;
    if (latest == nullptr ||
        latest->report->greeting.news.serving < brick.report->greeting.news.serving) {
      latest = &brick;
    }
  }
  return latest;
}

bool Survey::is_in_sync(const Brick& brick) const {
  if (!definition.groups[brick.group].is_mirrored()) return brick.report.code() != ENODEV;
  // etcd lists a copy that was restored until a primary has met it.
  if (brick.report) {
    const auto& shown = brick.report->member_status.copy_status;
    if (shown && shown->state >= fs::CopyState::kUnverified) return false;
  }
  const fs::MemberStatus* best = nullptr;
  for (const Brick& other : bricks) {
    if (other.group != brick.group || !other.report || other.report->member_status.in_sync.empty())
      continue;
    if (best == nullptr || best->epoch < other.report->member_status.epoch)
      best = &other.report->member_status;
  }
  return best != nullptr && std::ranges::count(best->in_sync, brick.member.id) != 0;
}

bool Survey::is_healthy(const Brick& brick) const {
  if (!brick.report || primary(brick.group) == nullptr || !is_in_sync(brick)) return false;
  const fs::MemberStatus& member_status = brick.report->member_status;
  return member_status.intact &&
         (member_status.role == Role::kBackup || &brick == primary(brick.group));
}

bool Survey::is_healthy() const {
  return !definition.is_changing_members() &&
         std::ranges::all_of(bricks, [&](const Brick& brick) { return is_healthy(brick); });
}

bool Survey::has_release_1(fs::GroupIndex group) const {
  return std::ranges::any_of(bricks, [&](const Brick& brick) {
    return brick.group == group && brick.report && brick.report->greeting.newest_level == 1;
  });
}

std::string Survey::trouble(fs::GroupIndex group) const {
  std::string why = "its bricks are still choosing a primary; try again";
  for (const Brick& brick : bricks) {
    if (brick.group != group) continue;
    if (!brick.report) why = brick.report.error().text();
    if (brick.report && !brick.report->member_status.trouble.empty()) {
      return fmt::format("{} says: {}", brick.name(), brick.report->member_status.trouble);
    }
  }
  return why;
}

std::vector<std::string> Survey::uninformed() const {
  std::vector<std::string> names;
  for (const Brick& brick : bricks) {
    if (!brick.report || brick.report->greeting.news.definition_version < definition.version)
      names.push_back(brick.name());
  }
  return names;
}

Result<const Survey::Brick*> Survey::find(const Address& address) const {
  for (const Brick& brick : bricks) {
    if (brick.member.address == address || definition.find(brick.member.id)->address == address)
      return &brick;
  }
  return fail(ENOENT, "the volume has no brick at {}; `rdmafs volume info` lists them",
              address.text());
}

// ---- Admin

Result<std::unique_ptr<Admin>> Admin::open(const std::vector<fs::Setting>& settings) {
  const fs::Options options = fs::resolve_options({}, settings);
  auto key = Key::load(options.key_file);
  if (!key) return propagate(key);
  auto console = open_terminal();
  auto admin = std::make_unique<Admin>(*console, *key, options);
  admin->own_console_ = std::move(console);
  return admin;
}

Admin::Admin(Console& console, const Key& key, fs::Options options)
    : console_(console),
      loop_(console.loop()),
      network_{.tcp = console.tcp(), .keys = key, .requires_encryption = options.encryption},
      options_(std::move(options)) {}

Task<Result<Packed>> Admin::call_once(fs::Member brick, PackedRequest request, fs::Term term,
                                      Duration limit) {
  fs::BrickConnection connection(loop_, network_, brick, {loop_.token()});
  const auto opened = co_await connection.open();
  if (!opened) co_return propagate(opened);
  connection.start([](const fs::Greeting& /*greeting*/) { return LinkPolicy(); });
  if (term != 0) request.body += encode(fs::RequestTag{term});
  auto calling = connection.call(std::move(request));
  Scope watching(loop_);
  if (term != 0) watching.spawn(abandon_if_down(loop_, connection));
  const auto outcome = co_await within(loop_, limit, std::move(calling));
  watching.cancel();
  co_await connection.close();
  if (!outcome) co_return no_answer(brick);
  if (has_lost_session(*outcome))
    co_return fail(fs::kNotServing, fmt::format("the brick at {} restarted or went down; try again",
                                                brick.address.text()));
  co_return *outcome ? *outcome
                     : propagate(*outcome, "the brick at " + brick.address.text() + " refuses");
}

// A brick whose disk has stalled still says all but what is on it.
Task<Result<Describe::Report>> Admin::ask_to_describe(fs::Member brick) {
  fs::BrickConnection connection(loop_, network_, brick, {loop_.token()});
  auto opening = connection.open();
  const auto opened = co_await within(loop_, kAnswerLimit, std::move(opening));
  if (!opened) co_return no_answer(brick);
  if (!*opened) co_return propagate(*opened);
  connection.start([](const fs::Greeting& /*greeting*/) { return LinkPolicy(); });
  Result<Describe::Report> report = no_answer(brick);
  for (bool with_disk = true; !report; with_disk = false) {
    auto asking = connection.call<Describe>({with_disk});
    const auto reply = co_await within(loop_, kAnswerLimit, std::move(asking));
    if (reply) report = parse_report(*reply);
    if (!with_disk) break;
  }
  co_await connection.close();
  co_return report;
}

Result<Describe::Report> Admin::describe(const Address& address) {
  return console_.run(ask_to_describe({.address = address}));
}

Result<Survey::Brick> Admin::find_entry(const fs::VolumeAddress& volume) {
  std::optional<Failure> first;
  for (const Address& address : volume.servers(options_)) {
    auto report = describe(address);
    if (report && !report->greeting.definition) {
      report =
          fail(ENOENT,
               "the brick at {} is blank; name one of the volume's, or see `rdmafs volume create`",
               address.text());
    } else if (report && report->greeting.definition->name != volume.name) {
      report = fail(ENOENT, "the brick at {} has no volume '{}'; it serves '{}'", address.text(),
                    volume.name, report->greeting.definition->name);
    }
    if (report) return Survey::Brick{{report->greeting.brick, address}, 0, report};
    if (!first) first = propagate(report);
  }
  return *first;
}

Result<Survey> Admin::survey(const fs::VolumeAddress& volume) {
  const auto entry = find_entry(volume);
  if (!entry) return propagate(entry);
  for (fs::Definition latest = *entry->report->greeting.definition;;) {
    Survey survey{latest};
    std::vector<Task<Result<Describe::Report>>> interviews;
    for (const fs::Member& listed : latest.bricks()) {
      fs::Member member = listed;
      if (member.id == entry->member.id) member.address = entry->member.address;
      survey.bricks.push_back({member, *latest.group_of(member.id)});
      interviews.push_back(ask_to_describe(member));
    }
    auto reports = console_.run(all_of(loop_, std::move(interviews)));
    for (size_t n = 0; n < reports.size(); ++n) {
      const auto& report = survey.bricks[n].report = std::move(reports[n]);
      if (!report || !report->greeting.definition) continue;
      const fs::Definition& its = *report->greeting.definition;
      if (its.id == latest.id && its.version > latest.version) latest = its;
    }
    if (latest.version == survey.definition.version) return survey;
  }
}

Result<Survey> Admin::await(const fs::VolumeAddress& volume, Duration limit,
                            const std::function<bool(const Survey&)>& done) {
  for (const TimePoint begun = loop_.now();;) {
    auto seen = survey(volume);
    const Duration waited = loop_.now() - begun;
    if (!seen || done(*seen) || waited >= limit) return seen;
    console_.run_to_end(sleep_for(loop_, std::clamp<Duration>(waited / 8, 50ms, 1s)));
  }
}

Result<> Admin::offer(const fs::Member& brick, const fs::Definition& definition) {
  return without_value(ask<fs::Adopt>(brick, {{}, Buffer::copy_of(encode(definition))}));
}

Result<Survey> Admin::redefine(const fs::VolumeAddress& volume, const Change& change) {
  constexpr int kAttempts = 20;
  for (int attempt = 1;; ++attempt) {
    auto seen = survey(volume);
    if (!seen) return seen;
    if (seen->definition.level > fs::kNewestLevel)
      return fail(
          EPROTONOSUPPORT,
          "the volume has level {}, newer than this release's {}; upgrade rdmafs on this host",
          seen->definition.level, fs::kNewestLevel);
    fs::Definition wanted = seen->definition;
    Result<> sound = change(*seen, wanted);
    if (sound) sound = wanted.check();
    if (sound) sound = check_keeps_frozen_shape(*seen, wanted);
    if (!sound) return propagate(sound);
    if (wanted == seen->definition) return spread(std::move(*seen));

    if (ends_own_view(seen->definition, wanted)) {
      wanted.version = fs::first_version_of(wanted.groups.front().base_term);
    } else if (seen->primary(0) == nullptr && only_corrects_addresses(seen->definition, wanted)) {
      ++wanted.version;  // It may be for want of the right ones that nobody serves.
    } else if (seen->primary(0) == nullptr) {
      const auto later =
          await(volume, kPrimaryLimit, [](const Survey& now) { return now.primary(0) != nullptr; });
      if (later && later->primary(0) != nullptr && attempt < kAttempts) continue;
      return fail(EHOSTDOWN, "the volume's first group is away: {}", seen->trouble(0));
    } else {
      const Survey::Brick& primary = *seen->primary(0);
      const auto taken = ask<fs::Redefine>(primary.member, {{}, Buffer::copy_of(encode(wanted))},
                                           *primary.report->greeting.news.serving);
      if ((taken.code() == EAGAIN || taken.is(fs::kNotServing)) && attempt < kAttempts) {
        console_.run_to_end(sleep_for(loop_, 10ms * (1 + loop_.random() % 20)));
        continue;
      }
      if (!taken) return propagate(taken);
      wanted.version = taken->version;
    }
    // Those that it no longer names must hear of it too.
    for (const Survey::Brick& brick : seen->bricks) {
      if (brick.report) std::ignore = offer(brick.member, wanted);
    }

    auto after = survey(volume);
    return after ? spread(std::move(*after)) : after;
  }
}

Result<Survey> Admin::redefine_patiently(const fs::VolumeAddress& volume, const Change& change) {
  // A volume that is out of reach from the start is most likely mistyped.
  Result<Survey> after = survey(volume);
  if (!after) return after;
  const auto stored = retry(kRestartLimit, [&] {
    after = redefine(volume, change);
    return without_value(after);
  });
  return stored ? after : propagate(stored);
}

Result<> Admin::retry(Duration limit, const std::function<Result<>()>& step) {
  constexpr std::array kAway{ECONNREFUSED, ECONNRESET, EPIPE,     EHOSTDOWN,
                             EHOSTUNREACH, ETIMEDOUT,  ESHUTDOWN, EAGAIN};
  for (const TimePoint deadline = loop_.now() + limit;;) {
    auto done = step();
    const bool is_away = done.is(fs::kNotServing) || std::ranges::count(kAway, done.code()) != 0;
    if (!is_away || loop_.now() >= deadline) return done;
    console_.show_progress([&] { return "waiting: " + done.error().text(); });
    console_.run_to_end(sleep_for(loop_, 200ms));
  }
}

// Group 0 tells those that do not answer now.
Result<Survey> Admin::spread(Survey seen) {
  for (const Survey::Brick& brick : seen.bricks) {
    if (!brick.report || brick.report->greeting.news.definition_version >= seen.definition.version)
      continue;
    // A brick may be leaving because its disk is full or fails.
    const auto taken = offer(brick.member, seen.definition);
    if (!taken && !brick.member.is_leaving) return propagate(taken);
  }
  return seen;
}

}  // namespace rdmafs::tools
