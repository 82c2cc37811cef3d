#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "net/base/immovable.h"

namespace rdmafs::rdma {

/// The one thread that asks libibverbs for its devices.
///
/// Before rdma-core 52, librdmacm sorts devices by the difference of their addresses, cut to 32
/// bits. If they lie 2 GiB apart, it forgets a working device when another comes or goes, and
/// deadlocks once it has none left. A device's memory comes from the heap of the thread that first
/// lists it, and the heaps of different threads can be that far apart.
///
/// The thread never ends, so this object must never be destroyed.
class ListingThread : Immovable {
 public:
  /// Blocks until `work` has run there. Any thread may call.
  void run(const std::function<void()>& work);

 private:
  [[noreturn]] static void* serve(void* self);

  std::mutex one_caller_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* work_ = nullptr;
  bool is_started_ = false;
};

}  // namespace rdmafs::rdma
