#include "fs/brick/move/leftovers.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kRetryInterval = 2s;

}  // namespace

Leftovers::Leftovers(ReplicatedStore& store, DataGroups& groups, Stripes& stripes,
                     MovingFiles& moving)
    : store_(store),
      groups_(groups),
      stripes_(stripes),
      moving_(moving),
      background_(store.loop()) {
  background_.spawn(clear_noted());
}

Task<Result<MoveRecord>> Leftovers::clear(MovingFiles::Watch& watch) {
  auto record = co_await try_to_clear(watch);
  has_work_ |= !record;
  co_return record;
}

Task<Result<MoveRecord>> Leftovers::try_to_clear(MovingFiles::Watch& watch) {
  const FileId file = watch.file();
  const auto job = [&local = store_.local(), file] {
    auto state = local.moves.read(file);
    if (state ? state->record.objects.empty() : state.code() == ESTALE)
      local.moves.notes().remove(file);
    return state;
  };
  const auto state = co_await store_.run_read(job, file);
  if (!state) co_return propagate(state);
  if (state->record.objects.empty()) co_return state->record;

  // The layout must outlast a power cut before anything is freed. The sync also fails if the
  // layout's own objects are gone, as after a restore of the home: the others then have the data.
  const Sync::Request sync{file};
  const auto synced = co_await stripes_.sync(sync);
  if (!synced) co_return propagate(synced);
  const auto charged = co_await stripes_.layouts().charge(file);
  if (!charged) co_return propagate(charged);
  const auto removed = co_await groups_.remove(file, state->record.leftovers(state->layout));
  if (!removed) co_return propagate(removed);
  if (state->record.was_whole && state->layout) {
    const auto freed = co_await free_tail(watch);
    if (!freed) co_return propagate(freed);
  }
  const RecordMove::Request request{file, {state->record.last_series}};
  const auto recorded = co_await store_.change<RecordMove>(request);
  if (!recorded) co_return propagate(recorded);
  co_return request.record;
}

// Changes are held back, since each step puts the file's earlier time back.
Task<Result<>> Leftovers::free_tail(MovingFiles::Watch& watch) {
  for (std::optional<uint64_t> next = kStripeUnit; next;) {
    co_await sleep_for(store_.loop(), 0s);  // Those that the last step held back go first.
    MovingFiles::Hold hold(watch);
    co_await hold.wait();
    const FreeTail::Request request{watch.file(), *next};
    const auto freed = co_await store_.change<FreeTail>(request);
    if (!freed) co_return propagate(freed);
    next = freed->next;
  }
  co_return {};
}

Task<> Leftovers::clear_noted() {
  const auto job = [&local = store_.local()] { return local.moves.notes().list(); };
  while (true) {
    co_await sleep_for(store_.loop(), kRetryInterval);
    if (!std::exchange(has_work_, false)) continue;
    const auto files = co_await store_.run_read(job);
    has_work_ |= !files;
    for (size_t n = 0; files && n < files->size(); ++n) {
      if (moving_.is_watched(files->at(n))) continue;  // Its move will see to it.
      MovingFiles::Watch watch(moving_, files->at(n));
      [[maybe_unused]] const auto cleared = co_await clear(watch);
    }
  }
}

}  // namespace rdmafs::fs
