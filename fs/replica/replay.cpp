#include "fs/replica/replay.h"

#include "fs/protocol/rpcs.h"
#include "fs/replica/disk_watch.h"
#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

/// How long one call of apply_changes() or replay_changes() goes on beginning changes.
constexpr Duration kBatchTime = 250ms;

/// Calls `visit(Rpc{})` if this is the id of a change.
void visit_change(uint16_t rpc, auto visit) {
  AllRpcs::find(rpc, [&]<class Rpc>(Rpc found) {
    if constexpr (kIsChange<Rpc>) visit(found);
  });
}

class StoreLookup final : public FileLookup {
 public:
  explicit StoreLookup(Store& store) : store_(store) {}

  [[nodiscard]] std::optional<FileId> find(const Name& name) const override {
    const auto found = store_.handle(Lookup::Request{name});
    has_failed_ |= is_inconclusive(found.code());
    return found ? std::optional(found->id) : std::nullopt;
  }
  [[nodiscard]] uint64_t size_of(FileId id) const override {
    const auto file = store_.files.open(id);
    const auto size = file ? (*file)->size() : Result<uint64_t>(propagate(file));
    has_failed_ |= is_inconclusive(size.code());
    return size.value_or(0);
  }
  /// Whether an answer may have been wrong.
  [[nodiscard]] bool has_failed() const { return has_failed_; }

 private:
  Store& store_;
  mutable bool has_failed_ = false;
};

/// What a change is about to touch. If an error hides some of that, the next heal compares it all.
template <class Request>
Result<DirtyItems> touched(Store& store, DirtyLog& dirty_log, const Request& request) {
  if constexpr (requires { request.touches(); }) {
    return request.touches();
  } else {
    const StoreLookup lookup(store);
    DirtyItems items = request.touches(lookup);
    const Result<> recorded = lookup.has_failed() ? dirty_log.record_everything() : Result<>();
    if (!recorded) return propagate(recorded);
    return items;
  }
}

// ---- On the primary

Replay::Request replay_of(uint16_t rpc, Packed request, std::string reply) {
  return {.rpc = rpc,
          .request = std::move(request.body),
          .reply = std::move(reply),
          .payload = std::move(request.payload)};
}

/// A change that gives a backup the attributes and the bytes that a failed change has left here.
Result<Replay::Request> copy_leftover(Store& store, const Leftover& left) {
  const auto file = store.files.open(left.file);
  const auto now = file ? store.files.attributes(*file) : Result<Attributes>(propagate(file));
  if (!now) return propagate(now);
  AttributeChanges all{.uid = now->uid, .gid = now->gid};
  if (!S_ISLNK(now->mode)) all.mode = now->mode;
  const std::string reply = encode(Changed{*now});
  if (!S_ISREG(now->mode))
    return replay_of(SetAttributes::kId, pack(SetAttributes::Request{left.file, all}), reply);

  const Buffer room = Buffer::allocate(left.size);
  const auto got = (*file)->read(left.offset, {room.data(), left.size});
  if (!got) return propagate(got);
  all = {.size = now->size, .mode = now->mode};  // A new owner would clear the capabilities.
  const Write::Request write{left.file, left.offset, all, kAnyGeneration, room.slice(0, *got)};
  return replay_of(Write::kId, pack(write), reply);
}

/// What a change that has failed may have done.
enum class Effect : uint8_t { kNone, kPartial, kUnreadable };

/// A refusal has no effect, and a lack of room has only the one that its Leftover names.
Effect effect_of(Store& store, const Error& error, const DirtyItems& items, bool has_written) {
  if (is_shortage(error.code)) return Effect::kPartial;
  if (!is_disk_fault(error.code) || !error.message.empty() || items.empty()) return Effect::kNone;
  const DirtyItem& first = items.front();
  const auto seen = first.kind == DirtyItem::Kind::kName
                        ? store.handle(Lookup::Request{{first.file, first.name}})
                        : store.handle(GetAttributes::Request{first.file});
  if (!is_disk_fault(seen.code())) return Effect::kPartial;
  return has_written ? Effect::kUnreadable : Effect::kNone;
}

/// A heal from a failing disk may fail too, so this becomes the copy to heal.
void leave_to_backups(Store& store, Applied& applied) {
  rare<"a primary leaves a change to its backups">();
  std::ignore = store.superblock->note_lost_writes();
  applied.replay.reset();
  applied.remedy = Remedy::kHandOver;
}

