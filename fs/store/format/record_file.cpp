#include "fs/store/format/record_file.h"

#include <endian.h>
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
static_assert(sizeof(Sector) == RecordFile::kSectorBytes);

}  // namespace

Result<RecordFile> RecordFile::open(const LocalFile& directory, const char* name) {
  auto opened = directory.open(name, O_RDWR | O_CREAT | O_NOATIME);
  if (!opened) return propagate(opened);
  RecordFile file(std::move(*opened));
  if (file.file_.size() != uint64_t{0}) return file;
  Result<> made = file.write("");
  if (made) made = file.file_.sync();
  if (made) made = directory.sync();
  if (made) return file;
  std::ignore = directory.unlink(name);  // Half made, it would pass for a damaged record.
  return propagate(made);
}

Result<std::string> RecordFile::read(size_t index) const {
  Sector sector{};
  const auto got =
      file_.read(index * sizeof sector, {reinterpret_cast<char*>(&sector), sizeof sector});
  if (!got) return propagate(got);
  const size_t size = le64toh(sector.size);
  if (*got != sizeof sector || size > kMaxRecordBytes ||
      le64toh(sector.checksum) != XXH3_64bits(sector.record.data(), size)) {
    return fail(EBADMSG, "its checksum is wrong");
  }
  return std::string(sector.record.data(), size);
}

Result<> RecordFile::write(std::string_view record, size_t index) const {
  assert(record.size() <= kMaxRecordBytes);
  Sector sector{htole64(XXH3_64bits(record.data(), record.size())), htole64(record.size()), {}};
  record.copy(sector.record.data(), record.size());
  return file_.write(index * sizeof sector,
                     {reinterpret_cast<const char*>(&sector), sizeof sector});
}

Result<> RecordFile::sync() const { return file_.sync(SyncScope::kData); }

}  // namespace rdmafs::fs
