#pragma once

#include <memory>
#include <string>

#include "fs/store/contents.h"
#include "fs/store/tree.h"

namespace rdmafs::fs {

/// A brick's directory, ready to be served. It knows nothing of loops or sessions: its parts are
/// plain blocking code that any thread may call.
struct Store : Immovable {
  /// See BrickDirectory::open(). Sets the process's umask to 0, as clients bring their own.
  static Result<std::unique_ptr<Store>> open(const std::string& path, const std::string& volume,
                                             const Log& log);

  Store(BrickDirectory held, std::unique_ptr<Ledger> loaded, Fd orphans, const Log& log);

  /// Puts everything on stable storage. Call it last; not calling it is a crash.
  Result<> close();

  BrickDirectory directory;
  std::unique_ptr<Ledger> ledger;
  OpenFiles open_files;
  FileTable files;
  Tree tree;
  Contents contents;
};

}  // namespace rdmafs::fs
