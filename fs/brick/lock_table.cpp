#include "fs/brick/lock_table.h"

#include <algorithm>

namespace rdmafs::fs {
namespace {

bool holds_any(const LockSet& locks, const Peer& peer) {
  return std::ranges::any_of(locks.held(),
                             [&](const LockSet::Held& held) { return held.client == peer.id(); });
}

}  // namespace

Result<Lock::Reply> LockTable::handle(Peer& peer, const Lock::Request& request) {
  if (!is_valid(request.lock) || request.intent > Lock::Intent::kTest) return fail(EINVAL);
  const LockSet::Held wanted{peer.id(), request.lock};
  const auto found = files_.find(request.file);
  auto conflict = found == files_.end() ? std::nullopt : found->second.locks.conflict(wanted);
  Lock::Reply reply;
  if (conflict) {
    if (conflict->client != peer.id()) conflict->lock.pid = 0;
    reply.conflict = conflict->lock;
  }
  if (request.intent == Lock::Intent::kTest) return reply;
  if (conflict && request.intent == Lock::Intent::kTry) return reply;

  std::set<FileId>& involved = involved_[&peer];
  const bool only_frees = request.lock.mode == LockMode::kUnlocked &&
                          (request.lock.first == 0 || request.lock.last == FileLock::kToEnd);
  if (!only_frees) {
    if (involved.size() >= kMaxFilesPerClient && !involved.contains(request.file)) {
      return fail(ENOLCK, "a client may lock at most {} files", kMaxFilesPerClient);
    }
    // An unlock adds a lock only by splitting one, and is given more room than a new lock.
    const size_t limit = kMaxLocksPerFile * (request.lock.mode == LockMode::kUnlocked ? 2 : 1);
    if (found != files_.end() && found->second.locks.held().size() >= limit) {
      return fail(ENOLCK, "a file may have at most {} locks", kMaxLocksPerFile);
    }
  }
  involved.insert(request.file);
  Locked& file = files_[request.file];
  if (conflict) {
    if (std::ranges::count(file.waiting, &peer) == 0) file.waiting.push_back(&peer);
  } else {
    file.locks.apply(wanted);
    if (request.lock.mode != LockMode::kExclusive) wake_and_tidy(request.file, peer);
  }
  return reply;
}

bool LockTable::drop(Peer& peer) {
  const std::set<FileId> ids = std::exchange(involved_[&peer], {});
  for (const FileId id : ids) {
    Locked& file = files_.at(id);
    file.locks.drop_client(peer.id());
    std::erase(file.waiting, &peer);
    wake_and_tidy(id, peer);
  }
  involved_.erase(&peer);
  return !ids.empty();
}

bool LockTable::is_held(const Peer& peer, FileId file, const FileLock& lock) const {
  const auto covers = [&](const LockSet::Held& held) {
    return held.client == peer.id() && held.lock.family == lock.family &&
           held.lock.owner == lock.owner && held.lock.first <= lock.first &&
           held.lock.last >= lock.last &&
           (held.lock.mode == lock.mode || held.lock.mode == LockMode::kExclusive);
  };
  const auto found = files_.find(file);
  return found != files_.end() && std::ranges::any_of(found->second.locks.held(), covers);
}

std::map<Token, size_t> LockTable::counts() const {
  std::map<Token, size_t> all;
  for (const auto& entry : files_) {
    for (const LockSet::Held& held : entry.second.locks.held()) ++all[held.client];
  }
  return all;
}

// Waiters hear before the unlocker gets its reply, so it cannot take the lock straight back.
void LockTable::wake_and_tidy(FileId id, Peer& actor) {
  Locked& file = files_.at(id);
  std::vector<Peer*> affected = std::exchange(file.waiting, {});
  for (Peer* waiter : affected) waiter->notify(notice_frame(LockFreed{id}));
  affected.push_back(&actor);
  for (Peer* peer : affected) {
    if (!holds_any(file.locks, *peer)) involved_[peer].erase(id);
  }
  if (file.locks.empty()) files_.erase(id);
}

}  // namespace rdmafs::fs
