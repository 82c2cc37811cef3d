#pragma once

#include "fs/protocol/dirty_item.h"
#include "fs/protocol/outcomes.h"
#include "fs/protocol/replies.h"
#include "fs/protocol/traits.h"

// The RPCs on directories and the names in them.

namespace rdmafs::fs {

/// Whether a file that loses its last name is kept as an *orphan*: a file without a name, which
/// stays until it is closed and its objects are deleted. The serving brick decides with kIfNeeded,
/// and tells its backups what it decided. On the wire: never renumber.
enum class OrphanPolicy : uint8_t { kIfNeeded = 0, kKeep = 1, kFree = 2 };

/// What the primary decided, from the attributes that it replied with.
inline OrphanPolicy orphan_policy_for(const Attributes& left) {
  return left.mode != 0 && left.links == 0 ? OrphanPolicy::kKeep : OrphanPolicy::kFree;
}

/// Likewise.
inline std::optional<Trashing> trashing_for(const std::optional<Trashing>& wanted,
                                            const std::optional<TrashPlace>& done) {
  if (!wanted || !done) return std::nullopt;
  return Trashing{wanted->log, wanted->now, true};
}

inline DirtyItems with_trash_log(DirtyItems items, const std::optional<Trashing>& trashing) {
  if (trashing) items.push_back(DirtyItem::all_of(trashing->log));
  return items;
}

struct Lookup {
  static constexpr uint16_t kId = 32;
  static constexpr std::string_view kName = "lookup";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  struct Request {
    Name name;
    /// Opens what it finds, so that the file cannot be replaced before the client gets to use it.
    Handle handle = 0;
    bool wants_delegation = false;
    [[nodiscard]] NamedFiles named_files() const { return {{name.parent}}; }
    static auto fields(auto& m) { return std::tie(m.name, m.handle, m.wants_delegation); }
  };
  using Reply = Described;
};

struct ListNames {
  static constexpr uint16_t kId = 33;
  static constexpr std::string_view kName = "list";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  static constexpr uint32_t kReplyBytes = 128 << 10;
  struct Request {
    FileId directory{};
    /// 0, or a reply's `next` from the same session.
    uint64_t position = 0;
    bool wants_delegation = false;
    static uint32_t reply_capacity() { return kReplyBytes; }
    [[nodiscard]] NamedFiles named_files() const { return {{directory}}; }
    static auto fields(auto& m) { return std::tie(m.directory, m.position, m.wants_delegation); }
  };
  struct Reply {
    Attributes directory;
    /// Empty at the end.
    std::optional<uint64_t> next;
    Buffer payload;  // DirectoryEntry records, one after another, without "." and "..".
    bool delegated = false;
    static auto fields(auto& m) { return std::tie(m.directory, m.next, m.delegated); }
  };
};

/// Finds the directory that a directory is in, on this brick. Release 1 does not know it.
struct FindParent {
  static constexpr uint16_t kId = 38;
  static constexpr std::string_view kName = "find_parent";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  struct Request {
    FileId directory{};
    [[nodiscard]] NamedFiles named_files() const { return {{directory}}; }
    static auto fields(auto& m) { return std::tie(m.directory); }
  };
  struct Reply {
    FileId parent{};
    static auto fields(auto& m) { return std::tie(m.parent); }
  };
};

/// Makes a file of any type. The name must be free. It may fail with kIdTaken. From level 2 on, an
/// empty name makes a regular file as an orphan, as O_TMPFILE does.
struct Create {
  static constexpr uint16_t kId = 34;
  static constexpr std::string_view kName = "create";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kQuick, Backups::kRunSameRequest,
                   IfFull::kMayStopHalfWay}};

  struct Request {
    Name name;
    FileId file{};
    uint32_t mode = 0;
    /// Applies unless the parent has a default ACL.
    uint32_t umask = 0;
    uint32_t uid = 0;
    uint32_t gid = 0;
    uint64_t device = 0;
    /// Opens the file too.
    Handle handle = 0;
    bool in_doubt = false;
    Buffer payload;  // A symbolic link's target.
    bool wants_delegation = false;

    [[nodiscard]] DirtyItems touches() const { return items_of_link(name, file); }
    /// Removing a half-made file has moved the parent's times.
    [[nodiscard]] Leftover leftover() const {
      return {Leftover::Heal::kAfterDiskFault, name.parent};
    }
    NamedFiles named_files() { return {{name.parent}, {&file}}; }
    static auto fields(auto& m) {
      return std::tie(m.name, m.file, m.mode, m.umask, m.uid, m.gid, m.device, m.handle, m.in_doubt,
                      m.wants_delegation);
    }
  };
  using Reply = Relinked;

  static std::array<Attributes, 2> retimed(const Reply& reply) {
    return {reply.file, reply.parent};
  }
};

