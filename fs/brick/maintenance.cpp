#include "fs/brick/maintenance.h"
#include "net/loop/jobs.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kSweepInterval = 2s;
/// About as long as the kernel leaves a page dirty.
constexpr Duration kDiskSyncInterval = 30s;

}  // namespace

Maintenance::Maintenance(Loop& loop, Store& store)
    : loop_(loop),
      store_(store),
      wanted_(loop),
      counting_wanted_(loop),
      delay_(loop, [this] { wanted_.notify_all(); }),
      background_(loop) {
  background_.spawn(tidy());
  background_.spawn(count_subvolumes());
  background_.spawn(sync_now_and_then());
}

Task<> Maintenance::tidy() {
  TimePoint next_sweep = loop_.now() + kSweepInterval;
  while (true) {
    if (!has_rubbish() || delay_.running()) co_await wanted_.wait_until(next_sweep);
    const bool sweep = loop_.now() >= next_sweep;
    if (sweep) next_sweep = loop_.now() + kSweepInterval;
    const auto job = [&store = store_, sweep]() -> std::optional<GetSpace::Reply> {
      store.deferred_closes.clear();
      store.files.dispose();
      if (!sweep) return std::nullopt;
      store.files.close_idle();
      std::ignore = store.open_files.remove_strays();
      store.subvolumes.tidy();
      store.check_disk(false);
      const auto space = store.handle(GetSpace::Request());
      return space ? std::optional(*space) : std::nullopt;
    };
    const auto space = co_await offload(loop_, JobClass::kBackground, job);
    if (!sweep) continue;
    space_ = space;
    nudge();
  }
}

Task<> Maintenance::count_subvolumes() {
  const auto job = [&store = store_] { return store.subvolumes.work(); };
  while (true) {
    while (!store_.subvolumes.has_work()) co_await counting_wanted_.wait();
    const auto done = co_await offload(loop_, JobClass::kBackground, job);
    if (done) continue;
    loop_.log().error("cannot count a subvolume: {}; {}", done.error().text(),
                      done.code() == ENOSPC ? "make room on the disk" : "check the disk");
    co_await sleep_for(loop_, kSweepInterval);
  }
}

Task<> Maintenance::sync_now_and_then() {
  const auto job = [&store = store_] { store.sync_if_changed(); };
  while (true) {
    co_await sleep_for(loop_, kDiskSyncInterval);
    co_await offload(loop_, JobClass::kBackground, job);
  }
}

}  // namespace rdmafs::fs
