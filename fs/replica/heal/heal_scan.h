#pragma once

#include <set>

#include "fs/protocol/admin_rpcs.h"
#include "fs/protocol/heal_rpcs.h"
#include "fs/store/ids/id_set.h"
#include "fs/store/store.h"

// Reading a copy in order to compare it with another, for a heal or for `rdmafs fsck`. Calls block.
// The store may change meanwhile: a heal looks at whatever has changed again in its next round.

namespace rdmafs::fs {

/// Takes items from the front of the set, as many as fill one Reconcile, and returns their states.
/// A listing is replaced in the set by the names that it has. With `compared`, each name also adds
/// its whole file to the set, unless that is in `compared` already.
Result<std::vector<ItemState>> scan_items(Store& store, std::set<DirtyItem>& items,
                                          IdSet* compared);

/// Reads the bytes that a member needs. Each extent is cut down to what there is.
Result<Buffer> read_extents(Store& store, std::vector<Reconcile::Extent>& extents,
                            const Buffer& room);

/// The next items of a listing, the last of which may be the rest of that listing.
Result<DirtyItems> list_items(Store& store, const DirtyItem& listing);

/// The blocks that begin from `begin` up to `end` and are not all zeros.
/// With `skips_errors`, one that the disk cannot read has the digest 0.
Result<std::vector<ItemState::Block>> digest_blocks(const LocalFile& file, uint64_t begin,
                                                    uint64_t end, bool skips_errors = false);

/// A file's extended attributes, with its layout and generation but without its id. If they are
/// set in this order on another copy, they take the same room there.
Result<std::vector<Xattr>> read_xattrs(const LocalFile& file);

bool has_layout(const std::vector<Xattr>& xattrs);

Result<Fingerprint::Reply> fingerprint(Store& store, const Fingerprint::Request& request);

}  // namespace rdmafs::fs
