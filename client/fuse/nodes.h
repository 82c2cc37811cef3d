#pragma once

#include <unordered_map>

#include "client/fuse/libfuse.h"
#include "client/fuse/saved_mount.h"
#include "client/volume/volume.h"
#include "fs/cluster/per_file_locks.h"
#include "net/loop/jobs.h"

namespace rdmafs::client::fuse {

/// An inode that the kernel knows, and what the kernel has cached of it.
struct Node {
  InodeRef inode;
  uint64_t lookups = 0;
  /// A digest of the change counter and ctime, and the size, that the kernel was last given.
  uint64_t told_stamp = 0;
  uint64_t told_size = 0;
  /// The kernel holds no page from before this data version.
  uint32_t pages_version = 0;
  bool has_pages = false;
  /// The size was new to it, so it may be about to take it.
  bool was_resized = false;

  [[nodiscard]] bool pages_are_stale() const {
    return has_pages && pages_version != inode->data_version();
  }

  /// Records that the kernel is being given these attributes. Returns whether they are new to it.
  bool tell(const fs::Attributes& attributes);
};

/// Tracks the inodes that the kernel knows, and invalidates what it has cached of them. A node's
/// number is its file's id, except for the mount's top.
///
/// The kernel keeps a file's pages until it is told to drop them, which happens when the inode's
/// data version has moved. An open or a lock waits for that, in catch_up(). Any other reply with
/// attributes only starts it, in describe().
class Nodes : Immovable {
 public:
  /// A request for which the kernel keeps some of a file's pages locked, until it is answered.
  class LockedPages : Immovable {
   public:
    LockedPages(Nodes& nodes, const Inode& inode) : place_(nodes.locked_pages_, inode.id()) {}

   private:
    fs::PerFileLocks::Guard place_;
  };

  Nodes(Loop& loop, Volume& volume);
  ~Nodes();

  void attach(fuse_session* session) { session_ = session; }

  /// Returns once the session is no longer in use.
  Task<> detach();

  /// Whether the kernel is being told to drop pages.
  [[nodiscard]] bool is_dropping() const { return !drops_.empty() || !in_kernel_.empty(); }
  [[nodiscard]] std::vector<SavedNode> save() const;
  void restore(const std::vector<SavedNode>& nodes);

  /// The kernel names only nodes that it has not forgotten.
  Node& at(fuse_ino_t number) { return nodes_.at(number); }
  Node* find(fuse_ino_t number);

  [[nodiscard]] fuse_ino_t number_of(const Inode& inode) const;

  /// Counts one lookup. If the kernel does not get the entry after all, forget() it.
  fuse_entry_param entry(const InodeRef& inode, Duration age = {});
  void forget(fuse_ino_t number, uint64_t lookups);

  struct Described {
    struct stat status;
    double seconds_to_live;
  };
  Described describe(Inode& inode);

  /// For a change that the kernel does not know to have happened.
  void outdate(Inode& inode);

  /// Call before the kernel caches any of the file's data.
  void note_pages(fuse_ino_t number);

  /// Leaves the kernel with nothing older than what the inode knows.
  Task<> catch_up(fuse_ino_t number);

  /// Puts a whole file into the kernel's cache, which saves it asking. That locks pages, so on the
  /// loop it is safe only while the kernel has the file open nowhere.
  void offer_pages(fuse_ino_t number, const Buffer& contents);

  /// Makes the kernel forget the file's attributes. It never blocks.
  void drop_attributes(fuse_ino_t number);

  /// Makes the kernel drop the file's pages if they are of an old version. That waits for requests
  /// that only the loop can answer, so it is done on another thread.
  Task<> drop_stale_pages(fuse_ino_t number);

 private:
  Task<> await_unlocked_pages(fs::FileId file);

  Loop& loop_;
  Volume& volume_;
  fuse_session* session_ = nullptr;
  std::unordered_map<fuse_ino_t, Node> nodes_;
  fs::PerFileLocks locked_pages_;
  fs::PerFileLocks dropping_;
  /// The drops that are using the session.
  RangeLock in_kernel_;
  JobBarrier barrier_{loop_};
  Scope drops_;
};

inline double seconds(Duration duration) {
  return std::chrono::duration<double>(std::max(duration, Duration::zero())).count();
}

}  // namespace rdmafs::client::fuse
