#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "client/volume/saved_volume.h"
#include "client/volume/unsynced.h"
#include "fs/protocol/home.h"
#include "net/loop/loop.h"

namespace rdmafs::client {

using fs::FileId;
class InodeTable;

/// What the client knows of one file. There can be millions, so it holds nothing that only an open
/// file needs.
class Inode : Immovable {
 public:
  Inode(InodeTable& table, const fs::Attributes& attributes);
  ~Inode();

  [[nodiscard]] FileId id() const { return attributes_.id; }

  /// The newest attributes that the brick has sent.
  [[nodiscard]] const fs::Attributes& attributes() const { return attributes_; }

  /// How much longer they may be used without asking.
  [[nodiscard]] Duration time_to_live() const;

  /// Takes attributes that were true at `when`, unless newer ones have overtaken them.
  void update(const fs::Attributes& attributes, TimePoint when);

  /// Likewise, from the reply to a change that this client made.
  void update_after_own_change(const fs::Attributes& attributes);

  /// The attributes are known to hold still, or may no longer.
  void confirm();
  void expire() { fetched_ = TimePoint::min(); }

  /// For a file that this client removed, and that the brick no longer has.
  void mark_gone();
  [[nodiscard]] bool gone() const { return gone_; }

  /// The change counter that the brick has if only this client has changed the file since the last
  /// revalidate().
  [[nodiscard]] uint64_t expected_change() const { return validated_change_ + own_changes_; }

  /// Starts a new data version if the attributes show a change that was not this client's.
  void revalidate();

  /// Rises whenever another client may have changed the file's data. Data that was cached under
  /// another version must not be used.
  [[nodiscard]] uint32_t data_version() const { return data_version_; }
  void outdate_data() { ++data_version_; }

  /// The directory in which the file was last seen.
  [[nodiscard]] FileId parent() const { return parent_; }
  /// Whether it is the root of a subvolume in another group than its parent.
  [[nodiscard]] bool is_behind_junction() const {
    return parent_ != FileId::kNone && fs::crosses_homes(parent_, id());
  }

  [[nodiscard]] SavedInode save() const;

  /// Rises whenever this client starts or finishes changing the file, and when its delegation ends.
  uint32_t edits = 0;
  uint32_t changes_under_way = 0;

  Unsynced unsynced;
  /// This client has made it without a name, and may give it one.
  bool is_linkable = false;

 private:
  friend class InodeTable;

  InodeTable& table_;
  fs::Attributes attributes_;
  TimePoint fetched_;
  uint64_t validated_change_;
  uint32_t own_changes_ = 0;
  uint32_t data_version_ = 0;
  FileId parent_ = FileId::kNone;
  std::string name_;
  bool gone_ = false;
  bool has_own_change_ = false;
};

using InodeRef = std::shared_ptr<Inode>;

/// The inodes that somebody refers to, by id and by the name under which each was last seen. It
/// must outlive them.
class InodeTable : Immovable {
 public:
  explicit InodeTable(Loop& loop) : loop_(loop) {}

  void set_attribute_timeout(Duration timeout) { attribute_timeout_ = timeout; }

  /// The inode with these attributes' id, made or updated.
  InodeRef intern(const fs::Attributes& attributes, TimePoint when);

  /// Its attributes have expired.
  InodeRef restore(const SavedInode& saved);
  void reserve(size_t count);

  [[nodiscard]] InodeRef find(FileId id) const;

  /// A guess: another client may have changed the name since.
  [[nodiscard]] InodeRef find(FileId parent, std::string_view name) const;

  void set_name(Inode& inode, FileId parent, std::string_view name);
  void forget_name(FileId parent, std::string_view name);

  /// For a message: the path under which it was last seen, as far up as that is known.
  [[nodiscard]] std::string describe(const Inode& inode) const;

  /// Call after a restart or a failover of a home, at which its change counters jump.
  void expire_all(fs::GroupIndex home);

  /// Counts the inodes that have gone after this client had changed them. A reply from before such
  /// a change could make the inode anew, as it no longer is.
  [[nodiscard]] uint64_t changes_forgotten() const { return changes_forgotten_; }

 private:
  friend class Inode;

  struct NameKey {
    NameKey(FileId directory, std::string_view text) : parent(directory), name(text) {}
    // NOLINTNEXTLINE(google-explicit-constructor): the table has inodes, and is searched by name.
    NameKey(const Inode* inode) : NameKey(inode->parent_, inode->name_) {}

    FileId parent;
    std::string_view name;
  };
  /// Both the hash and the equality.
  struct ByName {
    using is_transparent = void;
    size_t operator()(NameKey key) const;
    bool operator()(NameKey one, NameKey other) const {
      return one.parent == other.parent && one.name == other.name;
    }
  };

  void unname(Inode& inode);

  Loop& loop_;
  Duration attribute_timeout_{};
  uint64_t changes_forgotten_ = 0;
  std::unordered_map<FileId, std::weak_ptr<Inode>> by_id_;
  std::unordered_set<Inode*, ByName, ByName> by_name_;
};

}  // namespace rdmafs::client
