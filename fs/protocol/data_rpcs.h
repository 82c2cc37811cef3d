#pragma once

#include <linux/falloc.h>
#include "fs/protocol/dirty_item.h"
#include "fs/protocol/layout.h"
#include "fs/protocol/outcomes.h"
#include "fs/protocol/replies.h"
#include "fs/protocol/traits.h"

// The RPCs on the bytes of a file, or of one of a striped file's objects.

namespace rdmafs::fs {

/// As a request's `generation`, this skips the checks of an object's generation and of a file's
/// layout. The serving brick uses it once it has made those checks, and so do its backups.
constexpr Generation kAnyGeneration = UINT64_MAX;

struct Read {
  static constexpr uint16_t kId = 64;
  static constexpr std::string_view kName = "read";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  struct Request {
    FileId file{};
    uint64_t offset = 0;
    uint32_t size_bytes = 0;
    std::optional<ExpectedObject> expected;

    [[nodiscard]] uint32_t reply_capacity() const { return size_bytes; }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.offset, m.size_bytes, m.expected); }
  };
  /// Short only at the end of the file.
  using Reply = Bytes;
};

/// Writes everything or fails.
struct Write {
  static constexpr uint16_t kId = 65;
  static constexpr std::string_view kName = "write";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kQuick, Backups::kRunDerivedRequest,
                   IfFull::kMayStopHalfWay}};
  struct Request {
    FileId file{};
    uint64_t offset = 0;
    /// Applied after the data, so that one request finishes a small file.
    std::optional<AttributeChanges> then;
    /// For an object: the generation of the layout that the client goes by.
    Generation generation = 0;
    Buffer payload;
    bool drops_set_id = false;
    std::optional<ExpectedObject> expected;
    /// Raises an object's version. The serving brick sets it, from level 2 on.
    bool versioned = false;

    [[nodiscard]] DirtyItems touches() const {
      return {DirtyItem::bytes_of(file, offset, payload.size()), DirtyItem::changed_by(file, then)};
    }
    [[nodiscard]] Leftover leftover() const {
      // The copy of the bytes would not raise the backups' versions.
      const auto heal = versioned ? Leftover::Heal::kAfterDiskFault
                                  : Leftover::heal_for(then.value_or(AttributeChanges()));
      return {heal, file, offset, payload.size()};
    }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) {
      return std::tie(m.file, m.offset, m.then, m.generation, m.drops_set_id, m.expected,
                      m.versioned);
    }
  };
  using Reply = Changed;

  static Result<Request> for_backup(Request request, const Reply& /*reply*/) {
    request.generation = kAnyGeneration;
    return request;
  }
};

struct Append {
  static constexpr uint16_t kId = 66;
  static constexpr std::string_view kName = "append";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kQuick, Backups::kRunDerivedRequest,
                   IfFull::kMayStopHalfWay}};
  struct Request {
    FileId file{};
    /// The size and ctime as the client last saw them. If the file still has both, an append that
    /// is in doubt has not run.
    uint64_t known_size = 0;
    Time known_ctime;
    bool in_doubt = false;
    Buffer payload;
    bool drops_set_id = false;

    [[nodiscard]] bool has_not_run(const Attributes& now) const {
      return now.size == known_size && now.ctime == known_ctime;
    }
    [[nodiscard]] DirtyItems touches(const FileLookup& files) const {
      return {DirtyItem::bytes_of(file, files.size_of(file), payload.size())};
    }
    [[nodiscard]] Leftover leftover() const { return {Leftover::Heal::kAfterDiskFault, file}; }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) {
      return std::tie(m.file, m.known_size, m.known_ctime, m.in_doubt, m.drops_set_id);
    }
  };
  using Reply = Changed;

  /// A backup writes as many bytes as the primary did, at the same offset.
  static Result<Write::Request> for_backup(const Request& request, const Reply& reply) {
    if (reply.bytes > request.payload.size()) return malformed();
    return Write::Request{request.file, reply.attributes.size - reply.bytes, std::nullopt,
                          kAnyGeneration, request.payload.slice(0, reply.bytes)};
  }
};

