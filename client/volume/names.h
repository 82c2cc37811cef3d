#pragma once

#include <string>

#include "client/volume/context.h"
#include "client/volume/writer.h"
#include "net/loop/range_lock.h"

namespace rdmafs::client {

/// What a new file is to be.
struct NewFile {
  uint32_t mode = 0;
  uint32_t umask = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t device = 0;
  std::string link_target;
};

struct WhiteoutOwner {
  uint32_t uid = 0;
  uint32_t gid = 0;
};

/// The operations on a volume's names. Each asks the brick, unless it is a lookup that delegations
/// answer, and keeps the inodes and the delegations up to date from the reply.
class Names : Immovable {
 public:
  Names(const Context& context, Writers& writers) : context_(context), writers_(writers) {}

  /// For a subvolume in another group, the inode's attributes are unknown if they have expired.
  Task<Result<InodeRef>> lookup(InodeRef parent, std::string name);

  /// Also keeps the file from disappearing for a second, even if it loses the name.
  Task<Result<InodeRef>> lookup_and_hold(InodeRef parent, std::string name);

  /// For a file that the caller knows only by its id, as from an NFS file handle.
  Task<Result<InodeRef>> find(FileId file);
  Task<Result<InodeRef>> find_parent(FileId directory);

  /// Opens the new file under `handle`, unless that is 0. With an empty name it has none, until
  /// link() gives it one.
  Task<Result<InodeRef>> create(InodeRef parent, std::string name, NewFile file,
                                fs::Handle handle = 0);

  Task<Result<>> link(InodeRef file, InodeRef parent, std::string name);

  // These act on the file that the client last saw under the name. If another has taken its place
  // they fail with ESTALE, and the next attempt looks afresh.
  Task<Result<>> remove(InodeRef parent, std::string name, bool directory);
  Task<Result<>> rename(InodeRef parent, std::string name, InodeRef new_parent,
                        std::string new_name, fs::Rename::Mode mode, WhiteoutOwner whiteout = {});

  /// What lookup_and_hold() has open, each handle with some file of its home.
  [[nodiscard]] std::vector<fs::Reclaim::Item> brief_holds() const;
  void hold_briefly(FileId at_home, fs::Handle handle);

 private:
  /// What a home has granted for new files.
  struct Ids {
    explicit Ids(Loop& loop) : asking(loop) {}

    fs::GrantIds::Reply left;
    RangeLock asking;
  };

  Task<Result<InodeRef>> ask(InodeRef parent, std::string name, fs::Handle handle);
  InodeRef cross(const Inode& parent, const std::string& name, FileId junction);
  std::optional<Result<InodeRef>> find_delegated(const Inode& parent, const std::string& name);
  Task<Result<InodeRef>> last_seen(InodeRef parent, std::string name);
  Task<> release_later(fs::Handle handle);
  Task<Result<FileId>> take_id(fs::GroupIndex home);
  void drop_ids(fs::GroupIndex home);
  Task<Result<fs::Rename::Reply>> send_rename(fs::Rename::Request request);
  void note_edited(Inode& directory, const fs::Attributes& now);
  void note_renamed(Inode& parent, Inode& new_parent, Inode& file,
                    const fs::Rename::Request& request, const fs::Rename::Reply& reply);
  void note_unlinked(const fs::Attributes& left);

  const Context& context_;
  Writers& writers_;
  std::map<fs::GroupIndex, Ids> ids_;
  std::map<fs::Handle, FileId> brief_holds_;
};

}  // namespace rdmafs::client
