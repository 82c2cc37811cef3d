#include "fs/brick/brick.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kSweepInterval = 2s;
/// Long enough to gather a batch of removed files.
constexpr Duration kDisposalDelay = 4ms;

Task<Result<Packed>> refuse_unknown(uint16_t rpc) {
  co_return fail(EOPNOTSUPP, "the brick does not know request {}; upgrade it", rpc);
}

}  // namespace

Result<std::unique_ptr<Brick>> Brick::open(Loop& loop, const Config& config) {
  auto store = Store::open(config.directory, config.volume, loop.log());
  if (!store) return propagate(store);
  auto roster = Roster::open(loop, (*store)->directory);
  if (!roster) return propagate(roster, "cannot serve " + config.directory);
  return std::make_unique<Brick>(loop, config, std::move(*store), std::move(*roster));
}

Brick::Brick(Loop& loop, const Config& config, std::unique_ptr<Store> store,
             std::unique_ptr<Roster> roster)
    : loop_(loop),
      volume_settings_(volume_settings(config.settings)),
      store_(std::move(store)),
      roster_(std::move(roster)),
      tidying_wanted_(loop),
      disposal_(loop, [this] { tidying_wanted_.notify_all(); }),
      background_(loop) {
  background_.spawn(hold_grace(resolve_options({}, config.settings).lease_timeout));
  background_.spawn(tidy());
}

Result<> Brick::close() {
  background_.cancel();
  return store_->close();
}

Task<> Brick::hold_grace(Duration lease) {
  co_await roster_->hold_grace(lease);
  for (const FileId orphan : store_->open_files.end_grace()) unpinned_.push_back({orphan});
  tidying_wanted_.notify_all();
}

Task<> Brick::tidy() {
  TimePoint next_sweep = loop_.now() + kSweepInterval;
  while (true) {
    const bool due = !unpinned_.empty() || (store_->files.has_disposals() && !disposal_.running());
    if (!due) co_await tidying_wanted_.wait_until(next_sweep);
    const bool sweep = loop_.now() >= next_sweep;
    if (sweep) next_sweep = loop_.now() + kSweepInterval;
    auto files = std::exchange(unpinned_, {});
    const std::function<void()> work = [&] {
      for (OpenFiles::Unpinned& file : files) {
        file.to_close.reset();
        if (file.orphan != FileId::kNone) store_->tree.reap(file.orphan);
      }
      store_->files.dispose();
      if (sweep) store_->files.close_idle();
    };
    co_await offload_chore(loop_, work);
  }
}

Result<std::string> Brick::greet(const Join& join) {
  const BrickIdentity& identity = store_->directory.identity();
  if (join.volume != identity.volume) {
    return fail(ENOENT, "it has no volume '{}'; it serves '{}', so mount that or ask another brick",
                join.volume.substr(0, NAME_MAX), identity.volume);
  }
  return encode(Greeting{identity.id, store_->ledger->boot(), volume_settings_});
}

template <class Request>
auto Brick::on_worker(const Request& request) {
  return offload(loop_, [this, request] {
    if constexpr (requires { store_->tree.handle(request); }) {
      return store_->tree.handle(request);
    } else {
      return store_->contents.handle(request);
    }
  });
}

template <class Request>
auto Brick::handle(Peer& /*peer*/, const Request& request) {
  return on_worker(request);
}

template <class Rpc>
Task<Result<Packed>> Brick::serve_as(Peer& peer, PackedRequest packed) {
  auto request = unpack<typename Rpc::Request>(packed);
  if (!request) co_return propagate(request);
  // The capacity has passed the link's limits, so it may be allocated.
  if constexpr (requires { request->reply_capacity(); }) {
    if (request->reply_capacity() > packed.reply_capacity) co_return malformed();
  }
  const auto reply = co_await handle(peer, std::move(*request));
  if (store_->files.has_disposals() && !disposal_.running()) disposal_.start(kDisposalDelay);
  if (!reply) co_return propagate(reply);
  co_return pack(*reply);
}

Task<Result<Packed>> Brick::serve(Peer& peer, PackedRequest request) {
  Task<Result<Packed>> (Brick::*server)(Peer&, PackedRequest) = nullptr;
  FileRpcs::find(request.rpc, [&]<class Rpc>(Rpc) { server = &Brick::serve_as<Rpc>; });
  return server != nullptr ? (this->*server)(peer, std::move(request))
                           : refuse_unknown(request.rpc);
}

bool Brick::is_repeatable(uint16_t rpc) const {
  bool repeatable = false;
  FileRpcs::find(rpc, [&]<class Rpc>(Rpc) { repeatable = requires { Rpc::kRepeatable; }; });
  return repeatable;
}

