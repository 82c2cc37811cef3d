#pragma once

#include "fs/protocol/dirty_item.h"
#include "fs/protocol/layout.h"
#include "fs/protocol/outcomes.h"
#include "fs/protocol/replies.h"
#include "fs/protocol/traits.h"

// The RPCs of striped files; layout.h describes such a file. A client writes to the objects itself,
// and then sends a Commit to the home, so a file's size moves only over bytes that are stored.
// The home does everything else that touches several objects.

namespace rdmafs::fs {

// ---- From a client to the home

struct GetLayout {
  static constexpr uint16_t kId = 80;
  static constexpr std::string_view kName = "get_layout";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  struct Request {
    FileId file{};
    /// Returns the layout exactly as it is stored. Otherwise the brick first finishes any
    /// truncation that has not reached the objects, and treats a file that is being deleted as
    /// gone.
    bool as_stored = false;
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.as_stored); }
  };
  struct Reply {
    Attributes attributes;
    /// Empty if the whole file is in the tree.
    std::optional<Layout> layout;
    /// With `as_stored`: the objects in the file's MoveRecord.
    std::vector<ObjectPlace> moving;
    static std::array<Attributes, 0> retimed() { return {}; }
    static auto fields(auto& m) { return std::tie(m.attributes, m.layout, m.moving); }
  };
};

/// Like GetLayout, for a client that is about to write these bytes. The brick creates the layout
/// and the objects that they need.
struct Prepare {
  static constexpr uint16_t kId = 81;
  static constexpr std::string_view kName = "prepare";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kWrite,
                                     kNoChange};
  struct Request {
    FileId file{};
    uint64_t begin = 0;
    uint64_t end = 0;
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.begin, m.end); }
  };
  using Reply = GetLayout::Reply;
};

/// Makes bytes that the objects have taken part of the file.
struct Commit {
  static constexpr uint16_t kId = 82;
  static constexpr std::string_view kName = "commit";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kQuick, Backups::kRunDerivedRequest,
                   IfFull::kMayStopHalfWay}};
  enum class Kind : uint8_t {
    kWrite = 0,
    /// Fails with kStaleLayout unless the file ends at the offset.
    kAppend = 1,
    /// The objects may have shrunk.
    kAllocate = 2,
  };
  /// What one object answered to its part of the write.
  struct Stored {
    GroupVerifier where;
    uint64_t blocks = 0;
    uint64_t version = 0;
    Series series = 0;

    static Stored from(ObjectPlace place, const Changed& reply) {
      return {{place.group, reply.verifier}, reply.attributes.blocks, reply.version, place.series};
    }
    [[nodiscard]] ObjectPlace place() const { return {where.group, series}; }

    static auto fields(auto& m) { return std::tie(m.where, m.blocks, m.version, m.series); }
  };
  struct Request {
    FileId file{};
    Generation generation = 0;
    uint64_t offset = 0;
    uint64_t size_bytes = 0;
    Kind kind = Kind::kWrite;
    std::vector<Stored> stored;
    std::optional<AttributeChanges> then;
    Buffer payload;  // Those of the bytes that belong in the tree.
    bool drops_set_id = false;
    /// The home sets this and the next field. Unless it is 0, a write that would leave a hole at
    /// the end of the file fails with kStaleLayout if the layout has another fence id.
    uint64_t fence_id = 0;
    /// Keeps the objects' histories, from level 2 on.
    bool versioned = false;

    /// The home's own file has only the first unit, and the mark that follows it.
    [[nodiscard]] DirtyItems touches() const {
      const bool writes = versioned || !payload.empty();
      return {writes ? DirtyItem::bytes_of(file, 0, kStripeUnit + 1)
                     : DirtyItem::attributes_of(file)};
    }
    [[nodiscard]] Leftover leftover() const {
      return {Leftover::Heal::kAfterDiskFault, file, offset, payload.size()};
    }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) {
      return std::tie(m.file, m.generation, m.offset, m.size_bytes, m.kind, m.stored, m.then,
                      m.drops_set_id, m.fence_id, m.versioned);
    }
  };
  using Reply = Changed;

  /// On a second attempt, the file may end past the offset.
  static Result<Request> for_backup(Request request, const Reply& /*reply*/) {
    if (request.kind == Kind::kAppend) request.kind = Kind::kWrite;
    return request;
  }
};

