#include "tests/simulation/scenario.h"

#include "net/base/rare.h"
#include "tests/simulation/disk_comparison.h"
#include "tests/simulation/faults/plan.h"
#include "tests/simulation/subvolume_counts.h"
#include "tests/simulation/workloads/canary.h"
#include "tests/simulation/workloads/workload.h"
#include "tools/admin/fsck.h"

namespace rdmafs::simulation {
namespace {

/// Once the faults have stopped, each step of the recovery has this long. A promotion comes after
/// 30 s, and fsck may then wait 120 s for a brick that was replaced under it.
constexpr Duration kRecoveryLimit = 200s;

uint64_t count_rot_alarms() {
  const RareBranch* branch = RareBranch::first();
  while (branch->name != "a scrub finds rot") branch = branch->next;
  return branch->count;
}

class Scenario : Immovable {
 public:
  explicit Scenario(const Request& request)
      : dice_(request.seed),
        shape_(request.seed, dice_),
        faults_(draw_faults(dice_, shape_)),
        world_(dice_.next(), shape_, request.prints_history) {
    for (size_t n = 0; n < faults_.size(); ++n)
      faults_[n].is_left_out = request.only && !request.only->contains(n + 1);
    report_.faults.resize(fault_kinds().size());
    world_.history.note("checker", "seed {}: {}", request.seed, shape_.text());
  }

  Report run() {
    const TimePoint start = world_.time.now();
    main_.spawn(play());
    uint64_t alarms = count_rot_alarms();
    while (!main_.empty() && !world_.history.violation()) {
      world_.time.pass(250ms);
      for (const std::string& rule : world_.fabric.violations())
        broken("a rule of verbs is broken: " + rule);
      if (std::exchange(alarms, count_rot_alarms()) != count_rot_alarms() &&
          world_.excuses.rotting == 0)
        broken("a scrub raises a false alarm");
    }
    report_.violation = world_.history.violation();
    report_.digest = world_.history.digest();
    report_.simulated_time = world_.time.now() - start;
    report_.was_void = world_.excuses.promises_are_void();
    return report_;
  }

 private:
  void broken(const std::string& what) { world_.history.violation("checker", "{}", what); }

  Task<> play() {
    const auto created = co_await world_.set_up();
    if (!created) co_return broken("the volume cannot be created: " + created.error().text());
    start_workloads();
    const std::function struck = [this](const PlannedFault& fault) {
      world_.history.note("FAULT", "number {}", &fault - faults_.data() + 1);
      ++report_.faults[fault.kind];
    };
    co_await run_faults(world_, faults_, lasting_, struck);
    co_await recover();
    if (!world_.excuses.promises_are_void()) co_await verify();
    for (const std::string& part : world_.canary_parts) {
      const auto has_it = [&](const Member& one) { return has_canary_part(one.host, part); };
      const bool has_left =
          world_.excuses.promises_are_void() && std::ranges::any_of(world_.former_members, has_it);
      if (!has_left && !world_.excuses.has_lost_objects() &&
          std::ranges::none_of(world_.members, has_it))
        broken(fmt::format("no copy is left of '{}', which all had synced", part));
    }
    for (ClientHost& client : world_.clients) client.shut_down();
  }

  // ---- Workloads

  void start_workloads() {
    const std::array makers{
        std::pair("file", &file_workload),       std::pair("lock", &lock_workload),
        std::pair("log", &log_workload),         std::pair("names", &name_workload),
        std::pair("publish", &publish_workload), std::pair("cache", &cache_workload),
        std::pair("listing", &listing_workload)};
    for (uint64_t count = 2 + dice_.below(3); count > 0; --count) {
      // The last costs as much as all the others together.
      const auto& [kind, make] = dice_.one_in(100)
                                     ? makers.back()
                                     : makers.at(dice_.one_of({0, 0, 0, 1, 2, 3, 3, 4, 5, 5}));
      start(make(world_, fmt::format("{}{}", kind, workloads_.size() + 1), dice_.next()));
    }
    for (int n = 0; shape_.is_reshaped && n < 2; ++n)
      start(file_workload(world_, fmt::format("large{}", n), dice_.next()));
    if (shape_.has_subvolume) start(subvolume_workload(world_, "subvolume", dice_.next()));
  }

  void start(std::unique_ptr<Workload> workload) {
    for (size_t n = 0; n < workload->actors(); ++n) actors_.spawn(act(*workload, dice_.next()));
    workloads_.push_back(std::move(workload));
  }

  Task<> act(Workload& workload, uint64_t seed) {
    sim::Dice dice(seed);
    while (!is_stopping_) {
      const bool is_idle = world_.excuses.promises_are_void() && idles_once_void_;
      if (!is_idle) co_await workload.step();
      const Duration most =
          dice.one_in(2) ? 1ms : Duration(1500ms) * static_cast<int64_t>(workload.actors());
      const TimePoint next = world_.time.now() + dice.up_to(most);
      co_await world_.stirred.wait_until(next);
    }
  }

  // ---- After the faults

  Task<> expect(std::function<bool()> done, const char* otherwise) {
    const std::function is_over = [&] { return done() || world_.excuses.promises_are_void(); };
    const bool has_come_true = co_await world_.until(is_over, kRecoveryLimit);
    if (has_come_true) co_return;
    for (const Member& member : world_.members) {
      const auto status = member.host.status();
      world_.history.note(member.host.machine.name, "status: {}",
                          status ? status->trouble : "it does not run");
    }
    broken(otherwise);
  }

