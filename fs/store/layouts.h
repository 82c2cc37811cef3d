#pragma once

#include "fs/store/contents.h"
#include "fs/store/file_notes.h"

namespace rdmafs::fs {

/// Handles the RPCs on the home's record of a striped file: its layout, size and times. Any thread
/// may call, and every call blocks.
class Layouts : Immovable {
 public:
  Layouts(const BrickDirectory& directory, FileTable& files, StripeGuard& guard,
          Subvolumes& subvolumes, Contents& contents)
      : directory_(directory),
        files_(files),
        guard_(guard),
        subvolumes_(subvolumes),
        contents_(contents),
        cuts_(directory, "cuts") {}

  /// Returns the layout as it is stored, whatever `as_stored` says.
  Result<GetLayout::Reply> handle(const GetLayout::Request& request);
  Result<SetLayout::Reply> handle(const SetLayout::Request& request);
  Result<RaiseGeneration::Reply> handle(const RaiseGeneration::Request& request);
  Result<Commit::Reply> handle(const Commit::Request& request);

  Result<NoteSynced::Reply> handle(const NoteSynced::Request& request);

  Result<QuotaIds> quota_ids(FileId id);

  /// The files that may have a cut pending (see Layout::cut_at), or whose objects may lack their
  /// QuotaIds.
  [[nodiscard]] const FileNotes& cuts() const { return cuts_; }

 private:
  Result<> store(const File& file, const Layout& layout) const;

  const BrickDirectory& directory_;
  FileTable& files_;
  StripeGuard& guard_;
  Subvolumes& subvolumes_;
  Contents& contents_;
  const FileNotes cuts_;
};

}  // namespace rdmafs::fs
