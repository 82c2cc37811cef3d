#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "fs/brick/file_service.h"
#include "fs/brick/scrub/scrubber.h"
#include "fs/replica/replica.h"

namespace rdmafs::fs {

/// A brick: the server of one directory. It greets clients and tells them what it is, takes up its
/// place when it is given a volume, and has a FileService for as long as it serves its group. With
/// mirrors, its Replica decides when that is. Requests go through dispatch.h.
class Brick final : public Service {
 public:
  /// The seams through which a brick reaches all that is outside the loop. The host and the network
  /// must outlive the brick.
  struct Seams {
    Host& host;
    const Network& network;
    OpenEtcdKey open_etcd_key;
    WatchOutside watch_outside;
  };
  struct Config {
    std::string directory;
    /// Empty to resume whatever the directory is part of, or to wait for a volume.
    std::string volume;
    /// As given with -o.
    std::vector<Setting> settings;
    /// Told when the volume has changed the brick's options.
    std::function<void(const Options&)> reconfigured;
  };

  /// Blocks while it opens the store. The process's umask must be 0.
  static Result<std::unique_ptr<Brick>> open(Loop& loop, Seams seams, Config config);
  Brick(Loop& loop, Seams seams, Config config, std::unique_ptr<Store> store, StoredKeys keys);

  /// Call before the server stops: it leaves its group, which carries on without a pause.
  Task<> leave();
  /// Call once the server has stopped.
  Task<> disconnect();
  /// Call last. Blocks until everything is on stable storage.
  Result<> close();

  [[nodiscard]] const BrickDirectory& directory() const { return *store_->directory; }
  /// The brick's own options, overridden by the volume's.
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] MemberStatus member_status() const;
  /// Those whose home is this group, as this copy has counted them. Outside group 0, only the
  /// serving brick knows their paths.
  [[nodiscard]] std::vector<Subvolume> subvolumes() const;
  /// See DataMove::progress().
  [[nodiscard]] std::optional<MoveProgress> move_progress() const {
    return service_ ? service_->move_progress() : std::nullopt;
  }
  [[nodiscard]] std::optional<ScrubStatus> scrub_status() const { return scrubber_.status(); }
  /// Zeros unless it serves.
  [[nodiscard]] TrashTotals trash_totals() const {
    return service_ ? service_->trash_totals() : TrashTotals();
  }
  [[nodiscard]] bool is_frozen() const { return store_->freeze.time_left().has_value(); }
  /// See Maintenance::space().
  [[nodiscard]] const std::optional<GetSpace::Reply>& space() const { return maintenance_.space(); }
  /// Whether it is the primary of a group with mirrors, and may answer reads now.
  [[nodiscard]] bool holds_lease() const { return replica_ && replica_->holds_lease(); }

  [[nodiscard]] Result<Key> find_key(const std::optional<KeyIdentity>& named) const override {
    return access_.find_key(named);
  }
  [[nodiscard]] bool requires_encryption() const override { return options_.encryption; }
  Result<Greeted> greet(const Join& join, const KeyIdentity& key) override;
  void attached(Peer& peer) override;
  void notice(Peer& peer, const Frame& frame) override;
  Task<Result<Packed>> serve(Peer& peer, PackedRequest request) override;
  [[nodiscard]] bool is_repeatable(uint16_t rpc) const override;
  Task<> depart(Peer& peer) override;

  // The handlers of the RPCs that go To::kAnyBrick.
  Task<Result<Describe::Reply>> handle(const Peer& peer, Describe::Request request);
  Task<Result<Adopt::Reply>> handle(Adopt::Request request);
  Task<Result<Promote::Reply>> handle(Promote::Request request);
  Task<Result<Distrust::Reply>> handle(Distrust::Request request);
  Task<Result<Fingerprint::Reply>> handle(Fingerprint::Request request);
  Task<Result<AuditCopy::Reply>> handle(AuditCopy::Request request);
  Task<Result<ListCopy::Reply>> handle(ListCopy::Request request);
  Task<Result<CheckEtcd::Reply>> handle(CheckEtcd::Request request);
  Task<Result<SwapView::Reply>> handle(SwapView::Request request);
  Task<Result<StartScrub::Reply>> handle(StartScrub::Request request);
  Task<Result<CheckFile::Reply>> handle(CheckFile::Request request);
  Task<Result<SetFreeze::Reply>> handle(SetFreeze::Request request);

 private:
  /// What a brick cannot change about its group without ending its service and its Replica.
  struct Mode {
    explicit Mode(const Group& group)
        : is_mirrored(group.is_mirrored()), base_term(group.base_term) {}
    bool operator==(const Mode&) const = default;

    bool is_mirrored;
    Term base_term;
  };

  /// Catches up with the store's definition, and tells the peers of whatever is new.
  void review();
  void take_options();
  void review_session(Peer& peer);
  void review_place();
  Result<> take_place();
  Result<> open_replica(const Group& group);
  Task<> switch_mode();
  Task<> await_removal();
  void begin_serving(Term term, std::shared_ptr<Replication> replication);
  void end_serving();
  Task<> recall_delegations();
  void announce();
  [[nodiscard]] Greeting greeting(Level peer_level) const;

  Loop& loop_;
  const Seams seams_;
  const Config config_;
  /// See Describe::Report.
  const Token run_ = loop_.token();
  const std::unique_ptr<Store> store_;
  JobBarrier barrier_;
  Maintenance maintenance_;
  std::shared_ptr<const Definition> definition_;
  Options options_;
  std::string trouble_;
  AccessControl access_;
  Scrubber scrubber_;

  /// See Delegator::Config. The last run may have renewed a period just before it ended.
  TimePoint periods_end_ = loop_.now() + with_drift(kDelegationPeriod);
  std::vector<Peer*> peers_;
  ClientLoad load_;
  /// Empty until it has either of the next two.
  std::optional<Mode> mode_;
  std::shared_ptr<Replica> replica_;
  std::shared_ptr<FileService> service_;
  /// See Handlers::unrepeatable.
  std::shared_ptr<void> unrepeatable_ = std::make_shared<bool>();

  News news_;
  /// The first is set when leave() begins, and the second when it ends.
  bool is_stopping_ = false;
  bool leaving_ = false;
  Timer review_timer_;
  Scope farewells_;
  Scope switching_;
  Scope awaiting_removal_;
};

}  // namespace rdmafs::fs
