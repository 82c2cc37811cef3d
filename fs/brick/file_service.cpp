#include "fs/brick/file_service.h"
#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

/// How often a request follows a name that keeps changing hands.
constexpr int kChases = 100;

}  // namespace

FileService::~FileService() { close(); }  // Background work may hold a Delegator::Change.

FileService::FileService(const Parts& parts, Term term, std::shared_ptr<Replication> replication,
                         const ClientRegistry::Known& known_clients)
    : maintenance_(parts.maintenance),
      load_(parts.load),
      network_(parts.network),
      watch_outside_(parts.watch_outside),
      redefined_(parts.redefined),
      term_(term),
      store_(parts.loop, parts.store, std::move(replication)),
      clients_(store_, known_clients),
      moving_(parts.loop),
      trash_({store_, parts.options, [this](FileId file) { collector_.consider(file); },
              [this](FileId file) { return collector_.deleting().contains(file); },
              std::bind_front(&FileService::is_other_brick_short, this)}),
      collector_(store_, moving_, trash_, [this] { return stripes_for(); }),
      handles_(parts.store, collector_.deleting(),
               [this](FileId file) { collector_.consider(file); }),
      delegator_(store_, clients_, handles_,
                 {term, parts.options.lease_timeout, parts.periods_end}),
      client_admin_(parts.loop, parts.peers, parts.access, clients_, handles_, locks_),
      confinement_(store_, std::bind_front(&FileService::ask_home, this)),
      object_locks_(parts.loop),
      redefining_(parts.loop),
      background_(parts.loop) {
  if (parts.store.directory->group() == 0 || parts.store.subvolumes.are_in_use()) act_as_home();
  background_.spawn(hold_grace(parts.options.lease_timeout));
  trash_.start();
}

void FileService::act_as_home() {
  if (std::exchange(is_home_, true)) return;
  follow_definition();
  if (!store_.is_replicated()) delegator_.watch(watch_outside_);
}

void FileService::follow_definition() {
  if (coordinator_) return coordinator_->follow_definition();
  const BrickDirectory& directory = *store_.local().directory;
  if (is_home_ && !closed_ && (directory.is_striped() || directory.is_mirrored()))
    start_coordinator();
}

void FileService::start_coordinator() {
  coordinator_.emplace(Coordinator::Parts{store_, network_, collector_.deleting(), moving_,
                                          std::bind_front(&FileService::redefine, this)});
}

Stripes* FileService::stripes_for(FileId file) {
  if (is_object(file) || !store_.local().directory->is_striped()) return nullptr;
  act_as_home();
  if (!coordinator_) follow_definition();
  return coordinator_ ? &coordinator_->stripes() : nullptr;
}

std::string FileService::junction_path(FileId root) const {
  const bool is_known = coordinator_ && coordinator_->junction_paths().contains(root);
  return is_known ? coordinator_->junction_paths().at(root) : "";
}

Result<> FileService::check_may_enter(const Peer& peer, FileId directory) const {
  if (peer.level() >= 2 || !store_.local().directory->is_junction(directory)) return {};
  return fail(EPROTONOSUPPORT,
              "that directory is a subvolume in group {}, which this client is too old to use; "
              "upgrade rdmafs on this host",
              home_of(directory));
}

Task<> FileService::recall_delegations() {
  const auto self = shared_from_this();
  co_await delegator_.recall_all();
}

void FileService::stop_waiting() {
  delegator_.mute();
  client_admin_.close();
  trash_.close();
  collector_.close();
  if (coordinator_) coordinator_->close();
}

void FileService::close() {
  closed_ = true;
  background_.cancel();
  delegator_.close();
  stop_waiting();
}

Task<> FileService::say_goodbye() {
  const auto self = shared_from_this();
  if (coordinator_) co_await coordinator_->say_goodbye();
}

Task<> FileService::hold_grace(Duration lease) {
  OpenFiles& open_files = store_.local().open_files;
  open_files.set_grace(true);
  co_await clients_.hold_grace(lease);
  if (clients_.in_grace()) co_return;
  open_files.set_grace(false);
  for (const FileId orphan : open_files.orphans()) collector_.consider(orphan);
}

// ---- What clients hold

Task<> FileService::depart(Peer& peer) {
  const auto self = shared_from_this();
  delegator_.drop(peer);
  [[maybe_unused]] const auto revoked = co_await revoke_locks(peer);
  handles_.drop(peer);
  confinement_.drop(peer);
  client_admin_.note_left(peer);
  maintenance_.nudge();
}

