#pragma once

#include "fs/protocol/attribute_rpcs.h"
#include "fs/protocol/copy_progress.h"
#include "fs/protocol/greeting.h"
#include "fs/protocol/layout.h"

// The RPCs behind `rdmafs volume` and `rdmafs fsck`.

namespace rdmafs::fs {

// ---- To any brick, whether or not it serves

/// What a brick is doing, as `rdmafs volume status` shows it. On the wire: never renumber.
enum class Role : uint8_t {
  /// It belongs to no volume.
  kBlank = 0,
  /// It serves its group's files. A brick without mirrors always does.
  kPrimary = 1,
  /// It applies the primary's changes.
  kBackup = 2,
  /// The primary is bringing its copy up to date.
  kHealing = 3,
  /// It neither serves nor has heard from a primary lately.
  kWaiting = 4,
  /// It was replaced by another brick, or removed.
  kRetired = 5,
};

/// How far a primary has come with one member that is not in sync.
struct HealProgress {
  Token brick{};
  /// Whether every file is being compared, rather than only those that changed.
  bool everything = false;
  uint64_t items_left = 0;
  uint64_t items_done = 0;
  uint64_t files_sent = 0;
  uint64_t bytes_sent = 0;
  /// Whether it is under way. If not, these are the figures of the last one.
  bool running = false;
  /// How much of the primary's data it has compared, and in how many milliseconds.
  uint64_t bytes_compared = 0;
  uint64_t elapsed_ms = 0;
  /// The file that the primary could not send at its last try, and why.
  std::string trouble;

  static auto fields(auto& m) {
    return std::tie(m.brick, m.everything, m.items_left, m.items_done, m.files_sent, m.bytes_sent,
                    m.running, m.bytes_compared, m.elapsed_ms, m.trouble);
  }
};

/// How far a home has come with a data move, since its primary took over.
struct MoveProgress {
  /// See Definition::move_id.
  uint64_t id = 0;
  /// It is still looking for files, so more may be left.
  bool is_scanning = true;
  uint64_t files_seen = 0;
  uint64_t files_moved = 0;
  uint64_t files_left = 0;
  uint64_t bytes_moved = 0;
  uint64_t bytes_left = 0;
  /// Since it began to copy.
  uint64_t elapsed_ms = 0;
  /// Those of the files left that need an administrator, such as damaged ones.
  uint64_t files_stuck = 0;
  /// What went wrong last, and with which file.
  std::string trouble;

  static auto fields(auto& m) {
    return std::tie(m.id, m.is_scanning, m.files_seen, m.files_moved, m.files_left, m.bytes_moved,
                    m.bytes_left, m.elapsed_ms, m.files_stuck, m.trouble);
  }
};

/// What a brick's scrubs have found.
struct ScrubStatus {
  /// The two lists together take no more.
  static constexpr size_t kMaxPathBytes = 64 << 10;

  bool is_running = false;
  /// Files and objects, in the present pass or else the last.
  uint64_t checked = 0;
  /// When a pass was last completed, in seconds since 1970, or 0.
  int64_t finished = 0;
  uint64_t damaged_count = 0;
  std::vector<std::string> damaged;
  /// Since that pass or this process began.
  uint64_t repaired_count = 0;
  std::vector<std::string> repaired;

  static auto fields(auto& m) {
    return std::tie(m.is_running, m.checked, m.finished, m.damaged_count, m.damaged,
                    m.repaired_count, m.repaired);
  }
};

/// What a home's trash holds.
struct TrashTotals {
  uint64_t names = 0;
  /// A file counts once for each of its names.
  uint64_t bytes = 0;

  static auto fields(auto& m) { return std::tie(m.names, m.bytes); }
};

/// What a brick reports about its part in its group.
struct MemberStatus {
  Role role = Role::kBlank;
  uint64_t epoch = 0;
  /// The in-sync set, as this brick last knew it.
  std::vector<Token> in_sync;
  /// Whether it still has every change that it applied.
  bool intact = true;
  std::vector<HealProgress> healing;
  /// What keeps the brick from working, and the remedy. Empty if all is well.
  std::string trouble;
  /// Empty from a brick without mirrors, and from release 1.
  std::optional<CopyStatus> copy_status;

