#pragma once

#include <memory>

#include "fs/store/audit.h"
#include "fs/store/client_records.h"
#include "fs/store/file_flags.h"
#include "fs/store/format/view_file.h"
#include "fs/store/freeze.h"
#include "fs/store/moves.h"
#include "fs/store/objects.h"
#include "fs/store/tree.h"

namespace rdmafs::fs {

/// The files of one brick, kept in an ordinary directory. Its parts handle the RPCs that read and
/// change them. It knows nothing of loops, sessions or other bricks: it is plain blocking code that
/// any thread may call.
struct Store : Immovable {
  /// See BrickDirectory::open(). The process's umask must be 0, since clients send their own.
  static Result<std::unique_ptr<Store>> open(Host& host, const std::string& path,
                                             const std::string& volume, const Log& log);

  Store(std::unique_ptr<BrickDirectory> held, std::unique_ptr<Superblock> loaded, LocalFile orphans,
        LocalFile client_records, const Log& log);

  /// Passes a request to the part that has a handler for it.
  template <class Request>
  auto handle(const Request& request) {
    if constexpr (requires { tree.handle(request); }) {
      return tree.handle(request);
    } else if constexpr (requires { contents.handle(request); }) {
      return contents.handle(request);
    } else if constexpr (requires { layouts.handle(request); }) {
      return layouts.handle(request);
    } else if constexpr (requires { objects.handle(request); }) {
      return objects.handle(request);
    } else if constexpr (requires { moves.handle(request); }) {
      return moves.handle(request);
    } else if constexpr (requires { subvolumes.handle(request); }) {
      return subvolumes.handle(request);
    } else if constexpr (requires { flags.handle(request); }) {
      return flags.handle(request);
    } else if constexpr (requires { trash.handle(request); }) {
      return trash.handle(request);
    } else if constexpr (requires { clients.handle(request); }) {
      return clients.handle(request);
    } else if constexpr (requires { directory->handle(request); }) {
      return directory->handle(request);
    } else {
      static_assert(std::is_same_v<Request, Audit::Request>,
                    "no part of the Store handles this request");
      return audit(files, subvolumes, request);
    }
  }

  /// Makes a change that this brick begins, rather than replays.
  template <class Rpc>
  Result<typename Rpc::Reply> change(const typename Rpc::Request& request) {
    const auto run = [&]() -> Result<typename Rpc::Reply> {
      if (auto allowed = flags.check(request); !allowed) return propagate(allowed);
      return checked(handle(request), true);
    };
    return Rpc::kTraits.change->alters == Alters::kFiles ? freeze.admit(run) : run();
  }

  /// Puts everything on stable storage.
  Result<> sync() const;
  /// Likewise, if anything has changed since the last call. This finds write-back errors in files
  /// that no client syncs.
  void sync_if_changed();

  /// If the filesystem has shut down, this records that writes were lost. See
  /// BrickDirectory::probe().
  void check_disk(bool writing);
  /// Passes an outcome on, after a check_disk() if it blames the disk.
  template <class T>
  Result<T> checked(Result<T> outcome, bool writing) {
    if (is_disk_fault(outcome.code())) check_disk(writing);
    return outcome;
  }

  /// Syncs everything, and records a clean stop. Without this call, the next run assumes a crash.
  Result<> close();

  std::unique_ptr<BrickDirectory> directory;
  std::unique_ptr<Superblock> superblock;
  DeferredCloses deferred_closes;
  OpenFiles open_files;
  FileTable files;
  StripeGuard guard;
  IdMutexes name_locks;
  Subvolumes subvolumes;
  Digests digests;
  TrashLogs trash;
  Tree tree;
  Contents contents;
  FileFlags flags;
  Layouts layouts;
  Objects objects;
  Moves moves;
  ClientRecords clients;
  ViewFile view_file;
  Freeze freeze;

 private:
  const Log& log_;
  std::atomic<bool> has_shut_down_ = false;
};

}  // namespace rdmafs::fs
