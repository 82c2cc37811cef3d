#pragma once

#include "client/volume/kept_listing.h"
#include "fs/cluster/saved_connection.h"

// What a Volume hands to the process that takes over its mount. That may be of a later release, so
// these records follow the rules of messages; see net/rpc/codec.h. Caches are left behind.

namespace rdmafs::client {

struct SavedInode {
  fs::Attributes attributes;
  /// See Inode::expected_change().
  uint64_t expected_change = 0;
  fs::FileId parent{};
  std::string name;
  bool is_gone = false;
  std::vector<fs::GroupVerifier> unsynced;
  bool is_linkable = false;

  static auto fields(auto& m) {
    return std::tie(m.attributes, m.expected_change, m.parent, m.name, m.is_gone, m.unsynced,
                    m.is_linkable);
  }
};

/// An opening, and its file's Writer.
struct SavedFile {
  SavedInode inode;
  fs::Handle handle = 0;
  bool writable = false;
  bool uncached = false;
  bool syncs_writes = false;
  /// How far its cursor is behind the Writer's.
  bool has_missed_failure = false;
  bool is_fenced = false;
  /// The errno of the Writer's last failure.
  int32_t failure = 0;

  static auto fields(auto& m) {
    return std::tie(m.inode, m.handle, m.writable, m.uncached, m.syncs_writes, m.has_missed_failure,
                    m.is_fenced, m.failure);
  }
};

struct SavedLocks {
  struct Owner {
    fs::LockFamily family{};
    uint64_t owner = 0;
    fs::Handle handle = 0;
    static auto fields(auto& m) { return std::tie(m.family, m.owner, m.handle); }
  };

  fs::FileId file{};
  std::vector<fs::FileLock> held;
  std::vector<Owner> owners;

  static auto fields(auto& m) { return std::tie(m.file, m.held, m.owners); }
};

struct SavedListing {
  SavedInode directory;
  std::vector<ListedName> entries;
  bool is_complete = false;

  static auto fields(auto& m) { return std::tie(m.directory, m.entries, m.is_complete); }
};

/// A failure that no fsync has reported.
struct SavedFailure {
  fs::FileId file{};
  int32_t code = 0;

  static auto fields(auto& m) { return std::tie(m.file, m.code); }
};

struct SavedVolume {
  fs::SavedConnection connection;
  SavedInode top;
  fs::Handle last_handle = 0;
  std::vector<SavedFile> files;
  std::vector<SavedLocks> locks;
  std::vector<SavedFailure> unreported;
  /// See Names::lookup_and_hold().
  std::vector<fs::Reclaim::Item> brief_holds;

  static auto fields(auto& m) {
    return std::tie(m.connection, m.top, m.last_handle, m.files, m.locks, m.unreported,
                    m.brief_holds);
  }
};

}  // namespace rdmafs::client
