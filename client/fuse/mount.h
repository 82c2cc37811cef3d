#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/fuse/saved_mount.h"
#include "client/volume/volume.h"

namespace rdmafs::client::fuse {

struct Adapter;

/// A Volume, mounted. Destroy it before the Volume, and only once close() has returned.
class Mount : Immovable {
 public:
  struct Hooks {
    std::function<std::string()> status;
    /// Hands the mount to another process, calls the function, and exits. So it returns only to
    /// fail.
    std::function<Task<Result<>>(std::function<void()>)> restart;
  };

  Mount(Loop& loop, Volume& volume, Hooks hooks);
  ~Mount();

  /// Returns once the mount works. `source` is what mount(8) will show.
  Task<Result<>> open(std::string source, std::string mountpoint);

  /// Returns when somebody has unmounted, or end() was called.
  Task<> serve();
  void end();

  /// Fails what is still waiting, and unmounts.
  Task<> close();

  // ---- Handing over to another process

  /// Of /dev/fuse.
  [[nodiscard]] int descriptor() const;
  /// From Hooks::restart. Leaves new requests with the kernel, and returns once no other is under
  /// way and the Volume has settled. If it fails, the mount goes on.
  Task<Result<>> pause();
  [[nodiscard]] SavedMount save() const;
  /// Stands in for open(), and leaves the mount paused.
  Result<> restore(SavedMount saved, std::string mountpoint, int fd);
  Task<> resume();

 private:
  Task<bool> try_to_pause();
  Task<> fit_read_ahead();

  std::unique_ptr<Adapter> adapter_;
  size_t read_ahead_bytes_ = 0;
};

/// Fails, with the cause and the remedy, if a mount there cannot succeed. Otherwise returns the
/// path as an absolute one.
Result<std::string> check_mountpoint(const std::string& path);

}  // namespace rdmafs::client::fuse
