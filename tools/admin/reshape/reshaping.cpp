#include "tools/admin/reshape/reshaping.h"

#include "tools/admin/keys/issued_keys.h"
#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

std::string_view kind_of(const fs::Definition& definition) {
  return definition.move_id == 0 ? "members" : definition.is_draining() ? "drain" : "rebalance";
}

std::string_view name_of(std::string_view kind) {
  return kind == "members" ? "a change of mirrors" : kind == "drain" ? "a drain" : "a rebalance";
}

std::string duration_text(uint64_t seconds) {
  if (seconds < 100) return fmt::format("{} s", seconds);
  if (seconds < 6000) return fmt::format("{} min", (seconds + 30) / 60);
  return fmt::format("{:.1f} h", static_cast<double>(seconds) / 3600);
}

/// Groups work side by side, so the slowest decides.
void add_bytes(ReshapeReport& report, uint64_t done, uint64_t left, uint64_t elapsed_ms) {
  report.bytes_done += done;
  report.bytes_left += left;
  if (done == 0) return;
  const double ms =
      static_cast<double>(left) / static_cast<double>(done) * static_cast<double>(elapsed_ms);
  report.seconds_left =
      std::max(report.seconds_left.value_or(0), static_cast<uint64_t>(ms / 1000) + 1);
}

void add_move(ReshapeReport& report, const fs::MoveProgress& move) {
  report.is_scanning |= move.is_scanning;
  report.files_seen += move.files_seen;
  report.files_left += move.files_left;
  report.files_stuck += move.files_stuck;
  add_bytes(report, move.bytes_moved, move.bytes_left, move.elapsed_ms);
  if (move.files_stuck > 0 || report.trouble.empty()) report.trouble = move.trouble;
}

void add_heals(ReshapeReport& report, const fs::Group& group, const fs::Describe::Report& primary) {
  const uint64_t used = primary.space ? primary.space->total_bytes - primary.space->free_bytes : 0;
  for (const fs::HealProgress& heal : primary.member_status.healing) {
    const uint64_t left = heal.running ? used - std::min(used, heal.bytes_compared) : 0;
    add_bytes(report, heal.bytes_compared, left, heal.elapsed_ms);
    const fs::Member* target = group.find(heal.brick);
    if (heal.trouble.empty() || target == nullptr || target->is_leaving) continue;
    report.trouble = heal.trouble;
    report.files_stuck += heal.running ? 0 : 1;  // The try that is running may succeed.
  }
}

bool is_too_small(const Survey& survey, const Survey::Brick& brick) {
  constexpr uint64_t kLeastBytes = 1 << 20;
  const Survey::Brick* primary = survey.primary(brick.group);
  if (!brick.member.is_joining || brick.member.is_leaving || survey.is_in_sync(brick) ||
      primary == nullptr || !brick.report || !brick.report->space) {
    return false;
  }
  const fs::GetSpace::Reply& space = *brick.report->space;
  const auto is_being_filled = [&](const fs::HealProgress& heal) {
    return heal.brick == brick.member.id && heal.running;
  };
  return (space.available_bytes < kLeastBytes ||
          (space.total_files != 0 && space.free_files == 0)) &&
         std::ranges::none_of(primary->report->member_status.healing, is_being_filled);
}

}  // namespace

std::string ReshapeReport::text() const {
  const bool is_exact = kind != "members";
  std::string line = fmt::format("{} is under way: ", name_of(kind));
  if (is_scanning) line += fmt::format("looking for files, {} so far; ", files_seen);
  line += fmt::format("{} copied, {}{} left", amount_text(bytes_done), is_exact ? "" : "at most ",
                      amount_text(bytes_left));
  if (is_exact) line += " in " + counted(files_left, "file");
  if (seconds_left && !is_scanning)
    line += fmt::format(", {} {}", is_exact ? "about" : "at most", duration_text(*seconds_left));
  return trouble.empty() ? line : fmt::format("{}; {}", line, printable(trouble));
}

