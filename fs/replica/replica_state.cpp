#include "fs/replica/replica_state.h"

namespace rdmafs::fs {

ReplicaState::ReplicaState(Loop& event_loop, Store& local_store,
                           std::unique_ptr<DirtyLog> opened_log, const OpenEtcdKey& open_etcd_key)
    : loop(event_loop),
      store(local_store),
      self(store.directory->id()),
      dirty_log(std::move(opened_log)),
      views(loop, open_etcd_key, *store.directory->definition(),
            *store.directory->definition()->group_of(self)),
      disk(loop),
      role(dirty_log->min_term()),
      changing(loop),
      barrier_(loop) {}

Task<Result<Sync::Reply>> ReplicaState::sync(std::optional<Sync::Request> file) {
  const auto job = [&local = store, &log = *dirty_log, file] {
    Result<Sync::Reply> synced;
    if (file) {
      synced = local.handle(*file);
    } else if (const auto all = log.progress().release_after([&] { return local.sync(); }); !all) {
      synced = propagate(all);
    }
    if (synced) log.progress().note_synced();
    return synced;
  };
  return disk.run(JobClass::kSync, job);
}

Task<> ReplicaState::store_progress(std::optional<uint64_t> everywhere) {
  co_await store_records(everywhere);
  if (!dirty_log->progress().needs_sync()) co_return;
  const auto job = [&log = *dirty_log] { return log.progress().write_and_sync(); };
  [[maybe_unused]] const auto synced = co_await disk.run(JobClass::kSync, job);
}

Task<> ReplicaState::store_records(std::optional<uint64_t> everywhere) {
  const uint64_t epoch = role.view().epoch;
  const uint64_t in_sync_at = role.view().has(self) ? epoch : 0;
  const bool stored_already = epoch <= dirty_log->epoch() &&
                              in_sync_at <= dirty_log->in_sync_at() &&
                              dirty_log->progress().is_written();
  if (stored_already && (!everywhere || dirty_log->is_empty())) co_return;
  // The lock keeps this from overlapping a later stream, in which sequence numbers mean other
  // things.
  RangeLock::Guard guard(changing);
  co_await guard.wait();
  const auto job = [&log = *dirty_log, everywhere, epoch, in_sync_at] {
    if (everywhere) log.trim(*everywhere);
    if (!log.progress().is_written()) std::ignore = log.progress().write();
    return log.raise(0, epoch, in_sync_at);
  };
  const auto stored = co_await disk.run(JobClass::kChange, job);
  if (!stored)
    complain(fmt::format("cannot write .rdmafs/member: {}; check the disk", stored.error().text()));
}

bool ReplicaState::is_leaving(const Token& member) const {
  const auto definition = store.directory->definition();
  const Member* listed = definition->find(member);
  return listed != nullptr && listed->is_leaving;
}

void ReplicaState::complain(std::string what) {
  if (what == trouble_) return;
  trouble_ = std::move(what);
  loop.log().warn("{}", trouble_);
}

}  // namespace rdmafs::fs
