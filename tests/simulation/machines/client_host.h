#pragma once

#include "client/volume/volume.h"
#include "tests/simulation/machines/network.h"

namespace rdmafs::simulation {

/// A machine with one mount, which is made again whenever it has been killed.
class ClientHost : Immovable {
 public:
  /// What an application does with the mount.
  using Activity = std::function<Task<>(client::Volume&)>;
  using Locate = std::function<client::Volume::Config()>;

  ClientHost(Machine& host, Network& network, Locate locate);
  ~ClientHost();

  /// Runs the activity on this machine, once the volume is mounted. Returns false if the mount was
  /// killed before it had finished.
  Task<bool> run(Activity activity);
  void kill();
  /// Has the mount try the key in the file, if its own is refused.
  void reread_key_file();
  /// Kills it for good.
  void shut_down() {
    mounting_.cancel();
    kill();
  }
  /// Unmounts once no activity runs. Returns what that said.
  Task<Result<>> unmount();

  /// These two are for activities.
  Loop& loop();
  /// Keeps the inode for as long as the mount lasts, as a kernel's cache would.
  void remember(const client::InodeRef& inode);
  /// Rises with each mount.
  [[nodiscard]] uint64_t mount_count() const { return mount_count_; }

  Machine& machine;

 private:
  struct Mount;
  struct Outcome;

  Task<> keep_mounted();
  Task<> connect(Mount& mount);
  static Task<> perform(Mount& mount, Activity activity, std::shared_ptr<Outcome> outcome);

  Network& network_;
  const Locate locate_;
  uint64_t mount_count_ = 0;
  Condition changed_;
  std::unique_ptr<Mount> mount_;
  Scope mounting_;
};

}  // namespace rdmafs::simulation
