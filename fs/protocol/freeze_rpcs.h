#pragma once

#include "fs/protocol/traits.h"
#include "net/rpc/rpc.h"

namespace rdmafs::fs {

/// One step of `rdmafs volume freeze` or `thaw`. Every brick is told, whatever its role, so the
/// one that takes over from a primary is frozen already.
struct SetFreeze {
  static constexpr uint16_t kId = 184;
  static constexpr std::string_view kName = "set_freeze";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  static constexpr std::chrono::seconds kLongest{3600};
  /// On the wire: never renumber.
  enum class Step : uint8_t {
    /// The brick begins no more changes to files, and finishes those that it has begun.
    kHold = 0,
    /// Once every backup has caught up, it syncs its disk. Any change after that is a lapse.
    kSeal = 1,
    kThaw = 2,
    /// Changes nothing. It comes before kThaw, since a primary may thaw ahead of its backups.
    kLook = 3,
  };
  /// Likewise.
  enum class State : uint8_t { kThawed = 0, kHeld = 1, kSealed = 2, kLapsed = 3 };

  struct Request {
    Step step = Step::kHold;
    /// For kHold.
    uint32_t limit_ms = 0;
    static auto fields(auto& m) { return std::tie(m.step, m.limit_ms); }
  };
  struct Reply {
    State before = State::kThawed;
    static auto fields(auto& m) { return std::tie(m.before); }
  };
};

using FreezeRpcs = RpcList<SetFreeze>;

}  // namespace rdmafs::fs
