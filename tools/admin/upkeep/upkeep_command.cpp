// rdmafs volume scrub, freeze and thaw.

#include "fs/options/option_table.h"
#include "tools/admin/upkeep/freezing.h"
#include "tools/admin/upkeep/scrubbing.h"
#include "tools/admin/volume_words.h"
#include "tools/common/amount.h"
#include "tools/common/json.h"

namespace rdmafs::tools {
namespace {

void print_scrub(const ScrubReport& report, bool as_json) {
  if (as_json) {
    return print_json({{"running", report.is_running},
                       {"checked", report.checked},
                       {"repaired", report.repaired},
                       {"damaged", report.damaged},
                       {"left_out", report.left_out}});
  }
  for (const std::string& path : report.repaired) fmt::print("Repaired: {}\n", printable(path));
  for (const std::string& path : report.damaged) fmt::print("Damaged: {}\n", printable(path));
  for (const std::string& brick : report.left_out)
    fmt::print("Left out: {}, which does not answer\n", brick);
  if (report.is_running) {
    fmt::print("Scrubbing; `rdmafs volume status` shows how far it is.\n");
  } else {
    fmt::print("Checked {} and objects, counting each copy.\n", counted(report.checked, "file"));
  }
}

}  // namespace

int scrub_command(Words words) {
  bool as_json = false;
  bool wait = false;
  Arguments arguments(
      "rdmafs volume scrub",
      "Has every brick check its data now, at scrub-rate, and mend what has rotted.");
  arguments.require_volume();
  arguments.flag("--wait", wait, "Return when it is done, with 1 if a file is still damaged");
  arguments.flag("--json", as_json, "Print an object");
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) -> Result<> {
    const auto report = scrub_volume(admin, arguments.volume(), wait);
    if (!report) return propagate(report);
    print_scrub(*report, as_json);
    const uint64_t damaged = report->damaged.size() + report->unlisted;
    if (!wait || damaged == 0) return {};
    return fail(EIO, "{} could not be mended; restore from a backup",
                counted(damaged, "damaged file"));
  });
}

int freeze_command(Words words) {
  std::string time = "5m";
  Duration limit{};
  Arguments arguments("rdmafs volume freeze",
                      "Holds all changes and syncs every brick, so that their disks can be "
                      "snapshotted as one. Reading goes on.");
  arguments.require_volume();
  arguments.allow("--for", time, "When it ends by itself: 1s to 1h; by default 5m");
  const auto check = [&]() -> Result<> {
    const std::chrono::duration<double> seconds(fs::parse_seconds(trimmed(time)).value_or(0));
    if (seconds < 1s || seconds > fs::SetFreeze::kLongest)
      return fail(EINVAL, "--for takes 1s to 1h, such as 90s or 10m, not '{}'", printable(time));
    limit = std::chrono::duration_cast<Duration>(seconds);
    return {};
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    return announce(
        freeze_volume(admin, arguments.volume(), limit),
        fmt::format("Frozen for up to {} s. Take the snapshots, then run `rdmafs volume thaw`.",
                    limit / 1s));
  });
}

int thaw_command(Words words) {
  Arguments arguments(
      "rdmafs volume thaw",
      "Ends a freeze. It exits with 1 if that had lapsed, so that the snapshots may "
      "not fit together.");
  arguments.require_volume();
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) {
    return announce(thaw_volume(admin, arguments.volume()), "Thawed. The freeze held throughout.");
  });
}

}  // namespace rdmafs::tools
