#include "fs/system/linux_disk.h"

#include <dirent.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "fs/system/credentials.h"
#include "fs/system/lmdb_index.h"
#include "fs/system/mount_identity.h"
#include "net/base/fd.h"

namespace rdmafs::fs {
namespace {

using Descriptor = Disk::Descriptor;

Result<size_t> count_of(ssize_t returned) {
  if (returned < 0) return fail(errno);
  return static_cast<size_t>(returned);
}

Result<Descriptor> descriptor_of(int returned, int flags) {
  if (returned < 0) return fail(errno);
  return Descriptor{returned, (flags & O_PATH) != 0};
}

off_t signed_offset(uint64_t offset) { return static_cast<off_t>(offset); }

/// A path that leads to this very file, for the calls that take no O_PATH descriptor.
std::string proc_path(Descriptor file) { return "/proc/self/fd/" + std::to_string(file.number); }

/// Reads an xattr's value or the list of names. The kernel allocates as much as it is offered, so
/// the first try is small.
Result<std::string> read_xattr_bytes(auto read) {
  std::array<char, 256> small;
  ssize_t size = read(small.data(), small.size());
  if (size >= 0) return std::string(small.data(), size);
  if (errno != ERANGE) return fail(errno);
  std::string large(XATTR_SIZE_MAX, '\0');
  size = read(large.data(), large.size());
  if (size < 0) return fail(errno);
  large.resize(size);
  return large;
}

struct HandleSpace {
  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> storage{};

  file_handle* get() { return reinterpret_cast<file_handle*>(storage.data()); }
  char* bytes() { return &storage[sizeof(file_handle)]; }
};

class LinuxDisk final : public Disk {
 public:
  // ---- Opening

  Result<Descriptor> open(Descriptor directory, Name name, int flags, mode_t mode) override {
    return descriptor_of(::openat(directory.number, name.c_str(), flags | O_CLOEXEC, mode), flags);
  }

  Result<Descriptor> reopen(Descriptor file, int flags) override {
    return open({}, proc_path(file), flags, 0);
  }

  Result<DiskHandle> handle_of(Descriptor file) override {
    HandleSpace space;
    space.get()->handle_bytes = MAX_HANDLE_SZ;
    DiskHandle handle;
    if (::name_to_handle_at(file.number, "", space.get(), &handle.mount, AT_EMPTY_PATH) != 0)
      return fail(errno);
    handle.bytes += static_cast<char>(space.get()->handle_type);
    handle.bytes.append(space.bytes(), space.get()->handle_bytes);
    return handle;
  }

  Result<Descriptor> open_by_handle(Descriptor any, const DiskHandle& handle, int flags) override {
    if (handle.bytes.empty()) return fail(ESTALE);
    HandleSpace space;
    space.get()->handle_type = static_cast<uint8_t>(handle.bytes.front());
    space.get()->handle_bytes = handle.bytes.copy(space.bytes(), MAX_HANDLE_SZ, 1);
    // ext4 answers ENOMEM while it gives the inode's number to a new file. That passes in a moment,
    // and a real lack of memory must not make a file seem gone.
    constexpr int kAttempts = 10;
    for (int attempt = 1;; ++attempt) {
      auto opened =
          descriptor_of(::open_by_handle_at(any.number, space.get(), flags | O_CLOEXEC), flags);
      if (opened.code() == ENOENT) return fail(ESTALE);
      if (opened.code() != ENOMEM || attempt == kAttempts) return opened;
      std::this_thread::sleep_for(std::chrono::microseconds(100 << attempt));
    }
  }

  void close(Descriptor file) override { ::close(file.number); }

  // ---- Attributes

  Result<struct stat> status(Descriptor file, Name name) override {
    struct stat found{};
    const int returned = name.empty()
                             ? ::fstat(file.number, &found)
                             : ::fstatat(file.number, name.c_str(), &found, AT_SYMLINK_NOFOLLOW);
    if (returned != 0) return fail(errno);
    return found;
  }

  Time birth_time(Descriptor file) override {
    struct statx found{};
    ::statx(file.number, "", AT_EMPTY_PATH, STATX_BTIME, &found);
    return {found.stx_btime.tv_sec, found.stx_btime.tv_nsec};
  }

  Result<std::string> path_of(Descriptor file) override { return read_link({}, proc_path(file)); }

