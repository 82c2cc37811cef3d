#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/volume/volume.h"

namespace rdmafs::client::fuse {

struct Adapter;

/// A Volume, mounted. Destroy it before the Volume, and only once close() has returned.
class Mount : Immovable {
 public:
  Mount(Loop& loop, Volume& volume, std::function<std::string()> status);
  ~Mount();

  /// Returns once the mount works. `source` is what mount(8) will show.
  Task<Result<>> open(std::string source, std::string mountpoint);

  /// Returns when somebody has unmounted, or end() was called.
  Task<> serve();
  void end();

  /// Fails what is still waiting, and unmounts.
  Task<> close();

 private:
  Task<> fit_read_ahead();

  std::unique_ptr<Adapter> adapter_;
  std::string mountpoint_;
  size_t read_ahead_bytes_ = 0;
};

/// Fails, with the cause and the remedy, if a mount there cannot succeed. Otherwise returns the
/// path as an absolute one.
Result<std::string> check_mountpoint(const std::string& path);

}  // namespace rdmafs::client::fuse
