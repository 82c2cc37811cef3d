#pragma once

#include <deque>
#include <list>

#include "tests/simulation/auditor.h"
#include "tests/simulation/machines/client_host.h"
#include "tests/simulation/machines/operator_host.h"

namespace rdmafs::simulation {

/// One simulated cluster: its machines, what joins them, and the one clock that they share.
class World : Immovable {
 public:
  World(uint64_t seed, const Shape& chosen, bool echoes);

  /// Starts a blank brick on a new machine.
  BrickHost& add_brick_host();
  /// Records that the brick is, or is about to be, in the volume.
  Member& enrol(BrickHost& host, size_t group);
  /// Records that it has left the volume.
  void retire(const Member& member);
  /// Starts the bricks, creates the volume and any subvolume to mount, and starts the clients.
  Task<Result<>> set_up();

  /// Through a brick that is running, if any is.
  [[nodiscard]] fs::VolumeAddress volume_address();
  /// Those that have been dropped count too.
  [[nodiscard]] size_t group_count() const { return group_count_; }
  [[nodiscard]] std::vector<size_t> groups_in_use() const;
  [[nodiscard]] std::vector<Member*> group(size_t index);
  /// The one that etcd names, if that is still a member.
  [[nodiscard]] Member* primary(size_t group_index);
  /// Whether every member runs, is in sync, and serves or follows.
  [[nodiscard]] bool is_healthy(size_t group_index);
  [[nodiscard]] bool is_healthy();

  Task<> sleep(Duration delay) { return sleep_for(time, delay); }
  /// Returns whether `done` came true within `limit`.
  Task<bool> until(std::function<bool()> done, Duration limit);
  /// Returns the next winner as soon as etcd has it, or null if there is none within `limit`.
  Task<Member*> await_election(size_t group_index, Duration limit);
  /// Runs the command again until it works, as it must in the end.
  Task<> insist(std::string words, OperatorHost::Command command);
  /// Puts the key in every machine's key file.
  void distribute(const Key& key);
  [[nodiscard]] std::vector<std::string> brick_addresses() const;
  /// Runs `volume promote --force` on it, which may fail.
  Task<> promote(Member& member);

  static inline const std::vector<std::string> kEtcdUrls{"http://etcd-1:2379",
                                                         "http://etcd-2:2379"};

  const Shape shape;
  sim::SimLoop time;
  History history;
  sim::Fabric fabric{time};
  Network network;
  Etcd etcd;
  std::list<Member> members;
  std::list<Member> former_members;
  Excuses excuses{shape, time, history, members};
  Auditor auditor{shape, time, history, members, excuses};
  /// Notified just before each fault, so that calls are under way when it strikes.
  Condition stirred{time};
  /// Every inode number that a client has been given for a new file.
  std::set<fs::FileId> file_ids;
  /// The parts of canaries that every copy has had. Some copy must keep each.
  std::vector<std::string> canary_parts;
  /// No more faults will begin.
  bool is_recovering = false;
  /// Above 0 while a command is changing which bricks the volume has.
  int redefinitions = 0;
  /// Likewise, while one is draining or rebalancing.
  int data_moves = 0;
  /// Rises when a change of mirrors begins, and when it ends. So it is odd during one.
  int mirror_changes = 0;
  /// The commands that workloads are running, which must end before the world does.
  int workload_commands = 0;

 private:
  Machine& add_machine(std::string name);
  /// Of what the clients mount.
  fs::VolumeAddress mounted_address();

  size_t group_count_ = 0;
  std::deque<Machine> machines_;
  std::deque<BrickHost> brick_hosts_;

 public:
  std::deque<ClientHost> clients;
  OperatorHost admin{add_machine("admin"), network};
};

}  // namespace rdmafs::simulation
