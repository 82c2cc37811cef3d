#pragma once

#include "fs/store/contents.h"
#include "fs/store/deferred_closes.h"

namespace rdmafs::fs {

/// Creates, truncates, lists and removes this brick's objects, which are its parts of striped
/// files. Their bytes go through Contents. Any thread may call, and every call blocks.
class Objects : Immovable {
 public:
  Objects(const BrickDirectory& directory, FileTable& files, StripeGuard& guard, Contents& contents,
          const Superblock& superblock, DeferredCloses& deferred_closes)
      : directory_(directory),
        files_(files),
        guard_(guard),
        contents_(contents),
        superblock_(superblock),
        deferred_closes_(deferred_closes) {}

  /// The caller must sync the object afterwards.
  Result<ShapeObject::Reply> handle(const ShapeObject::Request& request);
  Result<ChargeObject::Reply> handle(const ChargeObject::Request& request);
  Result<RemoveObjects::Reply> handle(const RemoveObjects::Request& request);
  Result<ListNameless::Reply> handle(const ListNameless::Request& request);

  /// Makes an empty one, unless it exists.
  Result<> create(FileId object);

 private:
  [[nodiscard]] Result<> shape(const File& object, const ShapeObject::Request& request) const;
  [[nodiscard]] Result<> charge(const File& object, const QuotaIds& ids) const;
  Result<> remove(FileId object, bool quarantine);

  const BrickDirectory& directory_;
  FileTable& files_;
  StripeGuard& guard_;
  Contents& contents_;
  const Superblock& superblock_;
  DeferredCloses& deferred_closes_;
};

}  // namespace rdmafs::fs
