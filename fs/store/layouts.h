#pragma once

#include "fs/store/contents.h"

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
        contents_(contents) {}

  /// Returns the layout as it is stored, whatever `as_stored` says.
  Result<GetLayout::Reply> handle(const GetLayout::Request& request);
  Result<SetLayout::Reply> handle(const SetLayout::Request& request);
  Result<RaiseGeneration::Reply> handle(const RaiseGeneration::Request& request);
  Result<Commit::Reply> handle(const Commit::Request& request);

  Result<NoteSynced::Reply> handle(const NoteSynced::Request& request);

  Result<QuotaIds> quota_ids(FileId id);

  // .rdmafs/cuts lists the files that may have a cut pending (see Layout::cut_at), or whose objects
  // may lack their QuotaIds, so that the brick finds them again after a restart.
  Result<std::vector<FileId>> list_cuts() const;
  Result<> note_cut(FileId file) const;
  void forget_cut(FileId file) const;

 private:
  Result<> store(const File& file, const Layout& layout) const;

  const BrickDirectory& directory_;
  FileTable& files_;
  StripeGuard& guard_;
  Subvolumes& subvolumes_;
  Contents& contents_;
};

}  // namespace rdmafs::fs