  static auto fields(auto& m) {
    return std::tie(m.role, m.epoch, m.in_sync, m.intact, m.healing, m.trouble, m.copy_status);
  }
};

/// Asks a brick what it is and how it is doing. Members also ask each other before an election.
struct Describe {
  static constexpr uint16_t kId = 96;
  static constexpr std::string_view kName = "describe";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kRunsAgain, Right::kInspect, kNoChange};
  static constexpr uint32_t kReplyBytes = 256 << 10;
  struct Request {
    /// The disk is left alone unless this is set, so that a stalled brick can still answer.
    bool with_disk = false;
    static uint32_t reply_capacity() { return kReplyBytes; }
    static auto fields(auto& m) { return std::tie(m.with_disk); }
  };
  /// The reply's payload.
  struct Report {
    Greeting greeting;
    MemberStatus member_status;
    std::string directory;
    /// This field and the next are set only for a request `with_disk`.
    std::optional<GetSpace::Reply> space;
    bool holds_files = false;
    /// Tells this process from one that serves a copy of its directory.
    Token run{};
    /// From the serving brick of a home, during a data move.
    std::optional<MoveProgress> move;
    /// For a request `with_disk`, from level 2 on.
    std::optional<ScrubStatus> scrub;
    /// From a serving brick.
    TrashTotals trash;
    /// How many more seconds it is frozen for.
    std::optional<uint32_t> frozen_seconds;
    static auto fields(auto& m) {
      return std::tie(m.greeting, m.member_status, m.directory, m.space, m.holds_files, m.run,
                      m.move, m.scrub, m.trash, m.frozen_seconds);
    }
  };
  using Reply = Bytes;
};

/// Gives a blank brick its place, or a brick of this volume a later definition.
struct Adopt {
  static constexpr uint16_t kId = 97;
  static constexpr std::string_view kName = "adopt";
  static constexpr RpcTraits kTraits{
      To::kAnyBrick, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kBrickRecords, IfDegraded::kRuns, Speed::kSlow, Backups::kRunSameRequest,
                   IfFull::kLeavesNothing}};
  struct Request : Empty {
    Buffer payload;  // A Definition.

    /// Every heal ends by copying the definition.
    static DirtyItems touches() { return {}; }
  };
  using Reply = Empty;
};

/// Makes a member its group's primary and its only copy, whatever it has missed.
struct Promote {
  static constexpr uint16_t kId = 98;
  static constexpr std::string_view kName = "promote";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  struct Request {
    /// The highest epoch that any member has reported.
    uint64_t epoch = 0;
    static auto fields(auto& m) { return std::tie(m.epoch); }
  };
  using Reply = Empty;
};

/// Marks a member's copy as corrupt, so that it is compared in full and healed.
struct Distrust {
  static constexpr uint16_t kId = 103;
  static constexpr std::string_view kName = "distrust";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  struct Request : Empty {};
  using Reply = Empty;
};

/// Returns a digest of part of each file, to compare the copies in a group.
struct Fingerprint {
  static constexpr uint16_t kId = 99;
  static constexpr std::string_view kName = "fingerprint";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kRunsAgain, Right::kInspect, kNoChange};
  static constexpr size_t kMaxParts = 32;
  struct Part {
    FileId file{};
    uint64_t offset = 0;
    static auto fields(auto& m) { return std::tie(m.file, m.offset); }
  };
  struct Print {
    /// A value below 4096 is the errno, if the part cannot be read.
    uint64_t digest = 0;
    /// Where the next part of the file begins, if there is more.
    std::optional<uint64_t> next;
    /// The remaining fields are for a regular file, to tell which copy has lost something. Release
    /// 1 sends none of them.
    uint64_t size = 0;
    /// The blocks in this part that are not all zeros.
    uint32_t blocks = 0;
    Time mtime;
    bool has_layout = false;

    [[nodiscard]] int error() const { return digest < 4096 ? static_cast<int>(digest) : 0; }
    bool operator==(const Print&) const = default;
    static auto fields(auto& m) {
      return std::tie(m.digest, m.next, m.size, m.blocks, m.mtime, m.has_layout);
    }
  };
  struct Request {
    std::vector<Part> parts;
    static auto fields(auto& m) { return std::tie(m.parts); }
  };
  struct Reply {
    std::vector<Print> prints;
    static auto fields(auto& m) { return std::tie(m.prints); }
  };
};