/// fsync(2), on every copy that is in sync.
struct Sync {
  static constexpr uint16_t kId = 67;
  static constexpr std::string_view kName = "sync";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kGetsCachedReply, Right::kRead,
                                     kNoChange};
  /// The most that one session has open. Syncs can be slow, and other requests need slots too.
  static constexpr size_t kMaxAtOnce = 48;
  struct Request {
    FileId file{};
    bool data_only = false;
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.data_only); }
  };
  struct Reply {
    /// Writes that were acknowledged under another verifier are not covered.
    WriteVerifier verifier = 0;
    /// Likewise for each of the file's objects.
    std::vector<GroupVerifier> objects;
    static auto fields(auto& m) { return std::tie(m.verifier, m.objects); }
  };
};

struct Allocate {
  static constexpr uint16_t kId = 68;
  static constexpr std::string_view kName = "allocate";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kSlow, Backups::kRunDerivedRequest,
                   IfFull::kMayStopHalfWay}};
  struct Request {
    FileId file{};
    /// FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE and FALLOC_FL_ZERO_RANGE.
    uint32_t flags = 0;
    uint64_t offset = 0;
    uint64_t size_bytes = 0;
    /// For an object.
    Generation generation = 0;
    /// These are as in Write.
    bool drops_set_id = false;
    std::optional<ExpectedObject> expected;
    bool versioned = false;

    [[nodiscard]] DirtyItems touches() const {
      return {DirtyItem::bytes_of(file, offset, size_bytes)};
    }
    [[nodiscard]] Leftover leftover() const {
      const bool zeroes = (flags & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) != 0;
      return {zeroes ? Leftover::Heal::kAfterAnyFailure : Leftover::Heal::kAfterDiskFault, file};
    }
    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) {
      return std::tie(m.file, m.flags, m.offset, m.size_bytes, m.generation, m.drops_set_id,
                      m.expected, m.versioned);
    }
  };
  using Reply = Changed;

  static Result<Request> for_backup(Request request, const Reply& /*reply*/) {
    request.generation = kAnyGeneration;
    return request;
  }
};

/// SEEK_HOLE or SEEK_DATA.
struct Seek {
  static constexpr uint16_t kId = 69;
  static constexpr std::string_view kName = "seek";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  struct Request {
    FileId file{};
    uint64_t offset = 0;
    bool hole = false;
    std::optional<ExpectedObject> expected;

    [[nodiscard]] NamedFiles named_files() const { return {{file}}; }
    static auto fields(auto& m) { return std::tie(m.file, m.offset, m.hole, m.expected); }
  };
  struct Reply {
    uint64_t offset = 0;
    static auto fields(auto& m) { return std::tie(m.offset); }
  };
};

/// May copy less than asked, as copy_file_range(2) may. Fails with EOPNOTSUPP where a file is
/// striped, and the kernel then copies by reading and writing.
struct CopyRange {
  static constexpr uint16_t kId = 70;
  static constexpr std::string_view kName = "copy_range";
  static constexpr RpcTraits kTraits{
      To::kServingBrick, Resent::kGetsCachedReply, Right::kWrite,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kSlow, Backups::kRunDerivedRequest,
                   IfFull::kMayStopHalfWay}};
  struct Request {
    FileId from{};
    uint64_t from_offset = 0;
    FileId file{};
    uint64_t offset = 0;
    uint64_t size_bytes = 0;
    Generation generation = 0;
    bool drops_set_id = false;

    [[nodiscard]] DirtyItems touches() const {
      return {DirtyItem::bytes_of(file, offset, size_bytes)};
    }
    [[nodiscard]] Leftover leftover() const { return {Leftover::Heal::kAfterDiskFault, file}; }
    [[nodiscard]] NamedFiles named_files() const { return {{from, file}}; }
    static auto fields(auto& m) {
      return std::tie(m.from, m.from_offset, m.file, m.offset, m.size_bytes, m.generation,
                      m.drops_set_id);
    }
  };
  using Reply = Changed;

  static Result<Request> for_backup(Request request, const Reply& reply) {
    request.generation = kAnyGeneration;
    request.size_bytes = reply.bytes;
    return request;
  }
};

using DataRpcs = RpcList<Read, Write, Append, Sync, Allocate, Seek, CopyRange>;

}  // namespace rdmafs::fs
