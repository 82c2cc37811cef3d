#include "fs/replica/heal/heal_source.h"

#include "fs/protocol/admin_rpcs.h"
#include "fs/replica/heal/heal_scan.h"

namespace rdmafs::fs {
namespace {

/// After a round this short, the next can be run with changes held back.
constexpr Duration kShortRound = 200ms;
constexpr unsigned kHardestBrake = 16;
constexpr size_t kWritesAtOnce = 4;

}  // namespace

Task<Result<>> HealSource::run(bool lacks_room, std::function<void()> equal) {
  if (lacks_room) {
    makes_room_ = true;
    auto listed = co_await gather();
    if (!listed) co_return listed;
    auto freed = co_await run_round(0);
    if (!freed) co_return freed;
    makes_room_ = false;
    everything_ = false;
    scan_->compared = {};
  }
  auto gathered = co_await gather();
  if (!gathered) co_return gathered;
  const Group group = state_.store.directory->own_group();
  const Member* target = group.find(member_.id());
  gives_way_ = target != nullptr && target->is_joining;
  unsigned brake = 0;
  for (Duration last = Duration::max(); last > kShortRound && brake <= kHardestBrake;) {
    const TimePoint begun = state_.loop.now();
    auto done = co_await run_round(brake);
    if (!done) co_return done;
    const Duration took = state_.loop.now() - begun;
    if (took > last / 4 * 3) brake = std::max(1U, 2 * brake);  // Clients are outrunning us.
    last = took;
    gives_way_ = false;  // Later rounds must catch up with the clients.
  }

  RangeLock::Guard pause(state_.changing);
  co_await pause.wait();
  holds_changes_ = true;
  auto done = co_await run_round(0);
  if (!done) co_return done;
  if (!blocked_.empty()) co_return fail(ELOOP, "its directories cannot be put in their places");
  auto rejoined = co_await in_time(send_rejoin());
  if (rejoined) equal();
  co_return rejoined;
}

// An old primary may hold a change that it never sent, so the target's dirty log counts as well.
Task<Result<>> HealSource::gather() {
  const auto job = [&log = *state_.dirty_log] { return log.items(); };
  const auto ours = co_await state_.disk.run(JobClass::kRead, job);
  if (ours) scan_->items.insert(ours->begin(), ours->end());
  const CopyProgress own = state_.dirty_log->progress().get();
  for (ReadDirtyLog::Request request{stream_, !ours, 0, own.trimmed, own.trimmed_epoch};
       !everything_;) {
    const auto reply = co_await member_.data.call<ReadDirtyLog>(request);
    if (!reply) co_return propagate(reply);
    everything_ = reply->everything;
    const auto theirs = decode<DirtyItems>(reply->payload.view());
    if (!theirs && !everything_) co_return propagate(theirs);
    if (!theirs || theirs->empty()) break;
    scan_->items.insert(theirs->begin(), theirs->end());
    request.skip += theirs->size();
  }
  if (everything_) {
    scan_->items = {DirtyItem::all_of(FileId::kRoot),
                    {DirtyItem::Kind::kSourceNameless},
                    {DirtyItem::Kind::kTargetNameless}};
  }
  progress_.everything = everything_;
  co_return {};
}

Task<Result<>> HealSource::run_round(unsigned brake) {
  scan_->items.merge(changed_);
  changed_.clear();
  size_t blocked_before = SIZE_MAX;
  do {
    scan_->items.merge(blocked_);
    blocked_.clear();
    while (!scan_->items.empty()) {
      std::optional<RangeLock::Guard> pause;
      if (brake != 0) co_await pause.emplace(state_.changing).wait();
      const TimePoint begun = state_.loop.now();
      auto step = pause || holds_changes_ ? in_time(run_step(false)) : run_step(false);
      auto done = co_await step;
      if (!done) co_return done;
      pause.reset();
      const Duration breather = (state_.loop.now() - begun) / std::max(brake, 1U);
      if (brake != 0 || (gives_way_ && state_.is_busy())) co_await sleep_for(state_.loop, breather);
    }
  } while (!blocked_.empty() && blocked_.size() < std::exchange(blocked_before, blocked_.size()));
  auto last = holds_changes_ ? in_time(run_step(true)) : run_step(true);
  co_return co_await last;
}

Task<Result<>> HealSource::in_time(Task<Result<>> step) {
  auto done = co_await within(state_.loop, DiskWatch::kChangeLimit, std::move(step));
  co_return done ? std::move(*done) : fail(ETIMEDOUT, "it is too slow to catch up");
}

Task<Result<>> HealSource::run_step(bool ends_round) {
  const auto job = [&store = state_.store, scan = scan_, everything = everything_] {
    std::ignore = store.open_files.remove_strays();  // The target would have a link fewer.
    return scan_items(store, scan->items, everything ? &scan->compared : nullptr);
  };
  const auto states = co_await state_.disk.run(JobClass::kRead, job);
  has_failed_here_ = !states;
  if (!states) co_return propagate(states);
  const Reconcile::Request request{stream_, ends_round, makes_room_,
                                   Buffer::copy_of(encode(*states))};
  const auto reply = co_await member_.data.call<Reconcile>(request);
  if (reply.code() == EMSGSIZE) {
    has_failed_here_ = true;
    co_return fail(EMSGSIZE, "{} has too many extended attributes; remove some",
                   state_.store.files.name_of(states->back().item.file));
  }
  auto needs = reply ? decode<Reconcile::Needs>(reply->payload.view()) : propagate(reply);
  if (!needs) co_return propagate(needs);
  scan_->items.insert(needs->items.begin(), needs->items.end());
  blocked_.insert(needs->blocked.begin(), needs->blocked.end());
  progress_.items_done += states->size();
  for (const ItemState& state : *states) {
    const uint64_t most = state.blocks.size() * ItemState::kBlockBytes;
    if (most != 0) progress_.bytes_compared += std::min(most, state.attributes->size);
  }
  progress_.elapsed_ms = (state_.loop.now() - begun_) / 1ms;
  progress_.items_left = scan_->items.size() + changed_.size();
  if (makes_room_) co_return {};
  co_return co_await send_bytes(std::move(needs->extents));
}

Task<Result<>> HealSource::send_bytes(std::vector<Reconcile::Extent> extents) {
  for (size_t next = 0; next < extents.size();) {
    std::vector<Task<Result<>>> writes;
    while (next < extents.size() && writes.size() < kWritesAtOnce) {
      std::vector<Reconcile::Extent> some;
      for (size_t bytes = 0; next < extents.size() && some.size() < WriteExtents::kMaxExtents;
           ++next) {
        if (extents[next].size > ItemState::kBlockBytes) co_return malformed();
        bytes += extents[next].size;
        if (bytes > kMaxPayloadBytes) break;
        some.push_back(extents[next]);
        if (std::exchange(last_sent_, extents[next].file) != extents[next].file)
          ++progress_.files_sent;
      }
      writes.push_back(write_extents(std::move(some)));
    }
    const auto sent = co_await all_of(state_.loop, std::move(writes));
    if (auto all = first_failure(sent); !all) co_return all;
  }
  co_return {};
}

Task<Result<>> HealSource::write_extents(std::vector<Reconcile::Extent> extents) {
  size_t size = 0;
  for (const Reconcile::Extent& extent : extents) size += extent.size;
  const Buffer room = member_.data.allocate(size);
  const auto job = [&store = state_.store, stream = stream_, extents = std::move(extents), room] {
    WriteExtents::Request request{stream, extents};
    const auto bytes = read_extents(store, request.extents, room);
    request.payload = bytes.value_or(Buffer());
    return bytes ? Result<WriteExtents::Request>(std::move(request)) : propagate(bytes);
  };
  const auto request = co_await state_.disk.run(JobClass::kRead, job);
  if (!request) co_return propagate(request);
  progress_.bytes_sent += request->payload.size();
  const auto reply = co_await member_.data.call<WriteExtents>(*request);
  co_return without_value(reply);
}

Task<Result<>> HealSource::send_rejoin() {
  const Adopt::Request offer{{}, Buffer::copy_of(encode(*state_.store.directory->definition()))};
  const auto adopted = co_await member_.data.call<Adopt>(offer);
  if (!adopted) co_return propagate(adopted);
  const auto job = [&store = state_.store] { return store.clients.list(); };
  const auto recorded = co_await state_.disk.run(JobClass::kRead, job);
  if (!recorded) co_return propagate(recorded);

  const Superblock& superblock = *state_.store.superblock;
  const std::vector<Rejoin::Client> clients = state_.replies.copy(*recorded);
  std::span rest(clients);
  do {
    const auto part = rest.first(std::min(rest.size(), Rejoin::kMaxClients));
    rest = rest.subspan(part.size());
    const Rejoin::Request request{stream_,
                                  rest.empty(),
                                  *state_.role.position(),
                                  superblock.verifier(),
                                  superblock.next_id(),
                                  Buffer::copy_of(encode(std::vector(part.begin(), part.end()))),
                                  state_.dirty_log->progress().get()};
    const auto reply = co_await member_.data.call<Rejoin>(request);
    if (!reply) co_return propagate(reply);
  } while (!rest.empty());
  co_return {};
}

}  // namespace rdmafs::fs
