#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <atomic>
#include "fs/store/disk/id_index.h"
#include "net/base/small_file.h"

namespace rdmafs::fs {

/// One entry of a local directory.
struct LocalEntry {
  std::string name;
  uint64_t inode = 0;
  /// The S_IFMT bits of its mode, or 0 if the filesystem does not say.
  mode_t type = 0;
  /// The position after this entry.
  uint64_t next = 0;
};

enum class SyncScope : uint8_t {
  kData,        // fdatasync(2)
  kFile,        // fsync(2)
  kFilesystem,  // syncfs(2)
};

/// The seam over a brick's local filesystem. The store makes no system call but through this and
/// Host, so a simulated disk can take its place. Store code uses it through LocalFile.
///
/// Each function behaves as the Linux call that it is named after, and fails with that call's
/// errno. None follows a symbolic link in the last component of a name, unless `flags` say so. Any
/// thread may call, and any call may block.
class Disk : Immovable {
 public:
  struct Descriptor {
    /// The default is the working directory.
    int number = AT_FDCWD;
    /// It was opened with O_PATH, so it cannot be read, written or synced.
    bool is_path_only = false;
  };
  using Name = const std::string&;
  /// Returns whether to go on.
  using Visit = std::function<bool(const LocalEntry&)>;

  virtual ~Disk() = default;

  // ---- Opening
  virtual Result<Descriptor> open(Descriptor directory, Name name, int flags, mode_t mode) = 0;
  /// Opens the same inode again, even if it has no name left.
  virtual Result<Descriptor> reopen(Descriptor file, int flags) = 0;
  virtual Result<DiskHandle> handle_of(Descriptor file) = 0;
  /// `any` is a descriptor on the same filesystem. Fails with ESTALE if the inode is gone.
  virtual Result<Descriptor> open_by_handle(Descriptor any, const DiskHandle& handle,
                                            int flags) = 0;
  virtual void close(Descriptor file) = 0;

  // ---- Attributes
  /// With an empty name, here and in read_link(), it is about `file` itself.
  virtual Result<struct stat> status(Descriptor file, Name name) = 0;
  /// Zero where the filesystem does not keep it.
  virtual Time birth_time(Descriptor file) = 0;
  /// The file's absolute path at this moment.
  virtual Result<std::string> path_of(Descriptor file) = 0;
  virtual Result<> set_owner(Descriptor file, uid_t uid, gid_t gid) = 0;
  /// The id under which project quotas count the file. It must be open for I/O.
  virtual Result<uint32_t> project_of(Descriptor file) = 0;
  virtual Result<> set_project(Descriptor file, uint32_t project) = 0;
  virtual Result<> set_mode(Descriptor file, mode_t mode) = 0;
  virtual Result<> set_times(Descriptor file, const std::array<timespec, 2>& times) = 0;
  virtual Result<std::string> get_xattr(Descriptor file, Name name) = 0;
  /// Each name ends in a zero byte.
  virtual Result<std::string> list_xattrs(Descriptor file) = 0;
  virtual Result<> set_xattr(Descriptor file, Name name, std::string_view value, int flags) = 0;
  virtual Result<> remove_xattr(Descriptor file, Name name) = 0;

  // ---- Data. A read or a write may be short.
  virtual Result<size_t> read(Descriptor file, uint64_t offset, std::span<char> into) = 0;
  /// Reads only from the page cache, and so never blocks.
  virtual Result<size_t> read_cached(Descriptor file, uint64_t offset, std::span<char> into) = 0;
  virtual Result<size_t> write(Descriptor file, uint64_t offset, std::string_view bytes) = 0;
  virtual Result<size_t> append(Descriptor file, std::string_view bytes) = 0;
  virtual Result<size_t> copy(Descriptor from, uint64_t from_offset, Descriptor to, uint64_t offset,
                              size_t size) = 0;
  virtual Result<> truncate(Descriptor file, uint64_t size) = 0;
  virtual Result<> allocate(Descriptor file, int flags, uint64_t offset, uint64_t size) = 0;
  /// `whence` is SEEK_DATA or SEEK_HOLE.
  virtual Result<uint64_t> seek(Descriptor file, uint64_t offset, int whence) = 0;
  /// A hint that promises nothing.
  virtual void start_writeback(Descriptor file, uint64_t offset, uint64_t size) = 0;
  /// Another, so that the next read comes from the device.
  virtual void drop_cache(Descriptor file, uint64_t offset, uint64_t size) = 0;
  virtual Result<> sync(Descriptor file, SyncScope scope) = 0;

  // ---- Names
  /// Visits the entries from `position` on, except "." and "..".
  virtual Result<> list(Descriptor directory, uint64_t position, const Visit& visit) = 0;
  /// mkdir(2) or mknod(2), by the type in `mode`.
  virtual Result<> make_node(Descriptor directory, Name name, mode_t mode, dev_t device) = 0;
  virtual Result<> make_symlink(Descriptor directory, Name name, const std::string& target) = 0;
  virtual Result<std::string> read_link(Descriptor file, Name name) = 0;
  virtual Result<> link(Descriptor file, Descriptor directory, Name name) = 0;
  virtual Result<> unlink(Descriptor directory, Name name, int flags) = 0;
  virtual Result<> rename(Descriptor from, Name name, Descriptor to, Name new_name,
                          unsigned flags) = 0;

  // ---- Credentials
  /// Runs `work`, so that the files which it makes belong to this user from the start, and it gets
  /// only the space that this user may have. No permission is checked.
  virtual void act_as(uid_t uid, gid_t gid, const std::function<void()>& work) = 0;
  /// Runs `work` free of quotas and of root's reserve, as far as the filesystem allows that.
  virtual void exceed_quotas(const std::function<void()>& work) = 0;

  // ---- Whole files of the brick's own. net/base/small_file.h has the contract of the first two.
  virtual Result<std::string> read_file(Descriptor directory, Name name, size_t limit_bytes) = 0;
  virtual Result<> write_file(Descriptor directory, Name name, std::string_view contents,
                              IfExists if_exists) = 0;
  /// Opens the index, or starts a new one: in memory alone if the disk is full. Fails with EBADMSG
  /// if the file is damaged.
  virtual Result<std::unique_ptr<IdIndex>> open_index(Descriptor directory, Name name) = 0;

  // ---- The filesystem
  virtual Result<struct statvfs> space(Descriptor any) = 0;
  /// Takes an exclusive flock(2). Returns false if another process keeps it for a second.
  virtual bool lock(Descriptor file) = 0;
  /// Text that changes when the filesystem is unmounted and mounted again, which drops what its
  /// page cache held. It means something only within one boot of the host.
  virtual std::string mount_identity(Descriptor any) = 0;

  /// Rises with each call through a LocalFile that has changed a name, an attribute or data. It
  /// tells a failure that had no effect from one that came half-way.
  std::atomic<uint64_t> changes_made = 0;
};

}  // namespace rdmafs::fs
