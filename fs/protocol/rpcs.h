#pragma once

#include "fs/protocol/admin_rpcs.h"
#include "fs/protocol/attribute_rpcs.h"
#include "fs/protocol/client_rpcs.h"
#include "fs/protocol/data_rpcs.h"
#include "fs/protocol/delegation_notices.h"
#include "fs/protocol/freeze_rpcs.h"
#include "fs/protocol/heal_rpcs.h"
#include "fs/protocol/internal_changes.h"
#include "fs/protocol/key_rpcs.h"
#include "fs/protocol/move_rpcs.h"
#include "fs/protocol/name_rpcs.h"
#include "fs/protocol/replica_rpcs.h"
#include "fs/protocol/scrub_rpcs.h"
#include "fs/protocol/state_rpcs.h"
#include "fs/protocol/stripe_rpcs.h"
#include "fs/protocol/subvolume_rpcs.h"
#include "fs/protocol/trash_rpcs.h"

// Every RPC that a brick knows. traits.h says how to declare one.

namespace rdmafs::fs {

using AllRpcs =
    decltype(StateRpcs() + NameRpcs() + AttributeRpcs() + DataRpcs() + StripeRpcs() + AdminRpcs() +
             SubvolumeRpcs() + ClientRpcs() + KeyRpcs() + MoveRpcs() + TrashRpcs() + ScrubRpcs() +
             FreezeRpcs() + InternalChanges() + ReplicaRpcs() + HealRpcs());
static_assert(AllRpcs::has_unique_ids(), "two RPCs have the same id");

/// Encodes a request. It does not compile for an RPC that no brick would find.
template <DeclaredRpc Rpc>
PackedRequest pack_listed(const typename Rpc::Request& request) {
  static_assert(AllRpcs::kContains<Rpc>, "add the RPC to the RpcList at the end of its file");
  return pack_request<Rpc>(request);
}

}  // namespace rdmafs::fs
