#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "fs/protocol/types.h"
#include "fs/store/format/brick_directory.h"
#include "fs/store/format/record_file.h"

namespace rdmafs::fs {

/// The few numbers that a brick carries from one *run* (one life of its process) to the next, in
/// .rdmafs/ledger. They keep file ids and change counters from repeating, and show when unsynced
/// data may have been lost. Any thread may call.
class Superblock : Immovable {
 public:
  struct Record {
    uint64_t id_ceiling = 0;  // No serial number from here up has been given out.
    uint64_t first_change = 0;
    WriteVerifier verifier = 0;
    /// The kernel's boot id while a brick runs or after it was killed; empty after a clean stop;
    /// any other text after a disk error.
    std::string running_on;
    // Release 1 does not know the remaining fields, and drops them whenever it runs.
    /// See Disk::mount_identity().
    std::string mounted_as;
    /// The DiskHandle of this record's own file. In a copy of the brick, that is another.
    std::string home;
    bool corrupt = false;

    static auto fields(auto& m) {
      return std::tie(m.id_ceiling, m.first_change, m.verifier, m.running_on, m.mounted_as, m.home,
                      m.corrupt);
    }
  };

  static Result<std::unique_ptr<Superblock>> open(const BrickDirectory& directory);

  Superblock(const BrickDirectory& directory, RecordFile file, std::string marker)
      : directory_(directory),
        host_(directory.host()),
        file_(std::move(file)),
        marker_(std::move(marker)) {}

  /// Whether the last run lost unsynced writes, to a power cut, a failing disk or a crashed
  /// filesystem.
  [[nodiscard]] bool lost_writes() const { return lost_writes_; }

  /// When this run began, by the clock that stamps files.
  [[nodiscard]] Time started_at() const { return started_at_; }
  /// Whether any run came before this one.
  [[nodiscard]] bool has_run_before() const { return has_run_before_; }
  /// Whether the directory was copied or restored since the last run.
  [[nodiscard]] bool is_copy() const { return is_copy_; }

  /// Whether that was done without the extended attributes. Release 1 leaves no way to tell.
  [[nodiscard]] bool lost_attributes() const { return lost_attributes_; }
  /// Stores the start of this run. Call it before any function below, but only after cleaning up
  /// what a power cut may have torn: from here on, the disk no longer shows that there was one.
  Result<> begin_run();

  /// Where this run's change counters start. It is larger than any counter of an earlier run.
  [[nodiscard]] uint64_t first_change() const { return first_change_; }
  /// Raises first_change() above every counter so far, and above those of a brick whose own started
  /// at `other`. May block.
  Result<> restart_changes(uint64_t other);

  /// Returns the first of `count` new ids for files of this home. Not even a power cut lets them be
  /// given out again. May block.
  Result<FileId> take_ids(GroupIndex home, uint64_t count);

  /// Keeps an id that a file already has from being given out later. May block.
  Result<> retire_id(FileId id);

  [[nodiscard]] bool was_issued(FileId id) const;
  /// These two are serial numbers; see serial_of().
  [[nodiscard]] uint64_t next_id() const { return next_id_; }
  /// Every id that this run gives out has at least this.
  [[nodiscard]] uint64_t first_id() const { return first_id_; }

  [[nodiscard]] WriteVerifier verifier() const { return verifier_; }

  /// Changes the write verifier, because something that was acknowledged may be gone. May block.
  Result<> note_lost_writes();

  /// How many ids a restored brick must skip. Clients and other groups may still know the files
  /// that were made after the backup. The number is partly random, in case it is restored a second
  /// time.
  static uint64_t ids_to_skip(uint64_t random) {
    constexpr uint64_t kLeast = 1 << 27;
    return kLeast + random % kLeast;
  }
  /// Skips the ids that a later state of this brick, or a mirror, may have given out. May block.
  Result<> skip_ids(uint64_t count) { return retire_id(FileId{next_id() + count}); }
  /// Takes the write verifier of a brick that has the same files. May block.
  Result<> set_verifier(WriteVerifier verifier);
  /// Whether a brick with mirrors is known to have wrong files, whatever its age.
  [[nodiscard]] bool is_corrupt() const { return corrupt_; }
  /// May block.
  Result<> set_corrupt(bool corrupt);

  /// The kernel's boot id.
  [[nodiscard]] const std::string& host_boot() const { return host_boot_; }
  /// Records that everything is on stable storage, so that a reboot from here on loses nothing.
  Result<> note_clean_stop();

 private:
  Result<> load();
  [[nodiscard]] bool may_issue(FileId id) const;
  Result<> advance_to(uint64_t next_id);
  Result<> save(const Record& record);

  const BrickDirectory& directory_;
  Host& host_;
  RecordFile file_;
  /// The name of a Host marker, for when the disk is too broken to record that it is broken.
  const std::string marker_;
  bool lost_writes_ = false;
  Time started_at_;
  bool has_run_before_ = false;
  bool is_copy_ = false;
  bool lost_attributes_ = false;
  std::atomic<bool> corrupt_ = false;
  std::string host_boot_;
  std::atomic<uint64_t> first_change_ = 0;
  std::atomic<WriteVerifier> verifier_ = 0;
  uint64_t first_id_ = 0;
  std::atomic<uint64_t> next_id_ = 0;
  std::mutex mutex_;
  Record saved_;
};

}  // namespace rdmafs::fs
