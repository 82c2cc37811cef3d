#include <fcntl.h>
#include <sys/file.h>

#include "client/fuse/adapter.h"

namespace rdmafs::client::fuse {
namespace {

using fs::FileLock;
using fs::LockMode;

FileLock from_fcntl(const struct flock& lock, uint64_t owner) {
  const auto first = static_cast<uint64_t>(lock.l_start);
  return {.owner = owner,
          .mode = lock.l_type == F_RDLCK   ? LockMode::kShared
                  : lock.l_type == F_WRLCK ? LockMode::kExclusive
                                           : LockMode::kUnlocked,
          .first = first,
          .last = lock.l_len == 0 ? FileLock::kToEnd : first + lock.l_len - 1,
          .pid = static_cast<uint32_t>(lock.l_pid)};
}

struct flock to_fcntl(const std::optional<FileLock>& lock) {
  struct flock reply{};
  reply.l_type = F_UNLCK;
  if (!lock) return reply;
  reply.l_type = lock->mode == LockMode::kShared ? F_RDLCK : F_WRLCK;
  reply.l_whence = SEEK_SET;
  reply.l_start = static_cast<off_t>(lock->first);
  reply.l_len =
      lock->last == FileLock::kToEnd ? 0 : static_cast<off_t>(lock->last - lock->first + 1);
  reply.l_pid = static_cast<pid_t>(lock->pid);
  return reply;
}

// The grant is answered only once the kernel has dropped what it cached before the lock.
Task<Result<>> set_lock(Call& call, fuse_ino_t node, FileRef file, FileLock lock, bool wait) {
  const bool* interrupted = &call.interrupted;
  auto done = co_await call.adapter.volume.locks().set(file, lock, wait, interrupted);
  if (!done || lock.mode == LockMode::kUnlocked) co_return done;
  co_await call.adapter.nodes.catch_up(node);
  if (call.abandoned()) {
    // The caller may have closed the file already, and nobody else will unlock.
    lock.mode = LockMode::kUnlocked;
    co_return co_await call.adapter.volume.locks().set(file, lock, false, interrupted);
  }
  co_return {};
}

Task<Result<>> set_fcntl_lock(Call& call, fuse_ino_t node, fuse_file_info info, struct flock lock,
                              int wait) {
  return set_lock(call, node, file_of(call, info), from_fcntl(lock, info.lock_owner), wait != 0);
}

Task<Result<>> set_flock(Call& call, fuse_ino_t node, fuse_file_info info, int operation) {
  const FileLock lock{.family = fs::LockFamily::kFlock,
                      .owner = info.lock_owner,
                      .mode = (operation & LOCK_SH) != 0   ? LockMode::kShared
                              : (operation & LOCK_EX) != 0 ? LockMode::kExclusive
                                                           : LockMode::kUnlocked};
  return set_lock(call, node, file_of(call, info), lock, (operation & LOCK_NB) == 0);
}

Task<Result<>> test_lock(Call& call, fuse_ino_t /*node*/, fuse_file_info info, struct flock lock) {
  const FileRef file = file_of(call, info);
  const FileLock wanted = from_fcntl(lock, info.lock_owner);
  const bool* interrupted = &call.interrupted;
  const auto conflict = co_await call.adapter.volume.locks().test(file, wanted, interrupted);
  if (!conflict) co_return propagate(conflict);
  const struct flock reply = to_fcntl(*conflict);
  call.reply(fuse_reply_lock, &reply);
  co_return {};
}

}  // namespace

void add_lock_operations(fuse_lowlevel_ops& operations) {
  operations.getlk = dispatch<test_lock>;
  operations.setlk = dispatch<set_fcntl_lock>;
  operations.flock = dispatch<set_flock>;
}

}  // namespace rdmafs::client::fuse
