#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "net/base/address.h"
#include "net/base/result.h"
#include "rdma/verbs/inventory.h"

// The half of system_verbs() that only looks at the host.

namespace rdmafs::rdma {

/// `listed` is from ibv_get_device_list(), and may be null.
Inventory read_inventory(ibv_device* const* listed);
Result<Attachment> read_attachment(ibv_context* device, uint8_t port);
LockedMemoryLimit read_locked_memory_limit();
uint64_t read_host_memory_bytes();
std::vector<SocketAddress> read_host_addresses();

}  // namespace rdmafs::rdma
