#include "fs/brick/move/moving_files.h"

#include <cassert>

namespace rdmafs::fs {
namespace {

/// Past this many ranges, whole units are noted, so that they merge.
constexpr size_t kMostExactRanges = 1 << 16;

void note_written(RangeSet& written, Range range) {
  if (written.size() >= kMostExactRanges && range.begin < range.end)
    range = {range.begin / kStripeUnit * kStripeUnit, (range.end / kStripeUnit + 1) * kStripeUnit};
  written.add(range);
}

}  // namespace

void MovingFiles::Change::admit() {
  if (file_ == FileId::kNone) return;
  Entry& entry = all_.files_[file_];
  is_admitted_ = !entry.is_held;
  if (is_admitted_) ++entry.running;
}

Task<Result<>> MovingFiles::Change::wait() {
  while (!may_run()) {
    if (all_.is_closed_) co_return fail(kNotServing);
    co_await all_.changed_.wait();
    admit();
  }
  co_return {};
}

// A change that has failed may have done part of its work, so it is noted too.
MovingFiles::Change::~Change() {
  if (!is_admitted_) return;
  Entry& entry = all_.files_.at(file_);
  --entry.running;
  if (entry.watch != nullptr) add_to(entry.watch->changes_);
  if (entry.is_held) all_.changed_.notify_all();
  all_.forget_if_idle(file_);
}

void MovingFiles::Change::add_to(FileChanges& changes) const {
  changes.any = true;
  changes.cut_at = std::min(changes.cut_at, size_.value_or(UINT64_MAX));
  if (clears_) {
    changes.cleared.add(range_);
  } else {
    note_written(changes.written, range_);
  }
}

MovingFiles::Watch::Watch(MovingFiles& all, FileId file) : all_(all), file_(file) {
  assert(!all.is_watched(file));
  all_.files_[file_].watch = this;
}

MovingFiles::Watch::~Watch() {
  all_.files_.at(file_).watch = nullptr;
  all_.forget_if_idle(file_);
}

MovingFiles::Hold::Hold(Watch& watch) : all_(watch.all_), file_(watch.file_) {
  all_.files_.at(file_).is_held = true;
}

MovingFiles::Hold::~Hold() {
  if (all_.is_closed_) return;
  all_.files_.at(file_).is_held = false;
  all_.changed_.notify_all();
}

Task<> MovingFiles::Hold::wait() {
  while (all_.files_.at(file_).running != 0) co_await all_.changed_.wait();
}

void MovingFiles::close() {
  is_closed_ = true;
  changed_.notify_all();
}

void MovingFiles::forget_if_idle(FileId file) {
  const auto found = files_.find(file);
  const Entry& entry = found->second;
  if (entry.running == 0 && entry.watch == nullptr && !entry.is_held) files_.erase(found);
}

}  // namespace rdmafs::fs
