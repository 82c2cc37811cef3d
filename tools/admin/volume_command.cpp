// rdmafs volume: reads the words of each subcommand, in GlusterFS's order.

#include "fs/options/option_table.h"
#include "tools/admin/volume_reports.h"
#include "tools/admin/volume_words.h"

namespace rdmafs::tools {
namespace {

int create_command(Words words) {
  VolumePlan plan;
  Words rest;
  std::string etcd;
  Arguments arguments("rdmafs volume create",
                      "Makes a volume of running, blank bricks. The first may hold files.");
  arguments.require("NAME", plan.name, "The volume's name");
  arguments.allow("BRICKS", rest,
                  "[replica N] [transport rdma|tcp] HOST[:PORT]...; each N in a row are a group");
  arguments.allow("--etcd", etcd, "URL,... of etcd's members, which replica 2 and 3 need");
  const auto check = [&] {
    plan.etcd = split_urls(etcd);
    const auto named = fs::check_volume_name(plan.name);
    return named ? read_plan(rest, plan) : named;
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    return announce(create_volume(admin, plan),
                    fmt::format("Created. To mount it: mount -t fuse.rdmafs {}:/{} DIR",
                                plan.bricks.front().text(), plan.name));
  });
}

int set_command(Words words) {
  fs::Setting setting;
  bool force = false;
  Arguments arguments(
      "rdmafs volume set",
      "Sets an option for every brick and mount, at once. A mount's own -o overrides it.");
  arguments.require_volume();
  arguments.require("OPTION", setting.name,
                    "One that `rdmafs --help` lists for the volume, or etcd");
  arguments.require("VALUE", setting.value, "Its value; for etcd, URL,...");
  arguments.flag("--force", force, "Turn encryption on, though it shuts out clients of release 1");
  const auto is_etcd = [&] { return fs::folded(setting.name) == "etcd"; };
  const auto check = [&] {
    const auto parsed = is_etcd() ? setting : fs::parse_volume_setting(setting.name, setting.value);
    if (parsed) setting = *parsed;
    return without_value(parsed);
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    return announce(is_etcd()
                        ? set_etcd(admin, arguments.volume(), split_urls(setting.value))
                        : set_option(admin, arguments.volume(), setting.name, setting.value, force),
                    fmt::format("{} is {}.", setting.name, setting.value));
  });
}

int reset_command(Words words) {
  std::string name;
  Arguments arguments("rdmafs volume reset",
                      "Takes back what `rdmafs volume set` did to an option.");
  arguments.require_volume();
  arguments.require("OPTION", name, "The option");
  const auto check = [&] {
    const auto known = fs::volume_option_name(name);
    if (known) name = *known;
    return without_value(known);
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    return announce(set_option(admin, arguments.volume(), name, std::nullopt),
                    name + " is no longer set.");
  });
}

int report(Arguments& arguments, Words words, void (*print)(const Survey&, bool)) {
  bool as_json = false;
  arguments.require_volume();
  arguments.flag("--json", as_json, "Print an object");
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) {
    const auto survey = admin.survey(arguments.volume());
    if (survey) print(*survey, as_json);
    return without_value(survey);
  });
}

int info_command(Words words) {
  Arguments arguments("rdmafs volume info", "Shows what a volume consists of, and its options.");
  return report(arguments, std::move(words), print_info);
}

int volume_status_command(Words words) {
  Arguments arguments("rdmafs volume status",
                      "Shows each brick's role, its space, and what is wrong with it.");
  return report(arguments, std::move(words), print_status);
}

