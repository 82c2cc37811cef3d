#pragma once

#include "fs/store/layouts.h"

namespace rdmafs::fs {

/// Handles the changes to a file whose objects are being moved; see fs/protocol/move_rpcs.h. Any
/// thread may call, and every call blocks.
class Moves : Immovable {
 public:
  Moves(const BrickDirectory& directory, FileTable& files, StripeGuard& guard,
        const Layouts& layouts)
      : files_(files), guard_(guard), layouts_(layouts), notes_(directory, "moves") {}

  /// A file's layout, and the record of its last move.
  struct State {
    std::optional<Layout> layout;
    MoveRecord record;
  };
  Result<State> read(FileId id);

  Result<RecordMove::Reply> handle(const RecordMove::Request& request);
  Result<SwitchLayout::Reply> handle(const SwitchLayout::Request& request);
  Result<FreeTail::Reply> handle(const FreeTail::Request& request);

  /// The files whose moves may have leftovers.
  [[nodiscard]] const FileNotes& notes() const { return notes_; }

 private:
  FileTable& files_;
  StripeGuard& guard_;
  const Layouts& layouts_;
  const FileNotes notes_;
};

}  // namespace rdmafs::fs