Task<> Brick::depart(Peer& peer) {
  co_await roster_->strike(peer.id());
  locks_.drop(peer);
  for (const auto& opened : handles_[&peer]) unpin(opened.second);
  handles_.erase(&peer);
}

Result<> Brick::open_handle(Peer& peer, Handle handle, FileId file) {
  if (handle == 0) return {};
  auto& handles = handles_[&peer];
  if (handles.size() >= kMaxHandlesPerClient) {
    return fail(ENFILE, "a client may have at most {} files open", kMaxHandlesPerClient);
  }
  store_->open_files.pin(file);
  release_handle(peer, handle);  // A request that was resent may have opened it already.
  handles[handle] = file;
  return {};
}

void Brick::release_handle(Peer& peer, Handle handle) {
  if (const auto opened = handles_[&peer].extract(handle)) unpin(opened.mapped());
}

void Brick::unpin(FileId file) {
  OpenFiles::Unpinned left = store_->open_files.unpin(file);
  if (left.orphan == FileId::kNone && !left.to_close) return;
  unpinned_.push_back(std::move(left));
  tidying_wanted_.notify_all();
}

Task<Result<Reclaim::Reply>> Brick::handle(Peer& peer, Reclaim::Request request) {
  const auto reclaimed = reclaim(peer, request.payload.view());
  if (reclaimed.code() == ENOLCK) {
    // It is enrolled again only once it has shown that it knows, or the next run would trust it.
    co_await roster_->strike(peer.id());
    locks_.drop(peer);
  }
  if (!reclaimed) co_return propagate(reclaimed);
  if (request.last) co_await roster_->enrol(peer.id());
  co_return Empty{};
}

Result<> Brick::reclaim(Peer& peer, std::string_view encoded_items) {
  if (decode<uint64_t>(encoded_items).value_or(0) > Reclaim::kMaxItems) return malformed();
  const auto items = decode<std::vector<Reclaim::Item>>(encoded_items);
  if (!items) return propagate(items);
  for (const Reclaim::Item& item : *items) {
    if (auto opened = open_handle(peer, item.handle, item.file); !opened) return opened;
    if (!item.lock) continue;
    if (!roster_->may_reclaim(peer.id())) return fail(ENOLCK);
    const auto locked = locks_.handle(peer, {item.file, *item.lock});
    if (!locked || locked->conflict) return fail(ENOLCK);
  }
  return {};
}

Task<Result<Open::Reply>> Brick::handle(Peer& peer, Open::Request request) {
  if (auto opened = open_handle(peer, request.handle, request.file); !opened) {
    co_return propagate(opened);
  }
  const Buffer room = peer.allocate(request.contents_bytes);
  const auto work = [&] { return store_->contents.open(request, room); };
  auto reply = co_await offload(loop_, work);
  if (!reply) release_handle(peer, request.handle);
  co_return reply;
}

Task<Result<Release::Reply>> Brick::handle(Peer& peer, Release::Request request) {
  for (const Handle handle : request.handles) release_handle(peer, handle);
  co_return Empty{};
}

Task<Result<Lock::Reply>> Brick::handle(Peer& peer, Lock::Request request) {
  if (roster_->in_grace() && request.lock.mode != LockMode::kUnlocked) {
    co_return Lock::Reply{.too_early = true};
  }
  co_return locks_.handle(peer, request);
}

Task<Result<Lookup::Reply>> Brick::handle(Peer& peer, Lookup::Request request) {
  constexpr int kAttempts = 100;
  for (int attempt = 1;; ++attempt) {
    auto found = co_await on_worker(request);
    if (!found || request.handle == 0) co_return found;
    const Open::Request open{found->id, request.handle};
    const auto opened = co_await handle(peer, open);
    if (opened) co_return found;
    if (opened.code() != ESTALE || attempt == kAttempts) co_return propagate(opened);
  }
}

Task<Result<Create::Reply>> Brick::handle(Peer& peer, Create::Request request) {
  if (auto opened = open_handle(peer, request.handle, request.file); !opened) {
    co_return propagate(opened);
  }
  auto reply = co_await on_worker(request);
  if (!reply) release_handle(peer, request.handle);
  co_return reply;
}

Task<Result<Read::Reply>> Brick::handle(Peer& peer, Read::Request request) {
  const Buffer room = peer.allocate(request.size_bytes);
  if (auto cached = store_->contents.read_cached(request, room)) co_return std::move(*cached);
  const auto work = [&] { return store_->contents.read(request, room); };
  auto reply = co_await offload(loop_, work);
  co_return reply;
}

}  // namespace rdmafs::fs
