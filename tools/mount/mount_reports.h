#pragma once

#include <string>

#include "client/volume/volume.h"
#include "rdma/link/config.h"

// A mount's reports on its links and requests.

namespace rdmafs::tools {

/// For `rdmafs status` and `rdmafs top`.
std::string status_json(const client::Volume& volume, const Stats& stats,
                        const std::string& mountpoint, std::span<const fs::Setting> settings);
/// For Prometheus.
std::string mount_metrics(const client::Volume& volume, const Stats& stats,
                          const rdma::Counters& counters);

}  // namespace rdmafs::tools
