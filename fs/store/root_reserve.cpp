#include "fs/store/root_reserve.h"

namespace rdmafs::fs {
namespace {

/// For what others write to the disk meanwhile, and for the filesystem's own blocks.
constexpr uint64_t kMarginBytes = uint64_t{256} << 20;
/// Writes that run at once do not see each other, so only small ones go by an allowance.
constexpr uint64_t kLargestAllowedBytes = uint64_t{4} << 20;
constexpr std::chrono::milliseconds kAllowanceLifetime(100);

}  // namespace

bool RootReserve::is_within_reach(uint64_t bytes) {
  if (bytes > kLargestAllowedBytes) return true;
  const auto now = directory_.host().now();
  if (const std::lock_guard lock(mutex_); now < allowed_until_ && bytes <= allowance_bytes_) {
    allowance_bytes_ -= bytes;
    return false;
  }
  const auto space = directory_.top().space();
  if (!space) return true;
  const bool has_reserve = space->f_bavail < space->f_bfree;
  const uint64_t available = has_reserve ? space->f_bavail * space->f_frsize : UINT64_MAX;
  const uint64_t safe = (available - std::min(available, kMarginBytes)) / 2;
  const std::lock_guard lock(mutex_);
  allowance_bytes_ = safe - std::min(safe, bytes);
  allowed_until_ = now + kAllowanceLifetime;
  return bytes > safe;
}

void RootReserve::spare(const LocalFile& file, uint64_t bytes, const std::function<void()>& write) {
  if (bytes == 0 || !is_within_reach(bytes)) return write();
  const auto status = file.status();
  if (!status || status->st_uid == 0) return write();
  file.disk().act_as(status->st_uid, status->st_gid, write);
}

}  // namespace rdmafs::fs
