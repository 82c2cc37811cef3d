#pragma once

#include "fs/protocol/definition.h"
#include "fs/protocol/types.h"

// A file's *home* is the group that has its name, its attributes and its first unit, and that keeps
// its locks and delegations. That is group 0, unless the file is in a subvolume that was made in
// another group. A home issues the ids of its files, so an id says where to send a request.
//
// In group 0's tree, such a subvolume is a *junction*: an empty directory that has the id of the
// subvolume's root. A client that finds one asks the home about that id. The junction is made
// before the root and removed after it, so no crash leaves a subvolume without a name.

namespace rdmafs::fs {

/// An id's low 48 bits count the files of its home, and the next 15 name that home.
constexpr unsigned kSerialBits = 48;
constexpr uint64_t kSerialLimit = uint64_t{1} << kSerialBits;

constexpr FileId id_from(GroupIndex home, uint64_t serial) {
  return FileId{(uint64_t{home} << kSerialBits) + serial};
}
/// No file ever has this one.
constexpr FileId unused_id(GroupIndex home) { return id_from(home, kSerialLimit - 1); }
constexpr uint64_t serial_of(FileId id) { return number(id) % kSerialLimit; }
constexpr GroupIndex home_of(FileId id) { return (number(id) >> kSerialBits) & 0x7fff; }

/// For a name in `directory` that leads to `file`.
constexpr bool crosses_homes(FileId directory, FileId file) {
  return file != FileId::kNone && home_of(file) != home_of(directory);
}

/// Where a junction's home has the root: in its brick's top directory, under its inode number.
inline Name name_at_home(FileId root) { return {FileId::kRoot, std::to_string(number(root))}; }

/// Where `fsck` and `rescue` put a subvolume that has lost its junction: a private directory in the
/// top, since its old parents may have been what kept others out.
inline std::string shelter_name(FileId root) { return "subvolume-" + name_at_home(root).text; }
constexpr const char* kNameInShelter = "files";

}  // namespace rdmafs::fs
