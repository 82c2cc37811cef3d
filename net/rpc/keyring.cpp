#include "net/rpc/keyring.h"

#include "net/loop/jobs.h"

namespace rdmafs {

void Keyring::rotate_to(const Key& key) const {
  const Token old = current().identity().volume_key;
  if (was_replaced(key)) return;
  if (old != key.identity().volume_key) keys_->replaced.push_back(old);
  keys_->current = key;
  if (next() == current()) keys_->next.reset();
}

Task<std::optional<Key>> Keyring::read_file(Loop& loop) const {
  if (from_file().path().empty()) co_return std::nullopt;
  const auto job = [path = from_file().path()] { return Key::load(path); };
  const auto present = co_await offload(loop, JobClass::kBackground, job);
  if (!present || *present == from_file() || was_replaced(*present)) {
    co_return std::nullopt;
  }
  co_return *present;
}

}  // namespace rdmafs
