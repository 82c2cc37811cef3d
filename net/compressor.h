#pragma once

#include <memory>
#include <optional>

#include "net/link.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace rdmafs {

/// Tells how fast a link is from what the kernel knows of it. Only time in which the link had data
/// to carry counts, so the answer holds even while the sender is the slower of the two.
class LinkSpeed {
 public:
  /// Totals since the connection began.
  struct Progress {
    uint64_t delivered_bytes = 0;
    Duration busy{};
  };

  /// From this size a payload's time on the link is its bandwidth's doing, not its latency's.
  static constexpr size_t kTellingBytes = size_t{32} << 10;

  /// Call one of these for each frame that is sent.
  void note_small_frame(size_t bytes);
  void note_telling_frame(Progress now);

  [[nodiscard]] std::optional<double> bytes_per_second() const { return bytes_per_second_; }

 private:
  std::optional<Progress> window_start_;
  size_t small_bytes_ = 0;
  std::optional<double> bytes_per_second_;
};

/// zstd for one link's payloads, and the decision when it pays.
class Compressor {
 public:
  explicit Compressor(Loop& loop) : loop_(loop) {}

  /// Empty if the payload should go as it is.
  std::optional<Buffer> compress(const Buffer& payload, Compression mode, const LinkSpeed& link);

  /// Fails, without allocating, if the result would be longer than `limit_bytes`.
  Result<Buffer> expand(const Buffer& compressed, size_t limit_bytes);

 private:
  struct Free {
    void operator()(ZSTD_CCtx_s* context) const;
    void operator()(ZSTD_DCtx_s* context) const;
  };

  bool pays(const LinkSpeed& link);

  Loop& loop_;
  std::unique_ptr<ZSTD_CCtx_s, Free> compressing_;
  std::unique_ptr<ZSTD_DCtx_s, Free> expanding_;
  /// A modest core's, until there is a measurement.
  double bytes_per_second_ = 200e6;
  /// After data that would not shrink, ever more payloads pass untried.
  unsigned to_skip_ = 0;
  unsigned last_skipped_ = 0;
};

}  // namespace rdmafs
