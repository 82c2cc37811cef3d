#pragma once

#include <string>

#include "client/volume.h"
#include "rdma/config.h"

// What a mount says of itself.

namespace rdmafs::tools {

/// For `rdmafs status` and `rdmafs top`.
std::string status_json(const client::Volume& volume, const Stats& stats,
                        const std::string& mountpoint);
/// For Prometheus.
std::string mount_metrics(const client::Volume& volume, const Stats& stats,
                          const rdma::Counters& counters);

}  // namespace rdmafs::tools