  Task<> recover() {
    world_.is_recovering = true;
    Scope promoting(world_.time);
    promoting.spawn(promote_if_needed());
    const std::function faults_have_ended = [this] { return lasting_.empty(); };
    co_await expect(faults_have_ended, "an administrator's command keeps failing");
    const std::function is_healthy = [this] { return world_.is_healthy(); };
    co_await expect(is_healthy, "the volume does not become healthy");
    is_stopping_ = true;
    const std::function calls_have_ended = [this] { return actors_.empty(); };
    co_await expect(calls_have_ended, "a call never returns");
    if (world_.excuses.promises_are_void()) co_await world_.sleep(40s);
    is_recovered_ = true;
    co_await promoting.join();
    co_await lasting_.join();
    const std::function commands_have_ended = [this] { return world_.workload_commands == 0; };
    const bool have_ended = co_await world_.until(commands_have_ended, kRecoveryLimit);
    if (!have_ended) broken("a workload's command never ends");
  }

  /// For a group that has no primary: a copy that was in sync, or any if their disks have died.
  Member* choose_for_promotion(size_t group) {
    const Excuses::View& view = world_.excuses.view(group);
    const auto is_listed = [&](const Member* one) { return view.in_sync.contains(one->host.id()); };
    const auto can_serve = [&](const Member* one) {
      return is_listed(one) && !(one->is_damaged && world_.mirror_changes % 2 != 0);
    };
    const bool have_died = std::ranges::none_of(world_.group(group), can_serve);
    const auto in_sync_at = [](const Member* one) {
      return one->host.status()
          .value_or(fs::MemberStatus())
          .copy_status.value_or(fs::CopyStatus())
          .in_sync_at;
    };
    Member* chosen = nullptr;
    for (Member* member : world_.group(group)) {
      const auto status = member->host.status();
      if (!status) continue;
      if (status->trouble.find("restart this brick") != std::string::npos) member->host.terminate();
      if (status->role == fs::Role::kPrimary) return nullptr;
      // Without a line in etcd, a new brick may be blank.
      if (view.epoch == 0 && chosen != nullptr && in_sync_at(member) <= in_sync_at(chosen))
        continue;
      if (!member->is_damaged && (have_died || is_listed(member))) chosen = member;
    }
    return chosen;
  }

  Task<> promote_if_needed() {
    while (true) {
      const std::function is_recovered = [this] { return is_recovered_; };
      const bool is_over = co_await world_.until(is_recovered, 30s);
      if (is_over || world_.excuses.promises_are_void()) co_return;
      for (const size_t group : world_.groups_in_use()) {
        Member* member = world_.excuses.may_need_promotion ? choose_for_promotion(group) : nullptr;
        if (member != nullptr) co_await world_.promote(*member);
      }
    }
  }

  Task<> verify() {
    Scope checks(world_.time);
    checks.spawn(check_everything());
    const std::function has_ended = [&] { return checks.empty(); };
    co_await expect(has_ended, "a call never returns");
    co_await checks.join();
  }

  std::optional<std::string> find_difference() {
    for (const Member& member : world_.members) {
      if (auto difference = compare_disks(world_.group(member.group).front()->host, member.host))
        return difference;
    }
    return std::nullopt;
  }

  Task<> check_everything() {
    for (const auto& workload : workloads_) co_await workload->verify();
    for (ClientHost& client : world_.clients) {
      const auto closed = co_await client.unmount();
      if (!closed) broken("unmounting fails: " + closed.error().text());
    }
    const std::function is_healthy = [this] { return world_.is_healthy(); };
    co_await expect(is_healthy, "the volume does not stay healthy");
    // A brick may still be freeing what a dead client held.
    const std::function are_equal = [this] { return !find_difference(); };
    co_await world_.until(are_equal, 1s);
    if (const auto difference = find_difference())
      broken("copies that are in sync differ: " + *difference);
    if (shape_.home != 0) {
      const std::string root = fs::name_at_home(world_.auditor.top()).text;
      const auto miscount = co_await find_miscount(world_, shape_.home, root, true);
      if (miscount) broken(*miscount);
    }
    // A power cut can leave objects that no file claims.
    const OperatorHost::Command check = [this](tools::Admin& admin) -> Result<> {
      const bool repairs = world_.excuses.allows(EIO) || world_.excuses.allows(ENOMEM);
      const auto is_faulty = tools::check_volume(admin, world_.volume_address(), repairs);
      const bool is_expected = world_.excuses.has_lost_objects();
      return is_faulty == true && !is_expected ? fail(EIO, "it finds faults")
                                               : without_value(is_faulty);
    };
    const std::string words = "fsck";
    const auto checked = co_await world_.admin.command(words, check);
    if (!checked) broken("fsck fails: " + checked.error().text());
  }

  sim::Dice dice_;
  const Shape shape_;
  std::vector<PlannedFault> faults_;
  World world_;
  /// Otherwise a copy that has taken over after a rollback gets changes of its own.
  const bool idles_once_void_ = dice_.one_in(2);
  Report report_;
  bool is_stopping_ = false;
  bool is_recovered_ = false;
  std::vector<std::unique_ptr<Workload>> workloads_;
  Scope actors_{world_.time};
  Scope lasting_{world_.time};
  Scope main_{world_.time};
};

}  // namespace

Report run_seed(const Request& request) {
  auto scenario = std::make_unique<Scenario>(request);
  Report report = scenario->run();
  if (report.violation) std::ignore = scenario.release();  // A command may be stuck on its fiber.
  return report;
}

size_t count_faults(uint64_t seed) {
  sim::Dice dice(seed);
  const Shape shape(seed, dice);
  return draw_faults(dice, shape).size();
}

}  // namespace rdmafs::simulation
