#include "client/volume/locks.h"

#include <algorithm>
#include "net/base/rare.h"

namespace rdmafs::client {
namespace {

using fs::LockFamily;
using fs::LockMode;
using Intent = fs::Lock::Intent;

/// A LockFreed notice is lost with its link, so waiters also ask again by themselves.
constexpr Duration kRetryInterval = 1s;
constexpr Duration kGraceRetryInterval = 100ms;

/// Lowers what the owner holds inside the lock's range to the lock's mode, and raises nothing.
void weaken(fs::LockSet& locks, const fs::FileLock& lock) {
  if (lock.mode == LockMode::kExclusive) return;
  for (const auto& held : std::vector(locks.held())) {
    fs::FileLock part = lock;
    part.first = std::max(lock.first, held.lock.first);
    part.last = std::min(lock.last, held.lock.last);
    if (held.lock.family == lock.family && held.lock.owner == lock.owner && fs::is_valid(part)) {
      locks.apply({.lock = part});
    }
  }
}

bool holds(const fs::LockSet& locks, LockFamily family, uint64_t owner, LockMode mode) {
  return std::ranges::any_of(locks.held(), [&](const auto& held) {
    return held.lock.family == family && held.lock.owner == owner && held.lock.mode == mode;
  });
}

}  // namespace

std::shared_ptr<Locks::Locked> Locks::state_of(const FileRef& file) {
  auto& state = files_[file->inode().id()];
  if (!state) state = std::make_shared<Locked>(context_.loop);
  state->writer = file->writer;
  return state;
}

void Locks::tidy(FileId id) {
  const auto found = files_.find(id);
  if (found != files_.end() && found->second.use_count() == 1 && found->second->held.empty()) {
    files_.erase(found);
  }
}

Task<Result<>> Locks::set(FileRef file, fs::FileLock lock, bool wait, const bool* interrupted) {
  // As on a local disk, flock gives up a shared lock before it asks for an exclusive one.
  // Otherwise two holders who both upgrade would wait for each other.
  if (lock.family == LockFamily::kFlock && lock.mode == LockMode::kExclusive &&
      holds(state_of(file)->held, lock.family, lock.owner, LockMode::kShared)) {
    const Owner owner{lock.family, lock.owner};
    co_await unlock_all(file, owner);
  }
  co_await file->writer->drain();
  const Intent intent = wait ? Intent::kQueue : Intent::kTry;
  const auto reply = co_await ask(file, lock, intent, interrupted);
  tidy(file->inode().id());
  if (!reply) co_return propagate(reply);
  if (reply->conflict) co_return fail(EAGAIN);
  if (lock.mode == LockMode::kUnlocked) co_return {};
  co_return co_await metadata_.reload(file->writer->inode());
}

Task<Result<std::optional<fs::FileLock>>> Locks::test(FileRef file, fs::FileLock lock,
                                                      const bool* interrupted) {
  const auto reply = co_await ask(file, lock, Intent::kTest, interrupted);
  tidy(file->inode().id());
  if (!reply) co_return propagate(reply);
  co_return reply->conflict;
}

// Asks until the answer is final.
Task<Result<fs::Lock::Reply>> Locks::ask(FileRef file, fs::FileLock lock, Intent intent,
                                         const bool* interrupted) {
  const auto state = state_of(file);
  const fs::Lock::Request request{file->inode().id(), lock, intent};
  while (true) {
    const uint64_t freed = state->freed;
    auto reply = co_await ask_once(*state, file, request);
    if (!reply || !(reply->too_early || (reply->conflict && intent == Intent::kQueue))) {
      co_return reply;
    }
    const TimePoint retry =
        context_.loop.now() + (reply->too_early ? kGraceRetryInterval : kRetryInterval);
    while (state->freed == freed && !*interrupted && context_.loop.now() < retry) {
      co_await woken_.wait_until(retry);
    }
    if (*interrupted) co_return fail(EINTR);
  }
}

// What a request gives up leaves our record before it is sent, and what it gains enters only once
// it is granted. So whenever the brick restarts, we reclaim nothing that another may have been
// given.
Task<Result<fs::Lock::Reply>> Locks::ask_once(Locked& state, FileRef file,
                                              fs::Lock::Request request) {
  const fs::FileLock& lock = request.lock;
  const bool testing = request.intent == Intent::kTest;
  if (!testing) state.owners[{lock.family, lock.owner}] = file->handle;
  RangeLock::Guard guard(state.ordering);
  co_await guard.wait();

  const fs::LockSet before = lock.mode == LockMode::kShared ? state.held : fs::LockSet();
  fs::GroupConnection& home = context_.home(request.file);
  const uint64_t binding = home.binding();
  if (!testing) weaken(state.held, lock);
  const fs::GroupConnection::Allowed allowed = [&] {
    return lock.mode == LockMode::kUnlocked || file->cursor.fence == file->writer->cursor().fence;
  };
  auto reply = co_await home.call<fs::Lock>(request, allowed);
  if (testing) co_return reply;
  if (reply && !reply->too_early && !reply->conflict) {
    state.held.apply({.lock = lock});
    state.owners[{lock.family, lock.owner}] = file->handle;
  } else if (lock.mode == LockMode::kShared && state.held != before) {
    // The owner still counts on its exclusive lock, which a new term was not asked to keep.
    if (binding == home.binding()) {
      state.held = before;
    } else {
      rare<"a lock is lost while it is being downgraded">();
      state.writer->raise_fence();
    }
  }
  co_return reply;
}

Task<> Locks::unlock_all(FileRef file, Owner owner) {
  co_await file->writer->drain();
  const fs::FileLock lock{.family = owner.first, .owner = owner.second};
  const bool never = false;
  const bool* interrupted = &never;
  // Releasing everything is always granted.
  [[maybe_unused]] const auto reply = co_await ask(file, lock, Intent::kTry, interrupted);
  state_of(file)->owners.erase(owner);
  tidy(file->inode().id());
}

Task<> Locks::drop_owner(FileRef file, uint64_t owner) {
  const auto found = files_.find(file->inode().id());
  const Owner process{LockFamily::kFcntl, owner};
  if (found != files_.end() && found->second->owners.contains(process)) {
    co_await unlock_all(file, process);
  }
}

Task<> Locks::drop_opening(FileRef file) {
  const auto found = files_.find(file->inode().id());
  if (found == files_.end()) co_return;
  const auto owners = found->second->owners;
  for (const auto& entry : owners) {
    if (entry.second == file->handle) co_await unlock_all(file, entry.first);
  }
}

void Locks::handle_notice(const Frame& frame) {
  const auto notice = notice_in<fs::LockFreed>(frame);
  const auto found = notice ? files_.find(notice->file) : files_.end();
  if (found == files_.end()) return;
  ++found->second->freed;
  wake();
}

void Locks::list_held(std::vector<fs::Reclaim::Item>& items) const {
  for (const auto& [id, state] : files_) {
    for (const auto& held : state->held.held()) items.push_back({.file = id, .lock = held.lock});
  }
}

std::vector<SavedLocks> Locks::save() const {
  std::vector<SavedLocks> all;
  for (const auto& [id, state] : files_) {
    SavedLocks& saved = all.emplace_back(SavedLocks{id});
    for (const auto& held : state->held.held()) saved.held.push_back(held.lock);
    for (const auto& [owner, handle] : state->owners)
      saved.owners.push_back({owner.first, owner.second, handle});
  }
  return all;
}

void Locks::restore(const SavedLocks& saved, std::shared_ptr<Writer> writer) {
  const auto state = files_[saved.file] = std::make_shared<Locked>(context_.loop);
  state->writer = std::move(writer);
  for (const fs::FileLock& lock : saved.held) state->held.apply({.lock = lock});
  for (const SavedLocks::Owner& one : saved.owners)
    state->owners[{one.family, one.owner}] = one.handle;
}

void Locks::lose_all(fs::GroupIndex home) {
  size_t lost = 0;
  for (const auto& entry : files_) {
    if (fs::home_of(entry.first) != home || std::exchange(entry.second->held, {}).empty()) continue;
    entry.second->writer->raise_fence();
    ++lost;
  }
  if (lost == 0) return;
  context_.loop.log().error(
      "this client was away for longer than its lease and lost its locks on {} files; writes to "
      "them fail until they are opened again",
      lost);
}

}  // namespace rdmafs::client
