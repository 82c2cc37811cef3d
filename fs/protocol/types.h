#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

namespace rdmafs::fs {

/// Names a file for its whole life, and is never used again. It is the inode number that clients
/// see. For its top 16 bits, see home_of() and object_id().
enum class FileId : uint64_t { kNone = 0, kRoot = 1 };

constexpr uint64_t number(FileId id) { return static_cast<uint64_t>(id); }

/// Names one opening of a file within a session. The client picks it; 0 is none.
using Handle = uint64_t;

/// As in NFS: a number that changes whenever a group may have lost writes that it had acknowledged
/// and not yet synced. A client compares the verifier of each write with that of its fsync. A
/// restart or a failover that loses nothing keeps the verifier. Unlike in NFS, the client keeps no
/// data to send again, so it reports the loss as EIO.
using WriteVerifier = uint64_t;

struct Time {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;

  static Time from(const timespec& time) {
    return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)};
  }
  [[nodiscard]] timespec to_timespec() const { return {seconds, nanoseconds}; }

  auto operator<=>(const Time&) const = default;
  static auto fields(auto& m) { return std::tie(m.seconds, m.nanoseconds); }
};

/// Sorts extended attributes into the few that the kernel asks for all the time, and the rest.
enum XattrKind : uint8_t { kAccessAcl = 1, kDefaultAcl = 2, kCapability = 4, kOtherXattr = 8 };

inline XattrKind xattr_kind(std::string_view name) {
  if (name == "system.posix_acl_access") return kAccessAcl;
  if (name == "system.posix_acl_default") return kDefaultAcl;
  return name == "security.capability" ? kCapability : kOtherXattr;
}

/// What chattr sets, from level 2 on.
enum FileFlag : uint8_t { kImmutable = 1, kAppendOnly = 2 };
constexpr unsigned kFlagsShift = 4;

struct Attributes {
  FileId id = FileId::kNone;
  /// The *change counter*. It rises by one with each change to the file, and by any amount at other
  /// times; it never repeats. These attributes show at least the changes that it counts.
  uint64_t change = 0;
  uint32_t mode = 0;
  uint32_t links = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t device = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;  // Of 512 bytes.
  Time atime;
  Time mtime;
  Time ctime;
  /// The XattrKinds that the file has, so that a client can deny the others without asking.
  uint8_t xattr_kinds = 0;

  /// Its FileFlags. They travel in the kinds, which have all bits set if they are unknown.
  [[nodiscard]] uint8_t flags() const {
    return (xattr_kinds & 0x40) != 0 ? 0 : xattr_kinds >> kFlagsShift & 3;
  }

  bool operator==(const Attributes&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.id, m.change, m.mode, m.links, m.uid, m.gid, m.device, m.size, m.blocks,
                    m.atime, m.mtime, m.ctime, m.xattr_kinds);
  }
};

/// The bits of a mode that any write without privilege clears.
constexpr uint32_t set_id_bits(uint32_t mode) {
  return mode & (S_ISUID | ((mode & S_IXGRP) != 0 ? S_ISGID : 0));
}

/// What to set; the rest stays. A time whose nanoseconds are UTIME_NOW means the brick's clock.
struct AttributeChanges {
  std::optional<uint64_t> size;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::optional<uint32_t> mode;
  std::optional<Time> atime;
  std::optional<Time> mtime;

  bool operator==(const AttributeChanges&) const = default;
  static auto fields(auto& m) { return std::tie(m.size, m.uid, m.gid, m.mode, m.atime, m.mtime); }
};

struct Xattr {
  std::string name;
  std::string value;

  bool operator==(const Xattr&) const = default;
  static auto fields(auto& m) { return std::tie(m.name, m.value); }
};

/// A name in a directory.
struct Name {
  FileId parent = FileId::kNone;
  std::string text;

  static auto fields(auto& m) { return std::tie(m.parent, m.text); }
};

struct DirectoryEntry {
  std::string name;
  /// For a file that cannot be served, the id is kNone and only the type in the mode is set.
  Attributes attributes;
  bool delegated = false;

  static auto fields(auto& m) { return std::tie(m.name, m.attributes, m.delegated); }
};

/// On the wire: never renumber.
enum class LockMode : uint8_t { kUnlocked = 0, kShared = 1, kExclusive = 2 };

/// flock(2) locks and fcntl(2) locks do not see each other. On the wire: never renumber.
enum class LockFamily : uint8_t { kFcntl = 0, kFlock = 1 };

struct FileLock {
  static constexpr uint64_t kToEnd = INT64_MAX;

  LockFamily family = LockFamily::kFcntl;
  /// Unique within one client.
  uint64_t owner = 0;
  LockMode mode = LockMode::kUnlocked;
  uint64_t first = 0;
  uint64_t last = kToEnd;
  /// For F_GETLK to report. It means something only on the holder's host.
  uint32_t pid = 0;

  bool operator==(const FileLock&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.family, m.owner, m.mode, m.first, m.last, m.pid);
  }
};

}  // namespace rdmafs::fs