int heal_command(Words words) {
  bool as_json = false;
  bool wait = false;
  std::string word;
  std::string rebuilt;
  Address address;
  Arguments arguments("rdmafs volume heal",
                      "Shows what is left to heal. Healing itself needs no command.");
  arguments.require_volume();
  arguments.allow("WORD", word, "GlusterFS's `info`, which changes nothing");
  arguments.flag("--json", as_json, "Print an object");
  arguments.flag("--wait", wait, "Return once every copy is in sync");
  arguments.allow("--rebuild", rebuilt,
                  "HOST[:PORT] of a copy to compare in full, and to overwrite where it differs");
  const auto check = [&]() -> Result<> {
    if (!word.empty() && word != "info")
      return fail(EINVAL,
                  "'{}' is not needed, since healing is automatic; see `rdmafs volume heal --help`",
                  word);
    return rebuilt.empty() ? Result<>() : read_brick(rebuilt, address);
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) -> Result<> {
    if (!rebuilt.empty()) {
      const auto before = admin.survey(arguments.volume());
      const auto brick = before ? before->find(address) : propagate(before);
      if (auto begun = brick ? rebuild_brick(admin, *before, **brick) : propagate(brick); !begun)
        return begun;
    }
    const auto survey =
        admin.await(arguments.volume(), wait ? Duration::max() : 0s, [&](const Survey& now) {
          if (wait && !now.is_healthy())
            admin.console().show_progress([&] { return healing_summary(now); });
          return now.is_healthy();
        });
    admin.console().clear_progress();
    if (survey) print_healing(*survey, as_json);
    return without_value(survey);
  });
}

int promote_command(Words words) {
  std::string name;
  Address address;
  bool force = false;
  Arguments arguments("rdmafs volume promote",
                      "Makes one copy its group's primary when none that is in sync is left. What "
                      "it has missed is lost.");
  arguments.require_volume();
  arguments.require("BRICK", name, "HOST[:PORT]");
  arguments.flag("--force", force, "Accept the loss");
  return administer(
      arguments, std::move(words), [&] { return read_brick(name, address); },
      [&](Admin& admin) {
        return announce(promote_brick(admin, arguments.volume(), address, force),
                        address.text() + " is the primary.");
      });
}

int upgrade_command(Words words) {
  Arguments arguments(
      "rdmafs volume upgrade",
      "Raises a volume to this release's level, once every brick runs this release. Older bricks "
      "refuse its directories from then on, and there is no way back.");
  arguments.require_volume();
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) {
    const auto is_raised = upgrade_volume(admin, arguments.volume());
    return announce(without_value(is_raised),
                    fmt::format("The volume has level {} {}.", fs::kNewestLevel,
                                is_raised == true ? "now" : "already"));
  });
}

constexpr std::array kVolumeCommands{
    Command{"create", "Make a volume of blank bricks", create_command},
    Command{"info", "Show its bricks and options", info_command},
    Command{"status", "Show each brick's role, space and trouble", volume_status_command},
    Command{"clients", "Show who has it mounted, and how busy they are", clients_command},
    Command{"evict", "Free a client's locks", evict_command},
    Command{"set", "Set an option, for mounted clients too", set_command},
    Command{"reset", "Take an option back", reset_command},
    Command{"add-brick", "Add groups, or a copy to each", add_brick_command},
    Command{"remove-brick", "Drain groups, or take a copy from each", remove_brick_command},
    Command{"replace-brick", "Put a blank brick in another's place", replace_brick_command},
    Command{"rebalance", "Spread large files over all groups", rebalance_command},
    Command{"cancel", "Call off one of those four", cancel_command},
    Command{"heal", "Show what is left to heal", heal_command},
    Command{"scrub", "Check all data for rot now, and mend it", scrub_command},
    Command{"freeze", "Hold changes, for snapshots of the disks", freeze_command},
    Command{"thaw", "Let them go on", thaw_command},
    Command{"promote", "Serve a copy that is out of date", promote_command},
    Command{"upgrade", "Turn on what this release adds, for good", upgrade_command},
};

}  // namespace

int volume_command(Words words) {
  if (!words.empty() && words.front() == "start")
    return complain({EINVAL, "a volume serves as soon as it is created; mount it"}, kWrongUsage);
  return run_family("volume", "Makes, shows and changes volumes.", kVolumeCommands,
                    std::move(words));
}

}  // namespace rdmafs::tools