// If the term has ended, nobody can be granted anything, and the locks only need to be forgotten.
Task<Result<>> FileService::revoke_locks(Peer& peer) {
  auto removed = co_await clients_.remove(peer.id());
  if (!closed_ && locks_.drop(peer) && coordinator_)
    coordinator_->stripes().layouts().renew_fence_id();
  co_return removed;
}

Task<Result<Reclaim::Reply>> FileService::handle(Reclaim, const Caller& caller,
                                                 Reclaim::Request request) {
  const auto reclaimed = reclaim(caller, request.payload.view());
  if (reclaimed.code() == ENOLCK) {
    // The client is recorded again only once it has reclaimed without the locks. Otherwise the next
    // service would let it have them.
    rare<"a client is refused the locks that it reclaims">();
    const auto revoked = co_await revoke_locks(caller.peer);
    if (!revoked) co_return propagate(revoked);
  }
  if (!reclaimed) co_return propagate(reclaimed);
  if (request.last) {
    client_admin_.note_joined(caller.peer);
    const auto recorded = co_await clients_.add(caller.peer.id());
    if (!recorded) co_return propagate(recorded);
  }
  co_return Reclaim::Reply{store_.reply_cache_id(caller.peer.id())};
}

Result<> FileService::reclaim(const Caller& caller, std::string_view encoded_items) {
  Peer& peer = caller.peer;
  const auto items = decode_at_most<Reclaim::Item>(Reclaim::kMaxItems, encoded_items);
  if (!items) return propagate(items);
  for (const Reclaim::Item& item : *items) {
    auto opened = handles_.open(peer, item.handle, item.file);
    if (!opened && opened.code() != ESTALE) return opened;
    if (!item.lock) continue;
    if (!clients_.may_reclaim(peer.id())) {
      // A mount that has been restarted reclaims in the session that has its locks.
      if (locks_.is_held(peer, item.file, *item.lock)) continue;
      return fail(ENOLCK);
    }
    const Lock::Request request{item.file, *item.lock};
    if (caller.rights.is_read_only && !request.is_read_only()) return fail(ENOLCK);
    const auto locked = locks_.handle(peer, request);
    if (!locked || locked->conflict) return fail(ENOLCK);
  }
  return {};
}

Task<Result<Open::Reply>> FileService::handle(Open, const Caller& caller, Open::Request request) {
  if (auto opened = handles_.open(caller.peer, request.handle, request.file); !opened) {
    co_return propagate(opened);
  }
  const Buffer room = caller.allocate(request.contents_bytes);
  const auto job = [&local = store_.local(), request, room] {
    return local.contents.open(request, room);
  };
  auto reply = co_await store_.run_read(job, request.file);
  if (!reply) handles_.release(caller.peer, request.handle);
  co_return reply;
}

Task<Result<Release::Reply>> FileService::handle(Release, const Caller& caller,
                                                 Release::Request request) {
  for (const Handle handle : request.handles) handles_.release(caller.peer, handle);
  co_return Empty{};
}

Task<Result<Lock::Reply>> FileService::handle(Lock, const Caller& caller, Lock::Request request) {
  const bool takes = request.lock.mode != LockMode::kUnlocked;
  if (takes && clients_.in_grace()) co_return Lock::Reply{.too_early = true};
  if (takes && request.intent != Lock::Intent::kTest) {
    const auto recorded = co_await clients_.ensure_recorded(caller.peer.id());
    if (!recorded) co_return propagate(recorded);
  }
  Stripes* stripes = stripes_for(request.file);
  if (takes && stripes != nullptr && request.intent != Lock::Intent::kTest) {
    const auto fenced = co_await stripes->layouts().fence(request.file);
    if (fenced.is(kGroupAway)) co_return Lock::Reply{.too_early = true};
    if (!fenced && fenced.code() != ESTALE) co_return propagate(fenced);
  }
  if (closed_) co_return fail(kNotServing);
  auto reply = locks_.handle(caller.peer, request);
  const auto confirmed = co_await store_.confirm();
  if (!confirmed) co_return propagate(confirmed);
  co_return reply;
}

Task<Result<Described>> FileService::handle(GetAttributes, const Caller& /*caller*/,
                                            GetAttributes::Request request) {
  const auto found = co_await store_.read(request);
  if (!found) co_return propagate(found);
  co_return Described{*found};
}

