// rdmafs trash list, restore and empty.

#include "tools/admin/administer.h"
#include "tools/admin/upkeep/trash_restore.h"
#include "tools/common/amount.h"
#include "tools/common/date.h"
#include "tools/common/json.h"
#include "tools/common/mounts.h"
#include "tools/common/table.h"

namespace rdmafs::tools {
namespace {

using Items = std::vector<const TrashItem*>;

/// Runs `act` on what the trash keeps at or below the address's directory.
Result<> with_items(Admin& admin, const fs::VolumeAddress& volume,
                    const std::function<Result<>(GroupSession&, const Items&)>& act) {
  GroupSession session(admin, volume);
  const auto opened = session.open();
  const auto trash = opened ? read_trash(session) : propagate(opened);
  if (!trash) return propagate(trash);
  const std::string top = volume_path(volume.subdirectory);
  Items items;
  for (const TrashItem& item : *trash) {
    if (item.is_kept && is_within(item.path, top)) items.push_back(&item);
  }
  std::ranges::sort(items, {},
                    [](const TrashItem* item) { return std::pair(item->record.removed, item); });
  return act(session, items);
}

void print_items(const Items& items, bool as_json) {
  Json json{{"files", Json::array()}, {"directories", Json::array()}};
  Table table{{"REMOVED", "SIZE", "PATH"}};
  for (const TrashItem* item : items) {
    const fs::TrashRecord& record = item->record;
    const std::string removed = date_text(record.removed.seconds);
    if (as_json) {
      json[S_ISDIR(record.mode) ? "directories" : "files"].push_back(
          {{"path", item->path}, {"bytes", record.size}, {"removed", removed}});
    } else {
      table.push_back({removed, S_ISREG(record.mode) ? amount_text(record.size) : "-",
                       item->path + (S_ISDIR(record.mode) ? "/" : "")});
    }
  }
  if (as_json) return print_json(json);
  fmt::print("{}", items.empty()
                       ? "The trash has nothing there. trash-time says how long it keeps files.\n"
                       : table_text(table));
}

/// Takes what VOLUME/PATH does, or else a path from the volume's top.
Result<std::string> read_target(const std::string& text, const fs::VolumeAddress& volume) {
  if (const auto named = find_volume(text, Wanted::kDirectory)) {
    if (named->name == volume.name) return volume_path(named->subdirectory);
    return fail(EXDEV, "--to names the volume '{}'; files can be restored only within '{}'",
                named->name, volume.name);
  }
  return volume_path(names_in(text));
}

int list_command(Words words) {
  bool as_json = false;
  Arguments arguments("rdmafs trash list", "Shows what can be restored, the oldest first.");
  arguments.require_directory("The volume, or a path in it, which need no longer exist");
  arguments.flag("--json", as_json, "Print an object");
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) {
    return with_items(admin, arguments.volume(),
                      [&](GroupSession& /*session*/, const Items& items) {
                        print_items(items, as_json);
                        return Result<>();
                      });
  });
}

int restore_command(Words words) {
  std::string to;
  Arguments arguments("rdmafs trash restore",
                      "Puts back a file, or all that was below a directory. Of each name it takes "
                      "the newest, and it overwrites nothing.");
  arguments.require_directory("The path that it had");
  arguments.allow("--to", to, "Another path for it: in a mount, or from the volume's top");
  const auto check = [&]() -> Result<> {
    const fs::VolumeAddress& volume = arguments.volume();
    const auto target = to.empty() ? volume_path(volume.subdirectory) : read_target(to, volume);
    if (target) to = *target;
    return without_value(target);
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) -> Result<> {
    GroupSession session(admin, arguments.volume());
    if (auto opened = session.open(); !opened) return opened;
    const auto restored =
        restore_from_trash(session, volume_path(arguments.volume().subdirectory), to);
    if (!restored) return propagate(restored);
    const std::vector<std::string>& faults = restored->faults;
    if (faults.size() == 1 && restored->files + restored->directories == 0)
      return fail(EEXIST, "{}", faults.front());
    for (const std::string& fault : faults) fmt::print("{}\n", printable(fault));
    fmt::print("Restored {} and {} {}.\n", counted(restored->files, "file"), restored->directories,
               restored->directories == 1 ? "directory" : "directories");
    if (faults.empty()) return {};
    return fail(EEXIST, "{} could not be restored", counted(faults.size(), "name"));
  });
}

int empty_command(Words words) {
  Arguments arguments("rdmafs trash empty", "Frees what the trash holds, for good.");
  arguments.require_directory("The volume, or a path in it, which need no longer exist");
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) {
    return with_items(admin, arguments.volume(), [](GroupSession& session, const Items& items) {
      auto dropped = drop_from_trash(session, items);
      if (dropped) fmt::print("Dropped {} from the trash.\n", counted(items.size(), "name"));
      return dropped;
    });
  });
}

constexpr std::array kTrashCommands{
    Command{"list", "Show what can be restored", list_command},
    Command{"restore", "Put back a file or a tree", restore_command},
    Command{"empty", "Free it for good", empty_command},
};

}  // namespace

int trash_command(Words words) {
  return run_family("trash", "Shows and restores what was removed within trash-time.",
                    kTrashCommands, std::move(words));
}

}  // namespace rdmafs::tools
