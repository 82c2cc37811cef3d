#include "fs/brick/client_registry.h"

namespace rdmafs::fs {

ClientRegistry::ClientRegistry(ReplicatedStore& store, const Known& known)
    : store_(store),
      loop_(store.loop()),
      recorded_(known.clients),
      awaited_(known.clients),
      knows_all_(known.is_complete),
      removing_absent_(loop_),
      changed_(loop_) {}

Task<> ClientRegistry::hold_grace(Duration lease) {
  const TimePoint deadline = loop_.now() + lease;
  if (!awaited_.empty()) {
    loop_.log().info(
        "granting no new lock until its earlier clients ({}) are back, for at most {} s",
        awaited_.size(), lease / 1s);
  }
  while (!awaited_.empty() && loop_.now() < deadline) co_await changed_.wait_until(deadline);
  if (!awaited_.empty()) {
    loop_.log().warn("{} clients did not come back in time; freeing what they held",
                     awaited_.size());
  }
  knows_all_ &= awaited_.empty();
  const std::set<Token> absent = std::exchange(awaited_, {});
  bool all_removed = true;
  RangeLock::Guard guard(removing_absent_);
  co_await guard.wait();
  for (const Token& client : absent) {
    const auto removed = co_await remove(client);
    all_removed &= removed.has_value();
  }
  in_grace_ = !all_removed;
}

Task<Result<>> ClientRegistry::give_up_on(Token client) {
  RangeLock::Guard guard(removing_absent_);
  co_await guard.wait();
  if (!awaited_.contains(client)) co_return {};
  co_return co_await remove(client);
}

void ClientRegistry::stop_awaiting(const Token& client) {
  if (awaited_.erase(client) != 0) changed_.notify_all();
}

// A failure does not turn the client away: a full disk is when somebody must be able to mount and
// delete. It only means that the client gets no lock yet.
Task<Result<>> ClientRegistry::add(Token client) {
  co_await removing_absent_.wait_for_earlier();
  stop_awaiting(client);
  recorded_.insert(client);
  const AddClient::Request request{client, loop_.random() | 1};
  const auto added = co_await store_.change<AddClient>(request);
  if (added) {
    added_.insert(client);
    unrecorded_.erase(client);
  }
  if (added || added.is(kNotServing)) co_return without_value(added);
  if (unrecorded_.insert(client).second)
    loop_.log().warn("cannot add to .rdmafs/clients: {}", added.error().text());
  co_return {};
}

Task<Result<>> ClientRegistry::ensure_recorded(Token client) {
  if (!unrecorded_.contains(client)) co_return {};
  auto tried = co_await add(client);
  if (!tried || !unrecorded_.contains(client)) co_return tried;
  co_return fail(ENOLCK,
                 "the brick cannot record this client, so a lock would not outlast a restart; make "
                 "room on its disk");
}

// While the record stays, its client could reclaim locks after a restart, so nobody else may have
// them.
Task<Result<>> ClientRegistry::remove(Token client) {
  stop_awaiting(client);
  added_.erase(client);
  const RemoveClient::Request request{client};
  for (bool again = false; recorded_.contains(client); again = true) {
    const auto removed = co_await store_.change<RemoveClient>(request);
    if (removed) break;
    if (removed.is(kNotServing)) co_return propagate(removed);
    if (!again) {
      loop_.log().error(
          "cannot update .rdmafs/clients: {}; a dead client keeps its locks until the disk is "
          "mended",
          removed.error().text());
    }
    co_await sleep_for(loop_, 1s);
  }
  recorded_.erase(client);
  unrecorded_.erase(client);
  co_return {};
}

}  // namespace rdmafs::fs
