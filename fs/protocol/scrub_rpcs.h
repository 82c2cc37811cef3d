#pragma once

#include "fs/protocol/name_rpcs.h"

// The RPCs of scrubbing, from level 2 on. Every brick checks its own copy, and one that finds
// damage has its primary mend it. docs/scrubbing.md has the steps.

namespace rdmafs::fs {

/// Begins a pass that takes in recent files too, unless such a pass is under way.
struct StartScrub {
  static constexpr uint16_t kId = 180;
  static constexpr std::string_view kName = "start_scrub";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  struct Request : Empty {};
  using Reply = Empty;
};

/// Checks this brick's copy of a file or an object now. From then on it serves no rot in it that
/// its digest could show.
struct CheckFile {
  static constexpr uint16_t kId = 181;
  static constexpr std::string_view kName = "check_file";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  struct Request {
    FileId file{};
    static auto fields(auto& m) { return std::tie(m.file); }
  };
  using Reply = Empty;
};

/// Has the primary read part of a file from a sound copy, and Rewrite it. Fails with EIO if there
/// is none, and with EAGAIN if the file has changed meanwhile.
struct MendPart {
  static constexpr uint16_t kId = 182;
  static constexpr std::string_view kName = "mend_part";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  static constexpr uint32_t kPartBytes = kStripeUnit / 2;
  struct Request {
    FileId file{};
    /// 0, or a reply's `next`.
    uint64_t offset = 0;
    static auto fields(auto& m) { return std::tie(m.file, m.offset); }
  };
  struct Reply {
    /// Empty at the end.
    std::optional<uint64_t> next;
    static auto fields(auto& m) { return std::tie(m.next); }
  };
};

/// Gives the right bytes to each copy that knows its own to be damaged. The others do nothing. It
/// is a change, so that it has its place among clients' writes.
struct Rewrite {
  static constexpr uint16_t kId = 183;
  static constexpr std::string_view kName = "rewrite";
  static constexpr RpcTraits kTraits{
      To::kOwnStore, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kSlow, Backups::kRunDerivedRequest,
                   IfFull::kLeavesNothing}};
  struct Request {
    FileId file{};
    uint64_t offset = 0;
    /// From the end of the payload up to here, there is a hole.
    uint64_t end = 0;
    bool is_last = false;
    /// The file's change counter from before the bytes were read. Only the primary checks it.
    std::optional<uint64_t> change;
    Buffer payload;

    [[nodiscard]] DirtyItems touches() const {
      return {DirtyItem::bytes_of(file, offset, end - offset)};
    }
    static auto fields(auto& m) { return std::tie(m.file, m.offset, m.end, m.is_last, m.change); }
  };
  using Reply = Empty;

  static Result<Request> for_backup(Request request, const Reply& /*reply*/) {
    request.change.reset();
    return request;
  }
};

using ScrubRpcs = RpcList<StartScrub, CheckFile, MendPart, Rewrite>;

}  // namespace rdmafs::fs
