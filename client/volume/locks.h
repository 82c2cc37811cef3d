#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "client/volume/metadata.h"
#include "fs/protocol/lock_set.h"

namespace rdmafs::client {

/// flock and fcntl locks. The brick decides who has them; this waits for them, and remembers them
/// so that they can be reclaimed.
class Locks : Immovable {
 public:
  Locks(const Context& context, Metadata& metadata)
      : context_(context), metadata_(metadata), woken_(context.loop) {}

  /// Takes, changes or releases a lock. Releasing drains the file first, and taking revalidates it.
  /// Fails with EAGAIN if the lock is taken and `wait` is false, and with EINTR once `*interrupted`
  /// is set and wake() has been called.
  Task<Result<>> set(FileRef file, fs::FileLock lock, bool wait, const bool* interrupted);

  /// The lock that is in the way, if any.
  Task<Result<std::optional<fs::FileLock>>> test(FileRef file, fs::FileLock lock,
                                                 const bool* interrupted);

  /// Releases a process's fcntl locks. Call it when the process closes any descriptor of the file.
  Task<> drop_owner(FileRef file, uint64_t owner);

  /// Releases the locks that belong to this opening rather than to a process.
  Task<> drop_opening(FileRef file);

  void wake() { woken_.notify_all(); }
  void handle_notice(const Frame& frame);

  /// Adds the locks that are held, which must be reclaimed after a restart or a failover.
  void list_held(std::vector<fs::Reclaim::Item>& items) const;

  /// Call when a home has refused to give the locks back. Writes through the openings of those
  /// files fail from now on.
  void lose_all(fs::GroupIndex home);

  [[nodiscard]] std::vector<SavedLocks> save() const;
  /// `writer` is the file's.
  void restore(const SavedLocks& saved, std::shared_ptr<Writer> writer);

 private:
  using Owner = std::pair<fs::LockFamily, uint64_t>;

  struct Locked {
    explicit Locked(Loop& loop) : ordering(loop) {}

    std::shared_ptr<Writer> writer;
    fs::LockSet held;
    std::map<Owner, fs::Handle> owners;  // With the opening that each last locked through.
    RangeLock ordering;                  // So that `held` changes in the brick's order.
    uint64_t freed = 0;
  };

  std::shared_ptr<Locked> state_of(const FileRef& file);
  void tidy(FileId id);
  Task<Result<fs::Lock::Reply>> ask(FileRef file, fs::FileLock lock, fs::Lock::Intent intent,
                                    const bool* interrupted);
  Task<Result<fs::Lock::Reply>> ask_once(Locked& state, FileRef file, fs::Lock::Request request);
  Task<> unlock_all(FileRef file, Owner owner);

  const Context& context_;
  Metadata& metadata_;
  std::unordered_map<FileId, std::shared_ptr<Locked>> files_;
  Condition woken_;
};

}  // namespace rdmafs::client
