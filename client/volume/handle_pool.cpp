#include "client/volume/handle_pool.h"

namespace rdmafs::client {

fs::Handle HandlePool::take_unreported(fs::FileId file) {
  const fs::Handle handle = take();
  unreported_[{file, handle}] = tree_.binding();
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
    [[maybe_unused]] const auto reported = co_await tree_.call<fs::Reclaim>(request);
  }
}

// A release must not overtake the report.
Task<> HandlePool::release(fs::FileId file, fs::Handle handle) {
  if (const auto opened = unreported_.extract({file, handle})) {
    if (opened.mapped() == tree_.binding()) co_return;
  } else if (reporting_.is_busy(file)) {
    fs::PerFileLocks::Guard guard(reporting_, file);
    co_await guard.wait();
  }
  release(handle);
}

void HandlePool::release(fs::Handle handle) {
  constexpr Duration kLongestDelay = 100ms;
  batch_.handles.push_back(handle);
  if (batch_.handles.size() == fs::Release::kMaxHandles) {
    flush();
  } else if (!timer_.running()) {
    timer_.start(kLongestDelay);
  }
}

void HandlePool::flush() {
  timer_.stop();
  if (!batch_.handles.empty()) releases_.spawn(send(std::exchange(batch_, {})));
}

Task<> HandlePool::send(fs::Release::Request request) {
  // It cannot fail, and a new session starts without these handles anyway.
  [[maybe_unused]] const auto released = co_await tree_.call<fs::Release>(std::move(request));
}

}  // namespace rdmafs::client
