#pragma once

#include "client/volume/volume.h"

namespace rdmafs::client {

/// Operations by path, for a user of a Volume that has no kernel to walk paths for it. Each step
/// is a lookup. A path cannot leave the volume's top, and an absolute link gives EXDEV.
class Paths {
 public:
  explicit Paths(Volume& volume) : volume_(volume) {}

  Task<Result<InodeRef>> find(std::string path);
  /// `flags` are open(2)'s.
  Task<Result<FileRef>> open(std::string path, int flags, NewFile file);
  Task<Result<>> make(std::string path, NewFile file);
  Task<Result<>> rename(std::string from, std::string to);
  Task<Result<>> remove(std::string path);

 private:
  /// Where a path leads.
  struct Place {
    InodeRef parent;
    /// Empty if the path ends in "." or "..", or is the top.
    std::string name;
    /// Null if nothing has the name.
    InodeRef inode;
    /// Set for such a name, if only a directory may take it.
    bool ends_in_slash = false;
  };

  Task<Result<Place>> walk(std::string path, bool follow_last);
  Task<Result<InodeRef>> find_once(std::string path);
  Task<Result<FileRef>> open_once(std::string path, int flags, NewFile file);
  Task<Result<>> make_once(std::string path, NewFile file);
  Task<Result<>> rename_once(std::string from, std::string to);
  Task<Result<>> remove_once(std::string path);

  Volume& volume_;
};

}  // namespace rdmafs::client