/// Works out how the backups can follow a change that has failed.
void follow_failure(Store& store, const std::optional<Leftover>& left, bool has_written,
                    bool has_backup_in_sync, Applied& applied) {
  const Error& error = applied.outcome.error();
  if (error.code == EDQUOT && !error.message.empty()) return;  // A subvolume's limit refused it.
  const Effect effect = effect_of(store, error, applied.items, has_written);
  if (effect == Effect::kUnreadable) return leave_to_backups(store, applied);
  if (effect == Effect::kNone && !is_out_of_room(error.code) && error.code != EFBIG) return;
  if (left) {
    auto copy = copy_leftover(store, *left);
    if (is_disk_fault(copy.code())) return leave_to_backups(store, applied);
    if (copy) applied.replay = std::move(*copy);
  }
  const Leftover::Heal heal = left ? left->heal : Leftover::Heal::kAfterDiskFault;
  const bool is_copy_enough = heal == Leftover::Heal::kNever && applied.replay;
  const bool copies_differ = (effect == Effect::kPartial && !is_copy_enough) ||
                             (left && !applied.replay) ||
                             (heal == Leftover::Heal::kAfterAnyFailure && error.code != EFBIG);
  if (!copies_differ) return;
  if (has_backup_in_sync && is_disk_fault(error.code)) return leave_to_backups(store, applied);
  applied.remedy = Remedy::kHealBackups;
}

template <class Rpc>
Applied apply_as(Store& store, DirtyLog& dirty_log, const PackedRequest& packed, uint64_t sequence,
                 bool has_backup_in_sync) {
  const auto request = unpack<typename Rpc::Request>(packed);
  if (!request) return {propagate(request)};
  auto items = touched(store, dirty_log, *request);
  if (!items) return {propagate(items)};
  Applied applied{.items = std::move(*items)};
  if (auto recorded = dirty_log.record(applied.items, sequence); !recorded)
    return {propagate(recorded)};

  const std::atomic<uint64_t>& changes_made = store.directory->host().disk().changes_made;
  const uint64_t made_before = changes_made;
  const auto reply = store.change<Rpc>(*request);
  if (reply.is(kGroupAway)) return {propagate(reply)};  // It is frozen.
  if (reply) {
    applied.outcome = pack(*reply);
    applied.replay = replay_of(Rpc::kId, {packed.body, packed.payload}, applied.outcome->body);
    return applied;
  }
  applied.outcome = propagate(reply);
  std::optional<Leftover> left;
  if constexpr (Rpc::kTraits.change->if_full == IfFull::kMayStopHalfWay) left = request->leftover();
  follow_failure(store, left, changes_made != made_before, has_backup_in_sync, applied);
  return applied;
}

// ---- On a backup

/// Gives files the times that they have on the primary.
Result<> copy_times(Store& store, std::span<const Attributes> on_primary) {
  for (const Attributes& wanted : on_primary) {
    if (wanted.id == FileId::kNone) continue;
    const auto file = store.files.open(wanted.id);
    if (!file) return propagate(file);
    if (auto set = (*file)->apply({.atime = wanted.atime, .mtime = wanted.mtime}); !set) return set;
  }
  return {};
}

template <class Rpc>
auto retimed_by(const typename Rpc::Reply& reply) {
  if constexpr (requires { Rpc::retimed(reply); }) {
    return Rpc::retimed(reply);
  } else if constexpr (std::is_same_v<typename Rpc::Reply, Empty>) {
    return std::array<Attributes, 0>();
  } else {
    return reply.retimed();
  }
}

template <class Request, class Reply>
Result<> try_to_redo(Store& store, const Request& request, const Reply& on_primary) {
  const auto done = store.handle(request);
  if constexpr (requires { done->bytes < on_primary.bytes; }) {
    if (done && done->bytes < on_primary.bytes) return fail(ENOSPC);
  }
  return without_value(done);
}

// Only a primary enforces quotas. Changing credentials is slow, so that waits for a refusal, and a
// change that has run out of room must be harmless to run again.
template <class Request, class Reply>  // NOLINTNEXTLINE(performance-unnecessary-value-param)
Result<> redo(Store& store, Request request, const Reply& on_primary) {
  // The primary has dealt with the set-id bits, in a change of its own.
  if constexpr (requires { request.drops_set_id; }) request.drops_set_id = false;
  Result<> done = try_to_redo(store, request, on_primary);
  if (!is_out_of_room(done.code())) return done;
  store.directory->host().disk().exceed_quotas(
      [&] { done = try_to_redo(store, request, on_primary); });
  return done;
}

