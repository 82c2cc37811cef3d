#include "tools/common/mounts.h"

#include <libmount.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <filesystem>
#include <future>
#include <thread>

#include "fs/options/status_xattr.h"
#include "net/base/text.h"

namespace rdmafs::tools {
namespace {

/// A path, cut at its mount point.
struct PlaceInMount {
  MountEntry mount;
  /// Empty, or with a leading slash.
  std::string rest;
};

std::optional<PlaceInMount> match_mount(const std::filesystem::path& absolute) {
  const std::string path = absolute.lexically_normal() / "";
  std::optional<PlaceInMount> best;
  for (const MountEntry& mount : list_mounts()) {
    if (path.starts_with(mount.point + "/") &&
        (!best || mount.point.size() >= best->mount.point.size()))
      best = {mount, path.substr(mount.point.size())};
  }
  return best;
}

/// Entering a directory of a mount may wait for a brick, so symbolic links are followed only if the
/// path does not begin with a mount point.
std::optional<PlaceInMount> find_place(const std::string& path) {
  std::error_code failure;
  if (auto place = match_mount(std::filesystem::absolute(path, failure))) return place;
  const auto resolved = std::filesystem::weakly_canonical(path, failure);
  return failure ? std::nullopt : match_mount(resolved);
}

Failure not_a_mount(const std::string& path) {
  return fail(EINVAL, "{} is not an rdmafs mount; `rdmafs status` alone lists them", path);
}

Result<std::string> read_attribute(const std::string& path, const char* name) {
  std::string text(XATTR_SIZE_MAX, '\0');
  const ssize_t size = ::getxattr(path.c_str(), name, text.data(), text.size());
  if (size >= 0) return text.substr(0, size);
  const int code = errno;
  if (code == ENOTCONN)
    return fail(ENOTCONN, "the process behind {} has died; unmount it and mount it again", path);
  if (code == EOPNOTSUPP || code == ENODATA) return not_a_mount(path);
  return fail(code, "cannot ask {}: {}; `rdmafs status` alone lists the mounts", path,
              errno_text(code));
}

}  // namespace

std::vector<MountEntry> list_mounts() {
  std::vector<MountEntry> found;
  const std::unique_ptr<libmnt_table, decltype(&::mnt_unref_table)> table(
      ::mnt_new_table_from_file("/proc/self/mountinfo"), ::mnt_unref_table);
  const std::unique_ptr<libmnt_iter, decltype(&::mnt_free_iter)> place(
      ::mnt_new_iter(MNT_ITER_FORWARD), ::mnt_free_iter);
  libmnt_fs* entry = nullptr;
  while (table && place && ::mnt_table_next_fs(table.get(), place.get(), &entry) == 0) {
    if (::mnt_fs_match_fstype(entry, "fuse.rdmafs") != 1) continue;
    const std::string root = ::mnt_fs_get_root(entry);
    found.push_back({::mnt_fs_get_target(entry),
                     ::mnt_fs_get_source(entry) + (root == "/" ? std::string() : root)});
  }
  return found;
}

// A mount whose process has been stopped would keep us for ever, so another thread asks.
Result<std::string> ask_mount(const std::string& mountpoint, const char* attribute,
                              Duration limit) {
  std::packaged_task question(
      [mountpoint, attribute] { return read_attribute(mountpoint, attribute); });
  auto answer = question.get_future();
  std::thread(std::move(question)).detach();
  if (answer.wait_for(limit) == std::future_status::ready) return answer.get();
  return fail(ETIMEDOUT, "the process behind {} does not answer; see whether it is stopped",
              mountpoint);
}

std::string mountpoint_of(const std::string& path) {
  std::error_code ignored;
  const auto place = match_mount(std::filesystem::absolute(path, ignored));
  return place ? place->mount.point : path;
}

Result<Json> mount_status(const std::string& path) {
  const std::string point = mountpoint_of(path);
  const auto text = ask_mount(point, fs::kStatusXattr);
  if (!text) return propagate(text);
  Json json = Json::parse(*text, nullptr, false);
  if (!json.is_object()) return not_a_mount(point);
  return json;
}

Result<> check_not_mounted(const fs::VolumeAddress& wanted, const std::string& mountpoint,
                           std::optional<Token> volume) {
  const auto has_its_id = [&] {
    const auto status = volume ? mount_status(mountpoint) : fail(ENOENT);
    return status && status->value("volume_id", "") == to_hex(*volume);
  };
  for (const MountEntry& mount : list_mounts()) {
    const auto there = fs::VolumeAddress::parse(mount.source);
    if (mount.point != mountpoint || !there || there->name != wanted.name ||
        there->subdirectory != wanted.subdirectory) {
      continue;
    }
    const std::vector<Address> theirs = there->servers({});
    if (std::ranges::find_first_of(theirs, wanted.servers({})) == theirs.end() && !has_its_id())
      continue;
    return fail(EBUSY, "{} is mounted on {} already; to change its flags, add -o remount",
                mount.source, mountpoint);
  }
  return {};
}

Result<fs::VolumeAddress> find_volume(const std::string& text, Wanted wanted) {
  auto volume = fs::VolumeAddress::parse(text);
  if (volume || trimmed(text).empty() || text.find(':') < text.find('/')) return volume;
  const auto place = find_place(text);
  if (!place) {
    return fail(EINVAL, "'{}' is not a volume; write HOST[:PORT]:/NAME, or name a mount of it",
                printable(text));
  }
  volume = fs::VolumeAddress::parse(place->mount.source + place->rest);
  if (!volume) return volume;
  if (wanted == Wanted::kWholeVolume) volume->subdirectory.clear();

  // If the mount does not answer, the address that it was given may still do.
  const Json status = mount_status(place->mount.point).value_or(Json::object());
  std::vector<Address> bricks;
  for (const bool is_up : {true, false}) {
    for (const Json& brick : status.value("bricks", Json::array())) {
      const auto address = Address::parse(brick.value("address", ""));
      if (address && (brick.value("transport", "") != "down") == is_up) bricks.push_back(*address);
    }
  }
  if (bricks.empty()) return volume;
  volume->brick = bricks.front();
  volume->other_bricks.assign(bricks.begin() + 1, bricks.end());
  return volume;
}

std::vector<std::string> names_in(const std::string& path) {
  std::vector<std::string> names;
  for (const auto& name : std::filesystem::path("/" + path).lexically_normal().relative_path()) {
    if (!name.empty()) names.push_back(name);
  }
  return names;
}

}  // namespace rdmafs::tools
