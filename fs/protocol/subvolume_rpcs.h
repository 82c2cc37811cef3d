#pragma once

#include "fs/protocol/dirty_item.h"
#include "fs/protocol/replies.h"
#include "fs/protocol/traits.h"

// The RPCs behind `rdmafs subvolume`, from level 2 on. A *subvolume* is a directory, its *root*,
// below which files are counted and limited. No rename or link crosses its border.

namespace rdmafs::fs {

constexpr size_t kMaxSubvolumes = 65536;
constexpr uint64_t kNoLimit = UINT64_MAX;

/// What some files count for.
struct Usage {
  /// The sizes of the regular files. Unlike blocks, they are the same on every copy.
  uint64_t bytes = 0;
  /// Of any type. One that has several names counts once.
  uint64_t files = 0;

  // Both stop at the ends of the range.
  Usage operator+(const Usage& more) const {
    return {bytes + std::min(more.bytes, UINT64_MAX - bytes),
            files + std::min(more.files, UINT64_MAX - files)};
  }
  Usage operator-(const Usage& less) const {
    return {bytes - std::min(less.bytes, bytes), files - std::min(less.files, files)};
  }

  bool operator==(const Usage&) const = default;
  static auto fields(auto& m) { return std::tie(m.bytes, m.files); }
};

struct Subvolume {
  FileId root{};
  /// From the volume's top, with a leading slash. Empty if it is too long.
  std::string path;
  /// Without the root itself.
  Usage used;
  Usage limit;
  /// Set while a walk counts the files, to how many it has found. `used` is then an estimate.
  std::optional<uint64_t> counted_files;

  static auto fields(auto& m) { return std::tie(m.root, m.path, m.used, m.limit, m.counted_files); }
};

/// Sets a subvolume's limits. Those that are empty stay as they are.
struct SetSubvolume {
  static constexpr uint16_t kId = 107;
  static constexpr std::string_view kName = "set_subvolume";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kSlow, Backups::kRunSameRequest,
                   IfFull::kLeavesNothing}};
  struct Request {
    FileId file{};
    std::optional<uint64_t> most_bytes;
    std::optional<uint64_t> most_files;
    /// If set, a directory that is not yet a subvolume becomes one. The number is random.
    std::optional<uint32_t> nonce;

    [[nodiscard]] DirtyItems touches() const { return {DirtyItem::attributes_of(file)}; }
    static auto fields(auto& m) { return std::tie(m.file, m.most_bytes, m.most_files, m.nonce); }
  };
  using Reply = Changed;
};

/// Lists subvolumes in the order of their roots' ids.
struct ListSubvolumes {
  static constexpr uint16_t kId = 108;
  static constexpr std::string_view kName = "list_subvolumes";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  /// With the longest paths, they fit one reply.
  static constexpr uint32_t kMaxAtOnce = 200;
  struct Request {
    FileId first{};
    uint32_t count = kMaxAtOnce;

    static uint32_t reply_capacity() { return kMaxPayloadBytes; }
    static auto fields(auto& m) { return std::tie(m.first, m.count); }
  };
  /// A vector of Subvolumes, empty at the end.
  using Reply = Bytes;
};

/// To a file's home, from a brick that has one of its objects and must know who may use it.
/// It fails with kGroupAway while a walk of the likely subvolume may have yet to label the file.
struct FindSubvolume {
  static constexpr uint16_t kId = 111;
  static constexpr std::string_view kName = "find_subvolume";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kInspect,
                                     kNoChange};
  struct Request {
    FileId file{};
    /// The root of the subvolume that it is thought to be in.
    FileId likely{};
    static auto fields(auto& m) { return std::tie(m.file, m.likely); }
  };
  struct Reply {
    /// None if the file is in no subvolume, or does not exist.
    FileId root{};
    static auto fields(auto& m) { return std::tie(m.root); }
  };
};

using SubvolumeRpcs = RpcList<SetSubvolume, ListSubvolumes, FindSubvolume>;

}  // namespace rdmafs::fs
