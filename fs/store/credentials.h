#pragma once

#include <cstdint>
#include <functional>

namespace rdmafs::fs {

/// What `work` creates belongs to a client's user from the start, and the kernel applies
/// set-group-id directories and quotas as it would for that user. It keeps the brick's privileges:
/// the client's kernel has checked the permissions.
///
/// The process's first thread, which turns the loop, hands such work to another and waits. The
/// kernel refuses RDMA's descriptors to a thread that has changed its credentials since they were
/// opened, even if it has changed them back.
void act_as(uint32_t uid, uint32_t gid, const std::function<void()>& work);

/// Gives up the privilege to exceed disk quotas, for this thread and those that it starts.
void submit_to_quotas();

}  // namespace rdmafs::fs
