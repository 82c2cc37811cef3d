#include "fs/store/disk/local_file.h"

#include <endian.h>

#include <cstring>

#include "fs/protocol/layout.h"

namespace rdmafs::fs {
namespace {

timespec or_omit(const std::optional<Time>& time) {
  return time ? time->to_timespec() : timespec{0, UTIME_OMIT};
}

bool lacks_projects(int code) { return code == ENOTTY || code == EOPNOTSUPP; }

}  // namespace

// ---- Opening

LocalFile::~LocalFile() {
  if (disk_ != nullptr) disk_->close(fd_);
}

void LocalFile::swap(LocalFile& other) noexcept {
  std::swap(disk_, other.disk_);
  std::swap(fd_, other.fd_);
  std::swap(opened_as_, other.opened_as_);
  std::swap(write_error_, other.write_error_);
}

Result<LocalFile> LocalFile::own(Disk& disk, const Result<Disk::Descriptor>& opened, int flags) {
  if (!opened) return propagate(opened);
  LocalFile file;
  file.disk_ = &disk;
  file.fd_ = *opened;
  if ((flags & O_PATH) == 0)
    file.opened_as_ = (flags & O_TMPFILE) == O_DIRECTORY ? S_IFDIR : S_IFREG;
  return file;
}

Result<LocalFile> LocalFile::open_directory(Disk& disk, const std::string& path) {
  return own(disk, disk.open({}, path, O_DIRECTORY, 0), O_DIRECTORY);
}

Result<LocalFile> LocalFile::open(Name name, int flags, mode_t mode) const {
  return own(*disk_, disk_->open(fd_, name, flags, mode), flags);
}

Result<LocalFile> LocalFile::reopen(int flags) const {
  return own(*disk_, disk_->reopen(fd_, flags), flags);
}

Result<LocalFile> LocalFile::open_by_handle(const DiskHandle& handle, int flags) const {
  return own(*disk_, disk_->open_by_handle(fd_, handle, flags), flags);
}

Result<> LocalFile::open_for_io(mode_t mode,
                                const std::function<Result<LocalFile>(int)>& open_again) {
  if (!S_ISREG(mode) && !S_ISDIR(mode)) return {};
  // With O_NOATIME a read of cached data never waits for the filesystem's journal.
  const int flags = O_NOATIME | (S_ISDIR(mode) ? O_DIRECTORY : 0);
  auto opened = open_again(flags | (S_ISREG(mode) ? O_RDWR : O_RDONLY));
  const int refusal = opened.code();
  if (refusal == EROFS || refusal == EPERM || refusal == ETXTBSY)
    opened = open_again(flags | O_RDONLY);
  if (!opened) return propagate(opened);
  swap(*opened);
  write_error_ = refusal;
  return {};
}

Result<> LocalFile::check_readable() const {
  if (is_regular()) return {};
  return fail(is_directory() ? EISDIR : EINVAL);
}

Result<> LocalFile::check_writable() const {
  if (write_error_ != 0) return fail(write_error_);
  return check_readable();
}

// ---- Attributes

Result<uint64_t> LocalFile::size() const {
  const auto known = status();
  if (!known) return propagate(known);
  return known->st_size;
}

Result<Attributes> LocalFile::attributes() const {
  const auto found = status();
  if (!found) return propagate(found);
  const auto kinds = xattr_kinds();
  if (!kinds) return propagate(kinds);
  Attributes attributes = to_attributes(*found);
  attributes.xattr_kinds = *kinds;
  return attributes;
}

// In this order: a new size moves the times, and a new owner clears the set-id bits.
Result<> LocalFile::apply(const AttributeChanges& changes) const {
  Result<> done;
  if (changes.size) done = check_writable();
  if (done && changes.size) done = counted(disk_->truncate(fd_, *changes.size));
  if (done && (changes.uid || changes.gid))
    done = counted(disk_->set_owner(fd_, changes.uid.value_or(-1), changes.gid.value_or(-1)));
  if (done && changes.mode) done = counted(disk_->set_mode(fd_, *changes.mode & ALLPERMS));
  if (done && (changes.atime || changes.mtime))
    done = counted(disk_->set_times(fd_, {or_omit(changes.atime), or_omit(changes.mtime)}));
  return done;
}

Result<uint32_t> LocalFile::project() const {
  auto found = disk_->project_of(fd_);
  return lacks_projects(found.code()) ? 0 : found;
}

Result<> LocalFile::set_project(uint32_t project) const {
  auto set = counted(disk_->set_project(fd_, project));
  return lacks_projects(set.code()) ? Result<>() : set;
}

Result<FileId> LocalFile::read_id() const {
  const auto value = get_xattr(kIdXattr);
  if (!value && value.code() != ENODATA) return propagate(value);
  uint64_t id = 0;
  if (value && value->size() == sizeof id) std::memcpy(&id, value->data(), sizeof id);
  return FileId{le64toh(id)};
}

Result<> LocalFile::write_id(FileId id) const {
  const uint64_t stored = htole64(number(id));
  return set_xattr(kIdXattr, {reinterpret_cast<const char*>(&stored), sizeof stored}, 0);
}

Result<std::vector<std::string>> LocalFile::all_xattr_names() const {
  const auto joined = disk_->list_xattrs(fd_);
  if (!joined) return propagate(joined);
  std::vector<std::string> names;
  for (size_t start = 0; start < joined->size(); start += names.back().size() + 1)
    names.emplace_back(joined->c_str() + start);
  return names;
}

Result<std::vector<std::string>> LocalFile::xattr_names() const {
  auto names = all_xattr_names();
  if (names)
    std::erase_if(*names, [](const auto& name) { return name.starts_with(kPrivateXattrPrefix); });
  return names;
}

Result<std::vector<Xattr>> LocalFile::portable_xattrs(const std::vector<std::string>& own) const {
  auto names = xattr_names();
  if (!names) return propagate(names);
  // Each host labels its files by its own policy.
  std::erase(*names, "security.selinux");
  names->insert(names->end(), own.begin(), own.end());

  std::vector<Xattr> xattrs;
  for (std::string& name : *names) {
    auto value = get_xattr(name);
    if (!value && value.code() != ENODATA) return propagate(value);
    if (value) xattrs.push_back({std::move(name), std::move(*value)});
  }
  return xattrs;
}

Result<> LocalFile::keeping_attributes(const std::function<Result<>()>& edit) const {
  const auto before = attributes();
  const auto capabilities = before ? get_xattr(kCapabilityXattr) : propagate(before);
  if (!before || is_inconclusive(capabilities.code())) return propagate(capabilities);
  const Result<> edited = edit();
  Result<> restored = apply({.mtime = before->mtime});
  if (restored && capabilities) restored = set_xattr(kCapabilityXattr, *capabilities, 0);
  return edited ? restored : edited;
}

Result<uint8_t> LocalFile::xattr_kinds() const {
  const auto names = all_xattr_names();
  if (names.code() == E2BIG) return uint8_t{UINT8_MAX};  // Too many to list.
  if (!names) return propagate(names);
  uint8_t kinds = 0;
  for (const std::string& name : *names) {
    if (name == kLayoutXattr) kinds |= kHasLayout;
    for (const auto& [flag, its_name] : kFlagXattrs)
      kinds |= name == its_name ? flag << kFlagsShift : 0;
    if (!name.starts_with(kPrivateXattrPrefix)) kinds |= xattr_kind(name);
  }
  return kinds;
}

Attributes to_attributes(const struct stat& status) {
  return {.id = FileId{status.st_ino},
          .mode = status.st_mode,
          .links = static_cast<uint32_t>(status.st_nlink),
          .uid = status.st_uid,
          .gid = status.st_gid,
          .device = status.st_rdev,
          .size = static_cast<uint64_t>(status.st_size),
          .blocks = static_cast<uint64_t>(status.st_blocks),
          .atime = Time::from(status.st_atim),
          .mtime = Time::from(status.st_mtim),
          .ctime = Time::from(status.st_ctim)};
}

// ---- Data

Result<size_t> LocalFile::read(uint64_t offset, std::span<char> into) const {
  if (auto readable = check_readable(); !readable) return propagate(readable);
  size_t done = 0;
  while (done < into.size()) {
    auto got = disk_->read(fd_, offset + done, into.subspan(done));
    if (!got) return got;
    if (*got == 0) break;
    done += *got;
  }
  return done;
}

Result<> LocalFile::write(uint64_t offset, std::string_view bytes) const {
  if (auto writable = check_writable(); !writable) return writable;
  while (!bytes.empty()) {
    const auto written = counted(disk_->write(fd_, offset, bytes));
    if (!written) return propagate(written);
    if (*written == 0) return fail(EIO);
    bytes.remove_prefix(*written);
    offset += *written;
  }
  return {};
}

// A file that was opened by its handle may have the path "/".
std::string name_of(const LocalFile& file, FileId id) {
  const std::string path = is_object(id) ? "" : file.path().value_or("");
  return path.size() > 1 && !path.ends_with("(deleted)") ? path : name_by_number(id);
}

}  // namespace rdmafs::fs
