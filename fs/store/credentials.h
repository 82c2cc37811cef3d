#pragma once

#include <cstdint>

#include "net/immovable.h"

namespace rdmafs::fs {

/// While this lives, what the calling thread creates belongs to a client's user from the start,
/// and the kernel applies set-group-id directories and quotas as it would for that user. The
/// thread keeps its privileges: the client's kernel has checked the permissions.
class ActingAs : Immovable {
 public:
  ActingAs(uint32_t uid, uint32_t gid);
  ~ActingAs();

 private:
  bool switched_;
};

/// Gives up the privilege to exceed disk quotas, for this thread and those that it starts.
void submit_to_quotas();

}  // namespace rdmafs::fs
