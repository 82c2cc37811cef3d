#include "fs/store/brick_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <toml++/toml.h>

#include <filesystem>
#include <thread>

#include "fs/store/id_index.h"
#include "fs/volume_address.h"
#include "net/key.h"
#include "net/small_file.h"

namespace rdmafs::fs {
namespace {

constexpr const char* kIdentityFile = "brick.toml";

Result<Fd> open_directory(int parent, const char* name, int flags = 0) {
  return check_fd(::openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
}

Result<Fd> make_directory(int parent, const char* name) {
  if (::mkdirat(parent, name, 0700) == 0 ? ::fsync(parent) != 0 : errno != EEXIST) {
    return fail(errno);
  }
  return open_directory(parent, name, O_NOFOLLOW);
}

/// A brick that was killed a moment ago may still be closing its files, so this waits a little.
bool lock_patiently(int fd) {
  for (int tries = 0; tries < 100; ++tries) {
    if (::flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
    std::this_thread::sleep_for(10ms);
  }
  return false;
}

std::optional<std::string> enclosing_brick(std::filesystem::path path) {
  while (path.has_relative_path()) {
    path = path.parent_path();
    if (::access((path / kPrivateName / kIdentityFile).c_str(), F_OK) == 0) return path;
  }
  return std::nullopt;
}

}  // namespace

Result<BrickIdentity> BrickIdentity::parse(std::string_view toml) {
  toml::table table;
  try {
    table = toml::parse(toml);
  } catch (const toml::parse_error& error) {
    return fail(EINVAL, "line {}: {}; mend it, or restore it from a backup",
                error.source().begin.line, error.description());
  }
  const auto format = table["format"].value<int64_t>();
  if (format > kFormat) {
    return fail(EPROTONOSUPPORT,
                "the brick has format {}, newer than this release's {}; upgrade rdmafs", *format,
                kFormat);
  }
  const auto id = token_from_hex(table["id"].value_or(std::string()));
  const std::string volume = table["volume"].value_or(std::string());
  if (format < 1 || !id || !check_volume_name(volume)) {
    return fail(EINVAL, "it lacks a proper format, id or volume; restore it from a backup");
  }
  return BrickIdentity{*id, volume};
}

std::string BrickIdentity::to_toml() const {
  return fmt::format("format = {}\nid = \"{}\"\nvolume = \"{}\"\n", kFormat, to_hex(id), volume);
}

Result<BrickDirectory> BrickDirectory::open(const std::string& path, const std::string& volume) {
  BrickDirectory directory;
  auto top = open_directory(AT_FDCWD, path.c_str());
  if (!top) {
    return fail(top.code(), "cannot serve {}: {}; {}", path, top.error().text(),
                top.code() == ENOENT ? "create the directory, or mount the disk that holds it"
                                     : "name a directory, and run as root");
  }
  std::error_code ignored;
  directory.path_ = std::filesystem::canonical(path, ignored);
  directory.top_ = std::move(*top);

  Result<> ready = directory.claim();
  if (ready) ready = directory.check_abilities();
  if (ready) ready = directory.load_identity(volume);
  if (!ready) return propagate(ready, "cannot serve " + path);
  return directory;
}

Result<> BrickDirectory::claim() {
  if (!lock_patiently(top())) {
    return fail(EBUSY,
                "another brick is already serving it; stop that one, or name another directory");
  }
  if (const auto outer = enclosing_brick(path_)) {
    return fail(EBUSY, "it lies inside the brick {}; name a directory outside that one", *outer);
  }
  return {};
}

Result<> BrickDirectory::check_abilities() const {
  // Replacing an attribute that does not exist tests the right to set one, and changes nothing.
  if (::fsetxattr(top(), "trusted.rdmafs.probe", "", 0, XATTR_REPLACE) != 0 && errno != ENODATA) {
    const int code = errno;
    return fail(code, "cannot set trusted.* attributes there: {}; {}", errno_text(code),
                code == EPERM || code == EACCES
                    ? "run the brick as root"
                    : "use a writable filesystem that has them, such as ext4 or XFS");
  }
  const auto handle = DiskHandle::of(top());
  if (const auto opened = handle ? handle->open(top()) : Result<Fd>(propagate(handle)); !opened) {
    return fail(opened.code(), "cannot open its files by handle: {}; {}", opened.error().text(),
                opened.code() == EPERM ? "give the brick CAP_DAC_READ_SEARCH"
                                       : "use a local filesystem such as ext4 or XFS");
  }
  return {};
}

Result<> BrickDirectory::load_identity(const std::string& volume) {
  const std::string file = fmt::format("{}/{}", kPrivateName, kIdentityFile);
  const auto text = read_small_file(top(), file, kMaxPayloadBytes);
  const bool is_new = text.code() == ENOENT;
  if (is_new && volume.empty()) {
    return fail(EINVAL, "it is not a brick yet; mount its disk, or name a volume with --volume");
  }
  if (!is_new) {
    auto identity = text ? BrickIdentity::parse(*text) : Result<BrickIdentity>(propagate(text));
    if (!identity) return propagate(identity, file);
    identity_ = std::move(*identity);
    if (!volume.empty() && volume != identity_.volume) {
      return fail(EINVAL, "it belongs to the volume '{}'; give that name, or leave --volume out",
                  identity_.volume);
    }
  }
  auto opened = make_directory(top(), kPrivateName);
  if (!opened) return propagate(opened, kPrivateName);
  private_ = std::move(*opened);
  if (!is_new) return {};
  identity_ = {random_token(), volume};
  const auto saved = write_small_file(top(), file, identity_.to_toml(), IfExists::kFail);
  return saved ? saved : propagate(saved, file);
}

Result<Fd> BrickDirectory::open_private(const char* name) const {
  return make_directory(private_directory(), name);
}

void BrickDirectory::warn_if_exposed(const Log& log) const {
  struct statvfs filesystem{};
  constexpr unsigned kHarmless = ST_NOSUID | ST_NODEV;
  if (::fstatvfs(top(), &filesystem) == 0 && (filesystem.f_flag & kHarmless) == kHarmless) return;
  for (std::filesystem::path step = path_; step.has_relative_path(); step = step.parent_path()) {
    struct stat status{};
    const bool known = ::stat(step.c_str(), &status) == 0;
    if (known && status.st_uid == 0 && (status.st_mode & (S_IXGRP | S_IXOTH)) == 0) return;
  }
  log.warn(
      "this host's users can reach set-id files and devices that clients store in {}; mount it "
      "nosuid,nodev, or keep it below a directory of mode 0700",
      path_);
}

}  // namespace rdmafs::fs
