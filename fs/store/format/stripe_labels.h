#pragma once

#include "fs/protocol/layout.h"
#include "fs/store/disk/local_file.h"

// The extended attributes of striped files and of their objects. Calls block.

namespace rdmafs::fs {

constexpr const char* kGenerationXattr = "trusted.rdmafs.generation";
constexpr const char* kMoveXattr = "trusted.rdmafs.move";

/// Empty for a file that is all in the tree. Fails with EIO if the layout cannot be used for the
/// file with this id.
Result<std::optional<Layout>> read_layout(const LocalFile& file, FileId id);
Result<> write_layout(const LocalFile& file, const Layout& layout);

/// A file that has no record gets one without objects.
Result<MoveRecord> read_move_record(const LocalFile& file, const std::optional<Layout>& layout);
Result<> write_move_record(const LocalFile& file, const std::optional<Layout>& layout,
                           const MoveRecord& record);

/// A striped file has a mark in its own bytes, just past its first unit, which survives a copy that
/// drops its layout. `size` is what the file's is about to be.
Result<> mark_as_striped(const LocalFile& file, uint64_t size);
/// For a file without a layout. Fails with EIO if it has the mark.
Result<> check_never_striped(const LocalFile& file);

/// An object's extended attribute. It reads as all zeros if a crash has left the object without
/// one.
struct ObjectLabel {
  Generation generation = 0;
  /// See ObjectMark.
  uint64_t version = 0;
};

Result<ObjectLabel> read_object_label(const LocalFile& object);
Result<> write_object_label(const LocalFile& object, const ObjectLabel& label);

/// Fails with ESTALE if the object is behind this mark.
Result<> check_reaches(const LocalFile& object, const ObjectLabel& label, const ObjectMark& owed);
/// Likewise if the object is not as expected, on a brick whose write verifier is `verifier`.
Result<> check_expected(const LocalFile& object, const ExpectedObject& expected,
                        WriteVerifier verifier);

}  // namespace rdmafs::fs
