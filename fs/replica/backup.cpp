#include "fs/replica/backup.h"

#include "fs/replica/replay.h"
#include "net/base/rare.h"
#include "net/rpc/server.h"

namespace rdmafs::fs {

namespace {

/// Whether the primary's dirty log reaches back to this copy's last change.
bool is_covered_by_dirty_log(const CopyStatus& own, const ReadDirtyLog::Request& request) {
  return own.is_exact ? own.progress.applied >= request.trimmed
                      : own.in_sync_at >= request.trimmed_epoch;
}

}  // namespace

// The brick may have answered a heartbeat just before it was restarted.
Backup::Backup(ReplicaState& state, std::function<void()> applied)
    : state_(state),
      role_(state.role),
      applied_(std::move(applied)),
      heal_target_(state.store, *state.dirty_log),
      no_election_before_(state.loop.now() + kElectionDelay),
      arrived_(state.loop),
      replayed_(state.loop),
      barrier_(state.loop),
      storing_progress_(state.loop),
      replaying_(state.loop) {
  replaying_.spawn(replay_in_order());
}

void Backup::close_stream() {
  role_.unfollow();
  drop_stream_state();
}

void Backup::drop_stream_state() {
  failure_ = {};
  waiting_.clear();
  dirty_items_ = {};
  clients_.clear();
  replayed_.notify_all();
}

Result<> Backup::check(const StreamId& stream) const {
  if (!role_.follows(stream))
    return fail(kNotServing, "it has restarted, or follows another primary");
  if (state_.disk.is_stalled()) return fail(EIO, "its disk has stalled");
  if (role_.position() && !state_.dirty_log->is_intact())
    return fail(EIO, "its disk has lost writes");
  return failure_;
}

Task<Result<Follow::Reply>> Backup::handle(Follow::Request request) {
  if (!role_.follow(request.stream, request.primary)) co_return fail(kNotServing);
  drop_stream_state();
  no_election_before_ = state_.loop.now() + kElectionDelay;

  RangeLock::Guard guard(state_.changing);
  co_await guard.wait();
  const auto job = [&log = *state_.dirty_log, &superblock = *state_.store.superblock, request] {
    const auto raised = log.raise(request.stream.term, request.stream.term);
    // The replies that it will cache have the primary's change counters.
    const bool behind = superblock.first_change() <= request.first_change;
    return raised && behind ? superblock.restart_changes(request.first_change) : raised;
  };
  const auto stored = co_await state_.disk.run(JobClass::kChange, job);
  if (!stored) co_return propagate(stored, "its disk fails");
  if (!role_.follows(request.stream)) co_return fail(kNotServing);
  if (!state_.dirty_log->is_intact()) role_.forget_position();
  state_.clear_trouble();
  co_return Follow::Reply{role_.min_term(), role_.position(), state_.dirty_log->progress().get()};
}

Task<Result<Empty>> Backup::handle(Heartbeat::Request request) {
  if (auto able = check(request.stream); !able) co_return propagate(able);
  no_election_before_ = state_.loop.now() + kElectionDelay;
  role_.set_view({request.epoch, request.stream.term, role_.primary(), std::move(request.in_sync)});
  state_.dirty_log->progress().learn(request.acknowledged);
  if (storing_progress_.empty())
    storing_progress_.spawn(
        state_.store_progress(role_.position() ? request.everywhere : std::nullopt));
  co_return Empty{};
}

Task<Result<Empty>> Backup::handle(HandOver::Request request) {
  if (auto able = check(request.stream); !able) co_return propagate(able);
  role_.take_hand_over();
  drop_stream_state();
  no_election_before_ = {};
  co_return Empty{};
}

// ---- Changes

Task<Result<Empty>> Backup::handle(Replay::Request request) {
  const StreamId stream = request.stream;
  const uint64_t sequence = request.sequence;
  if (auto able = check(stream); !able) co_return propagate(able);
  if (!role_.position() || sequence <= role_.position()->sequence) co_return malformed();
  waiting_[sequence] = std::move(request);
  arrived_.notify_all();
  while (role_.follows(stream) && role_.position() && role_.position()->sequence < sequence) {
    co_await replayed_.wait();
  }
  if (auto able = check(stream); !able) co_return propagate(able);
  if (!role_.position()) co_return malformed();
  co_return Empty{};
}

std::vector<Replay::Request> Backup::take_batch() {
  std::vector<Replay::Request> batch;
  while (role_.position() && waiting_.contains(role_.position()->sequence + batch.size() + 1)) {
    batch.push_back(
        std::move(waiting_.extract(role_.position()->sequence + batch.size() + 1).mapped()));
  }
  return batch;
}

Task<> Backup::replay_in_order() {
  while (true) {
    while (!role_.position() || !waiting_.contains(role_.position()->sequence + 1))
      co_await arrived_.wait();
    RangeLock::Guard guard(state_.changing);
    co_await guard.wait();
    std::vector<Replay::Request> batch = take_batch();
    if (batch.empty()) continue;
    const auto job = [&store = state_.store, &log = *state_.dirty_log, batch] {
      return replay_changes(store, log, batch);
    };
    Duration limit{};
    for (const Replay::Request& change : batch)
      limit = std::max(limit, describe_change(change.rpc, change.request).time_allowed);
    const auto done = co_await state_.disk.run(JobClass::kChange, job, limit);
    if (done) {
      for (; batch.size() > *done; batch.pop_back()) {
        if (role_.follows(batch.back().stream)) waiting_[batch.back().sequence] = batch.back();
      }
      for (const Replay::Request& change : batch) state_.replies.note(change);
      role_.advance({batch.back().stream.term, batch.back().sequence});
    } else {
      rare<"a backup cannot make a change">();
      role_.forget_position();
      if (role_.follows(batch.back().stream)) failure_ = propagate(done, "it cannot make a change");
      state_.complain(fmt::format("cannot make a change that the primary made: {}; check the disk",
                                  done.error().text()));
    }
    applied_();
    replayed_.notify_all();
  }
}

Task<Result<Empty>> Backup::handle(SyncCopy::Request request) {
  if (auto able = check(request.stream); !able) co_return propagate(able);
  state_.dirty_log->progress().learn(request.acknowledged);
  const auto synced = co_await state_.sync(request.file);
  // The primary answers a file that is gone, or is of a type that cannot be synced.
  if (!synced && synced.code() != ESTALE && synced.code() != EINVAL) co_return propagate(synced);
  if (auto able = check(request.stream); !able) co_return propagate(able);
  co_return Empty{};
}

Task<Result<ReadCopy::Reply>> Backup::handle(ReadCopy::Request request) {
  if (request.read.size_bytes > kMaxPayloadBytes) co_return malformed();
  const Buffer room = Buffer::allocate(request.read.size_bytes);
  const auto job = [&store = state_.store, request, room] {
    return store.contents.read(request.read, room);
  };
  auto bytes = co_await state_.disk.run(JobClass::kRead, job);
  if (auto able = request.stream ? check(*request.stream) : Result<>(); !able)
    co_return propagate(able);
  co_return bytes;
}

// ---- Being healed

template <class T>
Task<Result<T>> Backup::heal(StreamId stream, std::function<Result<T>()> step) {
  RangeLock::Guard guard(state_.changing);
  co_await guard.wait();
  if (auto able = check(stream); !able) co_return propagate(able);
  role_.forget_position();
  auto job = [&disk = state_.store.directory->host().disk(), step = std::move(step)] {
    Result<T> outcome = fail(EIO);
    disk.exceed_quotas([&] { outcome = step(); });
    return outcome;
  };
  auto done = co_await state_.disk.run(JobClass::kChange, std::move(job));
  applied_();
  if (!done) co_return done;
  if (auto able = check(stream); !able) co_return propagate(able);
  co_return done;
}

Task<Result<ReadDirtyLog::Reply>> Backup::handle(ReadDirtyLog::Request request) {
  if (request.skip == 0) {
    const std::function job = [&log = *state_.dirty_log, &target = heal_target_, request] {
      Result<std::optional<DirtyItems>> items;
      if (!request.everything && is_covered_by_dirty_log(log.copy_status(), request))
        items = log.items();
      const auto begun = target.begin(!*items);
      return begun ? items : propagate(begun);
    };
    auto items = co_await heal(request.stream, job);
    if (!items) co_return propagate(items);
    if (!*items) co_return ReadDirtyLog::Reply{.everything = true};
    dirty_items_ = std::move(**items);
  }
  if (auto able = check(request.stream); !able) co_return propagate(able);
  auto rest = std::span(dirty_items_).subspan(std::min(request.skip, dirty_items_.size()));
  rest = rest.first(std::min(rest.size(), ReadDirtyLog::kMaxItems));
  co_return ReadDirtyLog::Reply{false,
                                Buffer::copy_of(encode(std::vector(rest.begin(), rest.end())))};
}

Task<Result<Reconcile::Reply>> Backup::handle(Reconcile::Request request) {
  const StreamId stream = request.stream;
  const auto job = [&target = heal_target_, request = std::move(request)]() -> Result<Bytes> {
    const auto states = decode_at_most<ItemState>(Reconcile::kMaxStates, request.payload.view());
    const auto needs = states ? target.reconcile(*states, request.makes_room) : propagate(states);
    if (!needs) return propagate(needs);
    if (auto emptied = request.ends_round ? target.empty_holding_area() : Result<>(); !emptied)
      return propagate(emptied);
    return Bytes{{}, Buffer::copy_of(encode(*needs))};
  };
  return heal<Bytes>(stream, job);
}

Task<Result<Empty>> Backup::handle(WriteExtents::Request request) {
  const StreamId stream = request.stream;
  const auto job = [&target = heal_target_, request = std::move(request)] {
    return as_reply(target.write_extents(request));
  };
  return heal<Empty>(stream, job);
}

Task<Result<Empty>> Backup::handle(Rejoin::Request request) {
  if (auto able = check(request.stream); !able) co_return propagate(able);
  const auto more = decode_at_most<Rejoin::Client>(Rejoin::kMaxClients, request.payload.view());
  if (!more || clients_.size() > 2 * Server::kMaxSessions) co_return malformed();
  std::ranges::copy(*more, std::back_inserter(clients_));
  if (!request.last) co_return Empty{};

  const std::vector<Rejoin::Client> clients = std::exchange(clients_, {});
  const std::function job = [&target = heal_target_, request, clients] {
    return as_reply(target.finish(request, clients));
  };
  auto finished = co_await heal(request.stream, job);
  if (!finished) co_return finished;
  state_.replies.replace(clients);
  role_.advance(request.position);
  dirty_items_ = {};
  co_return finished;
}

}  // namespace rdmafs::fs
