#include "fs/brick/replicated_store.h"

namespace rdmafs::fs {

Task<Result<>> ReplicatedStore::confirm(Shown shown) {
  if (!replication_) co_return {};
  co_return co_await replication_->confirm(shown);
}

Task<Result<Read::Reply>> ReplicatedStore::read_bytes(Read::Request request, Buffer room) {
  constexpr size_t kMostLogged = 1024;
  const auto job = [&store = store_, request, room] {
    return store.checked(store.contents.read(request, room), false);
  };
  auto own = co_await run_read(job, request.file);
  if (!replication_ ||
      !(is_disk_fault(own.code()) || (own.code() == ESTALE && is_object(request.file))))
    co_return own;

  auto mirrored = co_await replication_->read_from_backup(request);
  if (!mirrored) co_return mirrored.is(kNotServing) ? mirrored : own;
  const bool is_known = store_.digests.health_of(request.file) != Health::kSound;
  if (!is_known && unreadable_.size() < kMostLogged && unreadable_.insert(request.file).second) {
    loop_.log().error(
        "cannot read {} here, so a mirror serves it: {}; check the disk, and run `rdmafs fsck "
        "--repair`",
        store_.files.name_of(request.file), own.error().text());
  }
  co_return mirrored;
}

Task<Result<Sync::Reply>> ReplicatedStore::sync(Sync::Request request) {
  if (replication_) return replication_->sync(request);
  const auto job = [&store = store_, request] { return store.handle(request); };
  return offload(loop_, JobClass::kSync, job);
}

}  // namespace rdmafs::fs
