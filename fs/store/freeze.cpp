#include "fs/store/freeze.h"

namespace rdmafs::fs {
namespace {

constexpr const char* kFreezeFile = "freeze";

struct StoredFreeze {
  Freeze::State state = Freeze::State::kThawed;
  /// By the monotonic clock of this boot.
  uint64_t until_ns = 0;
  std::string boot;

  static auto fields(auto& m) { return std::tie(m.state, m.until_ns, m.boot); }
};

}  // namespace

Freeze::Freeze(const BrickDirectory& directory, const Superblock& superblock)
    : directory_(directory), superblock_(superblock) {
  const LocalFile& folder = directory.private_directory();
  if (!folder.status(kFreezeFile)) return;
  const auto file = RecordFile::open(folder, kFreezeFile);
  const auto bytes = file ? file->read() : propagate(file);
  const auto stored = bytes ? decode<StoredFreeze>(*bytes) : propagate(bytes);
  if (!stored || stored->boot != superblock.host_boot() || superblock.lost_writes() ||
      superblock.is_copy()) {
    save();
    return;
  }
  until_ = TimePoint(std::chrono::nanoseconds(stored->until_ns));
  state_ = stored->state;
}

std::optional<std::chrono::steady_clock::duration> Freeze::time_left() const {
  if (state_ == State::kThawed) return std::nullopt;
  const auto left = until_.load() - directory_.host().now();
  return left.count() > 0 ? std::optional(left) : std::nullopt;
}

void Freeze::note_change() {
  if (state_ != State::kSealed) return;
  const std::lock_guard lock(stepping_);
  if (state_ != State::kSealed) return;
  state_ = State::kLapsed;
  save();
}

Freeze::State Freeze::take_step(const SetFreeze::Request& request) {
  const std::lock_guard lock(stepping_);
  const State before = state_ != State::kThawed && !time_left() ? State::kLapsed : state_.load();
  switch (request.step) {
    case SetFreeze::Step::kHold: {
      until_ = directory_.host().now() + std::chrono::milliseconds(request.limit_ms);
      state_ = State::kHeld;
      const std::unique_lock finished(changing_);
      break;
    }
    case SetFreeze::Step::kSeal:
      if (before == State::kHeld) state_ = State::kSealed;
      break;
    case SetFreeze::Step::kThaw:
      state_ = State::kThawed;
      break;
    case SetFreeze::Step::kLook:
      return before;
  }
  save();
  return before;
}

// If this fails, a restart ends the freeze, and `thaw` says so.
void Freeze::save() {
  const LocalFile& folder = directory_.private_directory();
  const StoredFreeze stored{state_, static_cast<uint64_t>(until_.load().time_since_epoch().count()),
                            superblock_.host_boot()};
  if (state_ != State::kThawed) {
    const auto file = RecordFile::open(folder, kFreezeFile);
    if (file && file->write(encode(stored))) return;
  }
  std::ignore = folder.unlink(kFreezeFile);
}

}  // namespace rdmafs::fs
