#include "rdma/verbs/listing_thread.h"

#include "net/base/detached_thread.h"

namespace rdmafs::rdma {

void ListingThread::run(const std::function<void()>& work) {
  const std::lock_guard turn(one_caller_);
  is_started_ = is_started_ || start_detached_thread(serve, this);
  if (!is_started_) return work();  // Out of threads, which is no reason to go without RDMA.
  std::unique_lock lock(mutex_);
  work_ = &work;
  changed_.notify_all();
  changed_.wait(lock, [this] { return work_ == nullptr; });
}

void* ListingThread::serve(void* self) {
  auto& thread = *static_cast<ListingThread*>(self);
  std::unique_lock lock(thread.mutex_);
  while (true) {
    thread.changed_.wait(lock, [&] { return thread.work_ != nullptr; });
    (*thread.work_)();
    thread.work_ = nullptr;
    thread.changed_.notify_all();
  }
}

}  // namespace rdmafs::rdma
