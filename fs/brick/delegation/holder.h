#pragma once

#include <deque>
#include <optional>

#include "fs/protocol/delegation_notices.h"
#include "net/rpc/service.h"

namespace rdmafs::fs {

/// A client that may hold delegations: its period, and the recalls that it has not settled. Recalls
/// are numbered from 1.
class Holder : Immovable {
 public:
  static constexpr size_t kMostUnsettled = 1024;

  Holder(Loop& loop, Peer& peer, Term term, uint64_t serial)
      : loop_(loop), peer_(&peer), term_(term), serial_(serial), repeat_(loop, [this] {
          send_recalls();
        }) {}

  /// Unique within the term.
  [[nodiscard]] uint64_t serial() const { return serial_; }

  /// Returns the recall's number. Call flush() after the last.
  uint64_t recall(FileSet files);
  /// Sends the new recalls, unless earlier ones await their answer.
  void flush();
  /// Returns the sets that this answer has settled.
  std::vector<FileSet> take(const Returned& answer);
  /// Whether the client may still trust what this recall takes from it.
  [[nodiscard]] bool may_trust(uint64_t recall) const {
    return answered_ < recall && loop_.now() < period_end_;
  }
  /// Each recall takes memory, and may keep an orphan. Past this many, it is granted nothing.
  [[nodiscard]] bool is_far_behind() const { return unsettled_.size() >= kMostUnsettled; }
  [[nodiscard]] uint64_t settled() const { return settled_; }
  [[nodiscard]] uint64_t issued() const { return settled_ + unsettled_.size(); }

  void take(const Renew& request) { renewal_ = request; }
  /// Whether it has asked for a period, and may have one.
  [[nodiscard]] bool awaits_period() const { return renewal_ && answered_ == issued(); }
  void begin_period(Duration period);
  [[nodiscard]] TimePoint period_end() const { return period_end_; }
  /// For a client that is known to trust nothing.
  void end_period() { period_end_ = {}; }
  /// Says once for each period that a change has had to wait for its end.
  void report_silence(uint64_t recall);

  /// Sends nothing from now on, so the peer may go.
  void mute();
  /// Returns the sets that are not settled, and forgets them.
  std::deque<FileSet> give_up() { return std::exchange(unsettled_, {}); }

  /// It may hold something, since it was granted it after its last Recall::kEverything.
  bool has_grants = false;

 private:
  void send_recalls();

  Loop& loop_;
  Peer* peer_;
  const Term term_;
  const uint64_t serial_;

  std::deque<FileSet> unsettled_;
  uint64_t settled_ = 0;
  uint64_t answered_ = 0;
  uint64_t sent_ = 0;
  Timer repeat_;

  std::optional<Renew> renewal_;
  TimePoint period_end_;
  bool was_reported_ = false;
};

}  // namespace rdmafs::fs
