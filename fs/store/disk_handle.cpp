#include "fs/store/disk_handle.h"

#include <array>
#include <cstdint>

namespace rdmafs::fs {
namespace {

struct HandleSpace {
  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> storage{};

  file_handle* get() { return reinterpret_cast<file_handle*>(storage.data()); }
  char* bytes() { return &storage[sizeof(file_handle)]; }
};

}  // namespace

Result<DiskHandle> DiskHandle::of(int fd) {
  HandleSpace space;
  space.get()->handle_bytes = MAX_HANDLE_SZ;
  DiskHandle handle;
  if (::name_to_handle_at(fd, "", space.get(), &handle.mount, AT_EMPTY_PATH) != 0)
    return fail(errno);
  handle.bytes += static_cast<char>(space.get()->handle_type);
  handle.bytes.append(space.bytes(), space.get()->handle_bytes);
  return handle;
}

Result<Fd> DiskHandle::open(int any_on_filesystem, int flags) const {
  if (bytes.empty()) return fail(ESTALE);
  HandleSpace space;
  space.get()->handle_type = static_cast<uint8_t>(bytes.front());
  space.get()->handle_bytes = bytes.copy(space.bytes(), MAX_HANDLE_SZ, 1);
  auto fd = check_fd(::open_by_handle_at(any_on_filesystem, space.get(), flags | O_CLOEXEC));
  // Some filesystems have other words than ESTALE for an inode that is being freed.
  if (fd.code() == ENOENT || fd.code() == ENOMEM) return fail(ESTALE);
  return fd;
}

}  // namespace rdmafs::fs
