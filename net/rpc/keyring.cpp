#include "net/rpc/keyring.h"

#include "net/loop/jobs.h"

namespace rdmafs {

void Keyring::set_current(const Key& key) const {
  keys_->current = key;
  if (keys_->next == keys_->current) keys_->next.reset();
}

Task<bool> Keyring::reload(Loop& loop) const {
  if (original().path().empty()) co_return false;
  const auto job = [path = original().path()] { return Key::load(path); };
  const auto present = co_await offload(loop, JobClass::kBackground, job);
  if (!present || *present == original()) co_return false;
  keys_->original = *present;
  set_current(*present);
  loop.log().info("{} has a new key, which is used from now on", present->path());
  co_return true;
}

}  // namespace rdmafs
