#pragma once

#include <atomic>
#include <future>
#include <string>

#include "net/base/immovable.h"
#include "tests/support/files.h"

namespace rdmafs::test {

/// Records the packets of every interface in this network namespace, as tcpdump would.
class Capture : Immovable {
 public:
  Capture();
  ~Capture() { is_stopping_ = true; }

  /// Returns them all, end to end. It throws if the kernel has dropped any.
  std::string stop();

 private:
  std::string record();

  const Fd socket_;
  std::atomic<bool> is_stopping_ = false;
  std::future<std::string> packets_;
};

}  // namespace rdmafs::test
