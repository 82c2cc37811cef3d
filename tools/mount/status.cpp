// rdmafs status: asks mounts which links they use.

#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/common/mounts.h"
#include "tools/common/rails_json.h"

namespace rdmafs::tools {
namespace {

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

int status_command(Words words) {
  std::string path;
  bool as_json = false;
  Arguments arguments("rdmafs status", "Shows which link a mount uses for each brick, and why.");
  arguments.allow("MOUNTPOINT", path, "The mount (default: all of them)");
  arguments.flag("--json", as_json, "Print an object, or without MOUNTPOINT an array of them");
  if (const auto status = arguments.parse(std::move(words))) return *status;

  int status = kSuccess;
  Json mounts = Json::array();
  for (const MountEntry& entry : path.empty() ? list_mounts() : std::vector<MountEntry>{{path}}) {
    if (auto mount = mount_status(entry.point)) {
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
