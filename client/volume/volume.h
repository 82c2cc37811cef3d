#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "client/volume/lister.h"
#include "client/volume/locks.h"
#include "fs/options/volume_address.h"

namespace rdmafs::client {

/// A client's view of one volume. It knows nothing of FUSE, and checks no permissions.
///
/// Calls wait for as long as the brick is away. Whoever uses a Volume must end its calls and let go
/// of its inodes and files before destroying it.
class Volume : Immovable {
 public:
  struct Config {
    fs::VolumeAddress address;
    /// The client's own, which override the volume's.
    std::vector<fs::Setting> settings;
    /// How many delegated files and names it remembers, at about 300 bytes each.
    size_t max_delegated = size_t{1} << 21;
  };

  struct BrickStatus {
    SessionStatus session;
    fs::GroupIndex group = 0;
    bool serving = false;
    /// The brick's release. Empty until it has answered.
    std::string version;
  };

  /// The network must outlive the Volume.
  Volume(Loop& loop, const fs::Network& network, Config config,
         std::optional<fs::SavedConnection> saved = std::nullopt);

  /// Joins the volume and finds the directory that the address names. It fails rather than waits.
  Task<Result<>> connect();

  /// Sends what was written behind, and leaves. It fails if the brick is away and stays so, and
  /// data is lost.
  Task<Result<>> close();

  // ---- Handing over to another process, as the same client

  /// Fails if the bricks are not all there, or could not let another process keep the locks.
  Result<> check_may_save();
  /// Sends what is being held back, and returns whether the bricks now know all that this client
  /// has done. Call it, with no call under way, until they do.
  bool settle();
  [[nodiscard]] fs::SavedConnection save_connection() const { return bricks_.save(); }
  [[nodiscard]] SavedVolume save() const;
  /// For a Volume that was made with the saved connection. It sends nothing.
  Result<> restore(const SavedVolume& saved);
  /// Then this stands in for connect().
  void resume() { bricks_.resume(); }

  InodeTable& inodes() { return inodes_; }
  Names& names() { return names_; }
  Metadata& metadata() { return metadata_; }
  Files& files() { return files_; }
  Locks& locks() { return locks_; }
  Lister& lister() { return lister_; }
  Delegations& delegations() { return delegations_; }

  /// Memory for data that is to be written, which may then travel without a copy.
  Buffer allocate(size_t size) { return bricks_.first_group().allocate(size); }
  /// What a stream must have in flight to fill the RDMA links to one brick, or 0.
  [[nodiscard]] uint64_t window_bytes() { return bricks_.first_group().window_bytes(); }

  [[nodiscard]] const std::string& name() const { return config_.address.name; }
  [[nodiscard]] const InodeRef& top() const { return top_; }
  [[nodiscard]] const fs::Options& options() const { return bricks_.options(); }
  [[nodiscard]] const fs::Rights& rights() const { return bricks_.rights(); }
  [[nodiscard]] Token id() const { return bricks_.definition().id; }
  [[nodiscard]] size_t group_count() const { return bricks_.definition().groups.size(); }
  /// Why some group cannot be reached, if so.
  [[nodiscard]] std::optional<std::string> absence();
  /// Sets what to call when the options or the groups may have changed.
  void on_change(std::function<void()> callback) { changed_ = std::move(callback); }
  [[nodiscard]] std::vector<BrickStatus> status() const;

 private:
  Task<Result<>> find_top();
  Task<Result<size_t>> depth_of_scope();
  void take_options();
  void handle_notice(fs::GroupIndex group, const Frame& frame);
  Task<uint64_t> rebind(fs::GroupIndex home);
  Task<Result<fs::Reclaim::Reply>> reclaim(fs::GroupIndex home);

  const Config config_;
  std::function<void()> changed_;
  InodeTable inodes_;
  fs::VolumeConnection bricks_;
  HandlePool handles_;
  Delegations delegations_;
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
