#pragma once

#include <string>

#include "client/volume.h"
#include "rdma/config.h"
#include "tools/json.h"

namespace rdmafs::tools {

/// What a mount says of itself, for `rdmafs status`.
std::string status_json(const client::Volume& volume, const Stats& stats,
                        const std::string& mountpoint);
/// Likewise for Prometheus.
std::string mount_metrics(const client::Volume& volume, const Stats& stats,
                          const rdma::Counters& counters);

/// Asks the mount that holds this path.
Result<Json> mount_status(const std::string& path);

}  // namespace rdmafs::tools
