#include "fs/store/record_file.h"

#include <endian.h>
#include <fcntl.h>
#include <xxhash.h>

#include <array>
#include <cassert>

namespace rdmafs::fs {
namespace {

/// Little-endian.
struct Sector {
  uint64_t checksum;  // XXH3 of the record.
  uint64_t size;
  std::array<char, RecordFile::kMaxRecordBytes> record;
};
static_assert(sizeof(Sector) == 512);

}  // namespace

Result<RecordFile> RecordFile::open(int directory, const char* name) {
  auto fd = check_fd(::openat(directory, name, O_RDWR | O_CREAT | O_NOATIME | O_CLOEXEC, 0600));
  if (!fd) return propagate(fd);
  RecordFile file(std::move(*fd));
  if (::lseek(file.fd_.get(), 0, SEEK_END) == 0) {
    if (auto written = file.write(""); !written) return propagate(written);
    if (::fsync(file.fd_.get()) != 0 || ::fsync(directory) != 0) return fail(errno);
  }
  return file;
}

Result<std::string> RecordFile::read() const {
  Sector sector{};
  const ssize_t got = ::pread(fd_.get(), &sector, sizeof sector, 0);
  if (got < 0) return fail(errno);
  const size_t size = le64toh(sector.size);
  if (got != sizeof sector || size > kMaxRecordBytes ||
      le64toh(sector.checksum) != XXH3_64bits(sector.record.data(), size)) {
    return fail(EBADMSG, "its checksum is wrong");
  }
  return std::string(sector.record.data(), size);
}

Result<> RecordFile::write(std::string_view record) const {
  assert(record.size() <= kMaxRecordBytes);
  Sector sector{htole64(XXH3_64bits(record.data(), record.size())), htole64(record.size()), {}};
  record.copy(sector.record.data(), record.size());
  const ssize_t written = ::pwrite(fd_.get(), &sector, sizeof sector, 0);
  if (written != sizeof sector) return fail(written < 0 ? errno : EIO);
  return {};
}

Result<> RecordFile::sync() const { return check(::fdatasync(fd_.get())); }

}  // namespace rdmafs::fs
