#include "client/volume/handle_pool.h"

#include <set>

namespace rdmafs::client {

fs::Handle HandlePool::take_unreported(fs::FileId file) {
  const fs::Handle handle = take();
  unreported_[{file, handle}] = homes_(fs::home_of(file)).binding();
  return handle;
}

bool HandlePool::is_unreported(fs::FileId file) const {
  const auto first = unreported_.lower_bound({file, 0});
  return (first != unreported_.end() && first->first.first == file) || reporting_.is_busy(file);
}

Task<> HandlePool::report(fs::FileId file) {
  if (!is_unreported(file)) co_return;
  fs::PerFileLocks::Guard guard(reporting_, file);
  co_await guard.wait();
  fs::GroupConnection& home = homes_(fs::home_of(file));
  while (true) {
    std::vector<fs::Reclaim::Item> items;
    for (auto next = unreported_.lower_bound({file, 0});
         next != unreported_.end() && next->first.first == file &&
         items.size() < fs::Reclaim::kMaxItems;
         next = unreported_.erase(next)) {
      items.push_back({file, next->first.second});
    }
    if (items.empty()) co_return;
    const fs::Reclaim::Request request{false, Buffer::copy_of(encode(items))};
    // It fails only past the limit on handles, which Files keeps to.
    const std::shared_ptr<void> under_way = reports_;
    [[maybe_unused]] const auto reported = co_await home.call<fs::Reclaim>(request);
  }
}

void HandlePool::settle() {
  flush();
  std::set<fs::FileId> files;
  for (const auto& opening : unreported_) files.insert(opening.first.first);
  for (const fs::FileId file : files) {
    if (!reporting_.is_busy(file)) releases_.spawn(report(file));
  }
}

// A release must not overtake the report.
Task<> HandlePool::release(fs::FileId file, fs::Handle handle) {
  if (const auto opened = unreported_.extract({file, handle})) {
    if (opened.mapped() == homes_(fs::home_of(file)).binding()) co_return;
  } else if (reporting_.is_busy(file)) {
    fs::PerFileLocks::Guard guard(reporting_, file);
    co_await guard.wait();
  }
  release_at(fs::home_of(file), handle);
}

void HandlePool::release_at(fs::GroupIndex home, fs::Handle handle) {
  constexpr Duration kLongestDelay = 100ms;
  std::vector<fs::Handle>& batch = batches_[home].handles;
  batch.push_back(handle);
  if (batch.size() == fs::Release::kMaxHandles) {
    flush();
  } else if (!timer_.running()) {
    timer_.start(kLongestDelay);
  }
}

void HandlePool::flush() {
  timer_.stop();
  for (auto& [home, batch] : std::exchange(batches_, {}))
    releases_.spawn(send(home, std::move(batch)));
}

Task<> HandlePool::send(fs::GroupIndex home, fs::Release::Request request) {
  fs::GroupConnection& group = homes_(home);
  // It cannot fail, and a new session starts without these handles anyway.
  [[maybe_unused]] const auto released = co_await group.call<fs::Release>(std::move(request));
}

}  // namespace rdmafs::client
