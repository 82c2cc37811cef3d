#pragma once

#include "fs/options/options.h"
#include "net/base/log.h"
#include "rdma/link/transport.h"

// What the programs and the library do before they serve.

namespace rdmafs::fs {

/// Sets signals, limits and the allocator up for serving. Call it before any thread starts.
void prepare_process();

/// Call before making a loop, since libuv aborts if it cannot have its descriptors or threads. See
/// prepare_loop().
Result<> check_resources(const Options& options, size_t other_jobs);

/// Applies busy-poll and copy-threads, and sizes libuv's pool for those threads and for
/// `other_jobs`. Call it before the first job.
void prepare_loop(Loop& loop, const Options& options, size_t other_jobs);

std::string host_name();

/// log-file, or else standard error.
Result<Log::Sink> open_log(const Options& options);
/// For SIGHUP, after the log's file has been rotated.
void reopen_log(Log& log, const Options& options);

rdma::Config rdma_config(const Options& options);

/// For Network. It makes the transport when it is first wanted, and keeps it to the options.
std::function<Dialer*(const Options&)> rdma_on_demand(Loop& loop,
                                                      std::optional<rdma::Transport>& transport);

}  // namespace rdmafs::fs
