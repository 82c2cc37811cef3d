#pragma once

#include "fs/protocol/stripe_rpcs.h"

// The RPCs that change a volume's shape while it is in use, from level 2 on. A command only writes
// its wish into the definition. Each group then does its part, and once all have, group 0 stores
// Definition::completed(). docs/reshaping.md has the steps.

namespace rdmafs::fs {

/// From group 0: asks whether a group has done its part.
struct CheckReshaped {
  static constexpr uint16_t kId = 160;
  static constexpr std::string_view kName = "check_reshaped";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kManage,
                                     kNoChange};
  struct Request {
    /// Of the definition.
    uint64_t version = 0;
    static auto fields(auto& m) { return std::tie(m.version); }
  };
  struct Reply {
    /// If so, every copy in sync has that definition, and no later primary will undo the work.
    bool is_done = false;
    Term term = 0;
    static auto fields(auto& m) { return std::tie(m.is_done, m.term); }
  };
};

/// To the founder of a group that has Group::keeps_own_view. It does what etcd would.
struct SwapView {
  static constexpr uint16_t kId = 161;
  static constexpr std::string_view kName = "swap_view";
  static constexpr RpcTraits kTraits{To::kAnyBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  struct Request {
    std::string key;
    std::optional<std::string> expected;
    /// Empty to read only.
    std::optional<std::string> wanted;
    static auto fields(auto& m) { return std::tie(m.key, m.expected, m.wanted); }
  };
  struct Reply {
    std::optional<std::string> value;
    static auto fields(auto& m) { return std::tie(m.value); }
  };
};

// ---- The changes that a home makes to a file whose objects it moves

/// Stores the file's MoveRecord. One without objects says that nothing is left over.
struct RecordMove {
  static constexpr uint16_t kId = 162;
  static constexpr std::string_view kName = "record_move";
  static constexpr RpcTraits kTraits{
      To::kOwnStore, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kRunsToFreeRoom, Speed::kQuick,
                   Backups::kRunSameRequest, IfFull::kLeavesNothing}};
  struct Request {
    FileId file{};
    MoveRecord record;
    [[nodiscard]] DirtyItems touches() const { return {DirtyItem::attributes_of(file)}; }
    static auto fields(auto& m) { return std::tie(m.file, m.record); }
  };
  using Reply = Empty;
};

/// Gives the file a layout with the new objects. This is the one step at which a move takes effect.
/// Objects that the present layout has too keep their records.
struct SwitchLayout {
  static constexpr uint16_t kId = 163;
  static constexpr std::string_view kName = "switch_layout";
  static constexpr RpcTraits kTraits{
      To::kOwnStore, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kWaits, Speed::kQuick, Backups::kRunSameRequest,
                   IfFull::kLeavesNothing}};
  struct Request {
    FileId file{};
    Layout layout;
    [[nodiscard]] DirtyItems touches() const { return {DirtyItem::attributes_of(file)}; }
    static auto fields(auto& m) { return std::tie(m.file, m.layout); }
  };
  using Reply = Empty;
};

/// Frees part of what a file that was whole, and now has a layout, still has in the tree past its
/// first unit. The file keeps its times and capabilities.
struct FreeTail {
  static constexpr uint16_t kId = 164;
  static constexpr std::string_view kName = "free_tail";
  static constexpr RpcTraits kTraits{
      To::kOwnStore, Resent::kGetsCachedReply, Right::kManage,
      ChangeTraits{Alters::kFiles, IfDegraded::kRunsToFreeRoom, Speed::kSlow,
                   Backups::kRunSameRequest, IfFull::kMayStopHalfWay}};
  /// Other changes wait meanwhile.
  static constexpr uint64_t kMaxBytes = uint64_t{1} << 30;
  struct Request {
    FileId file{};
    uint64_t offset = 0;
    [[nodiscard]] DirtyItems touches() const {
      return {DirtyItem::bytes_of(file, offset, kMaxBytes),
              DirtyItem::bytes_of(file, kStripeUnit, 1)};
    }
    [[nodiscard]] Leftover leftover() const { return {Leftover::Heal::kAfterAnyFailure, file}; }
    static auto fields(auto& m) { return std::tie(m.file, m.offset); }
  };
  struct Reply {
    Attributes attributes;
    /// Where the next data is, if there is any.
    std::optional<uint64_t> next;
    [[nodiscard]] std::array<Attributes, 1> retimed() const { return {attributes}; }
    static auto fields(auto& m) { return std::tie(m.attributes, m.next); }
  };
};

using MoveRpcs = RpcList<CheckReshaped, SwapView, RecordMove, SwitchLayout, FreeTail>;

}  // namespace rdmafs::fs
