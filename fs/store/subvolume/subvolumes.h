#pragma once

#include <shared_mutex>

#include "fs/protocol/rpcs.h"
#include "fs/store/subvolume/recount.h"

namespace rdmafs::fs {

/// This copy's subvolumes. Every change to a file's size or names passes through here, to be
/// counted and checked. In a volume that has never had a subvolume, that costs no system call. Any
/// thread may call, and calls block unless they say otherwise.
///
/// Every copy labels and counts for itself, but only the one that serves refuses anything. A
/// junction counts as an empty subvolume, so that it is listed and nothing nests around it.
class Subvolumes : Immovable {
 public:
  /// Empty outside all subvolumes.
  using Inside = std::optional<SubvolumeLabel>;

  /// How long a change may make a file.
  struct Growth {
    uint64_t least_size = 0;
    uint64_t appended_bytes = 0;
  };

  /// Whoever changes a directory's names holds its mutex in `name_locks`.
  Subvolumes(const BrickDirectory& directory, const Superblock& superblock, FileTable& files,
             OpenFiles& open_files, IdMutexes& name_locks, const Log& log)
      : directory_(directory),
        files_(files),
        open_files_(open_files),
        name_locks_(name_locks),
        accounts_(directory, superblock),
        recount_(directory, files, accounts_, name_locks, size_locks_, log) {}

  Result<> load();
  Accounts& accounts() { return accounts_; }
  /// Never blocks.
  [[nodiscard]] bool are_in_use() const { return are_in_use_; }
  /// Whether the changes that follow are this copy's to refuse, as they are at first.
  void set_enforcing(bool enforces) { enforces_ = enforces; }

  Result<SetSubvolume::Reply> handle(const SetSubvolume::Request& request);
  Result<ListSubvolumes::Reply> handle(const ListSubvolumes::Request& request);
  Result<FindSubvolume::Reply> handle(const FindSubvolume::Request& request);
  /// The space as `df` is to show it for this file.
  GetSpace::Reply narrow(GetSpace::Reply space, FileId file);

  // ---- Changes to sizes
  /// Runs `change`, which may resize the file or take a name from it, unless the growth would
  /// exceed a limit. It takes the file's mutex, so call it after taking any other.
  Result<uint64_t> count(const File& file, Growth growth,
                         const std::function<Result<uint64_t>()>& change);
  /// Call before any space is taken for the request, here or in objects.
  Result<> check(const File& file, const Allocate::Request& request);

  // ---- Changes to names. The caller has locked the directories.
  Result<File> count_creation(const File& parent, FileId id,
                              const std::function<Result<File>()>& create);
  /// For a creation that cannot be taken back.
  Result<> check_room_for_file(const File& parent);
  /// Each fails with EXDEV at a border, and otherwise returns where the new name is.
  Result<Inside> admit_rename(const File& from, const File& to);
  Result<Inside> admit_link(const File& file, const File& to);
  /// Likewise for an orphan, which must also fit. Call count() for the link.
  Result<Inside> admit_restore(const File& orphan, const File& to);
  /// Call with that, once the file has its new name.
  void note_named(const Inside& inside, const File& file);
  void note_gone(FileId file) {
    if (are_in_use_) accounts_.drop(file);
  }

  // ---- Work in the background
  /// Never blocks.
  [[nodiscard]] bool has_work() const { return accounts_.has_walks() && !is_being_healed_; }
  Result<> work() { return has_work() ? recount_.step() : Result<>(); }
  /// Call now and then.
  void tidy();
  /// Recounts the directory if it is a subvolume, even one that has lost its account.
  Result<> doubt(FileId directory);
  /// A heal changes files behind this class's back. Everything is recounted after it.
  Result<> begin_heal();
  void end_heal();

 private:
  Result<Inside> label_of(const LocalFile& file);
  /// The subvolume that the directory's entries are in.
  Result<Inside> around_entries(const File& directory);
  /// The subvolume that the file is in, or is the root of.
  Result<Inside> around(const File& file);
  Result<Inside> search_upwards(const File& directory);
  /// What the file counts for now.
  Usage usage_now(FileId id, const struct stat& status);
  Result<> check_may_add(const File& where, FileId root);
  Result<> check_new(const File& directory, const SetSubvolume::Request& request);
  Result<> check_none_below(const File& directory);
  void begin_counting();
  Result<> open_account(const File& root, const Declaration& declaration);
  Result<File> add_junction(const File& parent, FileId id,
                            const std::function<Result<File>()>& create);
  Result<std::string> path_of(const File& directory);
  void refresh_paths();

  const BrickDirectory& directory_;
  FileTable& files_;
  OpenFiles& open_files_;
  IdMutexes& name_locks_;
  /// Held while a file's size or last name changes. It is taken after `name_locks_`.
  IdMutexes size_locks_;
  Accounts accounts_;
  Recount recount_;

  std::atomic<bool> are_in_use_ = false;
  /// Held by the changes that run without `size_locks_`, before the first subvolume is made.
  std::shared_mutex uncounted_changes_;
  std::atomic<bool> enforces_ = true;
  std::atomic<bool> is_being_healed_ = false;
  std::mutex refreshing_;
  std::atomic<bool> paths_are_stale_ = true;
};

}  // namespace rdmafs::fs