std::optional<ReshapeReport> report_reshaping(const Survey& survey) {
  const fs::Definition& definition = survey.definition;
  if (!definition.is_reshaping()) return std::nullopt;
  ReshapeReport report{kind_of(definition)};
  for (const fs::GroupIndex group : definition.groups_in_use()) {
    const Survey::Brick* primary = survey.primary(group);
    const bool is_changing = definition.groups[group].is_changing();
    if (primary == nullptr) {
      if (is_changing || definition.move_id != 0)
        report.trouble = fmt::format("group {} is away: {}", group, survey.trouble(group));
    } else if (is_changing) {
      add_heals(report, definition.groups[group], *primary->report);
    } else if (const auto& move = primary->report->move; move && move->id == definition.move_id) {
      add_move(report, *move);
    }
  }
  for (const Survey::Brick& brick : survey.bricks) {
    if (!brick.report && !brick.member.is_leaving && definition.groups[brick.group].is_changing())
      report.trouble = fmt::format("waiting for {}, which is down", brick.name());
    if (!is_too_small(survey, brick)) continue;
    report.lacks_room = true;
    report.trouble = fmt::format("the disk of {} is full", brick.name());
    break;
  }
  return report;
}

Result<> check_not_reshaping(const fs::Definition& definition) {
  if (!definition.is_reshaping()) return check_has_level_2(definition, "that change of shape");
  return fail(EBUSY, "{} is under way; wait for it, or see `rdmafs volume cancel`",
              name_of(kind_of(definition)));
}

Result<std::vector<const Survey::Brick*>> find_leaving(Admin& admin, const Survey& survey,
                                                       const std::vector<Address>& addresses) {
  std::vector<const Survey::Brick*> bricks;
  for (const Address& address : addresses) {
    const auto found = survey.find(address);
    if (found && std::ranges::count(bricks, *found) != 0)
      return fail(EINVAL, "the brick at {} is named twice; name each brick once", address.text());
    if (found) {
      bricks.push_back(*found);
      continue;
    }
    const auto report = admin.describe(address);
    const bool has_left = report && report->greeting.definition &&
                          report->greeting.definition->id == survey.definition.id &&
                          survey.definition.find(report->greeting.brick) == nullptr;
    if (!has_left) return propagate(found);
  }
  return bricks;
}

Result<Survey> await_reshaping(Admin& admin, const fs::VolumeAddress& volume, Duration limit) {
  std::optional<ReshapeReport> report;
  const TimePoint quiet_until = admin.loop().now() + 2s;
  auto survey = admin.await(volume, limit, [&](const Survey& now) {
    report = report_reshaping(now);
    if (report && admin.loop().now() >= quiet_until)
      admin.console().show_progress([&] { return report->text(); });
    return !report || report->files_stuck > 0 || report->lacks_room;
  });
  admin.console().clear_progress();
  if (survey && report && report->files_stuck > 0 && report->kind == "members") {
    return fail(EIO, "{}; the bricks keep trying until `rdmafs volume cancel`",
                printable(report->trouble));
  }
  if (survey && report && report->files_stuck > 0) {
    return fail(EIO,
                "cannot move {}, such as {}; the bricks keep trying until `rdmafs volume cancel`",
                counted(report->files_stuck, "file"), printable(report->trouble));
  }
  if (survey && report && report->lacks_room)
    return fail(ENOSPC, "{}; enlarge it, or see `rdmafs volume cancel`", report->trouble);
  if (!survey || report) return survey;
  // Once this returns, the bricks that have left may be stopped.
  return admin.await(volume, 10s, [](const Survey& now) {
    return std::ranges::all_of(now.bricks, [&](const Survey::Brick& brick) {
      if (!brick.report) return true;
      const fs::News& news = brick.report->greeting.news;
      const fs::Group& group = now.definition.groups[brick.group];
      return news.definition_version >= now.definition.version &&
             (group.is_mirrored() || news.serving == group.base_term);
    });
  });
}

Result<bool> cancel_reshaping(Admin& admin, const fs::VolumeAddress& volume) {
  bool was_reshaping = false;
  const auto survey =
      admin.redefine(volume, [&](const Survey& /*survey*/, fs::Definition& definition) {
        was_reshaping |= definition.is_reshaping();
        definition.move_id = 0;
        for (fs::Group& group : definition.groups) {
          group.is_draining = false;
          for (fs::Member& member : group.members) member.is_leaving = member.is_joining;
        }
        return Result<>();
      });
  if (!survey) return propagate(survey);
  return was_reshaping;
}

}  // namespace rdmafs::tools
