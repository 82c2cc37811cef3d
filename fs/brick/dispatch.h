#pragma once

#include <memory>

#include "net/rpc/service.h"

// The brick's one dispatcher. It finds a request's RPC in AllRpcs, decodes the request, checks the
// sender's rights, and calls the handler that the RPC's traits name. A listed RPC without a handler
// does not compile.

namespace rdmafs::fs {

class AccessControl;
class Brick;
class FileService;
class Replica;

/// The objects that have handlers. See To, in fs/protocol/traits.h.
struct Handlers {
  Brick& brick;
  AccessControl& access;
  /// Null unless the brick has mirrors.
  std::shared_ptr<Replica> member;
  /// Null unless the brick serves its group. A request keeps the service alive until it ends.
  std::shared_ptr<FileService> service;
  /// Held by each request that can be in doubt. Null while the brick takes none.
  std::shared_ptr<void> unrepeatable;
};

/// Returns the encoded reply, or an error as it goes on the wire.
Task<Result<Packed>> dispatch(Loop& loop, Handlers handlers, Peer& peer, PackedRequest request);

/// Whether the RPC is declared as Resent::kRunsAgain.
bool runs_again_if_resent(uint16_t rpc);

}  // namespace rdmafs::fs
