#pragma once

#include "net/link.h"
#include "rdma/context.h"

namespace rdmafs::rdma {

/// Starts an equipped connection, and carries frames over it.
Result<LinkPtr> make_link(Context& context, ConnectionPtr connection, Role role,
                          const Greeting& peer, uint32_t read_depth);

}  // namespace rdmafs::rdma
