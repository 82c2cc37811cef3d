#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string_view>

namespace rdmafs {

/// How often one kind of request was made, and how long it took.
struct Timings {
  /// From 16 µs to 16 s, by powers of four.
  static constexpr size_t kBounds = 11;
  static constexpr std::chrono::microseconds bound(size_t bucket) {
    return std::chrono::microseconds(int64_t{16} << (2 * bucket));
  }

  void add(std::chrono::nanoseconds took, bool failed) {
    size_t bucket = 0;
    while (bucket < kBounds && took > bound(bucket)) ++bucket;
    ++buckets.at(bucket);
    ++count;
    errors += failed ? 1 : 0;
    total += took;
  }

  uint64_t count = 0;
  uint64_t errors = 0;
  std::chrono::nanoseconds total{};
  /// The last bucket counts the requests that took longer than every bound.
  std::array<uint64_t, kBounds + 1> buckets{};
};

/// The counters of one loop, for metrics. The maps' keys must be string constants.
struct Stats {
  /// Payloads, before any compression.
  struct Traffic {
    uint64_t sent_bytes = 0;
    uint64_t received_bytes = 0;
  };

  Traffic& traffic(bool over_rdma) { return over_rdma ? rdma : tcp; }

  /// By the request's name.
  std::map<std::string_view, Timings> called;
  std::map<std::string_view, Timings> served;
  Traffic tcp;
  Traffic rdma;
  /// Messages that did not match their checksums or their tags.
  uint64_t damaged_messages = 0;
  /// Connections that did not get through the handshake.
  uint64_t refused_connections = 0;
  /// Copies and checksums that were left to copy threads.
  uint64_t copy_jobs = 0;
  /// The files that are delegated now, and the recalls that were sent or received.
  uint64_t delegations = 0;
  uint64_t recalls = 0;
  /// How often a change waited for the whole period of a client that did not answer.
  uint64_t recall_timeouts = 0;
  /// RDMA links that were lost or could not be made, by reason. "link_lost" is present from the
  /// start, so that Prometheus's rate() sees the first loss.
  std::map<std::string_view, uint64_t> fallbacks{{"link_lost", 0}};
};

}  // namespace rdmafs
