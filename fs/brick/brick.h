#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "fs/brick/lock_table.h"
#include "fs/brick/roster.h"
#include "fs/store/store.h"
#include "net/service.h"

namespace rdmafs::fs {

/// Serves a Store. What clients hold, their handles and locks, lives here on the loop; whatever
/// may wait for the disk goes to a worker thread, so a slow disk never looks like a dead network.
class Brick final : public Service {
 public:
  static constexpr size_t kMaxHandlesPerClient = 1 << 18;

  struct Config {
    std::string directory;
    /// Empty to resume whatever the directory is part of.
    std::string volume;
    /// As given with -o.
    std::vector<Setting> settings;
  };

  /// Blocks while it opens the store.
  static Result<std::unique_ptr<Brick>> open(Loop& loop, const Config& config);

  Brick(Loop& loop, const Config& config, std::unique_ptr<Store> store,
        std::unique_ptr<Roster> roster);

  /// Call once the server has stopped. Blocks until everything is on stable storage.
  Result<> close();

  [[nodiscard]] const BrickDirectory& directory() const { return store_->directory; }

  Result<std::string> greet(const Join& join) override;
  Task<Result<Packed>> serve(Peer& peer, PackedRequest request) override;
  [[nodiscard]] bool is_repeatable(uint16_t rpc) const override;
  Task<> depart(Peer& peer) override;

 private:
  template <class Rpc>
  Task<Result<Packed>> serve_as(Peer& peer, PackedRequest packed);

  // An RPC that touches what clients hold has a handle() of its own below. Any other goes straight
  // to a worker, and to the handle() that Tree or Contents has for it.
  template <class Request>
  auto on_worker(const Request& request);
  template <class Request>
  auto handle(Peer& peer, const Request& request);

  Task<Result<Reclaim::Reply>> handle(Peer& peer, Reclaim::Request request);
  Task<Result<Open::Reply>> handle(Peer& peer, Open::Request request);
  Task<Result<Release::Reply>> handle(Peer& peer, Release::Request request);
  Task<Result<Lock::Reply>> handle(Peer& peer, Lock::Request request);
  Task<Result<Lookup::Reply>> handle(Peer& peer, Lookup::Request request);
  Task<Result<Create::Reply>> handle(Peer& peer, Create::Request request);
  Task<Result<Read::Reply>> handle(Peer& peer, Read::Request request);

  Result<> reclaim(Peer& peer, std::string_view encoded_items);

  /// Handle 0 stands for none in both.
  Result<> open_handle(Peer& peer, Handle handle, FileId file);
  void release_handle(Peer& peer, Handle handle);
  void unpin(FileId file);

  Task<> hold_grace(Duration lease);
  Task<> tidy();

  Loop& loop_;
  const std::vector<Setting> volume_settings_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Roster> roster_;
  LockTable locks_;
  std::map<Peer*, std::unordered_map<Handle, FileId>> handles_;
  std::vector<OpenFiles::Unpinned> unpinned_;
  Condition tidying_wanted_;
  Timer disposal_;
  Scope background_;
};

}  // namespace rdmafs::fs
