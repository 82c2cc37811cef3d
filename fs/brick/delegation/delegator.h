#pragma once

#include <map>

#include "fs/brick/client_registry.h"
#include "fs/brick/delegation/activity.h"
#include "fs/brick/delegation/grant_table.h"
#include "fs/store/disk/outside_watch.h"

namespace rdmafs::fs {

/// What a change touches, as far as its request says.
template <class Request>
DirtyItems foreseen_items(const Request& request) {
  struct Foresight final : FileLookup {
    [[nodiscard]] std::optional<FileId> find(const Name& /*name*/) const override { return target; }
    [[nodiscard]] uint64_t size_of(FileId /*file*/) const override { return 0; }
    std::optional<FileId> target;
  };
  if constexpr (requires { request.touches(); }) {
    return request.touches();
  } else {
    Foresight files;
    if constexpr (requires { request.replaced; }) files.target = request.replaced;
    return request.touches(files);
  }
}

/// Grants delegations for one term, and recalls them before their files change. See
/// fs/protocol/delegation_notices.h.
class Delegator : Immovable {
 public:
  struct Config {
    Term term = 0;
    /// How long a silent client keeps its session.
    Duration lease{};
    /// Until then, a client may trust what this brick has delegated, in any term or run. The
    /// Delegator moves it.
    TimePoint& periods_end;
  };

  /// One request's changes to some files. While it exists, they are not delegated.
  class Change : Immovable {
   public:
    /// Recalls the files from every client but `changer`, which may be null. The holders of a file
    /// that is being `removed` lose its neighbours too, since those tend to go next.
    Change(Delegator& delegator, const Peer* changer, const DirtyItems& items,
           FileId removed = FileId::kNone);
    ~Change();

    /// Whether no other client trusts a delegation on the files.
    [[nodiscard]] bool may_run() const;
    /// Waits for that, for at most one period. Fails if the term ends.
    Task<Result<>> wait();

    /// Delegates a file that this change has made, if it can.
    bool grant_new(Peer& peer, const Attributes& file);

   private:
    Delegator& delegator_;
    const Activity::Tick begun_;
    std::vector<FileId> files_;
    std::vector<GrantTable::Awaited> awaited_;
  };

  Delegator(ReplicatedStore& store, ClientRegistry& clients, HandleTable& handles,
            const Config& config);

  /// A brick without mirrors delegates only while it can see what others do to its directory.
  void watch(const WatchOutside& watch_outside);

  /// Take this before reading what may be delegated.
  [[nodiscard]] Activity::Tick now() const { return activity_.now(); }
  /// Each delegates the files in a reply that was read after `then`, unless they may have changed.
  void grant(Peer& peer, Described& reply, Activity::Tick then) {
    reply.delegated = grant_file(peer, reply, then);
  }
  void grant(Peer& peer, Open::Reply& reply, Activity::Tick then) {
    reply.delegated = grant_file(peer, reply.attributes, then);
  }
  void grant(Peer& peer, ListNames::Reply& listing, Activity::Tick then);
  /// Call with what is left of a file from which the peer has taken a name.
  void note_unlinked(const Peer& peer, const Attributes& left);

  /// See ReplicatedStore::Recall.
  Task<Result<std::shared_ptr<void>>> recall_from_all(FileId file);

  void handle_notice(Peer& peer, const Frame& frame);
  void drop(const Peer& peer);

  /// Grants nothing more, and returns once no client trusts anything.
  Task<> recall_all();
  /// Grants nothing more, and sends nothing, so peers may go unannounced.
  void mute();
  /// Also fails the changes that wait.
  void close();

 private:
  bool grant_file(Peer& peer, const Attributes& file, Activity::Tick then,
                  uint32_t own_changes = 0);
  const GrantTable::HolderPtr& holder_of(Peer& peer);
  [[nodiscard]] Holder* find_holder(const Peer* peer) const;
  [[nodiscard]] bool awaits_earlier_periods() const;
  Task<> await_answers(std::vector<GrantTable::Awaited>* awaited);
  std::vector<GrantTable::Awaited> recall_everything();
  void renew(Holder& holder);
  Task<> follow_outside_changes(std::unique_ptr<OutsideWatch> watch);
  void note_outside_change();

  ReplicatedStore& store_;
  Loop& loop_;
  ClientRegistry& clients_;
  const Config config_;
  /// Of the periods of earlier terms and runs.
  const TimePoint earlier_periods_end_;

  std::map<Token, GrantTable::HolderPtr> holders_;
  uint64_t last_serial_ = 0;
  GrantTable table_;
  Activity activity_;
  bool is_granting_;
  /// It will never grant again.
  bool is_ending_ = false;
  /// Nothing is granted until then.
  TimePoint calm_at_;
  bool is_closed_ = false;
  Condition answered_;
  Scope watching_;
};

}  // namespace rdmafs::fs
