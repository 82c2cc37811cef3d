#include "tools/admin/fsck.h"

#include <fmt/ranges.h>

#include <set>

#include "tools/admin/copy_check.h"
#include "tools/admin/copy_repair.h"
#include "tools/admin/volume_check.h"
#include "tools/admin/volume_edits.h"
#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

/// Mending one difference can bring others to light: those inside a directory that was lost.
constexpr int kMaxPasses = 8;

using Pass = VolumeCheck::Findings;

Result<Pass> run_pass(Admin& admin, const fs::VolumeAddress& address, const Survey& survey,
                      bool repair) {
  for (const fs::GroupIndex group : survey.definition.groups_in_use()) {
    if (survey.primary(group) == nullptr)
      return fail(EHOSTDOWN, "group {} is away: {}", group, survey.trouble(group));
  }
  Console& console = admin.console();
  fs::VolumeConnection volume(console.loop(), admin.network(), {.volume = address.name});
  if (auto opened = console.run(volume.open(address.servers(admin.options()))); !opened)
    return propagate(opened);
  volume.adopt(survey.definition);
  VolumeCheck check(console, volume, survey, repair);
  auto findings = console.run(check.run());
  console.run_to_end(volume.close());
  return findings;
}

std::string describe(const CopyCheck::Difference& difference) {
  if (difference.right.empty())
    return difference.label +
           ": the copies differ; overwrite the wrong one with `rdmafs volume heal --rebuild`";
  std::vector<std::string> names;
  for (const Survey::Brick* brick : difference.wrong) names.push_back(brick->name());
  return fmt::format("{}: the copy on {} differs from the one on {}, which is right",
                     difference.label, fmt::join(names, " and on "),
                     difference.right.front()->name());
}

class Fsck : Immovable {
 public:
  Fsck(Admin& admin, const fs::VolumeAddress& address, bool repair)
      : admin_(admin), address_(address), repair_(repair) {}

  /// Returns whether any fault is left.
  Result<bool> run() {
    for (int pass = 1;; ++pass) {
      const auto survey = admin_.survey(address_);
      const auto findings =
          survey ? run_pass(admin_, address_, *survey, repair_) : propagate(survey);
      if (!findings) return propagate(findings);
      for (const std::string& line : findings->mended) note_mended(line);
      auto has_tried = repair_ && pass < kMaxPasses ? mend_copies(*survey, *findings) : false;
      if (!has_tried) return has_tried;
      if (!*has_tried) return sum_up(*survey, *findings);
    }
  }

 private:
  bool note_mended(const std::string& line) {
    const bool is_new = mended_.insert(line).second;
    if (is_new) admin_.console().print(printable(line));
    return is_new;
  }

  /// Returns whether there was any difference that had not been tried before.
  Result<bool> mend_copies(const Survey& survey, const Pass& findings) {
    bool has_tried = false;
    for (size_t group = 0; group < findings.differences.size(); ++group) {
      const auto& differences = findings.differences[group];
      if (!can_repair(survey, group, differences)) continue;
      bool has_news = false;
      for (const auto& difference : differences)
        has_news |= !difference.right.empty() && note_mended(describe(difference));
      if (!has_news) continue;
      if (auto repaired = repair_copies(admin_, address_, survey, differences); !repaired)
        return propagate(repaired);
      has_tried = true;
    }
    return has_tried;
  }

  bool sum_up(const Survey& survey, const Pass& findings) {
    std::set<std::string> faults(findings.faults.begin(), findings.faults.end());
    for (size_t group = 0; group < findings.differences.size(); ++group) {
      const bool is_too_old = !can_repair(survey, group, findings.differences[group]);
      for (const auto& difference : findings.differences[group]) {
        const std::string line = describe(difference);
        mended_.erase(line);
        const char* remedy = is_too_old ? "; upgrade the group's bricks to mend it"
                                        : "; mending it has failed, so check that disk";
        faults.insert(line + (repair_ && !difference.right.empty() ? remedy : ""));
      }
    }
    for (const std::string& line : faults) admin_.console().print(printable(line));
    for (const std::string& line : findings.remarks) admin_.console().print(line);
    admin_.console().print(fmt::format(
        "Checked {} and {}: {} mended, {} left.{}", counted(findings.files, "file"),
        counted(findings.objects, "object"), counted(mended_.size(), "fault"), faults.size(),
        !faults.empty() && !repair_ ? " --repair mends what can be." : ""));
    return !faults.empty();
  }

  Admin& admin_;
  const fs::VolumeAddress& address_;
  const bool repair_;
  std::set<std::string> mended_;
};

}  // namespace

Result<bool> check_volume(Admin& admin, const fs::VolumeAddress& volume, bool repair) {
  return Fsck(admin, volume, repair).run();
}

}  // namespace rdmafs::tools
