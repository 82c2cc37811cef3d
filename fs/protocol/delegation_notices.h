#pragma once

#include <bit>
#include <vector>

#include "fs/protocol/greeting.h"
#include "net/loop/loop.h"

// A *delegation* is the home's promise to tell a client before another client changes a file or a
// directory. Replies grant them, and the notices here keep them valid and take them back. Notices
// need no slot, so requests that wait cannot hold them up. Each names the term that it belongs to.
// docs/delegations.md has the rules, and tests/model/delegation.pml checks them.

namespace rdmafs::fs {

/// A client trusts its delegations for at most this *period* after sending a Renew.
constexpr Duration kDelegationPeriod = 2s;
/// How long the brick must take a period to last, since clocks run at different rates.
constexpr Duration with_drift(Duration period) { return period * 6 / 5; }

/// Some of 64 files whose ids follow one another. Files that were made together have such ids.
struct FileSet {
  static constexpr uint64_t kBlockFiles = 64;

  uint64_t block = 0;
  uint64_t mask = 0;

  static FileSet of(FileId file) {
    return {number(file) / kBlockFiles, uint64_t{1} << (number(file) % kBlockFiles)};
  }
  void for_each(auto visit) const {
    for (uint64_t left = mask; left != 0; left &= left - 1)
      visit(FileId{block * kBlockFiles + std::countr_zero(left)});
  }

  static auto fields(auto& m) { return std::tie(m.block, m.mask); }
};

/// From the brick: give up these delegations. It is repeated until a Returned has settled it.
struct Recall {
  static constexpr uint16_t kId = 18;
  /// At up to 21 bytes each, they fit one frame's head.
  static constexpr size_t kMaxSets = 64;
  /// This set stands for all that the client holds.
  static constexpr FileSet kEverything{};

  Term term = 0;
  /// How many sets the client has answered. Those here are the next.
  uint64_t answered = 0;
  std::vector<FileSet> sets;

  static auto fields(auto& m) { return std::tie(m.term, m.answered, m.sets); }
};

/// From the client, for every Recall. Both numbers count the sets of this session and term.
struct Returned {
  static constexpr uint16_t kId = 19;

  Term term = 0;
  /// It no longer trusts these, so they may change.
  uint64_t answered = 0;
  /// It has also reclaimed what it had opened under these. Until then, their files count as open.
  uint64_t settled = 0;

  static auto fields(auto& m) { return std::tie(m.term, m.answered, m.settled); }
};

/// From the client: asks for a new period. The answer waits until every recall is answered.
struct Renew {
  static constexpr uint16_t kId = 20;

  Term term = 0;
  /// By the client's clock. Only the client reads it.
  int64_t sent_ns = 0;

  static auto fields(auto& m) { return std::tie(m.term, m.sent_ns); }
};

struct Renewed {
  static constexpr uint16_t kId = 21;

  Renew request;
  /// Counts from the sending of the request.
  uint32_t period_ms = 0;

  static auto fields(auto& m) { return std::tie(m.request, m.period_ms); }
};

}  // namespace rdmafs::fs
