#pragma once

#include <map>
#include <mutex>

#include "fs/store/file_notes.h"
#include "fs/store/ids/id_mutexes.h"

namespace rdmafs::fs {

/// On disk: never renumber.
enum class Health : uint8_t {
  kSound = 0,
  /// Its bytes are not those that were written. It is not read until it is mended or emptied.
  kRotten = 1,
  /// The disk fails to read some of it.
  kUnreadable = 2,
};

/// What a scrub has learnt of one file or object.
struct Digest {
  uint64_t size = 0;
  /// In nanoseconds. They show a change that was made behind the brick's back.
  uint64_t mtime = 0;
  uint64_t ctime = 0;
  /// Empty for a damaged file whose right bytes are not known, as after a write to it.
  std::optional<uint64_t> hash;
  Health health = Health::kSound;
  /// The pass that checked it last.
  uint32_t pass = 0;

  /// Without a hash.
  static Digest of(const Attributes& file);
  [[nodiscard]] bool has_size_and_mtime_of(const Digest& other) const {
    return size == other.size && mtime == other.mtime;
  }
  static auto fields(auto& m) {
    return std::tie(m.size, m.mtime, m.ctime, m.hash, m.health, m.pass);
  }
};

/// This copy's digests, and its list of damaged files. Any thread may call, and calls block unless
/// they say otherwise.
///
/// The digests are in .rdmafs/digests, in *tables* with a slot for each id, since an extended
/// attribute would move its file's change time. A digest is dropped, durably, before its file is
/// written: after a power cut, data can be newer than its times.
class Digests : Immovable {
 public:
  /// Whoever changes a file's bytes has one for as long as that takes, and calls begin() first.
  class Write : Immovable {
   public:
    Write(Digests& all, FileId file);
    ~Write();
    Result<> begin();

   private:
    Digests& all_;
    const FileId file_;
    bool has_no_digest_ = false;
  };

  /// Tells whether a file is written while it is being checked. Making one never blocks.
  class Watch : Immovable {
   public:
    Watch(Digests& all, FileId file);
    ~Watch();
    [[nodiscard]] bool is_disturbed() const { return is_disturbed_; }
    /// Does nothing if it is disturbed.
    Result<> store(const Digest& digest);

   private:
    friend class Write;

    Digests& all_;
    const FileId file_;
    std::atomic<bool> is_disturbed_ = false;
  };

  explicit Digests(const BrickDirectory& directory)
      : directory_(directory), notes_(directory, "damaged") {}

  Result<> load();
  static Result<std::optional<Digest>> find(const BrickDirectory& brick, FileId file);
  [[nodiscard]] Result<std::optional<Digest>> find(FileId file) const {
    return find(directory_, file);
  }
  /// Deletes the tables that no scrub has written to since then. Their files are gone.
  void prune(const Time& unused_since);

  // These three never block.
  [[nodiscard]] Health health_of(FileId file);
  [[nodiscard]] bool is_rotten(FileId file) { return health_of(file) == Health::kRotten; }
  [[nodiscard]] std::vector<FileId> damaged();

  /// For a file that a heal fills from a rotten copy.
  Result<> mark_rotten(FileId file);
  /// Notes that this range of a damaged file has its right bytes again. Returns whether all before
  /// it has too.
  bool note_rewritten(FileId file, uint64_t begin, uint64_t end);
  /// For a damaged file that is gone, empty or rewritten.
  Result<> forget(FileId file);

 private:
  struct Damage {
    Health health = Health::kRotten;
    uint64_t rewritten_bytes = 0;
  };

  // These three need the file's mutex in `slots_`.
  Result<> drop(FileId file);
  /// An empty digest clears the slot.
  Result<> write_slot(FileId file, const std::optional<Digest>& digest);
  Result<> sync_table(FileId file);
  FileId& known_bare(FileId file) { return known_bare_[number(file) % known_bare_.size()]; }

  const BrickDirectory& directory_;
  const FileNotes notes_;
  IdMutexes slots_;  // Held across system calls, unlike `mutex_`.
  std::mutex mutex_;
  /// By number, each table that exists, and how often it has been written since it was synced.
  std::map<uint64_t, uint64_t> tables_;
  /// Files that are known to have no digest, so that only their first write has to look.
  std::vector<FileId> known_bare_ = std::vector<FileId>(4093);
  std::vector<FileId> being_written_;
  std::vector<Watch*> watches_;
  std::map<FileId, Damage> damaged_;
  std::atomic<bool> has_damage_ = false;
};

}  // namespace rdmafs::fs
