#pragma once

#include "fs/cluster/brick_connection.h"
#include "fs/replica/election/etcd_key.h"
#include "fs/store/store.h"

namespace rdmafs::fs {

/// For a group that has Group::keeps_own_view: keys that are on its founder's disk, not in etcd. No
/// view can change while the founder is down, but without a mirror the group would be down too. The
/// store and the network must outlive the keys.
OpenEtcdKey keys_on_founder(Store& store, const Network& network);

}  // namespace rdmafs::fs
