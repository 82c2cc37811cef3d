#pragma once

#include <optional>
#include <string>

#include "client/volume/files.h"

namespace rdmafs::client {

/// The operations on what describes a file: attributes, extended attributes and link targets.
class Metadata : Immovable {
 public:
  /// Attributes that include this client's own outstanding changes, and how long they may be kept.
  struct View {
    fs::Attributes attributes;
    Duration time_to_live{};
    /// No change is outstanding, so the inode can be revalidated.
    bool settled = false;
  };

  Metadata(const Context& context, Writers& writers) : context_(context), writers_(writers) {}

  /// What is known now, without asking.
  [[nodiscard]] View view(const Inode& inode) const;

  /// Makes view() exact and recent, asking the brick only if it must.
  Task<Result<>> refresh(InodeRef inode);

  /// For what a lookup has returned. If that lies behind a junction, it is refreshed, unless its
  /// home takes more than a moment.
  Task<Result<>> complete(InodeRef found);

  /// Asks the brick whatever is cached, and revalidates the inode's data.
  Task<Result<>> reload(InodeRef inode);

  /// `through` is the opening that the caller used, if any.
  Task<Result<>> set(InodeRef inode, fs::AttributeChanges changes, FileRef through = nullptr,
                     bool drops_set_id = false);

  /// For a directory; Files syncs regular files.
  Task<Result<>> sync(InodeRef inode);

  Task<Result<std::string>> read_link(InodeRef inode);

  /// With no name, the names as listxattr(2) gives them.
  Task<Result<Buffer>> get_xattr(InodeRef inode, std::optional<std::string> name);
  Task<Result<>> set_flags(InodeRef inode, uint8_t flags);
  Task<Result<>> set_xattr(InodeRef inode, std::string name, Buffer value, fs::SetXattr::Mode mode);

  /// Of the volume, or of the file's subvolume where that has limits.
  Task<Result<fs::GetSpace::Reply>> space(FileId file);

 private:
  /// Asks, unless the file's delegation has the answer under `key`.
  template <class Rpc>
  Task<Result<Buffer>> read_value(InodeRef inode, std::string key, typename Rpc::Request request);

  const Context& context_;
  Writers& writers_;
};

}  // namespace rdmafs::client
