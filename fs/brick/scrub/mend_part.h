#pragma once

#include "fs/brick/replicated_store.h"

namespace rdmafs::fs {

/// The primary's side of MendPart.
Task<Result<MendPart::Reply>> mend_part(ReplicatedStore& store, MendPart::Request request);

}  // namespace rdmafs::fs