Task<Result<Described>> FileService::handle(Lookup, const Caller& caller, Lookup::Request request) {
  for (int attempt = 1;; ++attempt) {
    const auto found = co_await store_.read(request);
    if (!found) co_return propagate(found);
    if (request.handle == 0) co_return Described{*found};
    auto opening = handle(Open(), caller, Open::Request{found->id, request.handle});
    const auto opened = co_await opening;
    if (opened) co_return Described{*found};
    if (opened.code() != ESTALE || attempt == kChases) co_return propagate(opened);
  }
}

Task<Result<Create::Reply>> FileService::handle(Create, const Caller& caller,
                                                Create::Request request) {
  const BrickDirectory& directory = *store_.local().directory;
  if (directory.is_junction(request.file)) {
    const auto volume = directory.definition();
    const GroupIndex home = home_of(request.file);
    if (!caller.rights.has_volume_key || home >= volume->groups.size()) co_return fail(kIdTaken);
    if (!volume->groups[home].takes_objects())
      co_return fail(EBUSY, "group {} is being removed; choose another", home);
  }
  if (auto opened = handles_.open(caller.peer, request.handle, request.file); !opened) {
    co_return opened.code() == ESTALE ? fail(kIdTaken) : propagate(opened);
  }
  auto reply = co_await store_.change<Create>(request, caller.origin);
  if (!reply) handles_.release(caller.peer, request.handle);
  co_return reply;
}

Task<Result<Relinked>> FileService::handle(HardLink, const Caller& caller,
                                           HardLink::Request request) {
  if (request.of_orphan && !trash_.is_loaded()) co_return fail(kGroupAway);
  request.of_orphan =
      request.of_orphan && ((caller.rights.has_volume_key && trash_.has_record(request.file)) ||
                            handles_.has_open(caller.peer, request.file));
  const Trash::Hold hold(trash_, request.file);
  co_return co_await store_.change<HardLink>(std::move(request), caller.origin);
}

Task<Result<Remove::Reply>> FileService::handle(Remove, const Caller& caller,
                                                Remove::Request request) {
  if (!caller.rights.has_volume_key && store_.local().directory->is_junction(request.expected))
    co_return fail(EBUSY);
  request.orphan_policy = OrphanPolicy::kIfNeeded;
  Trash::Hold hold(trash_, request.expected);
  request.trashing = hold.begin_removal();
  auto reply = co_await store_.change<Remove>(std::move(request), caller.origin);
  if (!reply) co_return reply;
  hold.end_removal(reply->trashed, reply->file);
  note_unlinked(caller.peer, reply->file);
  co_return reply;
}

Task<Result<Rename::Reply>> FileService::handle(Rename, const Caller& caller,
                                                Rename::Request request) {
  request.orphan_policy = OrphanPolicy::kIfNeeded;
  request.replaced = request.replaced.value_or(FileId::kNone);
  std::shared_ptr<void> replacing;
  for (int attempt = 0; attempt < kChases; ++attempt) {
    Trash::Hold hold(trash_, *request.replaced);
    request.trashing = hold.begin_removal();
    auto reply = co_await store_.change<Rename>(request, caller.origin);
    if (reply && reply->other) {
      hold.end_removal(reply->trashed, *reply->other);
      note_unlinked(caller.peer, *reply->other);
    }
    if (!reply.is(kOtherTarget)) co_return reply;

    const Lookup::Request lookup{request.to};
    const auto target = co_await store_.read(lookup);
    if (!target && target.code() != ENOENT) co_return propagate(target);
    const FileId found = target ? target->id : FileId::kNone;
    request.replaced = found;
    // The caller did not foresee this, so it is recalled from the caller too.
    const auto recalled = co_await delegator_.recall_from_all(found);
    if (!recalled) co_return propagate(recalled);
    replacing = *recalled;
  }
  co_return fail(kGroupAway);  // The client then asks again.
}

void FileService::note_unlinked(const Peer& peer, const Attributes& left) {
  delegator_.note_unlinked(peer, left);
  note_renamed({DirtyItem::attributes_of(left.id)});
  collector_.consider(left.id);
}

// ---- Contents

