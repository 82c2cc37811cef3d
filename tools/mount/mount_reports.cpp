#include "tools/mount/mount_reports.h"

#include <linux/limits.h>
#include <unistd.h>

#include <array>

#include "tools/common/json.h"
#include "tools/common/metrics_page.h"
#include "tools/common/rails_json.h"

namespace rdmafs::tools {
namespace {

constexpr std::array kLinks{"down", "tcp", "rdma"};

Json describe_rdma(const SessionStatus& brick, size_t longest_reason) {
  Json rails = Json::array();
  uint64_t pinned_bytes = 0;
  uint64_t bulk_copies = 0;
  for (const RdmaDetails& rail : brick.rails) {
    rails.push_back(describe_rail(rail));
    pinned_bytes += rail.pinned_bytes;
    bulk_copies += rail.bulk_copies;
  }
  const RdmaDetails& first = brick.rails.front();
  Json json{{"device", first.device},
            {"cq_requested", first.cq_requested},
            {"cq_granted", first.cq_granted},
            {"credits", first.credits},
            {"pinned_bytes", pinned_bytes},
            {"bulk_copies", bulk_copies},
            {"rails", rails}};
  if (!brick.idle_port_reason.empty())
    json["idle_port_reason"] = brick.idle_port_reason.substr(0, longest_reason);
  return json;
}

Json describe_link(const client::Volume::BrickStatus& status, size_t longest_reason) {
  const SessionStatus& brick = status.session;
  Json json{{"address", brick.address.text()},
            {"group", status.group},
            {"serving", status.serving},
            {"version", status.version.empty() ? Json() : Json(status.version.substr(0, 32))},
            {"transport", kLinks.at(static_cast<size_t>(brick.link))},
            {"encrypted", brick.is_encrypted},
            {"fallback_reason",
             brick.reason.empty() ? Json() : Json(brick.reason.substr(0, longest_reason))},
            {"failovers", brick.failovers},
            {"rpcs", brick.calls_sent},
            {"open_requests", brick.calls_open},
            {"rdma", nullptr}};
  if (!brick.rails.empty()) json["rdma"] = describe_rdma(brick, longest_reason);
  return json;
}

}  // namespace

std::string status_json(const client::Volume& volume, const Stats& stats,
                        const std::string& mountpoint, std::span<const fs::Setting> settings) {
  Json options = Json::object();
  for (const fs::Setting& setting : settings) {
    if (fs::is_option(setting.name)) options[setting.name] = setting.value;
  }
  Json bricks = Json::array();
  uint64_t rpcs = 0;
  const auto all = volume.status();
  for (const auto& brick : all) {
    // The whole must fit one extended attribute.
    bricks.push_back(describe_link(brick, XATTR_SIZE_MAX / 4 / all.size()));
    rpcs += brick.session.calls_sent;
  }
  Json requests = Json::object();
  for (const auto& [name, timings] : stats.called) {
    requests[std::string(name)] = {
        {"count", timings.count},
        {"errors", timings.errors},
        {"seconds", std::chrono::duration<double>(timings.total).count()},
        {"buckets", timings.buckets}};
  }
  Json mount{{"volume", volume.name()},
             {"volume_id", to_hex(volume.id())},
             {"mountpoint", mountpoint},
             {"key_is_read_only", volume.rights().is_read_only},
             {"pid", ::getpid()},
             {"version", RDMAFS_VERSION},
             {"options", options},
             {"damaged_messages", stats.damaged_messages},
             {"copy_jobs", stats.copy_jobs},
             {"delegations", stats.delegations},
             {"recalls", stats.recalls},
             {"rpcs", rpcs},
             {"sent_bytes", stats.tcp.sent_bytes + stats.rdma.sent_bytes},
             {"received_bytes", stats.tcp.received_bytes + stats.rdma.received_bytes},
             {"bricks", bricks},
             {"requests", requests}};
  if (json_text(mount).size() > XATTR_SIZE_MAX) {
    for (Json& brick : mount["bricks"]) {
      if (!brick["rdma"].is_null()) brick["rdma"].erase("rails");
    }
  }
  return json_text(mount);
}

std::string mount_metrics(const client::Volume& volume, const Stats& stats,
                          const rdma::Counters& counters) {
  MetricsPage page({{"volume", volume.name()}});
  page.add_common(stats.called, stats, counters);
  const auto bricks = volume.status();
  page.family("brick_link", "1 for the link that carries requests to a brick.");
  for (const auto& brick : bricks) {
    for (size_t link = 0; link < kLinks.size(); ++link) {
      page.sample(link == static_cast<size_t>(brick.session.link) ? 1 : 0,
                  {{"brick", brick.session.address.text()}, {"link", kLinks.at(link)}});
    }
  }
  page.family("brick_link_degraded", "1 if that is not the link that the options ask for.");
  for (const auto& brick : bricks)
    page.sample(brick.session.reason.empty() ? 0 : 1, {{"brick", brick.session.address.text()}});
  page.family("rail_bytes_total", "Data that an RDMA link has carried since it was made.");
  for (const auto& brick : bricks) {
    for (const RdmaDetails& rail : brick.session.rails) {
      page.sample(static_cast<double>(rail.carried_bytes),
                  {{"brick", brick.session.address.text()}, {"port", rail.port.name}});
    }
  }
  page.family("rail_missing", "1 if a port that could add to RDMA's speed does not work.");
  for (const auto& brick : bricks) {
    page.sample(brick.session.idle_port_reason.empty() ? 0 : 1,
                {{"brick", brick.session.address.text()}});
  }
  return page.take();
}

}  // namespace rdmafs::tools
