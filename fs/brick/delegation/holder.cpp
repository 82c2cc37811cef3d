#include "fs/brick/delegation/holder.h"

#include <algorithm>

namespace rdmafs::fs {
namespace {

/// A notice is lost with its link.
constexpr Duration kRepeatInterval = 250ms;

}  // namespace

uint64_t Holder::recall(FileSet files) {
  unsettled_.push_back(files);
  ++loop_.stats().recalls;
  return issued();
}

void Holder::flush() {
  if (sent_ <= answered_ && answered_ < issued()) send_recalls();
}

void Holder::send_recalls() {
  if (peer_ == nullptr) return;
  const auto first = unsettled_.begin() + static_cast<ptrdiff_t>(answered_ - settled_);
  const auto count = std::min<ptrdiff_t>(unsettled_.end() - first, Recall::kMaxSets);
  peer_->notify(notice_frame(Recall{term_, answered_, {first, first + count}}));
  sent_ = answered_ + count;
  repeat_.start(kRepeatInterval);
}

std::vector<FileSet> Holder::take(const Returned& answer) {
  answered_ = std::max(answered_, std::min(answer.answered, sent_));
  std::vector<FileSet> sets;
  for (; settled_ < std::min(answer.settled, answered_); ++settled_) {
    sets.push_back(unsettled_.front());
    unsettled_.pop_front();
  }
  if (unsettled_.empty()) repeat_.stop();
  flush();
  return sets;
}

void Holder::begin_period(Duration period) {
  const auto request = std::exchange(renewal_, std::nullopt);
  if (peer_ == nullptr || !request || period < 1ms) return;
  period_end_ = std::max(period_end_, loop_.now() + with_drift(period));
  was_reported_ = false;
  peer_->notify(notice_frame(Renewed{*request, static_cast<uint32_t>(period / 1ms)}));
}

void Holder::report_silence(uint64_t recall) {
  if (peer_ == nullptr || answered_ >= recall || std::exchange(was_reported_, true)) return;
  ++loop_.stats().recall_timeouts;
  loop_.log().warn("a change waited for the client at {}, which does not answer; check that host",
                   peer_->address().text());
}

void Holder::mute() {
  peer_ = nullptr;
  repeat_.stop();
}

}  // namespace rdmafs::fs
