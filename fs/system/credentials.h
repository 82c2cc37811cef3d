#pragma once

#include <cstdint>
#include <functional>

// Running code with other credentials than the brick's own.
//
// The process's first thread, which runs the loop, hands such work to a helper thread and waits.
// The kernel refuses RDMA's descriptors to a thread that has changed its credentials since they
// were opened, even if it has changed them back.

namespace rdmafs::fs {

/// Implements Disk::act_as() with setfsuid(2). The work keeps the brick's privileges, since the
/// client's kernel has checked the permissions.
void act_as(uint32_t uid, uint32_t gid, const std::function<void()>& work);

/// Implements Disk::exceed_quotas() with CAP_SYS_RESOURCE, if the process has it.
void exceed_quotas(const std::function<void()>& work);

/// Lowers that capability for all other work, in this thread and those that it starts.
void submit_to_quotas();

}  // namespace rdmafs::fs
