#pragma once

#include <memory>

#include "fs/brick/access/confinement.h"
#include "fs/brick/client_admin.h"
#include "fs/brick/client_load.h"
#include "fs/brick/delegation/delegator.h"
#include "fs/brick/handle_table.h"
#include "fs/brick/lock_table.h"
#include "fs/brick/maintenance.h"
#include "fs/brick/orphan_collector.h"
#include "fs/brick/stripe/coordinator.h"

namespace rdmafs::fs {

/// Serves a group's files to clients, for one term. Their open files and locks are kept here, in
/// memory, and they reclaim them from the next service. Their delegations end with it.
class FileService : public std::enable_shared_from_this<FileService>, Immovable {
 public:
  struct Parts {
    Loop& loop;
    Store& store;
    Maintenance& maintenance;
    const Network& network;
    const WatchOutside& watch_outside;
    /// The brick's sessions.
    const std::vector<Peer*>& peers;
    const AccessControl& access;
    ClientLoad& load;
    /// They change with the volume's.
    const Options& options;
    /// See Delegator::Config.
    TimePoint& periods_end;
    /// Called when a Redefine has changed the store's definition.
    std::function<void()> redefined;
  };
  /// Who sent a request.
  struct Caller {
    Peer& peer;
    Rights rights;
    Origin origin;
    uint16_t slot = 0;

    /// Memory for the reply's payload.
    [[nodiscard]] Buffer allocate(size_t size) const { return peer.allocate(slot, size); }
  };

  /// A brick without mirrors has no replication.
  FileService(const Parts& parts, Term term, std::shared_ptr<Replication> replication,
              const ClientRegistry::Known& known_clients);
  ~FileService();

  [[nodiscard]] Term term() const { return term_; }
  /// Takes up the store's definition.
  void follow_definition();
  /// See Delegator::recall_all().
  Task<> recall_delegations();
  /// Requests no longer wait for other groups, and clients are sent no more notices.
  void stop_waiting();
  /// Also ends the work in the background. Requests that are running keep the service until they
  /// end.
  void close();
  /// Closes the sessions with other bricks.
  Task<> say_goodbye();

  /// Runs a request that goes To::kServingBrick. `caller` must outlive the task.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> serve(const Caller& caller, typename Rpc::Request request) {
    if constexpr (Rpc::kTraits.right <= Right::kWrite) {
      if (caller.rights.is_confined()) return run_confined<Rpc>(caller, std::move(request));
    }
    return run<Rpc>(caller, std::move(request));
  }
  void handle_notice(Peer& peer, const Frame& frame) { delegator_.handle_notice(peer, frame); }
  /// See Coordinator::junction_paths(). Empty if it is not known.
  [[nodiscard]] std::string junction_path(FileId root) const;
  /// Call after each request. `is_put_off` says that its sender has been told to ask again.
  void note_served(const Peer& peer, bool is_put_off) {
    if (is_put_off && peer.report().has_named_volume) last_put_off_ = store_.loop().now();
    maintenance_.nudge();
    if (peer.report().has_named_volume) load_.note_request();
  }
  /// See DataMove::progress().
  std::optional<MoveProgress> move_progress() {
    return coordinator_ ? coordinator_->move().progress() : std::nullopt;
  }
  [[nodiscard]] const TrashTotals& trash_totals() const { return trash_.totals(); }
  /// Frees all that a client held.
  Task<> depart(Peer& peer);

 private:
  /// A small file's owner comes with its data, and is not worth a look for objects.
  static bool is_large(const Attributes& file) { return file.size > kStripeUnit; }

  template <class Request>
  static bool may_set_owner(const Request& request) {
    std::optional<AttributeChanges> changes;
    if constexpr (requires { request.changes; }) changes = request.changes;
    if constexpr (requires { request.then; }) changes = request.then;
    return changes && (changes->uid || changes->gid);
  }

