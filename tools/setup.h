#pragma once

#include "fs/options.h"
#include "net/log.h"
#include "rdma/config.h"

// What both long-running programs do before they serve.

namespace rdmafs::tools {

/// Sets signals, limits and the allocator up for serving. Call it before any thread starts.
void prepare_process();

/// log-file, or else standard error.
Result<Log::Sink> open_log(const fs::Options& options);

rdma::Config rdma_config(const fs::Options& options);

}  // namespace rdmafs::tools
