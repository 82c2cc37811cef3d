#include "tests/simulation/auditor.h"

#include "fs/protocol/home.h"
#include "tests/simulation/disk_comparison.h"

namespace rdmafs::simulation {
namespace {

constexpr Duration kInterval = 100ms;
/// Disks are also compared once in each epoch.
constexpr Duration kComparisonInterval = 5s;

bool may_have_lost_changes(const Member& member) {
  return member.is_damaged || member.may_lack_unsynced;
}

}  // namespace

Auditor::Auditor(const Shape& shape, sim::SimLoop& time, History& history,
                 std::list<Member>& members, Excuses& excuses)
    : shape_(shape),
      time_(time),
      history_(history),
      members_(members),
      excuses_(excuses),
      timer_(time, [this] {
        timer_.start(kInterval);
        audit();
      }) {
  if (shape.copies > 1 || shape.is_reshaped) timer_.start(kInterval);
}

void Auditor::audit() {
  if (excuses_.promises_are_void()) return;
  for (const Member& member : members_) {
    const auto status = member.host.status();
    if (!status || status->role != fs::Role::kPrimary || !status->copy_status) continue;
    if (excuses_.view(member.group).epoch == 0) continue;  // Its founder keeps the view.
    if (excuses_.view(member.group).primary == member.host.id()) {
      const fs::CopyProgress& progress = status->copy_status->progress;
      if (progress.applied != fs::Position() && progress.changed == fs::Position())
        history_.violation("auditor", "{} would rank no higher than an empty copy",
                           member.host.machine.name);
      check_backups(member, progress);
    } else if (member.host.holds_lease()) {
      history_.violation("auditor", "{} would answer reads, although etcd names another primary",
                         member.host.machine.name);
    }
  }
}

std::optional<fs::MemberStatus> Auditor::status_if_in_sync(const Member& member) {
  const bool is_listed = excuses_.view(member.group).in_sync.contains(member.host.id());
  auto status = is_listed && !may_have_lost_changes(member) ? member.host.status() : std::nullopt;
  return status && status->copy_status && status->intact ? status : std::nullopt;
}

void Auditor::check_backups(const Member& primary, const fs::CopyProgress& progress) {
  const fs::Position committed = progress.acknowledged.committed;
  for (const Member& member : members_) {
    const auto own = member.group == primary.group ? status_if_in_sync(member) : std::nullopt;
    if (!own) continue;
    const fs::Position applied = own->copy_status->progress.applied;
    // A copy that has restarted has only its record, which it may have had no memory to write.
    const bool may_understate = excuses_.allows(ENOMEM) && own->role != fs::Role::kBackup;
    if (applied < committed && !may_understate) {
      history_.violation("auditor", "etcd lists {}, which lacks the acknowledged change {}.{}",
                         member.host.machine.name, committed.term, committed.sequence);
    }
    if (own->role == fs::Role::kBackup) compare(primary, progress, member, applied);
  }
}

// After a change has failed half-way, the copies may differ. But no later change may then be
// acknowledged before the view has changed.
void Auditor::compare(const Member& primary, const fs::CopyProgress& progress, const Member& backup,
                      fs::Position applied) {
  Comparison& last = comparisons_[backup.host.machine.name];
  const uint64_t epoch = excuses_.view(backup.group).epoch;
  if (last.epoch == epoch && last.difference && last.position < progress.acknowledged.committed)
    history_.violation("auditor", "copies that are in sync differ: {}", *last.difference);
  const bool is_due = last.epoch != epoch || time_.now() - last.time > kComparisonInterval;
  if (is_due && excuses_.rotting == 0 && applied == progress.applied &&
      status_if_in_sync(primary) && !primary.host.is_in_mid_job() && !backup.host.is_in_mid_job())
    last = {epoch, time_.now(), applied, compare_disks(primary.host, backup.host)};
}

bool Auditor::has_in_top(const BrickHost& host, const std::string& name) const {
  const auto top = shape_.home == 0 ? host.top() : host.find_in_top(fs::name_at_home(top_).text);
  return top && host.filesystem.image()[*top].entries.contains(name);
}

void Auditor::check_seen(const std::string& name) {
  if (excuses_.promises_are_void()) return;
  for (const Member& member : members_) {
    if (member.group == shape_.home && status_if_in_sync(member) && !has_in_top(member.host, name))
      history_.violation("auditor", "a client has seen {}, which {} lacks", name,
                         member.host.machine.name);
  }
}

void Auditor::check_copies(const std::string& name) {
  const size_t copies = std::ranges::count_if(members_, [&](const Member& member) {
    return member.group == shape_.home &&
           (may_have_lost_changes(member) || has_in_top(member.host, name));
  });
  if (2 * copies < excuses_.copies && !excuses_.promises_are_void())
    history_.violation("auditor", "{} was acknowledged with only {} copies", name, copies);
}

}  // namespace rdmafs::simulation
