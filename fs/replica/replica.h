#pragma once

#include "fs/replica/election/candidacy.h"
#include "fs/replica/in_sync_set_manager.h"

namespace rdmafs::fs {

/// A brick as a member of a group with mirrors. It ties three parts together:
///
/// - Backup follows a primary, for as long as one is heard from.
/// - Candidacy stands for election when none is.
/// - InSyncSetManager and its Primary exist while this member is primary.
///
/// MemberRole says which part is at work. tests/model checks the protocol.
class Replica : Immovable {
 public:
  struct Hooks {
    ServingHooks serving;
    /// A backup has changed the store, so files may have been removed.
    std::function<void()> applied;
    /// See ReplicaState::is_busy.
    std::function<bool()> is_busy;
  };

  /// Blocks while it reads the dirty log.
  static Result<std::unique_ptr<Replica>> open(Loop& loop, Store& store, const Network& network,
                                               const OpenEtcdKey& open_etcd_key,
                                               const Options& options, Hooks hooks);
  Replica(Loop& loop, Store& store, std::unique_ptr<DirtyLog> dirty_log, const Network& network,
          const OpenEtcdKey& open_etcd_key, Hooks hooks);

  /// Takes up a new definition. A member that is no longer in it leaves.
  void redefine(const Definition& definition, const Options& options);
  /// Hands over if it is primary, or tells the primary to go on without it. It then takes no
  /// further part.
  Task<> leave();
  Task<> disconnect();
  /// See Promote.
  Task<Result<>> promote(uint64_t epoch) { return candidacy_.promote(epoch); }
  /// See Distrust.
  Task<Result<>> distrust();

  [[nodiscard]] MemberStatus member_status() const;
  [[nodiscard]] bool holds_lease() const { return manager_ && manager_->holds_lease(); }
  /// Whether it has lost writes, and is about to let a mirror take over.
  [[nodiscard]] bool is_giving_up() const { return state_.must_yield(); }

  // The handlers of the RPCs that go To::kMember. Backup has those that are not named here.
  Task<Result<Follow::Reply>> handle(Follow::Request request);
  Task<Result<Empty>> handle(HandOver::Request request);
  Task<Result<Empty>> handle(Leave::Request request);
  Task<Result<Empty>> handle(TransferPrimary::Request request);
  Task<Result<Empty>> handle(Repair::Request request);
  template <class Request>
  auto handle(Request request) {
    return backup_.handle(std::move(request));
  }

 private:
  Task<TermEnd> lead();

  ReplicaState state_;
  const Network& network_;
  const ServingHooks serving_;
  Options options_;
  bool leaving_ = false;

  Backup backup_;
  Candidacy candidacy_;
  /// Null unless this member is primary. Requests that are waiting on it share it.
  std::shared_ptr<InSyncSetManager> manager_;
  Scope retiring_;
  Scope electing_;
};

}  // namespace rdmafs::fs