Task<Result<Read::Reply>> FileService::handle(Read, const Caller& caller, Read::Request request) {
  Contents& contents = store_.local().contents;
  const Buffer room = caller.allocate(request.size_bytes);
  const bool on_loop = !store_.loop().is_bulk(room.size());
  if (auto cached = on_loop ? contents.read_cached(request, room) : std::nullopt) {
    const Shown shown{request.file};
    const auto confirmed = co_await store_.confirm(shown);
    if (!confirmed) co_return propagate(confirmed);
    co_return std::move(*cached);
  }
  co_return co_await store_.read_bytes(request, room);
}

Task<Result<Changed>> FileService::handle(SetAttributes, const Caller& caller,
                                          SetAttributes::Request request) {
  Stripes* stripes = request.changes.size ? stripes_for(request.file) : nullptr;
  return stripes != nullptr ? stripes->truncate(request, caller.origin)
                            : store_.change<SetAttributes>(request, caller.origin);
}

Task<Result<Changed>> FileService::handle(Commit, const Caller& caller, Commit::Request request) {
  Stripes* stripes = stripes_for(request.file);
  return stripes != nullptr ? stripes->commit(std::move(request), caller.origin)
                            : store_.change<Commit>(std::move(request), caller.origin);
}

Task<Result<Changed>> FileService::handle(Append, const Caller& caller, Append::Request request) {
  if (Stripes* stripes = stripes_for(request.file)) {
    co_return co_await stripes->append(std::move(request), caller.origin);
  }
  auto reply = co_await store_.change<Append>(std::move(request), caller.origin);
  co_return reply.is(kStaleLayout) ? fail(kGroupAway) : reply;  // A brick was just added.
}

Task<Result<Changed>> FileService::handle(Allocate, const Caller& caller,
                                          Allocate::Request request) {
  if (Stripes* stripes = stripes_for(request.file)) {
    co_return co_await stripes->allocate(request, caller.origin);
  }
  auto reply = co_await store_.change<Allocate>(request, caller.origin);
  co_return reply.is(kStaleLayout) && !is_object(request.file) ? fail(kGroupAway) : reply;
}

Task<Result<Sync::Reply>> FileService::handle(Sync, const Caller& /*caller*/,
                                              Sync::Request request) {
  Stripes* stripes = stripes_for(request.file);
  return stripes != nullptr ? stripes->sync(request) : store_.sync(request);
}

Task<Result<Seek::Reply>> FileService::handle(Seek, const Caller& /*caller*/,
                                              Seek::Request request) {
  Stripes* stripes = stripes_for(request.file);
  return stripes != nullptr ? stripes->seek(request) : store_.read(request);
}

Task<Result<GetLayout::Reply>> FileService::handle(GetLayout, const Caller& /*caller*/,
                                                   GetLayout::Request request) {
  Stripes* stripes = stripes_for(request.file);
  return stripes != nullptr ? stripes->layouts().handle(request) : store_.read(request);
}

Task<Result<Prepare::Reply>> FileService::handle(Prepare, const Caller& /*caller*/,
                                                 Prepare::Request request) {
  Stripes* stripes = stripes_for(request.file);
  return stripes != nullptr ? stripes->layouts().handle(request)
                            : store_.read(GetLayout::Request{request.file});
}

Task<Result<>> FileService::charge_objects(FileId file) {
  Stripes* stripes = stripes_for(file);
  if (stripes == nullptr) co_return {};
  co_return co_await stripes->layouts().charge(file);
}

Task<Result<Empty>> FileService::handle(ChargeFile, const Caller& /*caller*/,
                                        ChargeFile::Request request) {
  const auto charged = co_await charge_objects(request.file);
  co_return as_reply(charged);
}

// Each object has a lock, so that a request which the home has given up on cannot overtake a
// removal.
Task<Result<Changed>> FileService::handle(ShapeObject, const Caller& /*caller*/,
                                          ShapeObject::Request request) {
  PerFileLocks::Guard guard(object_locks_, request.file);
  co_await guard.wait();
  auto shaped = co_await store_.change<ShapeObject>(request);
  if (!shaped) co_return shaped;
  const Sync::Request sync{request.file};
  const auto synced = co_await store_.sync(sync);
  co_return synced ? shaped : propagate(synced);
}

Task<Result<Empty>> FileService::handle(RemoveObjects, const Caller& /*caller*/,
                                        RemoveObjects::Request request) {
  for (const FileId object : request.objects) {
    PerFileLocks::Guard guard(object_locks_, object);
    co_await guard.wait();
  }
  co_return co_await store_.change<RemoveObjects>(std::move(request));
}

}  // namespace rdmafs::fs
