#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "fs/store/format/subvolume_labels.h"
#include "fs/store/format/superblock.h"
#include "fs/store/ids/id_set.h"

namespace rdmafs::fs {

/// This copy's counts of what each subvolume uses, in memory and in .rdmafs/usage. Any thread may
/// call, and calls block unless they say otherwise.
///
/// A subvolume's record is marked as *in doubt* before a change, and as exact once changes have
/// paused. So changes cost no writes here, and a crash leaves only busy subvolumes in doubt. Those
/// get a *walk*, which Recount carries out while their files go on changing.
class Accounts : Immovable {
 public:
  using Label = SubvolumeLabel;

  struct Record {
    FileId root{};
    Declaration declaration;
    Usage used;
    /// Empty while in doubt. Under another write verifier, changes may have been lost.
    std::optional<WriteVerifier> exact_under;
    /// Until the first walk has ended, a file inside may lack its label.
    bool is_being_adopted = true;

    static auto fields(auto& m) {
      return std::tie(m.root, m.declaration, m.used, m.exact_under, m.is_being_adopted);
    }
  };

  /// What a change has done to one file.
  struct Effect {
    ino_t inode = 0;
    Usage before;
    Usage after;
  };

  /// Where a walk is to go on.
  struct Place {
    /// Empty for the root.
    DiskHandle directory;
    uint64_t position = 0;
  };
  struct WalkId {
    Label label;
    uint64_t serial = 0;
  };

  Accounts(const BrickDirectory& directory, const Superblock& superblock)
      : directory_(directory), superblock_(superblock) {}

  Result<> load();
  /// When the file was last written before this run.
  [[nodiscard]] Time last_written() const { return last_written_; }
  /// Stores the counts that have changed. Call it now and then.
  void flush(bool is_last);
  /// Frees the records of subvolumes that are gone. Their removal must be on stable storage.
  void free_dropped();

  /// Opens an account, on stable storage, or gives one its new limits.
  Result<> declare(FileId root, const Declaration& declaration);
  void drop(FileId root);
  /// Starts a walk, or starts it anew.
  Result<> doubt(FileId root);

  /// Sets `more` aside, or with `enforces`, fails with EDQUOT if it does not fit.
  Result<> begin_change(const Label& label, Usage more, bool enforces);
  /// With no effect, it is unknown. Never blocks.
  void end_change(const Label& label, Usage more, const std::optional<Effect>& effect);

  // The rest never block.
  [[nodiscard]] std::optional<Label> find(FileId root) const;
  [[nodiscard]] bool is_live(const Label& label) const { return find(label.root) == label; }
  [[nodiscard]] bool is_being_adopted(const Label& label) const;
  [[nodiscard]] Result<> check_room(const Label& label, Usage more) const;
  [[nodiscard]] size_t size() const;
  [[nodiscard]] std::vector<Subvolume> list(FileId first = {}, size_t count = SIZE_MAX) const;
  [[nodiscard]] std::optional<Subvolume> describe(FileId root) const;
  void set_path(FileId root, std::string path);

  [[nodiscard]] bool has_walks() const { return has_walks_; }
  [[nodiscard]] std::optional<WalkId> walk_of(FileId root) const;
  void restart_walks();
  /// The walks take turns.
  std::optional<std::pair<WalkId, Place>> next_place();
  /// Counts a file, unless the walk has. The caller keeps it from changing meanwhile.
  void enter(const WalkId& id, ino_t inode, Usage usage, bool is_newly_labelled,
             std::optional<DiskHandle> directory);
  /// Ends the work at next_place(), which with a position goes on from there.
  void leave_place(const WalkId& id, std::optional<uint64_t> position);

 private:
  struct Walk {
    uint64_t serial = 0;
    /// By inode number, since a file may have no id yet.
    IdSet counted;
    /// What those files use now.
    Usage sum;
    std::deque<Place> left{Place()};
  };
  struct Account {
    Record record;
    size_t index = 0;
    std::string path;
    Usage set_aside;
    size_t open_changes = 0;
    bool has_changed = false;
  };

  Result<> open_file();
  Result<> add(FileId root, const Declaration& declaration, std::string path);
  void set_limit(FileId root, Usage limit);
  Result<> store_doubt(FileId root);

  // These need `mutex_`.
  void start_walk(FileId root);
  void end_walk(FileId root);
  Walk* find_walk(const WalkId& id);
  static Result<> check_room(const Account& account, Usage more);

  const BrickDirectory& directory_;
  const Superblock& superblock_;
  Time last_written_;

  std::mutex writing_;  // Held across system calls, unlike `mutex_`.
  std::optional<RecordFile> file_;
  size_t record_count_ = 0;
  std::vector<size_t> free_indexes_;
  std::vector<size_t> dropped_indexes_;

  mutable std::mutex mutex_;
  std::map<FileId, Account> accounts_;
  /// Those whose records say, or may say, that they are in doubt.
  std::set<FileId> unsettled_;
  std::map<FileId, Walk> walks_;
  std::atomic<bool> has_walks_ = false;
  uint64_t last_serial_ = 0;
  FileId last_walked_{};
};

}  // namespace rdmafs::fs
