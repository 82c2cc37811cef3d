#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fs/protocol/types.h"

// How an RPC is declared. Everything that the brick must know about an RPC is a trait of its
// declaration; the dispatcher, the client and replication read the traits, and keep no lists of
// their own. No trait has a default, so an RPC that leaves one out does not compile.
//
//     struct Example {
//       static constexpr uint16_t kId = 71;                  // On the wire: never renumber.
//       static constexpr std::string_view kName = "example"; // In metrics and the log.
//       static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kRead,
//                                          kNoChange};
//       struct Request { ... };                              // Records: see net/rpc/codec.h.
//       struct Reply { ... };
//     };
//
// Add the struct to the RpcList at the end of its file. These fields have a meaning in any Request:
//
// - `in_doubt` is set by the client when an earlier sending may have run on a brick that has since
//   lost its cached replies. The handler must then recognise its own effect, or fail with EIO. An
//   RPC without this field must be harmless to run twice.
// - `drops_set_id` is set for a user without privilege. The brick then clears the file's set-id
//   bits first, since only the brick knows whether another client has just set them.
// - `wants_delegation` asks for a delegation on each file that the reply describes. The reply says
//   with `delegated` which were granted.
//
// Any RPC on a file that no longer exists fails with ESTALE.

namespace rdmafs::fs {

/// Which brick answers the RPC, and so which class has its handler.
enum class To : uint8_t {
  /// The brick that serves a group's files: its primary, or its only member. The handler is in
  /// FileService or, if that has none, in a part of the Store.
  kServingBrick,
  /// Any brick, even a blank one. The handler is in Brick.
  kAnyBrick,
  /// Likewise, and the handler is in AccessControl.
  kAccessControl,
  /// Any member of a group that has mirrors. The handler is in Replica or Backup.
  kMember,
  /// None: the serving brick makes this change itself, and backups receive it inside a Replay. The
  /// handler is in a part of the Store.
  kOwnStore,
};

/// What the brick does when a session sends a request again, after losing a link.
enum class Resent : uint8_t { kRunsAgain, kGetsCachedReply };

/// What the sender must be entitled to. A Request with an `is_read_only()` that returns true needs
/// only kRead in place of kWrite, and kInspect in place of kManage.
enum class Right : uint8_t {
  /// Any key. The Request needs a `NamedFiles named_files()`, or an admit() of its own in
  /// Confinement.
  kRead,
  /// Likewise, if the key is not read-only.
  kWrite,
  /// The volume key.
  kInspect,
  /// The volume key, and software that knows the volume's level. Older software could damage what
  /// it does not understand.
  kManage,
};

/// Every file and object that a request names. A subvolume's key must reach no others.
struct NamedFiles {
  /// The request fails with ESTALE unless each of these exists.
  std::vector<FileId> needed;
  /// These need not exist. One that is out of reach is replaced with an id that no file has.
  std::vector<FileId*> expected;
};

/// What a change alters. Elections compare copies by their last change to kFiles.
enum class Alters : uint8_t { kFiles, kBrickRecords };

/// What a change does while its group has fewer copies in sync than its minimum.
enum class IfDegraded : uint8_t {
  kWaits,
  /// It runs if a mirror cannot be healed for lack of room, since it may free some.
  kRunsToFreeRoom,
  /// Without it, such a group could not be mounted, synced or given a new member.
  kRuns,
};

/// How long the disk may take over a change before it counts as stalled. kSlow is for a change that
/// syncs, or that may move or free much data. A Request with an `is_slow()` decides for itself.
enum class Speed : uint8_t { kQuick, kSlow };

/// What a backup runs to make the same change as its primary.
enum class Backups : uint8_t {
  kRunSameRequest,
  /// The primary's reply settles something that a backup must not decide for itself. The RPC has a
  /// `static Result<X> for_backup(Request, const Reply&)`, where X is any request to the Store.
  kRunDerivedRequest,
};

/// What a change leaves behind when the disk turns out to be full. A backup then runs it once more,
/// free of quotas, which must do no harm.
enum class IfFull : uint8_t {
  kLeavesNothing,
  /// The Request has a `Leftover leftover() const`.
  kMayStopHalfWay,
};

/// What a change that stopped half-way on the primary may have altered. The primary sends the
/// file's attributes and these bytes to its backups, as they now are.
struct Leftover {
  /// When that is not enough, so that the backups must be healed.
  enum class Heal : uint8_t { kNever, kAfterDiskFault, kAfterAnyFailure };

  /// A regular file's owner is not sent, since setting it would clear the file's capabilities.
  static Heal heal_for(const AttributeChanges& changes) {
    return changes.uid || changes.gid ? Heal::kAfterDiskFault : Heal::kNever;
  }

  Heal heal;
  FileId file;
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// The traits of an RPC that changes the Store, and is therefore replicated. Such an RPC also needs
///
/// - `DirtyItems touches() const` in its Request, which names all that it may alter. Those files'
///   delegations are recalled first. The function may take a `const FileLookup&`.
/// - `retimed()` in its Reply, unless that is Empty, which gives the attributes of the files whose
///   times the change has set. Backups copy those times. The RPC can override it with a
///   `static retimed(const Reply&)`.
struct ChangeTraits {
  constexpr ChangeTraits(Alters what, IfDegraded degraded, Speed how_fast, Backups on_backups,
                         IfFull full)
      : alters(what), if_degraded(degraded), speed(how_fast), backups(on_backups), if_full(full) {}

  Alters alters;
  IfDegraded if_degraded;
  Speed speed;
  Backups backups;
  IfFull if_full;
};

/// In place of ChangeTraits, for an RPC that is not itself applied to every copy.
constexpr std::optional<ChangeTraits> kNoChange;

struct RpcTraits {
  constexpr RpcTraits(To receiver, Resent if_resent, Right needed,
                      std::optional<ChangeTraits> as_change)
      : to(receiver), resent(if_resent), right(needed), change(as_change) {}

  To to;
  Resent resent;
  Right right;
  std::optional<ChangeTraits> change;
};

template <class T>
concept DeclaredRpc = requires {
  { T::kId } -> std::convertible_to<uint16_t>;
  { T::kName } -> std::convertible_to<std::string_view>;
  { T::kTraits } -> std::convertible_to<RpcTraits>;
  typename T::Request;
  typename T::Reply;
};

template <DeclaredRpc Rpc>
constexpr bool kIsChange = Rpc::kTraits.change.has_value();

/// A list of RPC types, for finding one by its id at run time.
template <DeclaredRpc... Rpcs>
struct RpcList {
  template <class Rpc>
  static constexpr bool kContains = (std::is_same_v<Rpc, Rpcs> || ...);

  /// Calls `visit(Rpc{})` for the RPC with this id, and returns whether there is one.
  static bool find(uint16_t id, auto visit) {
    return ((Rpcs::kId == id && (visit(Rpcs{}), true)) || ...);
  }

  static constexpr bool has_unique_ids() {
    std::array ids{Rpcs::kId...};
    std::ranges::sort(ids);
    return std::ranges::adjacent_find(ids) == ids.end();
  }

  template <class... More>
  constexpr RpcList<Rpcs..., More...> operator+(RpcList<More...> /*other*/) const {
    return {};
  }
};

}  // namespace rdmafs::fs
