#pragma once

#include "fs/protocol/dirty_item.h"
#include "fs/protocol/outcomes.h"
#include "fs/protocol/replies.h"
#include "fs/protocol/traits.h"

// The RPCs on a file's attributes and extended attributes, and on free space.

namespace rdmafs::fs {

struct GetAttributes {
  static constexpr uint16_t kId = 48;
  static constexpr std::string_view kName = "get_attributes";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  struct Request {
    FileId file{};
    bool wants_delegation = false;
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.wants_delegation); }
  };
  using Reply = Described;
};

struct SetAttributes {
  static constexpr uint16_t kId = 49;
  static constexpr std::string_view kName = "set_attributes";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kRunsToFreeRoom, Speed::kQuick,
                   Backups::kRunSameRequest, IfFull::kMayStopHalfWay}};
  struct Request {
    FileId file{};
    AttributeChanges changes;
    bool drops_set_id = false;

    [[nodiscard]] bool is_slow() const { return changes.size.has_value(); }
    [[nodiscard]] DirtyItems touches() const { return {DirtyItem::changed_by(file, changes)}; }
    [[nodiscard]] Leftover leftover() const { return {Leftover::heal_for(changes), file}; }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.changes, m.drops_set_id); }
  };
  using Reply = Changed;
};

struct ReadLink {
  static constexpr uint16_t kId = 50;
  static constexpr std::string_view kName = "read_link";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  static constexpr uint32_t kMaxTargetBytes = 4095;
  struct Request {
    FileId file{};
    static uint32_t reply_capacity() { return kMaxTargetBytes; }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file); }
  };
  using Reply = Bytes;
};

/// Returns one value or, with no name, the list of names as listxattr(2) gives them.
struct GetXattr {
  static constexpr uint16_t kId = 51;
  static constexpr std::string_view kName = "get_xattr";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  static constexpr uint32_t kMaxBytes = 64 << 10;
  struct Request {
    FileId file{};
    std::optional<std::string> name;
    static uint32_t reply_capacity() { return kMaxBytes; }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.name); }
  };
  using Reply = Bytes;
};

struct SetXattr {
  static constexpr uint16_t kId = 52;
  static constexpr std::string_view kName = "set_xattr";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kQuick, Backups::kRunSameRequest,
                   IfFull::kLeavesNothing}};
  enum class Mode : uint8_t { kSet = 0, kCreate = 1, kReplace = 2, kRemove = 3 };
  struct Request {
    FileId file{};
    std::string name;
    Mode mode = Mode::kSet;
    bool in_doubt = false;
    Buffer payload;
    [[nodiscard]] DirtyItems touches() const { return {DirtyItem::attributes_of(file)}; }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.name, m.mode, m.in_doubt); }
  };
  using Reply = Changed;
};

struct GetSpace {
  static constexpr uint16_t kId = 53;
  static constexpr std::string_view kName = "get_space";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  struct Request {
    /// Asks about this group alone. Otherwise the home adds up all groups.
    bool this_group = false;
    /// If this file is in a subvolume, the reply shows that one's limits.
    FileId file{};
    static auto fields(auto& m) { return std::tie(m.this_group, m.file); }
  };
  struct Reply {
    uint64_t total_bytes = 0;
    uint64_t free_bytes = 0;
    uint64_t available_bytes = 0;
    uint64_t total_files = 0;
    uint64_t free_files = 0;
    /// The same for bricks that share a filesystem.
    uint64_t filesystem = 0;
    /// For `this_group`: whether clients are keeping it busy, so that a move should give way.
    bool is_busy = false;

    /// A move leaves 2% of a disk to clients.
    [[nodiscard]] uint64_t room_for_moves() const {
      return available_bytes - std::min(available_bytes, total_bytes / 50);
    }
    static auto fields(auto& m) {
      return std::tie(m.total_bytes, m.free_bytes, m.available_bytes, m.total_files, m.free_files,
                      m.filesystem, m.is_busy);
    }
  };
};

/// Replaces the FileFlags of a regular file or a directory. From level 2 on.
struct SetFlags {
  static constexpr uint16_t kId = 54;
  static constexpr std::string_view kName = "set_flags";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kSlow, Backups::kRunSameRequest,
                   IfFull::kMayStopHalfWay}};
  struct Request {
    FileId file{};
    uint8_t flags = 0;
    [[nodiscard]] DirtyItems touches() const { return {DirtyItem::attributes_of(file)}; }
    [[nodiscard]] Leftover leftover() const { return {Leftover::Heal::kAfterAnyFailure, file}; }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.flags); }
  };
  using Reply = Changed;
};

using AttributeRpcs =
    RpcList<GetAttributes, SetAttributes, ReadLink, GetXattr, SetXattr, GetSpace, SetFlags>;

}  // namespace rdmafs::fs
