#pragma once

#include "fs/protocol/dirty_item.h"
#include "fs/protocol/outcomes.h"
#include "fs/protocol/replies.h"
#include "fs/protocol/traits.h"

// The RPCs on what a client holds on a brick: file ids, open files and locks.

namespace rdmafs::fs {

/// Tells the home which files and locks the client holds, in batches. A client sends it first
/// whenever it has a new session or a new primary, even if it holds nothing. It fails with ENOLCK
/// if another client may have held the locks in the meantime; the client then starts again without
/// any. A client also sends it, without `last`, for the files that it has opened under a delegation
/// that has ended.
struct Reclaim {
  static constexpr uint16_t kId = 16;
  static constexpr std::string_view kName = "reclaim";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kGetsCachedReply, Right::kRead,
                                     kNoChange};
  /// At under 100 bytes each, they fit one request.
  static constexpr size_t kMaxItems = 8192;
  struct Item {
    FileId file{};
    /// Either a handle or a lock.
    Handle handle = 0;
    std::optional<FileLock> lock;
    static auto fields(auto& m) { return std::tie(m.file, m.handle, m.lock); }
  };
  struct Request {
    bool last = false;
    Buffer payload;  // A vector of Items.
    static auto fields(auto& m) { return std::tie(m.last); }
  };
  struct Reply {
    /// Names the group's cache of this client's replies, or is 0 if there is none. While it stays
    /// the same, the group knows which of the client's changes have run, and none is in doubt.
    uint64_t reply_cache_id = 0;
    static auto fields(auto& m) { return std::tie(m.reply_cache_id); }
  };
};

/// Gives a range of ids for the files that the client will create, which nobody else is ever given.
struct GrantIds {
  static constexpr uint16_t kId = 17;
  static constexpr std::string_view kName = "grant_ids";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kBrickRecords, IfDegraded::kWaits, Speed::kSlow,
                   Backups::kRunDerivedRequest, IfFull::kLeavesNothing}};
  struct Request : Empty {
    static DirtyItems touches() { return {}; }
  };
  struct Reply {
    uint64_t first = 0;
    uint64_t count = 0;
    static std::array<Attributes, 0> retimed() { return {}; }
    static auto fields(auto& m) { return std::tie(m.first, m.count); }
  };

  /// Keeps a backup from ever giving out the ids up to this one.
  struct Retire {
    FileId last;
  };
  static Result<Retire> for_backup(Request /*request*/, const Reply& reply) {
    return Retire{FileId{reply.first + reply.count - 1}};
  }
};

/// Keeps the file usable until the handle is released, even if it loses its last name.
struct Open {
  static constexpr uint16_t kId = 18;
  static constexpr std::string_view kName = "open";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  static constexpr size_t kMaxHandlesPerClient = 1 << 18;
  struct Request {
    FileId file{};
    Handle handle = 0;
    /// Asks for the contents too, if they are at most this long and the file's change counter is
    /// not still `cached`.
    uint32_t contents_bytes = 0;
    uint64_t cached = 0;
    bool wants_delegation = false;
    [[nodiscard]] uint32_t reply_capacity() const { return contents_bytes; }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) {
      return std::tie(m.file, m.handle, m.contents_bytes, m.cached, m.wants_delegation);
    }
  };
  struct Reply {
    Attributes attributes;
    Buffer payload;  // The whole file, or nothing.
    bool delegated = false;
    static auto fields(auto& m) { return std::tie(m.attributes, m.delegated); }
  };
};

struct Release {
  static constexpr uint16_t kId = 19;
  static constexpr std::string_view kName = "release";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kGetsCachedReply, Right::kRead,
                                     kNoChange};
  static constexpr size_t kMaxHandles = 128;
  struct Request {
    std::vector<Handle> handles;
    static NamedFiles named_files() { return {}; }
    static auto fields(auto& m) { return std::tie(m.handles); }
  };
  using Reply = Empty;
};

/// Takes, changes or releases a lock. It never waits, so that waiters cannot use up the slots that
/// the holder needs to unlock.
struct Lock {
  static constexpr uint16_t kId = 20;
  static constexpr std::string_view kName = "lock";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
                                     kNoChange};
  enum class Intent : uint8_t { kTry = 0, kQueue = 1, kTest = 2 };
  struct Request {
    FileId file{};
    FileLock lock;
    /// With kQueue, a refusal is followed by a LockFreed notice.
    Intent intent = Intent::kTry;
    [[nodiscard]] bool is_read_only() const {
      return lock.mode <= LockMode::kShared || intent == Intent::kTest;
    }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.lock, m.intent); }
  };
  struct Reply {
    /// The brick is in its grace period and did nothing: ask again.
    bool too_early = false;
    /// The lock in the way. Its pid is 0 if another client holds it.
    std::optional<FileLock> conflict;
    static auto fields(auto& m) { return std::tie(m.too_early, m.conflict); }
  };
};

/// A notice: a queued Lock is worth asking for again.
struct LockFreed {
  static constexpr uint16_t kId = 16;
  FileId file{};
  static auto fields(auto& m) { return std::tie(m.file); }
};

using StateRpcs = RpcList<Reclaim, GrantIds, Open, Release, Lock>;

}  // namespace rdmafs::fs
