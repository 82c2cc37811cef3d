#pragma once

#include "fs/protocol/name_rpcs.h"

// The RPCs behind `rdmafs trash`, from level 2 on. It restores with Create and HardLink.

namespace rdmafs::fs {

/// Lists a home's trash, the oldest first. Of the records that are not kept, it has only those of
/// directories.
struct ListTrash {
  static constexpr uint16_t kId = 176;
  static constexpr std::string_view kName = "list_trash";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kInspect,
                                     kNoChange};
  static constexpr uint32_t kReplyBytes = 3 * TrashRecord::kMaxBytes;
  struct Request {
    TrashPlace from;
    static uint32_t reply_capacity() { return kReplyBytes; }
    static auto fields(auto& m) { return std::tie(m.from); }
  };
  struct Reply {
    /// Empty at the end.
    std::optional<TrashPlace> next;
    Buffer payload;  // A vector of TrashEntries.
    static auto fields(auto& m) { return std::tie(m.next); }
  };
};

/// Marks records of one log as no longer kept. A file that no other record names is then freed.
struct DropTrash {
  static constexpr uint16_t kId = 177;
  static constexpr std::string_view kName = "drop_trash";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kRunsToFreeRoom, Speed::kQuick,
                   Backups::kRunSameRequest, IfFull::kLeavesNothing}};
  static constexpr size_t kMaxRecords = 128;
  struct Record {
    uint64_t offset = 0;
    FileId file{};
    static auto fields(auto& m) { return std::tie(m.offset, m.file); }
  };
  struct Request {
    FileId log{};
    std::vector<Record> records;
    [[nodiscard]] DirtyItems touches() const { return {DirtyItem::all_of(log)}; }
    static auto fields(auto& m) { return std::tie(m.log, m.records); }
  };
  using Reply = Empty;
};

/// From a group that has no room for an object, to the object's home.
struct YieldTrash {
  static constexpr uint16_t kId = 178;
  static constexpr std::string_view kName = "yield_trash";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  struct Request : Empty {};
  struct Reply {
    /// Whether it has dropped something, so that another try is worthwhile.
    bool has_yielded = false;
    static auto fields(auto& m) { return std::tie(m.has_yielded); }
  };
};

/// To a home: finds a path in the volume for each file. That is quick for a directory, and may take
/// a walk of the whole tree for any other.
struct FindPaths {
  static constexpr uint16_t kId = 179;
  static constexpr std::string_view kName = "find_paths";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kInspect,
                                     kNoChange};
  static constexpr size_t kMaxFiles = 64;
  /// Of a longer path, the beginning is left out.
  static constexpr size_t kMaxPathBytes = 8 << 10;
  struct Request {
    std::vector<FileId> files;
    static uint32_t reply_capacity() { return kMaxFiles * (kMaxPathBytes + 16); }
    static auto fields(auto& m) { return std::tie(m.files); }
  };
  /// The payload is a vector of strings. That of a file without a name is empty.
  using Reply = Bytes;
};

using TrashRpcs = RpcList<ListTrash, DropTrash, YieldTrash, FindPaths>;

}  // namespace rdmafs::fs