// ---- To the brick that serves a group

/// To group 0: replaces the volume's definition, and returns its new version. It fails with EAGAIN
/// unless the definition in the request has the current version.
struct Redefine {
  static constexpr uint16_t kId = 100;
  static constexpr std::string_view kName = "redefine";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  using Request = Adopt::Request;
  struct Reply {
    uint64_t version = 0;
    static auto fields(auto& m) { return std::tie(m.version); }
  };
};

/// Lists the files that have no name: first the orphans, then the objects, then perhaps the trash
/// logs.
struct ListNameless {
  static constexpr uint16_t kId = 101;
  static constexpr std::string_view kName = "list_nameless";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kInspect,
                                     kNoChange};
  static constexpr size_t kMaxIds = 16384;
  struct Cursor {
    uint32_t directory = 0;
    uint64_t position = 0;
    static auto fields(auto& m) { return std::tie(m.directory, m.position); }
  };
  struct Request {
    Cursor from;
    /// Asks for their sizes.
    bool measures = false;
    bool with_trash_logs = false;
    static uint32_t reply_capacity() { return 11 * kMaxIds; }
    static auto fields(auto& m) { return std::tie(m.from, m.measures, m.with_trash_logs); }
  };
  struct Reply {
    /// Empty at the end.
    std::optional<Cursor> next;
    Buffer payload;  // A vector of FileIds.
    /// The space that they take, and that the largest takes.
    uint64_t bytes = 0;
    uint64_t largest_bytes = 0;
    static auto fields(auto& m) { return std::tie(m.next, m.bytes, m.largest_bytes); }
  };
};

/// Lists a directory as it is on the disk, without putting anything right unless asked to.
struct Audit {
  static constexpr uint16_t kId = 102;
  static constexpr std::string_view kName = "audit";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kManage,
                                     kNoChange};
  static constexpr uint32_t kReplyBytes = 128 << 10;
  struct Entry {
    std::string name;
    /// kNone if no client has seen the file yet.
    FileId id{};
    bool is_directory = false;
    /// The id index did not lead to the file.
    bool unindexed = false;
    std::optional<Layout> layout;
    /// Why it could not be examined.
    std::string trouble;
    static auto fields(auto& m) {
      return std::tie(m.name, m.id, m.is_directory, m.unindexed, m.layout, m.trouble);
    }
  };
  struct Request {
    FileId directory{};
    uint64_t position = 0;
    bool repair = false;
    static uint32_t reply_capacity() { return kReplyBytes; }
    [[nodiscard]] bool is_read_only() const { return !repair; }
    static auto fields(auto& m) { return std::tie(m.directory, m.position, m.repair); }
  };
  struct Reply {
    std::optional<uint64_t> next;
    Buffer payload;  // A vector of Entries.
    static auto fields(auto& m) { return std::tie(m.next); }
  };
};

// ---- To any brick again. Release 1 has none of these.

/// Audit, of this brick's own copy. It repairs nothing.
struct AuditCopy {
  static constexpr uint16_t kId = 104;
  static constexpr std::string_view kName = "audit_copy";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kRunsAgain, Right::kInspect, kNoChange};
  using Request = Audit::Request;
  using Reply = Audit::Reply;
};

/// ListNameless, of this brick's own copy.
struct ListCopy {
  static constexpr uint16_t kId = 105;
  static constexpr std::string_view kName = "list_copy";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kRunsAgain, Right::kInspect, kNoChange};
  using Request = ListNameless::Request;
  using Reply = ListNameless::Reply;
};

/// Fails if the etcd members that this brick can reach at these URLs are not one cluster.
struct CheckEtcd {
  static constexpr uint16_t kId = 106;
  static constexpr std::string_view kName = "check_etcd";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kGetsCachedReply, Right::kInspect,
                                     kNoChange};
  struct Request {
    std::vector<std::string> urls;
    /// It also fails unless the brick can read a key there.
    bool must_answer = false;

    static auto fields(auto& m) { return std::tie(m.urls, m.must_answer); }
  };
  using Reply = Empty;
};

using AdminRpcs = RpcList<Describe, Adopt, Promote, Distrust, Fingerprint, Redefine, ListNameless,
                          Audit, AuditCopy, ListCopy, CheckEtcd>;

}  // namespace rdmafs::fs