template <class Rpc>
Result<> replay_as(Store& store, DirtyLog& dirty_log, const Replay::Request& change) {
  auto request = unpack<typename Rpc::Request>(Packed{change.request, change.payload});
  const auto reply = decode<typename Rpc::Reply>(change.reply);
  if (!request || !reply) return malformed();
  const auto items = touched(store, dirty_log, *request);
  if (!items) return propagate(items);
  if (Rpc::kTraits.change->alters == Alters::kFiles) store.freeze.note_change();
  Result<> done = dirty_log.record(*items, change.sequence);
  if (!done) return done;
  if constexpr (Rpc::kTraits.change->backups == Backups::kRunDerivedRequest) {
    auto derived = Rpc::for_backup(std::move(*request), *reply);
    done = derived ? redo(store, std::move(*derived), *reply) : propagate(derived);
  } else {
    done = redo(store, std::move(*request), *reply);
  }
  return done ? copy_times(store, retimed_by<Rpc>(*reply)) : done;
}

}  // namespace

ChangeInfo describe_change(uint16_t rpc, std::string_view request) {
  ChangeInfo info{.time_allowed = DiskWatch::kChangeLimit};
  visit_change(rpc, [&]<class Rpc>(Rpc) {
    constexpr ChangeTraits kTraits = *Rpc::kTraits.change;
    bool is_slow = kTraits.speed == Speed::kSlow;
    if constexpr (requires(typename Rpc::Request decoded) { decoded.is_slow(); }) {
      const auto decoded = decode<typename Rpc::Request>(request);
      is_slow = decoded && decoded->is_slow();
    }
    info = {kTraits.alters == Alters::kFiles, kTraits.if_degraded,
            is_slow ? DiskWatch::kOtherLimit : DiskWatch::kChangeLimit};
  });
  return info;
}

std::vector<Applied> apply_changes(Store& store, DirtyLog& dirty_log,
                                   const std::vector<PackedRequest>& changes, Position last,
                                   bool has_backup_in_sync) {
  Host& host = store.directory->host();
  const TimePoint deadline = host.now() + kBatchTime;
  store.subvolumes.set_enforcing(true);
  std::vector<Applied> all;
  Position position = last;
  std::optional<Position> changed;
  for (const PackedRequest& change : changes) {
    if (!all.empty() && host.now() > deadline) break;
    Applied& applied = all.emplace_back(Applied{fail(EOPNOTSUPP)});
    visit_change(change.rpc, [&]<class Rpc>(Rpc) {
      applied = apply_as<Rpc>(store, dirty_log, change, position.sequence + 1, has_backup_in_sync);
    });
    // Later changes would build on an effect that the backups will never have.
    if (applied.remedy == Remedy::kHandOver) break;
    if (!applied.replay) continue;
    applied.replay->sequence = ++position.sequence;
    if (describe_change(applied.replay->rpc, {}).alters_files) changed = position;
  }
  if (position != last) dirty_log.progress().note_applied(position, changed);
  return all;
}

Result<size_t> replay_changes(Store& store, DirtyLog& dirty_log,
                              const std::vector<Replay::Request>& changes) {
  Host& host = store.directory->host();
  const TimePoint deadline = host.now() + kBatchTime;
  store.subvolumes.set_enforcing(false);
  Position position;
  std::optional<Position> changed;
  size_t count = 0;
  for (; count < changes.size() && (count == 0 || host.now() <= deadline); ++count) {
    const Replay::Request& change = changes[count];
    std::optional<Result<>> replayed;
    visit_change(change.rpc,
                 [&]<class Rpc>(Rpc) { replayed = replay_as<Rpc>(store, dirty_log, change); });
    if (!replayed)
      replayed = fail(EOPNOTSUPP, "this brick does not know change {}; upgrade it", change.rpc);
    const auto done = store.checked(std::move(*replayed), true);
    // Unless room was lacking, the copies differed already, and nothing says where.
    if (!done && !is_out_of_room(done.code())) std::ignore = dirty_log.record_everything();
    if (!done) return propagate(done);
    position = {change.stream.term, change.sequence};
    if (describe_change(change.rpc, {}).alters_files) changed = position;
  }
  dirty_log.progress().note_applied(position, changed);
  return count;
}

}  // namespace rdmafs::fs
