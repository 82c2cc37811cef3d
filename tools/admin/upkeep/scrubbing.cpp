#include "tools/admin/upkeep/scrubbing.h"

#include "tools/admin/keys/issued_keys.h"
#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

/// How long `--wait` waits for a brick that has gone in the middle of its pass.
constexpr Duration kComebackLimit = 30s;

ScrubReport sum_up(const Survey& survey) {
  ScrubReport report;
  for (const Survey::Brick& brick : survey.bricks) {
    if (!brick.report || !brick.report->scrub) {
      report.left_out.push_back(brick.name());
      continue;
    }
    const fs::ScrubStatus& scrub = *brick.report->scrub;
    report.is_running |= scrub.is_running;
    report.checked += scrub.checked;
    report.repaired.insert(scrub.repaired.begin(), scrub.repaired.end());
    report.damaged.insert(scrub.damaged.begin(), scrub.damaged.end());
    report.unlisted += scrub.damaged_count - scrub.damaged.size();
  }
  return report;
}

}  // namespace

Result<ScrubReport> scrub_volume(Admin& admin, const fs::VolumeAddress& volume, bool wait) {
  const auto before = admin.survey(volume);
  if (!before) return propagate(before);
  if (auto able = check_has_level_2(before->definition, "scrubbing"); !able) return propagate(able);
  for (const Survey::Brick& brick : before->bricks) {
    if (!brick.report) continue;
    if (auto begun = admin.ask<fs::StartScrub>(brick.member, {}); !begun) return propagate(begun);
  }

  const size_t away_before = sum_up(*before).left_out.size();
  const TimePoint begun = admin.loop().now();
  TimePoint all_seen = begun;
  while (true) {
    const auto survey = admin.survey(volume);
    const auto report = survey ? Result<ScrubReport>(sum_up(*survey)) : propagate(survey);
    const TimePoint now = admin.loop().now();
    if (report && report->left_out.size() <= away_before) all_seen = now;
    const bool awaits_brick = all_seen != now && now - all_seen < kComebackLimit;
    if (!wait || (!awaits_brick && (!report || !report->is_running))) {
      admin.console().clear_progress();
      return report;
    }
    if (report && now - begun > 1s) {
      admin.console().show_progress(
          [&] { return fmt::format("scrubbing: {} so far", counted(report->checked, "file")); });
    }
    admin.console().run_to_end(sleep_for(admin.loop(), 200ms));
  }
}

}  // namespace rdmafs::tools