  Result<> set_owner(Descriptor file, uid_t uid, gid_t gid) override {
    return check(::fchownat(file.number, "", uid, gid, AT_EMPTY_PATH));
  }

  Result<uint32_t> project_of(Descriptor file) override {
    fsxattr flags{};
    if (::ioctl(file.number, FS_IOC_FSGETXATTR, &flags) != 0) return fail(errno);
    return flags.fsx_projid;
  }

  Result<> set_project(Descriptor file, uint32_t project) override {
    fsxattr flags{};
    if (::ioctl(file.number, FS_IOC_FSGETXATTR, &flags) != 0) return fail(errno);
    flags.fsx_projid = project;
    return check(::ioctl(file.number, FS_IOC_FSSETXATTR, &flags));
  }

  Result<> set_mode(Descriptor file, mode_t mode) override {
    return check(file.is_path_only ? ::chmod(proc_path(file).c_str(), mode)
                                   : ::fchmod(file.number, mode));
  }

  Result<> set_times(Descriptor file, const std::array<timespec, 2>& times) override {
    return check(file.is_path_only ? ::utimensat(AT_FDCWD, proc_path(file).c_str(), times.data(), 0)
                                   : ::futimens(file.number, times.data()));
  }

  Result<std::string> get_xattr(Descriptor file, Name name) override {
    return read_xattr_bytes([&](char* into, size_t size) {
      return file.is_path_only ? ::getxattr(proc_path(file).c_str(), name.c_str(), into, size)
                               : ::fgetxattr(file.number, name.c_str(), into, size);
    });
  }

  Result<std::string> list_xattrs(Descriptor file) override {
    return read_xattr_bytes([&](char* into, size_t size) {
      return file.is_path_only ? ::listxattr(proc_path(file).c_str(), into, size)
                               : ::flistxattr(file.number, into, size);
    });
  }

  Result<> set_xattr(Descriptor file, Name name, std::string_view value, int flags) override {
    return check(
        file.is_path_only
            ? ::setxattr(proc_path(file).c_str(), name.c_str(), value.data(), value.size(), flags)
            : ::fsetxattr(file.number, name.c_str(), value.data(), value.size(), flags));
  }

  Result<> remove_xattr(Descriptor file, Name name) override {
    return check(::removexattr(proc_path(file).c_str(), name.c_str()));
  }

  // ---- Data

  Result<size_t> read(Descriptor file, uint64_t offset, std::span<char> into) override {
    return count_of(::pread(file.number, into.data(), into.size(), signed_offset(offset)));
  }

  Result<size_t> read_cached(Descriptor file, uint64_t offset, std::span<char> into) override {
    if (offset > INT64_MAX) return fail(EINVAL);  // The call would take -1 for the file's position.
    const iovec part{into.data(), into.size()};
    return count_of(::preadv2(file.number, &part, 1, signed_offset(offset), RWF_NOWAIT));
  }

  Result<size_t> write(Descriptor file, uint64_t offset, std::string_view bytes) override {
    return count_of(::pwrite(file.number, bytes.data(), bytes.size(), signed_offset(offset)));
  }

  Result<size_t> append(Descriptor file, std::string_view bytes) override {
    const iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    return count_of(::pwritev2(file.number, &part, 1, 0, RWF_APPEND));
  }

  Result<size_t> copy(Descriptor from, uint64_t from_offset, Descriptor to, uint64_t offset,
                      size_t size) override {
    off_t source = signed_offset(from_offset);
    off_t target = signed_offset(offset);
    return count_of(::copy_file_range(from.number, &source, to.number, &target, size, 0));
  }

  Result<> truncate(Descriptor file, uint64_t size) override {
    return check(::ftruncate(file.number, signed_offset(size)));
  }

  Result<> allocate(Descriptor file, int flags, uint64_t offset, uint64_t size) override {
    return check(::fallocate(file.number, flags, signed_offset(offset), signed_offset(size)));
  }

  Result<uint64_t> seek(Descriptor file, uint64_t offset, int whence) override {
    return count_of(::lseek(file.number, signed_offset(offset), whence));
  }

  void start_writeback(Descriptor file, uint64_t offset, uint64_t size) override {
    ::sync_file_range(file.number, signed_offset(offset), signed_offset(size),
                      SYNC_FILE_RANGE_WRITE);
  }

