#pragma once

#include <map>
#include <set>

#include "tests/simulation/machines/brick_host.h"
#include "tests/simulation/shape.h"

namespace rdmafs::simulation {

/// A brick's place in the volume, and what the faults have done to it since it was last healed.
struct Member {
  BrickHost& host;
  size_t group = 0;
  /// It has lost power or had a disk error.
  bool may_lack_unsynced = false;
  /// It has restarted or has failed to make a change, and so forgotten its replies.
  bool lacks_replies = false;
  /// It was rolled back, restored or emptied.
  bool is_damaged = false;
  TimePoint last_disk_error;
  /// Since its process started. Even if it has been healed, it takes its next start for one after a
  /// crash.
  bool has_lost_writes = false;
  /// Its clock was set back, so after a restart its files may seem changed from outside.
  bool has_future_files = false;
  /// Its disk at the last backup.
  std::optional<sim::Image> backup;
};

/// Works out from the faults what docs/promises.md lets the product get away with. It sees only
/// what an administrator could: the faults, the lines in etcd, and each brick's status and log.
class Excuses : Immovable {
 public:
  /// A group's line in etcd, with the bricks' ids in hex.
  struct View {
    uint64_t epoch = 0;
    uint64_t term = 0;
    std::string primary;
    std::set<std::string> in_sync;
  };

  Excuses(const Shape& shape, const sim::SimLoop& time, History& history,
          std::list<Member>& members)
      : copies(shape.copies), shape_(shape), time_(time), history_(history), members_(members) {}

  // ---- For workloads
  /// Rises whenever changes that were not synced may have been lost.
  [[nodiscard]] uint64_t losses() const { return losses_; }
  /// Whether a change that failed in this way may have been in doubt.
  [[nodiscard]] bool may_be_in_doubt(int code) const {
    return code == EIO && (replies_were_lost_ || may_have_lost_lease());
  }
  /// Whether a client may have been silent for its lease, and lost its locks and open files.
  [[nodiscard]] bool may_have_lost_lease() const;
  /// Whether any call may fail with this errno.
  [[nodiscard]] bool allows(int code) const;
  /// Whether the only excuse for EIO is a call that a mirror could have served.
  [[nodiscard]] bool must_serve_reads() const {
    return losses_ == 0 && !disk_has_failed_ && !memory_was_short_ && !are_void_;
  }
  /// Whether a volume without mirrors has lost parts of files, which no repair brings back.
  [[nodiscard]] bool has_lost_objects() const { return has_lost_objects_; }
  /// A copy that lacks synced data may have served, as docs/replication.md allows after some
  /// restores. All that is still promised is that a better copy is not overwritten.
  [[nodiscard]] bool promises_are_void() const { return are_void_; }

  // ---- For faults
  void note_exit(Member& member);
  void note_unsynced_at_risk(Member& member);
  void note_disk_error(Member& member, BrickHost::Call call);
  void note_full_disk(Member& member) { disk_was_full_ = member.lacks_replies = true; }
  void note_memory_shortage();
  void note_eviction() { clients_were_forgotten_ = true; }
  void note_log(std::string_view line);
  void note_lost_objects();
  void note_swap(const std::string& key, const std::string& value);
  /// The group has gone back to one brick, so its line in etcd means nothing any more.
  void forget_view(size_t group);
  /// A client that is out of reach while a group gains its first mirror, or loses its last, may not
  /// hear what became of its requests.
  void note_change_of_mode() { replies_were_lost_ |= !shape_.is_calm; }
  void declare_loss(std::string_view why);
  void void_promises(std::string_view why);
  /// Call in pairs, around a fault that may keep a machine from being heard. With no machine, it is
  /// any of them. `silences` says that a client may seem silent meanwhile.
  void begin_trouble(const Machine* machine, bool silences);
  void end_trouble(const Machine* machine, bool silences);

  /// The latest that etcd has had, even if it has lost it since.
  [[nodiscard]] const View& view(size_t group) { return views_[group]; }

  /// That each group has or, while that is changing, the fewer.
  size_t copies;
  /// Set during a fault that a group with mirrors must hide altogether.
  bool must_hide_faults = false;
  /// While this is 0, copies must not differ, and a scrub that finds rot has raised a false alarm.
  int rotting = 0;
  /// No copy may be able to show that it is the best, so that an administrator has to choose.
  bool may_need_promotion = false;

 private:
  struct Trouble {
    int count = 0;
    TimePoint ended;
  };

  [[nodiscard]] bool was_in_reach(const Member& member);
  void note_primary(Member& primary, const View& before, bool is_elected);

  const Shape& shape_;
  const sim::SimLoop& time_;
  History& history_;
  std::list<Member>& members_;
  std::map<size_t, View> views_;
  /// By group, the key of that view. A swap of a forgotten one may still land.
  std::map<size_t, std::string> keys_;
  std::set<std::string> forgotten_keys_;
  /// By the machine's name, or the empty one.
  std::map<std::string, Trouble> troubles_;
  Trouble silence_;
  TimePoint silence_began_;
  Duration longest_silence_{};
  uint64_t losses_ = 0;
  bool replies_were_lost_ = false;
  bool disk_was_full_ = false;
  bool memory_was_short_ = false;
  bool has_lost_objects_ = false;
  bool disk_has_failed_ = false;
  bool index_lacks_files_ = false;
  bool clients_were_forgotten_ = false;
  /// A mirror serves a client's read or fsync, but not one that is a step of a change.
  bool hidden_call_has_failed_ = false;
  bool are_void_ = false;
};

}  // namespace rdmafs::simulation
