#include "fs/brick/collector.h"

namespace rdmafs::fs {
namespace {

/// Each may take a worker for its fsync, and clients need some too.
constexpr size_t kFilesAtOnce = 16;
constexpr Duration kCollectRetryInterval = 2s;

}  // namespace

Collector::Collector(Keeper& keeper, std::function<Stripes*()> stripes)
    : keeper_(keeper),
      stripes_(std::move(stripes)),
      has_work_(keeper.loop()),
      background_(keeper.loop()) {
  background_.spawn(collect());
}

void Collector::consider(FileId file) {
  OpenFiles& open_files = keeper_.store().open_files;
  if (!open_files.is_orphan(file) || open_files.is_needed(file)) return;
  if (!condemned_.insert(file).second) return;
  due_.push_back(file);
  has_work_.notify_all();
}

Task<> Collector::collect() {
  Loop& loop = keeper_.loop();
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

Task<> Collector::collect_batch(std::vector<FileId> files) {
  Reap::Request request{files};
  if (Stripes* stripes = stripes_()) {
    std::vector<Task<Result<>>> removals;
    for (const FileId file : files) removals.push_back(stripes->remove_objects(file));
    const auto removed = co_await all_of(keeper_.loop(), std::move(removals));
    request.files.clear();
    for (size_t n = 0; n < files.size(); ++n)
      (removed[n] ? request.files : put_off_).push_back(files[n]);
  }
  if (request.files.empty()) co_return;
  const auto reaped = co_await keeper_.change<Reap>(request);
  for (const FileId file : request.files) {
    if (reaped) {
      condemned_.erase(file);
    } else {
      put_off_.push_back(file);
    }
  }
}

}  // namespace rdmafs::fs
