#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "client/lister.h"
#include "client/locks.h"
#include "fs/volume_address.h"

namespace rdmafs::client {

/// A client's view of one volume. It knows nothing of FUSE, and checks no permissions.
///
/// Calls wait for as long as the brick is away. Whoever uses a Volume must end its calls and let go
/// of its inodes and files before destroying it.
class Volume : Immovable {
 public:
  struct Config {
    fs::VolumeAddress address;
    Key key;
    /// The client's own, which override the volume's.
    std::vector<fs::Setting> settings;
    /// Called at most once, when the options are known and ask for RDMA. The dialer must outlive
    /// the Volume.
    std::function<Dialer*(const fs::Options&)> make_rdma_dialer;
  };

  Volume(Loop& loop, Dialer& tcp, Config config);

  /// Joins the volume and finds the directory that the address names. It fails rather than waits.
  Task<Result<>> connect();

  /// Sends what was written behind, and leaves. It fails if the brick is away and stays so, and
  /// data is lost.
  Task<Result<>> close();

  Names& names() { return names_; }
  Metadata& metadata() { return metadata_; }
  Files& files() { return files_; }
  Locks& locks() { return locks_; }
  Lister& lister() { return lister_; }

  /// Memory for data that is to be written, which may then travel without a copy.
  Buffer allocate(size_t size) { return brick_.allocate(size); }

  [[nodiscard]] const std::string& name() const { return config_.address.name; }
  [[nodiscard]] const InodeRef& top() const { return top_; }
  [[nodiscard]] const fs::Options& options() const { return options_; }
  [[nodiscard]] std::vector<SessionStatus> status() const { return {brick_.status()}; }

 private:
  Task<Result<>> find_top();
  Task<> restore();
  Task<Result<>> reclaim();

  const Config config_;
  fs::Options options_;
  InodeTable inodes_;
  BrickConnection brick_;
  HandlePool handles_;
  const Context context_;
  Writers writers_;
  Names names_;
  Metadata metadata_;
  Files files_;
  Locks locks_;
  Lister lister_;
  InodeRef top_;
  Scope background_;
};

}  // namespace rdmafs::client
