#pragma once

#include "fs/options.h"
#include "net/log.h"
#include "rdma/transport.h"

// What the programs and the library do before they serve.

namespace rdmafs::tools {

/// Sets signals, limits and the allocator up for serving. Call it before any thread starts.
void prepare_process();

/// log-file, or else standard error.
Result<Log::Sink> open_log(const fs::Options& options);

rdma::Config rdma_config(const fs::Options& options);

/// For fs::Network. It makes the transport when it is first wanted, and keeps it to the options.
std::function<Dialer*(const fs::Options&)> rdma_on_demand(
    Loop& loop, std::optional<rdma::Transport>& transport);

}  // namespace rdmafs::tools
