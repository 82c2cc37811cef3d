// rdmafs status: asks mounts which links they use.

#include "tools/mount/status.h"

#include <linux/limits.h>
#include <mntent.h>
#include <sys/xattr.h>

#include <filesystem>
#include <future>
#include <thread>

#include "client/fuse/mount.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/common/rails_json.h"

namespace rdmafs::tools {
namespace {

std::vector<std::string> all_mountpoints() {
  std::vector<std::string> found;
  FILE* table = ::setmntent("/proc/self/mounts", "r");
  if (table == nullptr) return found;
  while (const mntent* entry = ::getmntent(table)) {
    if (std::string_view(entry->mnt_type) == "fuse.rdmafs") found.emplace_back(entry->mnt_dir);
  }
  ::endmntent(table);
  return found;
}

/// Entering a directory of the mount may wait for a brick, so the path is cut back to the mount
/// point without looking at any.
std::string mountpoint_of(const std::string& path) {
  std::error_code ignored;
  const std::string absolute = std::filesystem::absolute(path, ignored).lexically_normal() / "";
  std::string longest;
  for (const std::string& point : all_mountpoints()) {
    if (absolute.starts_with(point + "/") && point.size() > longest.size()) longest = point;
  }
  return longest.empty() ? path : longest;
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

Result<Json> ask(const std::string& path) {
  const auto text = ask_mount(path, client::fuse::kStatusXattr);
  if (!text) return propagate(text);
  Json json = Json::parse(*text, nullptr, false);
  if (!json.is_object()) return not_a_mount(path);
  return json;
}

void print_rails(const Json& rdma) {
  for (const Json& rail : rdma.value("rails", Json::array()))
    fmt::print("    {}\n", rail_text(rail));
  if (const auto reason = rdma.value("idle_port_reason", ""); !reason.empty())
    fmt::print("    a port is not used, because {}\n", printable(reason));
}

void print(const Json& mount) {
  const auto text = [](const Json& value) { return printable(value.get<std::string>()); };
  const auto number = [](const Json& value) { return value.get<uint64_t>(); };
  fmt::print("{}: volume {}, process {}, {} requests sent\n", text(mount["mountpoint"]),
             text(mount["volume"]), number(mount["pid"]), number(mount["rpcs"]));
  if (const auto damaged = mount.value("damaged_messages", uint64_t{0}); damaged != 0) {
    fmt::print(
        "  {} messages were damaged in transit and sent again; check the adapters, their drivers "
        "and the switches\n",
        damaged);
  }
  for (const Json& brick : mount["bricks"]) {
    fmt::print("  {}  {}", text(brick["address"]), text(brick["transport"]));
    if (const Json& rdma = brick["rdma"]; !rdma.is_null()) {
      fmt::print(" on {}, CQ {} (asked for {}), {} credits, {} KiB pinned", text(rdma["device"]),
                 number(rdma["cq_granted"]), number(rdma["cq_requested"]), number(rdma["credits"]),
                 number(rdma["pinned_bytes"]) >> 10);
    }
    if (brick.value("encrypted", false)) fmt::print(", encrypted");
    if (brick["failovers"] != 0) fmt::print(", {} failovers", number(brick["failovers"]));
    if (brick["open_requests"] != 0)
      fmt::print(", {} requests open", number(brick["open_requests"]));
    fmt::print("\n");
    if (!brick["fallback_reason"].is_null())
      fmt::print("    because {}\n", text(brick["fallback_reason"]));
    if (!brick["rdma"].is_null()) print_rails(brick["rdma"]);
  }
}

}  // namespace

// A mount whose process has been stopped would keep us for ever, so another thread asks.
Result<std::string> ask_mount(const std::string& mountpoint, const char* attribute) {
  std::packaged_task question(
      [mountpoint, attribute] { return read_attribute(mountpoint, attribute); });
  auto answer = question.get_future();
  std::thread(std::move(question)).detach();
  if (answer.wait_for(5s) == std::future_status::ready) return answer.get();
  return fail(ETIMEDOUT, "the process behind {} does not answer; see whether it is stopped",
              mountpoint);
}

Result<Json> mount_status(const std::string& path) { return ask(mountpoint_of(path)); }

int status_command(Words words) {
  std::string path;
  bool as_json = false;
  Arguments arguments("rdmafs status", "Shows which link a mount uses for each brick, and why.");
  arguments.allow("MOUNTPOINT", path, "The mount (default: all of them)");
  arguments.flag("--json", as_json, "Print an object, or without MOUNTPOINT an array of them");
  if (const auto status = arguments.parse(std::move(words))) return *status;

  int status = kSuccess;
  Json mounts = Json::array();
  for (const std::string& point : path.empty() ? all_mountpoints() : Words{mountpoint_of(path)}) {
    if (auto mount = ask(point)) {
      mounts.push_back(std::move(*mount));
    } else {
      status = complain(mount.error());
    }
  }
  if (!as_json) {
    for (const Json& mount : mounts) print(mount);
    if (mounts.empty() && status == kSuccess) fmt::print("No rdmafs volume is mounted.\n");
  } else if (path.empty() || !mounts.empty()) {
    print_json(path.empty() ? mounts : mounts.front());
  }
  return status;
}

}  // namespace rdmafs::tools