  template <class Rpc>
  Task<Result<typename Rpc::Reply>> run(const Caller& caller, typename Rpc::Request request) {
    // fsck must see the layouts of the files in the trash.
    if constexpr (requires { request.file; } &&
                  !RpcList<GetLayout, Create, HardLink, MendPart>::kContains<Rpc>) {
      if (trash_.hides(request.file)) return refuse<Rpc>(fail(ESTALE));
    }
    if constexpr (kIsChange<Rpc>) {
      if (trash_.is_on()) return change_with_room<Rpc>(caller, std::move(request));
      return recall_and_change<Rpc>(caller, std::move(request));
    } else if constexpr (requires { request.wants_delegation; }) {
      return read_and_grant<Rpc>(caller, std::move(request));
    } else {
      return handle(Rpc(), caller, std::move(request));
    }
  }

  template <class Rpc>
  static Task<Result<typename Rpc::Reply>> refuse(Failure why) {
    co_return why;
  }

  /// A change that has run out of room is harmless to run again; see IfFull.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> change_with_room(const Caller& caller,
                                                     typename Rpc::Request request) {
    FileId file = FileId::kNone;
    if constexpr (requires { request.file; }) file = request.file;
    while (true) {
      auto reply = co_await recall_and_change<Rpc>(caller, request);
      if (reply.code() != ENOSPC) co_return reply;
      const bool has_room = co_await make_room(file);
      if (!has_room) co_return reply;
    }
  }

  template <class Rpc>
  Task<Result<typename Rpc::Reply>> run_confined(const Caller& caller,
                                                 typename Rpc::Request request) {
    typename Rpc::Request confined = request;
    const auto admitted = co_await confinement_.admit(caller.peer, caller.rights.scope, confined);
    if (!admitted) co_return propagate(admitted);
    if (closed_) co_return fail(kNotServing);
    auto reply = co_await run<Rpc>(caller, std::move(confined));
    if (reply) confinement_.finish(caller.peer, caller.rights.scope, request, *reply);
    co_return reply;
  }

  template <class Rpc>
  Task<Result<typename Rpc::Reply>> recall_and_change(const Caller& caller,
                                                      typename Rpc::Request request) {
    const Rpc rpc{};
    FileId removed = FileId::kNone;
    if constexpr (std::is_same_v<Rpc, Remove>) removed = request.expected;
    const DirtyItems items = foreseen_items(request);
    for (const DirtyItem& item : items) {
      if (auto allowed = check_may_enter(caller.peer, item.file); !allowed)
        co_return propagate(allowed);
    }
    MovingFiles::Change admission(moving_, request);
    if (!admission.may_run()) {
      const auto admitted = co_await admission.wait();
      if (!admitted) co_return propagate(admitted);
    }
    Delegator::Change change(delegator_, &caller.peer, items, removed);
    if (!change.may_run()) {
      const auto recalled = co_await change.wait();
      if (!recalled) co_return propagate(recalled);
    }
    if constexpr (requires { request.drops_set_id; }) {
      const bool sets_owner = may_set_owner(request);
      auto reply = co_await handle_write(rpc, caller, std::move(request));
      if (reply && sets_owner &&
          (std::is_same_v<Rpc, SetAttributes> || is_large(reply->attributes))) {
        // The file's own change stands, whatever becomes of this.
        [[maybe_unused]] const auto charged = co_await charge_objects(reply->attributes.id);
      }
      co_return reply;
    } else if constexpr (requires { request.wants_delegation; }) {
      auto reply = co_await handle(rpc, caller, request);
      if (reply)
        reply->delegated = request.wants_delegation && change.grant_new(caller.peer, reply->file);
      co_return reply;
    } else if constexpr (RpcList<HardLink, Remove, Rename>::kContains<Rpc>) {
      note_renamed(items);
      auto reply = co_await handle(rpc, caller, std::move(request));
      note_renamed(items);
      co_return reply;
    } else {
      co_return co_await handle(rpc, caller, std::move(request));
    }
  }

  template <class Rpc>
  Task<Result<typename Rpc::Reply>> read_and_grant(const Caller& caller,
                                                   typename Rpc::Request request) {
    const Rpc rpc{};
    FileId directory = FileId::kNone;
    if constexpr (std::is_same_v<Rpc, Lookup>) directory = request.name.parent;
    if constexpr (std::is_same_v<Rpc, ListNames>) directory = request.directory;
    if (auto allowed = check_may_enter(caller.peer, directory); !allowed)
      co_return propagate(allowed);
    const bool is_wanted = request.wants_delegation;
    const Activity::Tick before = delegator_.now();
    auto reply = co_await handle(rpc, caller, std::move(request));
    if (reply && is_wanted) delegator_.grant(caller.peer, *reply, before);
    co_return reply;
  }

  /// An RPC with no handle() of its own below goes straight to the store.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> handle(Rpc /*rpc*/, const Caller& caller,
                                           typename Rpc::Request request) {
    if constexpr (kIsChange<Rpc>) {
      return store_.change<Rpc>(std::move(request), caller.origin);
    } else {
      static_assert(Rpc::kTraits.resent == Resent::kRunsAgain,
                    "declare the RPC as a change, or give it a handler here");
      return store_.read(std::move(request));
    }
  }

  /// Like handle(), for an RPC that has `drops_set_id`. The bits are cleared by a change of their
  /// own, which a backup of release 1 can replay too.
  template <class Rpc>
  Task<Result<Changed>> handle_write(Rpc rpc, const Caller& caller, typename Rpc::Request request) {
    if constexpr (requires { request.versioned; })
      request.versioned = store_.keeps_histories() && is_object(request.file);
    auto reply = co_await handle(rpc, caller, request);
    if (!reply.is(kHasSetId)) co_return reply;
    const SetAttributes::Request clearing{request.file};
    auto cleared = co_await store_.change<SetAttributes>(clearing);
    if (!cleared) co_return cleared;
    request.drops_set_id = false;
    co_return co_await handle(rpc, caller, std::move(request));
  }

  // On what clients hold.
  Task<Result<Reclaim::Reply>> handle(Reclaim, const Caller& caller, Reclaim::Request request);
  Task<Result<Open::Reply>> handle(Open, const Caller& caller, Open::Request request);
  Task<Result<Release::Reply>> handle(Release, const Caller& caller, Release::Request request);
  Task<Result<Lock::Reply>> handle(Lock, const Caller& caller, Lock::Request request);
  Task<Result<Described>> handle(GetAttributes, const Caller& caller,
                                 GetAttributes::Request request);
  Task<Result<Described>> handle(Lookup, const Caller& caller, Lookup::Request request);
  Task<Result<Create::Reply>> handle(Create, const Caller& caller, Create::Request request);
  Task<Result<Relinked>> handle(HardLink, const Caller& caller, HardLink::Request request);
  Task<Result<Remove::Reply>> handle(Remove, const Caller& caller, Remove::Request request);
  Task<Result<Rename::Reply>> handle(Rename, const Caller& caller, Rename::Request request);

  // On contents, which may be striped.
  Task<Result<Read::Reply>> handle(Read, const Caller& caller, Read::Request request);
  Task<Result<Changed>> handle(SetAttributes, const Caller& caller, SetAttributes::Request request);
  Task<Result<Changed>> handle(Commit, const Caller& caller, Commit::Request request);
  Task<Result<Changed>> handle(Append, const Caller& caller, Append::Request request);
  Task<Result<Changed>> handle(Allocate, const Caller& caller, Allocate::Request request);
  Task<Result<Sync::Reply>> handle(Sync, const Caller& caller, Sync::Request request);
  Task<Result<Seek::Reply>> handle(Seek, const Caller& caller, Seek::Request request);
  Task<Result<GetLayout::Reply>> handle(GetLayout, const Caller& caller,
                                        GetLayout::Request request);
  Task<Result<Prepare::Reply>> handle(Prepare, const Caller& caller, Prepare::Request request);
  Task<Result<Empty>> handle(ChargeFile, const Caller& caller, ChargeFile::Request request);
  Task<Result<Changed>> handle(ShapeObject, const Caller& caller, ShapeObject::Request request);
  Task<Result<Empty>> handle(RemoveObjects, const Caller& caller, RemoveObjects::Request request);

  // For the trash and for scrubbing.
  Task<Result<Empty>> handle(DropTrash, const Caller& caller, DropTrash::Request request);
  Task<Result<YieldTrash::Reply>> handle(YieldTrash, const Caller& caller,
                                         YieldTrash::Request request);
  Task<Result<Bytes>> handle(FindPaths, const Caller& caller, FindPaths::Request request);
  Task<Result<MendPart::Reply>> handle(MendPart, const Caller& caller, MendPart::Request request);
  /// Has this group's trash give way or, for an object, its home's. Returns whether one has.
  Task<bool> make_room(FileId file);
  Task<bool> is_other_brick_short(bool in_any_group);

  // On the volume.
  Task<Result<Bytes>> handle(ListClients, const Caller& caller, ListClients::Request request);
  Task<Result<Empty>> handle(Evict, const Caller& caller, Evict::Request request);
  Task<Result<FindSubvolume::Reply>> handle(FindSubvolume, const Caller& caller,
                                            FindSubvolume::Request request);
  Task<Result<GetSpace::Reply>> handle(GetSpace, const Caller& caller, GetSpace::Request request);
  Task<Result<Redefine::Reply>> handle(Redefine, const Caller& caller, Redefine::Request request);
  Task<Result<CheckReshaped::Reply>> handle(CheckReshaped, const Caller& caller,
                                            CheckReshaped::Request request);
  Task<Result<Redefine::Reply>> redefine(Definition wanted);
  /// Whether this group has done its part in the change of shape that the definition asks for.
  bool has_reshaped(const Definition& definition);

  /// A client of release 1 would take a junction for an empty directory.
  [[nodiscard]] Result<> check_may_enter(const Peer& peer, FileId directory) const;
  /// Starts what a group needs only if it has files of its own, and not just objects.
  void act_as_home();
  void start_coordinator();
  void note_renamed(const DirtyItems& items) {
    if (coordinator_) coordinator_->move().note_renamed(items);
  }
  /// Call after a file's owner or group has been set.
  Task<Result<>> charge_objects(FileId file);
  void note_unlinked(const Peer& peer, const Attributes& left);
  Task<Result<FindSubvolume::Reply>> ask_home(FindSubvolume::Request request);
  Result<> reclaim(const Caller& caller, std::string_view encoded_items);
  Task<Result<>> revoke_locks(Peer& peer);
  Task<> hold_grace(Duration lease);
  /// Null unless the file can be striped.
  Stripes* stripes_for(FileId file = FileId::kNone);

  Maintenance& maintenance_;
  ClientLoad& load_;
  const Network& network_;
  const WatchOutside& watch_outside_;
  const std::function<void()> redefined_;
  const Term term_;
  ReplicatedStore store_;
  ClientRegistry clients_;
  LockTable locks_;
  MovingFiles moving_;
  std::optional<Coordinator> coordinator_;
  Trash trash_;
  OrphanCollector collector_;
  HandleTable handles_;
  Delegator delegator_;
  ClientAdmin client_admin_;
  Confinement confinement_;
  PerFileLocks object_locks_;
  RangeLock redefining_;
  std::optional<TimePoint> last_put_off_;
  bool is_home_ = false;
  bool closed_ = false;
  Scope background_;
};

}  // namespace rdmafs::fs
