#pragma once

#include "fs/protocol/replica_rpcs.h"

// The RPCs of a heal, in which the primary (the *source*) makes a member that is out of sync (the
// *target*) equal to itself. They use the data session. A heal is one ReadDirtyLog or more, then
// rounds of Reconcile and WriteExtents, then Rejoin.

namespace rdmafs::fs {

/// What the source has for one DirtyItem. It has digests in place of the data.
struct ItemState {
  static constexpr uint64_t kBlockBytes = 256 << 10;

  struct Block {
    uint64_t offset = 0;
    uint64_t digest = 0;
    bool operator==(const Block&) const = default;
    static auto fields(auto& m) { return std::tie(m.offset, m.digest); }
  };

  DirtyItem item;
  /// Of the item's file or, for a name, of the file that has it. Empty if there is no such file.
  std::optional<Attributes> attributes;
  bool is_orphan = false;
  std::string link_target;
  std::vector<Xattr> xattrs;
  /// The blocks in the item's range that are not all zeros.
  std::vector<Block> blocks;
  /// The source knows that some of the file's bytes are wrong.
  bool is_rotten = false;
  /// An orphan's subvolume label. The target labels all other files by walking its tree.
  std::string orphan_label;

  static auto fields(auto& m) {
    return std::tie(m.item, m.attributes, m.is_orphan, m.link_target, m.xattrs, m.blocks,
                    m.is_rotten, m.orphan_label);
  }
};

/// Begins a heal, and reads the target's dirty log. The target forgets its position, so it takes no
/// Replay until the heal has ended.
struct ReadDirtyLog {
  static constexpr uint16_t kId = 134;
  static constexpr std::string_view kName = "read_dirty_log";
  static constexpr RpcTraits kTraits{To::kMember, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  static constexpr size_t kMaxItems = 2048;
  struct Request {
    StreamId stream;
    /// The heal is going to compare everything in any case.
    bool everything = false;
    /// How many items the source has read so far.
    uint64_t skip = 0;
    /// How far the source has trimmed its own dirty log; see CopyProgress. A target that is further
    /// behind than this is compared in full.
    Position trimmed;
    uint64_t trimmed_epoch = 0;
    static uint32_t reply_capacity() { return kMaxPayloadBytes; }
    static auto fields(auto& m) {
      return std::tie(m.stream, m.everything, m.skip, m.trimmed, m.trimmed_epoch);
    }
  };
  struct Reply {
    /// The dirty logs do not cover the difference, so every file must be compared.
    bool everything = false;
    Buffer payload;  // A vector of DirtyItems, empty at the end.
    static auto fields(auto& m) { return std::tie(m.everything); }
  };
};

/// Makes the target agree with some ItemStates, as far as it can without data: names, attributes,
/// sizes and holes. The target replies with what it still needs.
struct Reconcile {
  static constexpr uint16_t kId = 135;
  static constexpr std::string_view kName = "reconcile";
  static constexpr RpcTraits kTraits{To::kMember, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  static constexpr uint32_t kMaxBytes = kMaxPayloadBytes / 2;
  static constexpr size_t kMaxStates = 256;
  struct Extent {
    FileId file{};
    uint64_t offset = 0;
    uint32_t size = 0;
    static auto fields(auto& m) { return std::tie(m.file, m.offset, m.size); }
  };
  /// The reply's payload.
  struct Needs {
    /// More items for the source to describe.
    std::vector<DirtyItem> items;
    /// Items that cannot be put right until others have been.
    std::vector<DirtyItem> blocked;
    /// The data that differs, for WriteExtents.
    std::vector<Extent> extents;
    static auto fields(auto& m) { return std::tie(m.items, m.blocked, m.extents); }
  };
  struct Request {
    StreamId stream;
    /// Afterwards, deletes the files that have lost their names and got no others.
    bool ends_round = false;
    /// The round is only to free space on the target, which skips whatever does not fit.
    bool makes_room = false;
    Buffer payload;  // A vector of ItemStates.
    static uint32_t reply_capacity() { return kMaxBytes; }
    static auto fields(auto& m) { return std::tie(m.stream, m.ends_round, m.makes_room); }
  };
  using Reply = Bytes;
};

/// Carries the data that a Reconcile has asked for.
struct WriteExtents {
  static constexpr uint16_t kId = 136;
  static constexpr std::string_view kName = "write_extents";
  static constexpr RpcTraits kTraits{To::kMember, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  static constexpr size_t kMaxExtents = 64;
  struct Request {
    StreamId stream;
    std::vector<Reconcile::Extent> extents;
    Buffer payload;  // Their bytes, end to end.
    static auto fields(auto& m) { return std::tie(m.stream, m.extents); }
  };
  using Reply = Empty;
};

/// Ends a heal. It gives the target the source's position, write verifier, next file id, clients
/// and cached replies, in one or more parts. After the last part, the target takes Replays.
struct Rejoin {
  static constexpr uint16_t kId = 137;
  static constexpr std::string_view kName = "rejoin";
  static constexpr RpcTraits kTraits{To::kMember, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  /// With all of their replies, they fit one request.
  static constexpr size_t kMaxClients = 16;
  struct Kept {
    uint64_t sequence = 0;
    std::string reply;
    static auto fields(auto& m) { return std::tie(m.sequence, m.reply); }
  };
  /// A client that may hold locks or open files, and its cached replies.
  struct Client {
    Token id{};
    /// See Reclaim::Reply.
    uint64_t reply_cache_id = 0;
    /// By slot.
    std::vector<Kept> replies;
    static auto fields(auto& m) { return std::tie(m.id, m.reply_cache_id, m.replies); }
  };
  struct Request {
    StreamId stream;
    bool last = false;
    Position position;
    WriteVerifier verifier = 0;
    uint64_t next_id = 0;
    Buffer payload;  // A vector of Clients.
    /// The primary's. Release 1 sends none.
    std::optional<CopyProgress> progress;
    static auto fields(auto& m) {
      return std::tie(m.stream, m.last, m.position, m.verifier, m.next_id, m.progress);
    }
  };
  using Reply = Empty;
};

// ---- From `rdmafs fsck` to a primary. Release 1 has neither.

/// Has the primary step down, and hand over to this member.
struct TransferPrimary {
  static constexpr uint16_t kId = 139;
  static constexpr std::string_view kName = "transfer_primary";
  static constexpr RpcTraits kTraits{To::kMember, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  struct Request {
    Token member{};

    static auto fields(auto& m) { return std::tie(m.member); }
  };
  using Reply = Empty;
};

/// Has the primary heal a member, and compare these items whatever the dirty logs say. The reply
/// comes once the member has left the in-sync set.
struct Repair {
  static constexpr uint16_t kId = 140;
  static constexpr std::string_view kName = "repair";
  static constexpr RpcTraits kTraits{To::kMember, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  static constexpr size_t kMaxItems = 2048;
  struct Request {
    Token member{};
    Buffer payload;  // A vector of DirtyItems.

    static auto fields(auto& m) { return std::tie(m.member); }
  };
  using Reply = Empty;
};

using HealRpcs = RpcList<ReadDirtyLog, Reconcile, WriteExtents, Rejoin, TransferPrimary, Repair>;

}  // namespace rdmafs::fs
