#include "fs/store/credentials.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace rdmafs::fs {
namespace {

/// Makes every permitted capability effective, after giving up those in `dropped` for good.
void raise_capabilities(uint32_t dropped = 0) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0) return;
  sets[0].permitted &= ~dropped;
  for (auto& set : sets) set.effective = set.permitted;
  ::syscall(SYS_capset, &header, sets.data());
}

}  // namespace

ActingAs::ActingAs(uint32_t uid, uint32_t gid)
    : switched_(uid != ::geteuid() || gid != ::getegid()) {
  if (!switched_) return;
  ::setfsgid(gid);
  ::setfsuid(uid);
  raise_capabilities();  // setfsuid() has just lowered those that concern files.
}

ActingAs::~ActingAs() {
  if (!switched_) return;
  ::setfsuid(::geteuid());
  ::setfsgid(::getegid());
}

void submit_to_quotas() { raise_capabilities(CAP_TO_MASK(CAP_SYS_RESOURCE)); }

}  // namespace rdmafs::fs
