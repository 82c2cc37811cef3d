#include "tools/admin/volume_reports.h"

#include <fmt/format.h>

#include "tools/admin/reshape/reshaping.h"
#include "tools/common/amount.h"
#include "tools/common/date.h"
#include "tools/common/json.h"
#include "tools/common/table.h"

namespace rdmafs::tools {
namespace {

using Brick = Survey::Brick;

std::string role_of(const Survey& survey, const Brick& brick) {
  constexpr std::array kRoles{"blank", "primary", "backup", "healing", "waiting", "retired"};
  if (!brick.report) return "down";
  const auto role = static_cast<size_t>(brick.report->member_status.role);
  if (role == static_cast<size_t>(fs::Role::kPrimary) && survey.primary(brick.group) != &brick)
    return "waiting";
  return role < kRoles.size() ? kRoles.at(role) : "unknown";
}

std::string trouble_of(const Brick& brick) {
  return brick.report ? brick.report->member_status.trouble : brick.report.error().text();
}

/// How much is left of a disk's space, or of its inodes.
enum class Room : uint8_t { kEnough, kLow, kFull };

/// A large disk is not full while it has `plenty` left, whatever share that is.
Room judge_room(uint64_t left, uint64_t total, uint64_t plenty) {
  if (total == 0 || left >= total / 20) return Room::kEnough;
  return left <= total / 100 && left < plenty ? Room::kFull : Room::kLow;
}

Room room_for_bytes(const fs::GetSpace::Reply& space) {
  return judge_room(space.available_bytes, space.total_bytes, uint64_t{1} << 30);
}

Room room_of(const Brick& brick) {
  if (!brick.report || !brick.report->space) return Room::kEnough;
  const fs::GetSpace::Reply& space = *brick.report->space;
  return std::max(room_for_bytes(space), judge_room(space.free_files, space.total_files, 1000));
}

/// For a brick that is short of room.
std::string room_text(const Brick& brick) {
  const fs::GetSpace::Reply& space = *brick.report->space;
  const Room room = room_of(brick);
  return fmt::format("its disk is {}, with {} left, and {}; remove files or enlarge the disk",
                     room == Room::kFull ? "full" : "nearly full",
                     room_for_bytes(space) == room ? amount_text(space.available_bytes)
                                                   : counted(space.free_files, "inode"),
                     brick.group == 0 ? "new files outside other groups' subvolumes need it"
                                      : "its subvolumes and large files need it to grow");
}

std::vector<std::string> etcd_urls(const fs::Definition& definition) {
  std::vector<std::string> urls;
  for (const std::string& url : definition.etcd) urls.push_back(fs::without_password(url));
  return urls;
}

/// The present heal of the brick, or the last.
const fs::HealProgress* heal_of(const Survey& survey, const Brick& brick) {
  const Brick* primary = survey.primary(brick.group);
  if (primary == nullptr) return nullptr;
  const auto& all = primary->report->member_status.healing;
  const auto found = std::ranges::find(all, brick.member.id, &fs::HealProgress::brick);
  return found == all.end() ? nullptr : &*found;
}

std::string heal_text(const Survey& survey, const Brick& brick) {
  const fs::HealProgress* heal = heal_of(survey, brick);
  if (heal != nullptr && heal->running) {
    return fmt::format("comparing {}: {} done, {} known to be left; {} and {} sent",
                       heal->everything ? "everything" : "what changed",
                       counted(heal->items_done, "item"), heal->items_left,
                       counted(heal->files_sent, "file"), amount_text(heal->bytes_sent));
  }
  if (heal != nullptr && !heal->trouble.empty())
    return "its primary keeps trying: " + printable(heal->trouble);
  if (!survey.is_in_sync(brick) || (brick.report && !brick.report->member_status.intact))
    return brick.report ? "waiting to be healed" : "to be healed when it is back";
  if (heal == nullptr) return "nothing to heal";
  return fmt::format("healed; {} and {} were sent", counted(heal->files_sent, "file"),
                     amount_text(heal->bytes_sent));
}

std::string type_of(const fs::Definition& definition) {
  const size_t groups = definition.groups_in_use().size();
  if (!definition.is_replicated())
    return groups == 1 ? "one brick" : fmt::format("striped over {} bricks", groups);
  return fmt::format("replica {}{}", definition.copies(),
                     groups == 1 ? "" : fmt::format(", striped over {} groups", groups));
}

/// Empty for a brick that is there to stay.
std::string change_of(const Survey& survey, const Brick& brick) {
  if (survey.definition.groups[brick.group].is_draining) return "draining";
  return brick.member.is_leaving ? "leaving" : brick.member.is_joining ? "joining" : "";
}

Json describe_reshaping(const Survey& survey) {
  const auto report = report_reshaping(survey);
  if (!report) return nullptr;
  return {{"kind", report->kind},
          {"scanning", report->is_scanning},
          {"bytes_done", report->bytes_done},
          {"bytes_left", report->bytes_left},
          {"files_left", report->files_left},
          {"files_stuck", report->files_stuck},
          {"seconds_left", report->seconds_left ? Json(*report->seconds_left) : Json()},
          {"trouble", report->trouble.empty() ? Json() : Json(report->trouble)}};
}

const fs::ScrubStatus* scrub_of(const Brick& brick) {
  return brick.report && brick.report->scrub ? &*brick.report->scrub : nullptr;
}

bool has_damage(const Brick& brick) {
  return scrub_of(brick) != nullptr && scrub_of(brick)->damaged_count != 0;
}

std::string scrub_notes(const Brick& brick) {
  constexpr size_t kMostShown = 20;
  const fs::ScrubStatus* scrub = scrub_of(brick);
  if (scrub == nullptr) return "";
  std::string notes;
  if (scrub->is_running)
    notes +=
        fmt::format("{}: scrubbing, {} so far\n", brick.name(), counted(scrub->checked, "file"));
  const size_t shown = std::min(scrub->damaged.size(), kMostShown);
  for (const std::string& path : std::span(scrub->damaged).first(shown)) {
    notes += fmt::format("{}: {} is damaged; unless a mirror mends it, restore it from a backup\n",
                         brick.name(), printable(path));
  }
  if (shown < scrub->damaged_count)
    notes += fmt::format("{}: {} more are damaged; --json has more of them\n", brick.name(),
                         scrub->damaged_count - shown);
  return notes;
}

/// The least that any brick has left.
std::optional<uint32_t> frozen_seconds(const Survey& survey) {
  std::optional<uint32_t> least;
  for (const Brick& brick : survey.bricks) {
    if (brick.report && brick.report->frozen_seconds)
      least = std::min(least.value_or(UINT32_MAX), *brick.report->frozen_seconds);
  }
  return least;
}

fs::TrashTotals trash_totals(const Survey& survey) {
  fs::TrashTotals all;
  for (const fs::GroupIndex group : survey.definition.groups_in_use()) {
    const Brick* primary = survey.primary(group);
    if (primary == nullptr) continue;
    all.names += primary->report->trash.names;
    all.bytes += primary->report->trash.bytes;
  }
  return all;
}

Json describe_brick(const Survey& survey, const Brick& brick) {
  const std::string trouble = trouble_of(brick);
  Json json{{"address", brick.name()},
            {"group", brick.group},
            {"online", brick.report.has_value()},
            {"role", role_of(survey, brick)},
            {"in_sync", survey.is_in_sync(brick)},
            {"trouble", trouble.empty() ? Json() : Json(trouble)},
            {"directory", brick.report ? Json(brick.report->directory) : Json()},
            {"version", brick.report ? Json(brick.report->greeting.version) : Json()},
            {"total_bytes", nullptr},
            {"available_bytes", nullptr},
            {"total_inodes", nullptr},
            {"free_inodes", nullptr},
            {"room", nullptr},
            {"change", change_of(survey, brick).empty() ? Json() : Json(change_of(survey, brick))},
            {"heal", nullptr},
            {"scrub", nullptr}};
  if (const fs::ScrubStatus* scrub = scrub_of(brick)) {
    json["scrub"] = {{"running", scrub->is_running},
                     {"checked", scrub->checked},
                     {"finished", scrub->finished == 0 ? Json() : Json(date_text(scrub->finished))},
                     {"repaired", scrub->repaired},
                     {"damaged", scrub->damaged},
                     {"damaged_files", scrub->damaged_count}};
  }
  if (brick.report && brick.report->space) {
    json["total_bytes"] = brick.report->space->total_bytes;
    json["available_bytes"] = brick.report->space->available_bytes;
    json["total_inodes"] = brick.report->space->total_files;
    json["free_inodes"] = brick.report->space->free_files;
    json["room"] = std::array{"enough", "low", "full"}.at(static_cast<size_t>(room_of(brick)));
  }
  if (const fs::HealProgress* heal = heal_of(survey, brick)) {
    json["heal"] = {{"running", heal->running},       {"everything", heal->everything},
                    {"items_done", heal->items_done}, {"items_left", heal->items_left},
                    {"files_sent", heal->files_sent}, {"bytes_sent", heal->bytes_sent}};
  }
  return json;
}

void print_status_json(const Survey& survey) {
  Json bricks = Json::array();
  for (const Brick& brick : survey.bricks) bricks.push_back(describe_brick(survey, brick));
  const bool healthy = survey.is_healthy() &&
                       std::ranges::count(survey.bricks, Room::kFull, room_of) == 0 &&
                       std::ranges::none_of(survey.bricks, has_damage);
  const auto frozen = frozen_seconds(survey);
  const fs::TrashTotals trash = trash_totals(survey);
  print_json({{"volume", survey.definition.name},
              {"healthy", healthy},
              {"bricks", bricks},
              {"reshaping", describe_reshaping(survey)},
              {"frozen", frozen.has_value()},
              {"frozen_seconds_left", frozen ? Json(*frozen) : Json()},
              {"trash", {{"names", trash.names}, {"bytes", trash.bytes}}}});
}

}  // namespace

void print_info(const Survey& survey, bool as_json) {
  const fs::Definition& definition = survey.definition;
  const Brick* primary = survey.primary(0);
  const fs::Options options =
      (primary != nullptr ? primary->report->greeting : fs::Greeting()).options(definition, {});
  const char* transport = options.transport == fs::Transport::kRdma ? "rdma" : "tcp";
  if (as_json) {
    Json json{{"volume", definition.name},      {"id", to_hex(definition.id)},
              {"replica", definition.copies()}, {"groups", definition.groups_in_use().size()},
              {"transport", transport},         {"etcd", etcd_urls(definition)},
              {"options", Json::object()},      {"bricks", Json::array()},
              {"level", definition.level}};
    for (const fs::Setting& setting : definition.settings)
      json["options"][setting.name] = setting.value;
    for (const Brick& brick : survey.bricks) {
      json["bricks"].push_back(
          {{"address", brick.name()}, {"group", brick.group}, {"id", to_hex(brick.member.id)}});
    }
    return print_json(json);
  }
  Table facts{{"Volume:", definition.name},
              {"Id:", to_hex(definition.id)},
              {"Type:", type_of(definition)},
              {"Level:", std::to_string(definition.level)},
              {"Transport:", transport}};
  if (!definition.etcd.empty())
    facts.push_back({"etcd:", fmt::format("{}", fmt::join(etcd_urls(definition), ","))});
  for (const Brick& brick : survey.bricks) {
    const std::string change = change_of(survey, brick);
    facts.push_back({fmt::format("Group {}:", brick.group),
                     brick.name() + (brick.report ? " " + brick.report->directory : "") +
                         (change.empty() ? "" : " (" + change + ")")});
  }
  for (const fs::Setting& setting : definition.settings)
    facts.push_back({"Option:", setting.name + "=" + setting.value});
  fmt::print("{}", table_text(facts));
}

void print_status(const Survey& survey, bool as_json) {
  if (as_json) return print_status_json(survey);
  Table table{{"BRICK", "GROUP", "ONLINE", "ROLE", "IN SYNC", "FREE", "SIZE", "VERSION"}};
  std::string notes;
  for (const Brick& brick : survey.bricks) {
    const auto* space = brick.report && brick.report->space ? &*brick.report->space : nullptr;
    const bool in_sync = survey.is_in_sync(brick);
    table.push_back({brick.name(), std::to_string(brick.group), brick.report ? "yes" : "no",
                     role_of(survey, brick), in_sync ? "yes" : "no",
                     space ? amount_text(space->available_bytes) : "-",
                     space ? amount_text(space->total_bytes) : "-",
                     brick.report ? printable(brick.report->greeting.version) : "-"});
    const std::string note =
        !trouble_of(brick).empty() || in_sync ? trouble_of(brick) : heal_text(survey, brick);
    if (!note.empty()) notes += fmt::format("{}: {}\n", brick.name(), printable(note));
    if (const std::string change = change_of(survey, brick); !change.empty())
      notes += fmt::format("{}: it is {}\n", brick.name(), change);
    if (room_of(brick) != Room::kEnough)
      notes += fmt::format("{}: {}\n", brick.name(), room_text(brick));
    notes += scrub_notes(brick);
  }
  if (const auto frozen = frozen_seconds(survey))
    notes += fmt::format("{}: frozen for {} s more; `rdmafs volume thaw` ends that\n",
                         survey.definition.name, *frozen);
  if (const fs::TrashTotals trash = trash_totals(survey); trash.names != 0)
    notes += fmt::format("{}: the trash has {} and {}\n", survey.definition.name,
                         counted(trash.names, "name"), amount_text(trash.bytes));
  if (const auto reshaping = report_reshaping(survey))
    notes += fmt::format("{}: {}\n", survey.definition.name, reshaping->text());
  const auto can_rise = [&](const Brick& brick) {
    return brick.report && brick.report->greeting.newest_level > survey.definition.level;
  };
  if (std::ranges::all_of(survey.bricks, can_rise))
    notes += fmt::format(
        "Every brick knows a higher level than {}; see `rdmafs volume upgrade --help`.\n",
        survey.definition.level);
  fmt::print("{}{}{}", table_text(table), notes.empty() ? "" : "\n", notes);
}

void print_healing(const Survey& survey, bool as_json) {
  if (as_json) return print_status_json(survey);
  Table table{{"BRICK", "GROUP", "ROLE", "HEALING"}};
  for (const Brick& brick : survey.bricks) {
    table.push_back({brick.name(), std::to_string(brick.group), role_of(survey, brick),
                     heal_text(survey, brick)});
  }
  fmt::print("{}", table_text(table));
}

std::string healing_summary(const Survey& survey) {
  if (survey.definition.is_changing_members()) return report_reshaping(survey)->text();
  for (const Brick& brick : survey.bricks) {
    if (!survey.is_healthy(brick))
      return fmt::format("{}: {}", brick.name(), heal_text(survey, brick));
  }
  return "every copy is in sync";
}

}  // namespace rdmafs::tools