struct HardLink {
  static constexpr uint16_t kId = 35;
  static constexpr std::string_view kName = "link";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kQuick, Backups::kRunSameRequest,
                   IfFull::kLeavesNothing}};
  struct Request {
    FileId file{};
    Name name;
    bool in_doubt = false;
    /// The file may be an orphan, if the sender has it open or, with the volume key, if the trash
    /// holds it.
    bool of_orphan = false;
    [[nodiscard]] DirtyItems touches() const { return items_of_link(name, file); }
    [[nodiscard]] NamedFiles named_files() const { return {{file, name.parent}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.name, m.in_doubt, m.of_orphan); }
  };
  using Reply = Relinked;
};

/// unlink(2) or rmdir(2). Fails with ESTALE if the name leads to another file than expected. A
/// client first reclaims what it has opened of that file under a delegation.
struct Remove {
  static constexpr uint16_t kId = 36;
  static constexpr std::string_view kName = "remove";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kRunsToFreeRoom, Speed::kQuick,
                   Backups::kRunDerivedRequest, IfFull::kLeavesNothing}};
  struct Request {
    Name name;
    FileId expected{};
    bool directory = false;
    /// The link count as the client last saw it. For a request in doubt, only a lower count shows
    /// that the name was removed, rather than renamed.
    uint32_t known_links = 0;
    bool in_doubt = false;
    OrphanPolicy orphan_policy = OrphanPolicy::kIfNeeded;
    /// The serving brick sets it.
    std::optional<Trashing> trashing;
    [[nodiscard]] DirtyItems touches() const {
      return with_trash_log(items_of_link(name, expected), trashing);
    }
    NamedFiles named_files() { return {{name.parent}, {&expected}}; }
    static auto fields(auto& m) {
      return std::tie(m.name, m.expected, m.directory, m.known_links, m.in_doubt, m.orphan_policy,
                      m.trashing);
    }
  };
  /// Of a file that is gone, only the id is set.
  using Reply = Relinked;

  static Result<Request> for_backup(Request request, const Reply& reply) {
    request.orphan_policy = orphan_policy_for(reply.file);
    request.trashing = trashing_for(request.trashing, reply.trashed);
    return request;
  }
};

/// Fails with ESTALE if `from` leads to another file than expected.
struct Rename {
  static constexpr uint16_t kId = 37;
  static constexpr std::string_view kName = "rename";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kQuick, Backups::kRunDerivedRequest,
                   IfFull::kLeavesNothing}};
  /// kWhiteout is from level 2 on. It is kReplace, and leaves the device 0:0 under the old name.
  enum class Mode : uint8_t { kReplace = 0, kNoReplace = 1, kExchange = 2, kWhiteout = 3 };
  struct Request {
    Name from;
    Name to;
    FileId expected{};
    Mode mode = Mode::kReplace;
    bool in_doubt = false;
    OrphanPolicy orphan_policy = OrphanPolicy::kIfNeeded;
    /// The file that the client expects under `to`, if any, and has treated as for a Remove. The
    /// serving brick corrects it; see kOtherTarget.
    std::optional<FileId> replaced;
    /// As in Remove, for that file.
    std::optional<Trashing> trashing;
    /// For kWhiteout, its id and its owner. It may fail with kIdTaken.
    FileId whiteout{};
    uint32_t uid = 0;
    uint32_t gid = 0;
    [[nodiscard]] DirtyItems touches(const FileLookup& files) const {
      DirtyItems items = items_of_link(to, files.find(to).value_or(expected));
      std::ranges::move(items_of_link(from, expected), std::back_inserter(items));
      if (mode == Mode::kWhiteout) items.push_back(DirtyItem::attributes_of(whiteout));
      return with_trash_log(std::move(items), trashing);
    }
    NamedFiles named_files() {
      NamedFiles files{{from.parent, to.parent}, {&expected}};
      if (mode == Mode::kWhiteout) files.expected.push_back(&whiteout);
      if (replaced) files.expected.push_back(&*replaced);
      return files;
    }
    static auto fields(auto& m) {
      return std::tie(m.from, m.to, m.expected, m.mode, m.in_doubt, m.orphan_policy, m.replaced,
                      m.trashing, m.whiteout, m.uid, m.gid);
    }
  };
  struct Reply {
    Attributes file;
    Attributes from_parent;
    Attributes to_parent;
    /// The file that had the new name.
    std::optional<Attributes> other;
    std::optional<TrashPlace> trashed;
    std::optional<Attributes> whiteout;
    [[nodiscard]] std::array<Attributes, 3> retimed() const {
      return {from_parent, to_parent, whiteout.value_or(Attributes())};
    }
    static auto fields(auto& m) {
      return std::tie(m.file, m.from_parent, m.to_parent, m.other, m.trashed, m.whiteout);
    }
  };

  static Result<Request> for_backup(Request request, const Reply& reply) {
    request.orphan_policy = orphan_policy_for(reply.other.value_or(Attributes()));
    request.replaced.reset();
    request.trashing = trashing_for(request.trashing, reply.trashed);
    return request;
  }
};

using NameRpcs = RpcList<Lookup, ListNames, FindParent, Create, HardLink, Remove, Rename>;

}  // namespace rdmafs::fs