  void drop_cache(Descriptor file, uint64_t offset, uint64_t size) override {
    ::posix_fadvise(file.number, signed_offset(offset), signed_offset(size), POSIX_FADV_DONTNEED);
  }

  Result<> sync(Descriptor file, SyncScope scope) override {
    if (scope == SyncScope::kFilesystem) return check(::syncfs(file.number));
    return check(scope == SyncScope::kData ? ::fdatasync(file.number) : ::fsync(file.number));
  }

  // ---- Names

  Result<> list(Descriptor directory, uint64_t position, const Visit& visit) override {
    // A descriptor of our own, since the position belongs to the descriptor.
    const auto own = check_fd(::openat(directory.number, ".", O_RDONLY | O_NOATIME | O_CLOEXEC));
    if (!own) return propagate(own);
    if (position != 0 && ::lseek(own->get(), signed_offset(position), SEEK_SET) < 0)
      return fail(errno);
    alignas(dirent64) std::array<char, 16 << 10> batch;
    while (true) {
      const ssize_t size = ::getdents64(own->get(), batch.data(), batch.size());
      if (size <= 0) return check(size);
      for (ssize_t at = 0; at < size;) {
        const auto* raw = reinterpret_cast<const dirent64*>(&batch[at]);
        at += raw->d_reclen;
        const LocalEntry entry{raw->d_name, raw->d_ino, static_cast<mode_t>(DTTOIF(raw->d_type)),
                               static_cast<uint64_t>(raw->d_off)};
        if (entry.name != "." && entry.name != ".." && !visit(entry)) return {};
      }
    }
  }

  Result<> make_node(Descriptor directory, Name name, mode_t mode, dev_t device) override {
    return check(S_ISDIR(mode) ? ::mkdirat(directory.number, name.c_str(), mode & ALLPERMS)
                               : ::mknodat(directory.number, name.c_str(), mode, device));
  }

  Result<> make_symlink(Descriptor directory, Name name, const std::string& target) override {
    return check(::symlinkat(target.c_str(), directory.number, name.c_str()));
  }

  Result<std::string> read_link(Descriptor file, Name name) override {
    std::array<char, PATH_MAX - 1> target;
    const auto size =
        count_of(::readlinkat(file.number, name.c_str(), target.data(), target.size()));
    if (!size) return propagate(size);
    return std::string(target.data(), *size);
  }

  Result<> link(Descriptor file, Descriptor directory, Name name) override {
    return check(::linkat(file.number, "", directory.number, name.c_str(), AT_EMPTY_PATH));
  }

  Result<> unlink(Descriptor directory, Name name, int flags) override {
    return check(::unlinkat(directory.number, name.c_str(), flags));
  }

  Result<> rename(Descriptor from, Name name, Descriptor to, Name new_name,
                  unsigned flags) override {
    return check(::renameat2(from.number, name.c_str(), to.number, new_name.c_str(), flags));
  }

  // ---- Credentials

  void act_as(uid_t uid, gid_t gid, const std::function<void()>& work) override {
    fs::act_as(uid, gid, work);
  }

  void exceed_quotas(const std::function<void()>& work) override { fs::exceed_quotas(work); }

  // ---- Whole files

  Result<std::string> read_file(Descriptor directory, Name name, size_t limit_bytes) override {
    return read_small_file(directory.number, name, limit_bytes);
  }

  Result<> write_file(Descriptor directory, Name name, std::string_view contents,
                      IfExists if_exists) override {
    return write_small_file(directory.number, name, contents, if_exists);
  }

  Result<std::unique_ptr<IdIndex>> open_index(Descriptor directory, Name name) override {
    const auto path = path_of(directory);
    if (!path) return propagate(path);
    return open_lmdb_index(*path + "/" + name);
  }

  // ---- The filesystem

  Result<struct statvfs> space(Descriptor any) override {
    struct statvfs found{};
    if (::fstatvfs(any.number, &found) != 0) return fail(errno);
    return found;
  }

  // A brick that was killed a moment ago may still be closing its files.
  bool lock(Descriptor file) override {
    for (int tries = 0; tries < 100; ++tries) {
      if (::flock(file.number, LOCK_EX | LOCK_NB) == 0) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }

  std::string mount_identity(Descriptor any) override { return fs::mount_identity(any.number); }
};

}  // namespace

Disk& linux_disk() {
  static LinuxDisk disk;
  return disk;
}

}  // namespace rdmafs::fs
