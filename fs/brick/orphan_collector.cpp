#include "fs/brick/orphan_collector.h"

namespace rdmafs::fs {
namespace {

/// Each may take a worker for its fsync, and clients need some too.
constexpr size_t kFilesAtOnce = 16;
constexpr Duration kCollectRetryInterval = 2s;

}  // namespace

OrphanCollector::OrphanCollector(ReplicatedStore& store, const MovingFiles& moving,
                                 const Trash& trash, std::function<Stripes*()> stripes)
    : store_(store),
      moving_(moving),
      trash_(trash),
      stripes_(std::move(stripes)),
      has_work_(store.loop()),
      background_(store.loop()) {
  background_.spawn(collect());
}

void OrphanCollector::consider(FileId file) {
  OpenFiles& open_files = store_.local().open_files;
  if (!open_files.is_orphan(file) || open_files.is_needed(file) || trash_.holds(file)) return;
  if (!deleting_.insert(file).second) return;
  due_.push_back(file);
  has_work_.notify_all();
}

Task<> OrphanCollector::collect() {
  Loop& loop = store_.loop();
  TimePoint retry = loop.now();
  while (true) {
    while (due_.empty() && put_off_.empty()) co_await has_work_.wait();
    if (due_.empty()) co_await has_work_.wait_until(retry);
    if (due_.empty()) due_.swap(put_off_);
    const auto count = static_cast<ptrdiff_t>(std::min(due_.size(), kFilesAtOnce));
    std::vector<FileId> batch(due_.end() - count, due_.end());
    due_.erase(due_.end() - count, due_.end());
    const bool none_put_off = put_off_.empty();
    co_await collect_batch(std::move(batch));
    if (none_put_off) retry = loop.now() + kCollectRetryInterval;
  }
}

Task<> OrphanCollector::collect_batch(std::vector<FileId> files) {
  // A move may still make objects. It ends soon, since it finds the file gone.
  const auto is_moving = [&](FileId file) { return moving_.is_watched(file); };
  std::ranges::copy_if(files, std::back_inserter(put_off_), is_moving);
  std::erase_if(files, is_moving);
  DeleteOrphans::Request request{files};
  if (Stripes* stripes = stripes_()) {
    std::vector<Task<Result<>>> removals;
    for (const FileId file : files) removals.push_back(stripes->layouts().remove_objects(file));
    const auto removed = co_await all_of(store_.loop(), std::move(removals));
    request.files.clear();
    for (size_t n = 0; n < files.size(); ++n)
      (removed[n] ? request.files : put_off_).push_back(files[n]);
  }
  if (request.files.empty()) co_return;
  const auto deleted = co_await store_.change<DeleteOrphans>(request);
  for (const FileId file : request.files) {
    if (deleted) {
      deleting_.erase(file);
    } else {
      put_off_.push_back(file);
    }
  }
}

}  // namespace rdmafs::fs
