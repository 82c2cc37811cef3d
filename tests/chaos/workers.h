#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <string>
#include <thread>

#include "tests/chaos/history.h"
#include "tests/support/process.h"

namespace rdmafs::test {

/// Threads that use the mounts a/ and b/ of an empty volume, and record each call. They are paced,
/// so that a long run stays small and several runs can share a machine.
class Workers : Immovable {
 public:
  Workers(History& history, uint64_t seed);

  /// Waits until each has begun and ended a step. Returns the names of those that have not in time.
  [[nodiscard]] std::string await_progress(Milliseconds limit) const;

  /// Waits for the calls under way, as the destructor does.
  void stop();

  /// After stop(), reads everything through another mount. The last versions go into the history.
  Remains read_remains(const std::string& mount);

 private:
  struct Worker {
    std::string name;
    std::atomic<uint64_t> steps = 0;
    std::jthread thread;
  };

  /// Calls `step` with 1, 2 and so on, with random rests of up to `longest_rest` between.
  void employ(std::string name, Milliseconds longest_rest, std::function<void(uint64_t)> step);

  History& history_;
  uint64_t seed_;
  std::list<Worker> workers_;
};

}  // namespace rdmafs::test
