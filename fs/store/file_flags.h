#pragma once

#include "fs/protocol/rpcs.h"
#include "fs/store/contents.h"

namespace rdmafs::fs {

/// Sets and enforces the FileFlags. Each is an extended attribute of the brick's own, since the
/// disk's flags would stop a heal too. Any thread may call, and calls block.
class FileFlags : Immovable {
 public:
  FileFlags(const BrickDirectory& directory, FileTable& files, Contents& contents);

  Result<SetFlags::Reply> handle(const SetFlags::Request& request);
  /// Call before any file is given a flag. Until then, check() costs nothing.
  Result<> note_in_use();

  /// Fails with EPERM if a flag forbids the change.
  template <class Request>
  Result<> check(const Request& request) {
    return are_in_use_ && is_forbidden(request) ? fail(EPERM) : Result<>();
  }

 private:
  static constexpr uint8_t kEither = kImmutable | kAppendOnly;

  bool has(FileId file, uint8_t flags);

  /// Internal changes only carry out what has been allowed.
  bool is_forbidden(const auto& /*request*/) { return false; }
  // A striped append arrives as a Commit, so it is the clients that refuse other writes to an
  // append-only file, when it is opened. So does Linux.
  bool is_forbidden(const Write::Request& request) { return has(request.file, kImmutable); }
  bool is_forbidden(const Commit::Request& request) { return has(request.file, kImmutable); }
  bool is_forbidden(const Append::Request& request) { return has(request.file, kImmutable); }
  bool is_forbidden(const CopyRange::Request& request) { return has(request.file, kEither); }
  bool is_forbidden(const Allocate::Request& request) {
    return has(request.file,
               (request.flags & ~FALLOC_FL_KEEP_SIZE) != 0 ? kEither : uint8_t{kImmutable});
  }
  bool is_forbidden(const SetAttributes::Request& request);
  bool is_forbidden(const RaiseGeneration::Request& request) {
    return request.changes && has(request.file, kEither);
  }
  bool is_forbidden(const SetXattr::Request& request) { return has(request.file, kEither); }
  bool is_forbidden(const Create::Request& request) { return has(request.name.parent, kImmutable); }
  bool is_forbidden(const HardLink::Request& request) {
    return has(request.file, kEither) || has(request.name.parent, kImmutable);
  }
  bool is_forbidden(const Remove::Request& request) {
    return has(request.expected, kEither) || has(request.name.parent, kEither);
  }
  bool is_forbidden(const Rename::Request& request);

  const BrickDirectory& directory_;
  FileTable& files_;
  Contents& contents_;
  std::atomic<bool> are_in_use_;
};

}  // namespace rdmafs::fs
