#include "fs/replica/replay.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "fs/replica/disk_watch.h"

namespace rdmafs::fs {
namespace {

using Items = std::vector<Item>;

template <class T, class... Types>
constexpr bool kIsOneOf = (std::is_same_v<T, Types> || ...);

// ---- What a change may touch

/// Coarse, so that a file which is written all over has few items.
Item bytes_of(FileId file, uint64_t offset, uint64_t size) {
  constexpr uint64_t kGrain = 4 << 20;
  const bool endless = offset > INT64_MAX || size > INT64_MAX;
  return {Item::Kind::kFile,
          file,
          {},
          offset / kGrain * kGrain,
          endless ? UINT64_MAX : (offset + size + kGrain - 1) / kGrain * kGrain};
}

Item resized(FileId file, const std::optional<AttributeChanges>& changes) {
  return changes && changes->size ? bytes_of(file, *changes->size, UINT64_MAX)
                                  : Item::attributes_of(file);
}

uint64_t size_of(Store& store, FileId id) {
  const auto file = store.files.open(id);
  return file ? (*file)->size().value_or(0) : 0;
}

Items name_items(const Name& name, FileId file) {
  return {Item::named(name), Item::attributes_of(name.parent), Item::attributes_of(file)};
}

template <class Request>
Items touched(Store& store, const Request& request) {
  if constexpr (kIsOneOf<Request, Create::Request, HardLink::Request>) {
    return name_items(request.name, request.file);
  } else if constexpr (kIsOneOf<Request, Remove::Request>) {
    return name_items(request.name, request.expected);
  } else if constexpr (kIsOneOf<Request, Rename::Request>) {
    const auto replaced = store.handle(Lookup::Request{request.to});
    Items items = name_items(request.to, replaced ? replaced->id : request.expected);
    items.insert(items.end(),
                 {Item::named(request.from), Item::attributes_of(request.from.parent)});
    return items;
  } else if constexpr (kIsOneOf<Request, Write::Request, Commit::Request>) {
    return {bytes_of(request.file, request.offset, request.payload.size()),
            resized(request.file, request.then)};
  } else if constexpr (kIsOneOf<Request, Append::Request>) {
    return {bytes_of(request.file, size_of(store, request.file), request.payload.size())};
  } else if constexpr (kIsOneOf<Request, Allocate::Request, CopyRange::Request>) {
    return {bytes_of(request.file, request.offset, request.size_bytes)};
  } else if constexpr (kIsOneOf<Request, SetAttributes::Request, Reshape::Request>) {
    return {resized(request.file, request.changes)};
  } else if constexpr (kIsOneOf<Request, ShapeObject::Request>) {
    return {bytes_of(request.file, request.most_bytes, UINT64_MAX)};
  } else if constexpr (kIsOneOf<Request, SetXattr::Request, SetLayout::Request>) {
    return {Item::attributes_of(request.file)};
  } else if constexpr (kIsOneOf<Request, RemoveObjects::Request, Reap::Request>) {
    Items items;
    for (const FileId file : std::get<0>(Request::fields(request)))
      items.push_back(Item::all_of(file));
    return items;
  } else {
    // The end of every heal brings these over.
    static_assert(
        kIsOneOf<Request, GrantIds::Request, Adopt::Request, Enrol::Request, Strike::Request>);
    return {};
  }
}

// ---- On the primary

template <class Rpc>
Replay::Request replay_of(const typename Rpc::Request& request, const std::string& reply,
                          uint64_t sequence) {
  Packed packed = pack(request);
  return {.sequence = sequence,
          .rpc = Rpc::kId,
          .request = std::move(packed.body),
          .reply = reply,
          .payload = std::move(packed.payload)};
}

/// A full disk can stop a change half-way. This says what has become of the file and of the bytes.
std::optional<Replay::Request> echo(Store& store, FileId id, uint64_t offset, size_t size,
                                    uint64_t sequence) {
  const auto file = store.files.open(id);
  const auto now = file ? store.files.attributes(*file) : Result<Attributes>(propagate(file));
  if (!now) return std::nullopt;
  AttributeChanges all{.uid = now->uid, .gid = now->gid};
  if (!S_ISLNK(now->mode)) all.mode = now->mode;
  const std::string reply = encode(Changed{*now});
  if (!S_ISREG(now->mode)) return replay_of<SetAttributes>({id, all}, reply, sequence);

  const Buffer room = Buffer::allocate(size);
  const size_t got = (*file)->read(offset, {room.data(), size}).value_or(0);
  all = {.size = now->size, .mode = now->mode};  // A new owner would clear the capabilities.
  return replay_of<Write>({id, offset, all, kAnyGeneration, room.slice(0, got)}, reply, sequence);
}

template <class Rpc>
Applied apply_as(Store& store, Journal& journal, const PackedRequest& packed, uint64_t sequence) {
  const auto request = unpack<typename Rpc::Request>(packed);
  if (!request) return {propagate(request)};
  Applied applied{.items = touched(store, *request)};
  if (auto recorded = journal.record(applied.items, sequence); !recorded)
    return {propagate(recorded)};

  const auto reply = store.handle(*request);
  if (reply) {
    applied.outcome = pack(*reply);
    applied.replay = replay_of<Rpc>(*request, applied.outcome->body, sequence);
    return applied;
  }
  applied.outcome = propagate(reply);
  if constexpr (kIsOneOf<Rpc, Write, Commit, Append, Allocate, CopyRange, SetAttributes>) {
    if (is_out_of_room(reply.code()) || reply.code() == EFBIG || reply.code() == EIO) {
      if constexpr (kIsOneOf<Rpc, Write, Commit>) {
        applied.replay =
            echo(store, request->file, request->offset, request->payload.size(), sequence);
      } else {
        applied.replay = echo(store, request->file, 0, 0, sequence);
      }
      if constexpr (kIsOneOf<Rpc, Allocate>) {
        const bool zeroes = (request->flags & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) != 0;
        applied.needs_healing = zeroes && reply.code() != EFBIG;
      }
    }
  }
  return applied;
}

// ---- On a backup

Fate fate_of(const Attributes& left) {
  return left.mode != 0 && left.links == 0 ? Fate::kKeep : Fate::kFree;
}

/// Takes from the primary's reply whatever a backup must not decide for itself.
template <class Request, class Reply>
Result<> redo(Store& store, Request& request, const Reply& reply) {
  if constexpr (kIsOneOf<Request, GrantIds::Request>) {
    return store.ledger->retire_id(FileId{reply.first + reply.count - 1});
  } else if constexpr (kIsOneOf<Request, Append::Request>) {
    if (reply.bytes > request.payload.size()) return malformed();
    const Write::Request write{request.file, reply.attributes.size - reply.bytes, std::nullopt,
                               kAnyGeneration, request.payload.slice(0, reply.bytes)};
    return without_value(store.handle(write));
  } else {
    if constexpr (kIsOneOf<Request, Write::Request, Allocate::Request, CopyRange::Request>) {
      request.generation = kAnyGeneration;
    }
    if constexpr (kIsOneOf<Request, Remove::Request>) request.fate = fate_of(reply.file);
    if constexpr (kIsOneOf<Request, Rename::Request>)
      request.fate = fate_of(reply.other.value_or(Attributes()));
    if constexpr (kIsOneOf<Request, CopyRange::Request>) request.size_bytes = reply.bytes;
    const auto done = store.handle(request);
    if constexpr (kIsOneOf<Request, CopyRange::Request>) {
      if (done && done->bytes != reply.bytes) return fail(ENOSPC);
    }
    return without_value(done);
  }
}

Result<> stamp(Store& store, const Attributes& primarys) {
  if (primarys.id == FileId::kNone) return {};
  const auto file = store.files.open(primarys.id);
  if (!file) return propagate(file);
  return (*file)->apply({.atime = primarys.atime, .mtime = primarys.mtime});
}

template <class Rpc>
Result<> stamp_all(Store& store, const typename Rpc::Reply& reply) {
  Result<> done;
  if constexpr (kIsOneOf<Rpc, Create>) done = stamp(store, reply.file);
  if constexpr (kIsOneOf<typename Rpc::Reply, Changed>) done = stamp(store, reply.attributes);
  if constexpr (kIsOneOf<typename Rpc::Reply, Relinked>) {
    if (done) done = stamp(store, reply.parent);
  }
  if constexpr (kIsOneOf<Rpc, Rename>) {
    done = stamp(store, reply.from_parent);
    if (done) done = stamp(store, reply.to_parent);
  }
  return done;
}

template <class Rpc>
Result<> replay_as(Store& store, Journal& journal, const Replay::Request& change) {
  auto request = unpack<typename Rpc::Request>(Packed{change.request, change.payload});
  const auto reply = decode<typename Rpc::Reply>(change.reply);
  if (!request || !reply) return malformed();
  Result<> done = journal.record(touched(store, *request), change.sequence);
  if (done) done = redo(store, *request, *reply);
  return done ? stamp_all<Rpc>(store, *reply) : done;
}

}  // namespace

Duration time_allowed(uint16_t rpc, std::string_view request) {
  constexpr std::array kSlow{Allocate::kId, CopyRange::kId, Reshape::kId, ShapeObject::kId};
  SetAttributes::Request set;
  const bool resizes = rpc == SetAttributes::kId && Decoder(request).get(set) && set.changes.size;
  return resizes || std::ranges::count(kSlow, rpc) != 0 ? DiskWatch::kOtherLimit
                                                        : DiskWatch::kChangeLimit;
}

Applied apply_change(Store& store, Journal& journal, const PackedRequest& request,
                     uint64_t sequence) {
  Applied applied{fail(EOPNOTSUPP)};
  StoreChanges::find(request.rpc, [&]<class Rpc>(Rpc) {
    applied = apply_as<Rpc>(store, journal, request, sequence);
  });
  return applied;
}

Result<> replay_change(Store& store, Journal& journal, const Replay::Request& change) {
  Result<> done = fail(EOPNOTSUPP, "this brick does not know change {}; upgrade it", change.rpc);
  StoreChanges::find(change.rpc,
                     [&]<class Rpc>(Rpc) { done = replay_as<Rpc>(store, journal, change); });
  return done;
}

}  // namespace rdmafs::fs
