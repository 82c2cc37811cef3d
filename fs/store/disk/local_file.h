#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fs/protocol/types.h"
#include "fs/store/disk/disk.h"
#include "net/base/result.h"

namespace rdmafs::fs {

/// Extended attributes with this prefix are the brick's own. Clients can neither see nor set them.
constexpr std::string_view kPrivateXattrPrefix = "trusted.rdmafs.";
/// Eight bytes, little-endian.
constexpr const char* kIdXattr = "trusted.rdmafs.id";
constexpr const char* kLayoutXattr = "trusted.rdmafs.layout";
/// Each is empty, and there while its file has the flag.
inline constexpr std::array kFlagXattrs{std::pair(kImmutable, "trusted.rdmafs.immutable"),
                                        std::pair(kAppendOnly, "trusted.rdmafs.append-only")};
/// Linux removes it whenever the file is written.
constexpr const char* kCapabilityXattr = "security.capability";
/// An XattrKind for a file that has a layout. It is never sent to clients.
constexpr uint8_t kHasLayout = 0x80;

/// Whether this errno says that the disk, or a quota, has no room left.
constexpr bool is_out_of_room(int code) { return code == ENOSPC || code == EDQUOT; }

/// Whether it says that the disk or its filesystem is damaged.
constexpr bool is_disk_fault(int code) {
  return code == EIO || code == EUCLEAN || code == EBADMSG || code == EROFS;
}
/// Whether the host lacks memory or descriptors.
constexpr bool is_shortage(int code) { return code == ENOMEM || code == EMFILE || code == ENFILE; }
/// Whether a call failed for a reason that says nothing about the file, so that a repeat may work.
constexpr bool is_inconclusive(int code) { return is_disk_fault(code) || is_shortage(code); }
/// Whether it may say that a file has no room for another extended attribute. ext4 has the same
/// errno for that as for a full disk.
constexpr bool lacks_xattr_room(int code) { return code == ENOSPC || code == E2BIG; }

/// For a change that writes no data, where a count of bytes is expected.
inline Result<uint64_t> no_bytes(const Result<>& done) {
  if (!done) return propagate(done);
  return 0;
}

/// An open descriptor for one file or directory on the brick's Disk. Any thread may call, and any
/// call may block. The functions without a comment are the Disk's, for this descriptor.
///
/// Only regular files and directories are ever opened for I/O. The rest are held by O_PATH, so a
/// symbolic link is never followed and a device or a FIFO is never touched.
class LocalFile {
 public:
  using Name = Disk::Name;

  /// Holds no descriptor.
  LocalFile() = default;
  LocalFile(LocalFile&& other) noexcept { swap(other); }
  LocalFile& operator=(LocalFile other) noexcept {
    swap(other);
    return *this;
  }
  ~LocalFile();

  // ---- Opening
  static Result<LocalFile> open_directory(Disk& disk, const std::string& path);
  /// Opens an entry of this directory with O_PATH. Only the last component of `name` is kept from
  /// following a link, so a name from a client must have just one.
  [[nodiscard]] Result<LocalFile> find(Name name) const { return open(name, O_PATH | O_NOFOLLOW); }
  /// In these three, `flags` must have O_PATH or O_DIRECTORY unless the file is a regular one.
  [[nodiscard]] Result<LocalFile> open(Name name, int flags, mode_t mode = 0600) const;
  [[nodiscard]] Result<LocalFile> reopen(int flags) const;
  [[nodiscard]] Result<LocalFile> open_by_handle(const DiskHandle& handle,
                                                 int flags = O_PATH) const;
  /// Upgrades an O_PATH descriptor of a regular file or a directory, and leaves any other as it is.
  /// `mode` is the file's, and `open_again` opens this very file with the flags given.
  Result<> open_for_io(mode_t mode, const std::function<Result<LocalFile>(int)>& open_again);

  explicit operator bool() const { return disk_ != nullptr; }
  [[nodiscard]] Disk& disk() const { return *disk_; }
  /// These two are false unless the file is open for I/O.
  [[nodiscard]] bool is_regular() const { return opened_as_ == S_IFREG; }
  [[nodiscard]] bool is_directory() const { return opened_as_ == S_IFDIR; }
  /// Fails unless this is an open regular file that can be read, or written.
  [[nodiscard]] Result<> check_readable() const;
  [[nodiscard]] Result<> check_writable() const;

  // ---- Attributes
  Result<DiskHandle> handle() const { return disk_->handle_of(fd_); }
  Result<struct stat> status(Name name = {}) const { return disk_->status(fd_, name); }
  [[nodiscard]] Time birth_time() const { return disk_->birth_time(fd_); }
  Result<std::string> path() const { return disk_->path_of(fd_); }
  Result<uint64_t> size() const;
  /// All but the change counter, with the local inode number in place of the id.
  Result<Attributes> attributes() const;
  Result<> apply(const AttributeChanges& changes) const;
  /// Runs `edit`, which writes to the file, and puts back the time and the capabilities.
  Result<> keeping_attributes(const std::function<Result<>()>& edit) const;
  /// 0 on a filesystem that has no projects.
  Result<uint32_t> project() const;
  /// Does nothing on such a filesystem.
  Result<> set_project(uint32_t project) const;

