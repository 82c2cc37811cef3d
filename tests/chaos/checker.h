#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "tests/chaos/history.h"

namespace rdmafs::test {

enum class Breach {
  kLost,        ///< An acknowledged change is missing.
  kRepeated,    ///< A change ran twice, or failed on meeting its own effect.
  kReordered,   ///< An append lies before one that was acknowledged before it began.
  kInvented,    ///< The volume shows what nobody had written.
  kStale,       ///< A read after an open or a lock missed an earlier close or unlock.
  kTwoHolders,  ///< Of a lock, or of a name made with O_EXCL.
  kError,       ///< A call failed.
  kIdle,        ///< One kind of call never succeeded, so the history proves nothing about it.
};

struct Violation {
  Breach breach;
  std::string evidence;
};

std::ostream& operator<<(std::ostream& out, const Violation& violation);

/// Holds a history, in the order of `began`, to docs/promises.md. A file must have one writer,
/// whose versions rise from 1; records of a log must differ; and no client may have been cut off
/// for `lease-timeout`, so that no lock is lost.
std::vector<Violation> check_history(const std::vector<Event>& events, const Remains& remains);

}  // namespace rdmafs::test
