#include "fs/brick/keeper.h"

namespace rdmafs::fs {

Task<Result<>> Keeper::confirm() {
  if (!replication_) co_return {};
  co_return co_await replication_->confirm();
}

Task<Result<Sync::Reply>> Keeper::sync(Sync::Request request) {
  if (!replication_) co_return co_await read(request);
  std::optional<Result<>> backups;
  Condition unheeded(loop_);
  Scope beside(loop_);
  beside.spawn(store_result(replication_->sync_backups(request), &backups, &unheeded));
  auto synced = co_await read(request);
  co_await beside.join();
  if (!*backups) co_return propagate(*backups);
  co_return synced;
}

}  // namespace rdmafs::fs