/// From `rdmafs fsck`: gives a file's objects its QuotaIds. From level 2 on.
struct ChargeFile {
  static constexpr uint16_t kId = 85;
  static constexpr std::string_view kName = "charge_file";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kManage,
                                     kNoChange};
  struct Request {
    FileId file{};
    static auto fields(auto& m) { return std::tie(m.file); }
  };
  using Reply = Empty;
};

// ---- From the home to any group

/// Whose disk quotas a file counts against. From level 2 on, its objects have the same.
struct QuotaIds {
  uint32_t uid = 0;
  uint32_t gid = 0;
  /// Empty for the project of the brick's top directory, which may differ from brick to brick.
  std::optional<uint32_t> project;

  static auto fields(auto& m) { return std::tie(m.uid, m.gid, m.project); }
};

/// Truncates an object to `most_bytes` and gives it a higher generation, on stable storage. An
/// object that has that generation already keeps its bytes. A missing one is created if
/// `most_bytes` is 0.
struct ShapeObject {
  static constexpr uint16_t kId = 83;
  static constexpr std::string_view kName = "shape_object";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kRunsToFreeRoom, Speed::kSlow,
                   Backups::kRunSameRequest, IfFull::kLeavesNothing}};
  struct Request {
    FileId file{};
    Generation generation = 0;
    uint64_t most_bytes = 0;
    /// Only the history in this is checked, not the generation.
    std::optional<ExpectedObject> expected;
    /// As in ChargeObject, for an object that the file is about to use.
    std::optional<QuotaIds> ids;

    [[nodiscard]] DirtyItems touches() const {
      return {DirtyItem::bytes_of(file, most_bytes, UINT64_MAX)};
    }
    static auto fields(auto& m) {
      return std::tie(m.file, m.generation, m.most_bytes, m.expected, m.ids);
    }
  };
  using Reply = Changed;
};

/// Gives an object its file's QuotaIds, even if that takes one of them past its quota.
struct ChargeObject {
  static constexpr uint16_t kId = 86;
  static constexpr std::string_view kName = "charge_object";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kRunsToFreeRoom, Speed::kQuick,
                   Backups::kRunSameRequest, IfFull::kLeavesNothing}};
  struct Request {
    FileId file{};
    QuotaIds ids;

    [[nodiscard]] DirtyItems touches() const { return {DirtyItem::attributes_of(file)}; }
    static auto fields(auto& m) { return std::tie(m.file, m.ids); }
  };
  using Reply = Changed;
};

/// Deletes objects, on stable storage. An object that is not there counts as removed.
struct RemoveObjects {
  static constexpr uint16_t kId = 84;
  static constexpr std::string_view kName = "remove_objects";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kRunsToFreeRoom, Speed::kSlow,
                   Backups::kRunSameRequest, IfFull::kLeavesNothing}};
  static constexpr size_t kMaxObjects = 64;
  struct Request {
    std::vector<FileId> objects;
    /// Moves them to .rdmafs/quarantine instead.
    bool quarantine = false;
    [[nodiscard]] DirtyItems touches() const { return items_of_files(objects); }
    static auto fields(auto& m) { return std::tie(m.objects, m.quarantine); }
  };
  using Reply = Empty;
};

using StripeRpcs =
    RpcList<GetLayout, Prepare, Commit, ChargeFile, ShapeObject, ChargeObject, RemoveObjects>;

}  // namespace rdmafs::fs
