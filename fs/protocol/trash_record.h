#pragma once

#include "fs/protocol/layout.h"

// A home's *trash* is a list of the names that were removed, in *trash logs*. A regular file stays
// as an orphan for as long as a record names it. Any other file is gone, and its record has all
// that it takes to make it again. The logs are stored like objects, so they are healed like them.

namespace rdmafs::fs {

/// No file's serial number comes near these. The rest of a log's id orders it among the others.
constexpr uint64_t kFirstTrashLog = ~uint64_t{0} << (kSerialBits - 1);
constexpr bool is_trash_log(FileId id) { return number(id) >= kFirstTrashLog; }

/// Where a record is.
struct TrashPlace {
  FileId log{};
  uint64_t offset = 0;

  auto operator<=>(const TrashPlace&) const = default;
  static auto fields(auto& m) { return std::tie(m.log, m.offset); }
};

/// What the serving brick adds to a removal whose name is to be kept.
struct Trashing {
  FileId log{};
  Time now;
  /// A primary goes on without a record if its disk is full. A backup must do as its primary did.
  bool is_required = false;

  static auto fields(auto& m) { return std::tie(m.log, m.now, m.is_required); }
};

/// One removed name. Every copy writes its own, so it has nothing in which copies may differ.
struct TrashRecord {
  /// One that would be larger has no extended attributes.
  static constexpr size_t kMaxBytes = 256 << 10;

  Time removed;
  Name name;
  Time parent_mtime;
  FileId file{};
  uint32_t mode = 0;
  /// Of a regular file. The remaining fields are for any other.
  uint64_t size = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t device = 0;
  Time mtime;
  std::string link_target;
  std::vector<Xattr> xattrs;

  static auto fields(auto& m) {
    return std::tie(m.removed, m.name, m.parent_mtime, m.file, m.mode, m.size, m.uid, m.gid,
                    m.device, m.mtime, m.link_target, m.xattrs);
  }
};

struct TrashEntry {
  TrashPlace place;
  /// False once it has been restored or dropped. A directory's record still gives others a path.
  bool is_kept = false;
  TrashRecord record;

  static auto fields(auto& m) { return std::tie(m.place, m.is_kept, m.record); }
};

}  // namespace rdmafs::fs
