#pragma once

#include "fs/layout.h"
#include "fs/store/local_file.h"

// The extended attributes of striped files and of their objects. Calls block.

namespace rdmafs::fs {

constexpr const char* kGenerationXattr = "trusted.rdmafs.generation";

/// Empty for a file that is all in the tree. Fails with EIO if the layout cannot be used for the
/// file with this id.
Result<std::optional<Layout>> read_layout(const LocalFile& file, FileId id);
Result<> write_layout(const LocalFile& file, const Layout& layout);

/// 0 for an object that a crash has left without one.
Result<Generation> read_generation(const LocalFile& object);
Result<> write_generation(const LocalFile& object, Generation generation);

}  // namespace rdmafs::fs
