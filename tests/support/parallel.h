#pragma once

#include <functional>
#include <future>
#include <string>
#include <vector>

namespace rdmafs::test {

/// Runs `work` on that many threads at once, which take turns between the mounts a/ and b/. Throws
/// what any of them throws.
inline void on_both_mounts(int threads,
                           const std::function<void(const std::string& mount, int thread)>& work) {
  std::vector<std::future<void>> running;
  running.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    running.push_back(std::async(std::launch::async, work, thread % 2 == 0 ? "a" : "b", thread));
  }
  for (auto& thread : running) thread.get();
}

}  // namespace rdmafs::test
