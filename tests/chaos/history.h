#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace rdmafs::test {

/// Every host is on one machine, so one clock orders all events.
using Instant = std::chrono::steady_clock::time_point;

enum class Op {
  kAppend,   ///< Added record `value` to a log.
  kStore,    ///< Opened a file, filled it with version `value`, and closed it.
  kLoad,     ///< Opened such a file, and read `value` as the oldest version in it.
  kHold,     ///< Held a lock throughout, found `value` in the locked file, and left one more.
  kCreate,   ///< Made a name of its own with O_EXCL, and wrote `value`.
  kRename,   ///< Moved such a file, which holds `value`, to its name plus kRenamedSuffix.
  kUnlink,   ///< Removed a name of its own.
  kClaim,    ///< Tried O_EXCL on a name that the other client tries too.
  kAmnesia,  ///< The volume restarted without its replies, which it is allowed to.
};

constexpr std::string_view kRenamedSuffix = ".moved";

struct Event {
  Op op;
  std::string path;  ///< Below the top of the volume.
  uint64_t value = 0;
  Instant began;
  Instant ended;
  int error = 0;
  std::string client;
};

/// What a new mount shows when all is over.
struct Remains {
  std::map<std::string, std::vector<uint64_t>> logs;
  /// The files that kCreate and kClaim made, with the value in each. A claim holds 0.
  std::map<std::string, uint64_t> files;
};

/// The time of day, as in the programs' logs.
std::string time_of_day(Instant instant);

std::string_view name_of(Op op);
std::string describe(const Event& event);

/// Any thread may use it.
class History {
 public:
  void add(Event event);
  /// In the order in which they began.
  [[nodiscard]] std::vector<Event> events() const;

 private:
  mutable std::mutex mutex_;
  std::vector<Event> events_;
};

}  // namespace rdmafs::test
