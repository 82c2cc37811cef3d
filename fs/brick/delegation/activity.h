#pragma once

#include <unordered_map>
#include <vector>

#include "fs/protocol/types.h"
#include "net/loop/loop.h"

namespace rdmafs::fs {

/// Knows which files are too busy to be delegated.
class Activity {
 public:
  /// Orders the ends of changes.
  using Tick = uint64_t;

  explicit Activity(Loop& loop) : loop_(loop), slots_(kSlots) {}

  /// Take this before reading what may be delegated.
  [[nodiscard]] Tick now() const { return now_; }

  void begin_change(FileId file) { ++slots_[number(file) % kSlots].running; }
  void end_change(FileId file) {
    Slot& slot = slots_[number(file) % kSlots];
    --slot.running;
    slot.last_end = ++now_;
  }
  /// For a change that may have been to any file.
  void note_unknown_change() { last_unknown_ = ++now_; }

  /// Whether no change to the file has run at any time since `then`, other than the caller's `own`
  /// ones that still do. It may err towards false.
  [[nodiscard]] bool is_unchanged(FileId file, Tick then, uint32_t own = 0) const {
    const Slot& slot = slots_[number(file) % kSlots];
    return slot.running == own && slot.last_end <= then && last_unknown_ <= then;
  }

  void note_recall(FileId file) {
    age_recalls();
    ++recalls_[file];
  }
  /// Whether it has been recalled so often of late that delegating it would only slow its writers.
  bool is_shared(FileId file) {
    if (recalls_.empty() && older_recalls_.empty()) return false;
    age_recalls();
    const auto count_in = [file](const Counts& counts) {
      const auto found = counts.find(file);
      return found == counts.end() ? 0 : found->second;
    };
    return count_in(recalls_) + count_in(older_recalls_) >= kRecallsOfShared;
  }

 private:
  /// Files share them, which at worst withholds a delegation.
  static constexpr size_t kSlots = 8192;
  static constexpr uint32_t kRecallsOfShared = 3;
  /// A recall is remembered for one to two of these, or until this many others have followed it.
  static constexpr Duration kRecallMemory = 15s;
  static constexpr size_t kMaxRecalls = 1 << 16;

  struct Slot {
    uint32_t running = 0;
    Tick last_end = 0;
  };
  using Counts = std::unordered_map<FileId, uint32_t>;

  void age_recalls() {
    const Duration age = loop_.now() - recalls_since_;
    if (age < kRecallMemory && recalls_.size() < kMaxRecalls) return;
    older_recalls_ = std::exchange(recalls_, {});
    if (age >= 2 * kRecallMemory) older_recalls_ = {};
    recalls_since_ = loop_.now();
  }

  Loop& loop_;
  Tick now_ = 0;
  Tick last_unknown_ = 0;
  std::vector<Slot> slots_;
  Counts recalls_;
  Counts older_recalls_;
  TimePoint recalls_since_ = loop_.now();
};

}  // namespace rdmafs::fs
