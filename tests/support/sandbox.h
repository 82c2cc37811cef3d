#pragma once

#include <chrono>
#include <string>

namespace rdmafs::test {

/// Moves this program, which must still have one thread, into new mount, process and network
/// namespaces, and into an empty folder. However it ends, everything that it started, mounted or
/// wrote there goes with it. In the lab it keeps the network, which Soft-RoCE cannot leave.
void enter_sandbox();

/// The folder that enter_sandbox() made.
const std::string& sandbox_folder();

/// Ends the sandbox as failed once this much time has passed, unless it is called again. That works
/// even while the caller is stuck in a filesystem that does not answer.
void set_time_limit(std::chrono::seconds limit);

bool in_lab();

/// The address on which bricks listen.
std::string server_host();

}  // namespace rdmafs::test
