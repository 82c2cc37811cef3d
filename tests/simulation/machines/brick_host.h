#pragma once

#include <set>

#include "fs/protocol/admin_rpcs.h"
#include "fs/protocol/subvolume_rpcs.h"
#include "tests/sim/disk/sim_disk.h"
#include "tests/simulation/machines/etcd.h"

namespace rdmafs::simulation {

/// A machine that runs one brick on a disk of its own. Like systemd, it starts the brick whenever
/// that is not running, unless it is held down.
class BrickHost : Immovable {
 public:
  using Call = sim::SimDisk::Call;
  static constexpr const char* kDirectory = "brick";

  /// What is wrong with the disk. Change it at any time.
  struct DiskFaults {
    /// While this is above 0, no call returns.
    int stalls = 0;
    /// Likewise, each call takes milliseconds.
    int slowdowns = 0;
    /// The chance in a hundred that a call fails with EIO.
    std::map<Call, uint64_t> error_percent;
    /// Likewise, with ENOMEM.
    std::map<Call, uint64_t> shortage_percent;
    /// Every call fails until the filesystem is mounted again.
    bool is_shut_down = false;
  };

  BrickHost(Machine& host, Network& network, Etcd& etcd, std::vector<fs::Setting> settings);
  ~BrickHost();

  /// Ends the process at once. It is started again, unless `holds` is above 0.
  void kill();
  /// Begins an orderly stop, as SIGTERM does.
  void terminate();
  /// Kills the process and drops what the disk has not stored. The machine stays off.
  void cut_power();
  /// Mounts an empty disk. The process must not be running.
  void wipe();
  /// Calls `struck` just before the brick's `calls`th change or sync from now, and freezes the
  /// process there. Returns false, and does nothing, while an earlier request is waiting.
  bool freeze_at_disk_call(uint64_t calls, std::function<void()> struck);
  void forget_freeze() { frozen_ = nullptr; }

  [[nodiscard]] bool is_running() const;
  /// What `rdmafs volume status` would show. Empty unless it is running.
  [[nodiscard]] std::optional<fs::MemberStatus> status() const;
  [[nodiscard]] bool holds_lease() const;
  /// Empty unless it is running.
  [[nodiscard]] std::vector<fs::Subvolume> subvolumes() const;
  /// Whether the brick may be half-way through changing its disk.
  [[nodiscard]] bool is_in_mid_job() const;
  /// In hex, as of the last start.
  [[nodiscard]] const std::string& id() const { return id_; }
  /// The inode of the brick's directory.
  [[nodiscard]] sim::NodeId top() const {
    return filesystem.image()[sim::kRootNode].entries.at(kDirectory);
  }
  [[nodiscard]] std::optional<sim::NodeId> find_in_top(const std::string& name) const {
    const auto& entries = filesystem.image()[top()].entries;
    return entries.contains(name) ? std::optional(entries.at(name)) : std::nullopt;
  }

  Machine& machine;
  sim::Filesystem filesystem;
  DiskFaults disk_faults;
  int holds = 0;
  /// Told just before a call fails with EIO.
  std::function<void(Call)> on_disk_error;
  /// Likewise, with ENOMEM.
  std::function<void()> on_shortage;
  /// Told whenever the process has ended.
  std::function<void()> on_exit;

 private:
  class Run;

  void supervise();
  void reap();
  Result<> admit(Process& process, Call call);

  Network& network_;
  Etcd& etcd_;
  const std::vector<fs::Setting> settings_;
  /// The chance in a hundred that other jobs run while one is in a system call.
  const uint64_t interleaving_ = machine.dice.one_of({0, 2, 20});
  const size_t descriptor_limit_ = machine.dice.one_of({16, 1024, 1024});
  std::string id_;
  std::set<std::string> markers_;
  uint64_t calls_until_frozen_ = 0;
  std::function<void()> frozen_;
  std::unique_ptr<Run> run_;
  Timer supervisor_;
};

}  // namespace rdmafs::simulation