  /// Returns kNone if the file has no id attribute. IdLabels looks further.
  Result<FileId> read_id() const;
  Result<> write_id(FileId id) const;

  Result<std::string> get_xattr(Name name) const { return disk_->get_xattr(fd_, name); }
  Result<> set_xattr(Name name, std::string_view value, int flags) const {
    return counted(disk_->set_xattr(fd_, name, value, flags));
  }
  Result<> remove_xattr(Name name) const { return counted(disk_->remove_xattr(fd_, name)); }
  /// Leaves out the brick's own attributes.
  Result<std::vector<std::string>> xattr_names() const;
  /// Those that every copy of the file is to have, and then those of `own` that it has.
  Result<std::vector<Xattr>> portable_xattrs(const std::vector<std::string>& own = {}) const;
  /// The XattrKinds that the file has, its flags, and kHasLayout.
  Result<uint8_t> xattr_kinds() const;

  // ---- Data
  /// Returns fewer bytes than asked for only at the end of the file.
  Result<size_t> read(uint64_t offset, std::span<char> into) const;
  Result<size_t> read_cached(uint64_t offset, std::span<char> into) const {
    return disk_->read_cached(fd_, offset, into);
  }
  /// Writes everything or fails.
  Result<> write(uint64_t offset, std::string_view bytes) const;
  Result<size_t> append(std::string_view bytes) const { return counted(disk_->append(fd_, bytes)); }
  Result<size_t> copy_from(const LocalFile& from, uint64_t from_offset, uint64_t offset,
                           size_t size) const {
    return counted(disk_->copy(from.fd_, from_offset, fd_, offset, size));
  }
  Result<> allocate(int flags, uint64_t offset, uint64_t size) const {
    return counted(disk_->allocate(fd_, flags, offset, size));
  }
  Result<uint64_t> seek(uint64_t offset, int whence) const {
    return disk_->seek(fd_, offset, whence);
  }
  void start_writeback(uint64_t offset, uint64_t size) const {
    disk_->start_writeback(fd_, offset, size);
  }
  void drop_cache(uint64_t offset, uint64_t size) const { disk_->drop_cache(fd_, offset, size); }
  Result<> sync(SyncScope scope = SyncScope::kFile) const { return disk_->sync(fd_, scope); }
  Result<std::string> read_link(Name name = {}) const { return disk_->read_link(fd_, name); }
  /// Gives this file one more name.
  Result<> link_at(const LocalFile& directory, Name name) const {
    return counted(disk_->link(fd_, directory.fd_, name));
  }

  // ---- For a directory
  Result<> list(uint64_t position, const Disk::Visit& visit) const {
    return disk_->list(fd_, position, visit);
  }
  Result<> make_node(Name name, mode_t mode, dev_t device = 0) const {
    return counted(disk_->make_node(fd_, name, mode, device));
  }
  Result<> make_symlink(Name name, const std::string& target) const {
    return counted(disk_->make_symlink(fd_, name, target));
  }
  Result<> unlink(Name name, int flags = 0) const {
    return counted(disk_->unlink(fd_, name, flags));
  }
  Result<> rename(Name name, const LocalFile& to, Name new_name, unsigned flags = 0) const {
    return counted(disk_->rename(fd_, name, to.fd_, new_name, flags));
  }
  Result<std::string> read_file(Name name, size_t limit_bytes) const {
    return disk_->read_file(fd_, name, limit_bytes);
  }
  Result<> write_file(Name name, std::string_view contents, IfExists if_exists) const {
    return disk_->write_file(fd_, name, contents, if_exists);
  }
  Result<std::unique_ptr<IdIndex>> open_index(Name name) const {
    return disk_->open_index(fd_, name);
  }

  // ---- For its filesystem
  Result<struct statvfs> space() const { return disk_->space(fd_); }
  [[nodiscard]] bool lock() const { return disk_->lock(fd_); }
  [[nodiscard]] std::string mount_identity() const { return disk_->mount_identity(fd_); }

 private:
  /// Takes over a descriptor that was opened with `flags`.
  static Result<LocalFile> own(Disk& disk, const Result<Disk::Descriptor>& opened, int flags);
  void swap(LocalFile& other) noexcept;
  template <class T>
  Result<T> counted(Result<T> change) const {
    if (change) disk_->changes_made.fetch_add(1, std::memory_order_relaxed);
    return change;
  }
  Result<std::vector<std::string>> all_xattr_names() const;

  Disk* disk_ = nullptr;
  Disk::Descriptor fd_;
  mode_t opened_as_ = 0;
  int write_error_ = 0;  // Why it could be opened only for reading.
};

using FilePtr = std::shared_ptr<const LocalFile>;

/// What a message calls the file: its path on this host, or its inode number if it is an object or
/// the kernel knows no path. Never blocks.
std::string name_of(const LocalFile& file, FileId id);

/// Like LocalFile::attributes(), without the kinds of xattr.
Attributes to_attributes(const struct stat& status);

}  // namespace rdmafs::fs
