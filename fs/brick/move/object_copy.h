#pragma once

#include "fs/brick/move/moving_files.h"
#include "fs/brick/stripe/stripes.h"
#include "net/loop/semaphore.h"

namespace rdmafs::fs {

/// What the files of one data move share.
struct MoveContext : Immovable {
  /// Enough to fill a link in both directions.
  static constexpr size_t kUnitsAtOnce = 8;

  MoveContext(ReplicatedStore& own, DataGroups& all, Stripes& handlers)
      : store(own),
        groups(all),
        stripes(handlers),
        in_flight(own.loop(), kUnitsAtOnce),
        giving_way(own.loop()) {}

  ReplicatedStore& store;
  DataGroups& groups;
  Stripes& stripes;
  Semaphore in_flight;
  /// While clients are busy, one unit is copied at a time, and half of the time none.
  RangeLock giving_way;
};

/// Copies a file's bytes into the new objects of a *target* layout, through its home, while clients
/// go on changing the file. It works in rounds, each of which first takes in what they have done.
class ObjectCopy : Immovable {
 public:
  struct Round {
    /// Asked between units. What is left waits for the next round.
    std::function<bool()> is_over;
    /// Clients are being held back, so it does not give way.
    bool is_urgent = false;
  };

  /// `target` has the objects of the `source` that stay, and new ones that do not exist yet.
  ObjectCopy(MoveContext& context, GetLayout::Reply source, Layout target);

  /// After kGroupAway, a later round can go on.
  Task<Result<>> run_round(FileChanges changes, Round round);
  /// Puts the new objects on stable storage. Fails if any may have lost a write.
  Task<Result<>> sync();

  [[nodiscard]] bool is_new(size_t object) const {
    return !source_.layout || !source_.layout->find(target_.place(object));
  }
  /// The file, as of the last round.
  [[nodiscard]] const GetLayout::Reply& source() const { return source_; }
  [[nodiscard]] const Layout& target() const { return target_; }
  /// Holes and the objects that stay count too.
  [[nodiscard]] uint64_t bytes_left() const { return unexplored_.bytes() + to_copy_.bytes(); }
  [[nodiscard]] uint64_t bytes_copied() const { return bytes_copied_; }

 private:
  void take_in(const FileChanges& changes);
  Task<Result<>> reload();
  Task<Result<>> shape();
  Task<Result<>> punch(Range range);
  Task<Result<>> explore();
  Task<Result<>> copy_units(const Round& round);
  Task<Result<>> copy_in_turn(Layout::Piece piece);
  Task<Result<>> copy(Layout::Piece piece);
  Task<Result<Bytes>> read(uint64_t offset, uint32_t size);
  /// Records a new object's answer to a change that has left it at least `length` long.
  Result<> note(size_t object, const Result<Commit::Stored>& stored, uint64_t length = 0);

  MoveContext& context_;
  LayoutManager& layouts_;
  GetLayout::Reply source_;
  /// Its `cut_at` is set while the new objects must be cut there, and fenced.
  Layout target_;
  /// The file's bytes before this offset have been copied, or are in one of the sets below.
  uint64_t covered_ = kStripeUnit;
  RangeSet to_punch_;
  /// The target has no data there, and the source may have.
  RangeSet unexplored_;
  RangeSet to_copy_;
  uint64_t bytes_copied_ = 0;
  bool has_failed_ = false;
};

}  // namespace rdmafs::fs
