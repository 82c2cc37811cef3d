#include "fs/replica/heal/dirty_log.h"

#include "fs/replica/heal/outside_changes.h"
#include "fs/store/disk/disk_handle.h"
#include "net/base/rare.h"

namespace rdmafs::fs {

Result<std::unique_ptr<DirtyLog>> DirtyLog::open(Store& store, const Log& log) {
  auto file = RecordFile::open(store.directory->private_directory(), MemberRecord::kName);
  const auto stored = file ? file->read() : Result<std::string>(propagate(file));
  MemberRecord record;
  if (!stored && stored.code() != EBADMSG) return propagate(stored, ".rdmafs/member");
  if (!stored || (!stored->empty() && !Decoder(*stored).get(record))) {
    return fail(EBADMSG,
                "cannot read .rdmafs/member; remove it, and this brick is healed from its mirrors");
  }
  const Term last_seen = std::max(record.epoch, record.min_term);
  if (last_seen != 0 && last_seen <= store.directory->own_group().base_term) {
    rare<"a brick finds records from when it last had mirrors">();
    const auto erased = erase(*store.directory);
    return erased ? open(store, log) : propagate(erased, ".rdmafs/member");
  }
  // Nothing says how old a copy is, and the others may have forgotten what it lacks.
  const auto home = file->local().handle();
  if (!home) return propagate(home, ".rdmafs/member");
  if (std::exchange(record.home, home->bytes) != home->bytes) record.verifier = 0;

  auto progress = RecordFile::open(store.directory->private_directory(), CopyProgress::kFileName);
  // If a read error passed for a lost record, an older copy could overwrite this one.
  const auto reached = progress ? progress->read() : Result<std::string>(propagate(progress));
  if (!progress || (!reached && reached.code() != EBADMSG))
    return propagate(reached, ".rdmafs/progress");
  auto dirty_log = std::make_unique<DirtyLog>(*store.superblock, std::move(*file),
                                              std::move(*progress), reached.value_or(""));
  // Without this time, every file would seem to have been changed from outside.
  if (const auto& written = dirty_log->progress_.last_written(); !written)
    return propagate(written, ".rdmafs/progress");
  if (auto loaded = dirty_log->load(store, log, record, stored->empty()); !loaded)
    return propagate(loaded);
  return dirty_log;
}

// The member's record goes last, since it shows that the others are out of date.
Result<> DirtyLog::erase(const BrickDirectory& directory) {
  for (const char* name :
       {"journal.0", "journal.1", CopyProgress::kFileName, MemberRecord::kName}) {
    const auto removed = directory.private_directory().unlink(name);
    if (!removed && removed.code() != ENOENT) return removed;
  }
  return {};
}

// The progress is written after every change, and what a change touches is in the dirty log before.
std::optional<std::string> DirtyLog::find_tampering(Store& store,
                                                    const MemberRecord& record) const {
  constexpr int64_t kMostSecondsLostToCrash = 300;
  if (record.verifier == 0 || record.everything || !record.has_progress) return std::nullopt;
  Time stopped = std::max(*progress_.last_written(), store.subvolumes.accounts().last_written());
  if (record.verifier != superblock_.verifier()) stopped.seconds += kMostSecondsLostToCrash;
  std::set<DirtyItem> under_way(current_.items.begin(), current_.items.end());
  under_way.insert(previous_.items.begin(), previous_.items.end());
  return find_outside_change(store, stopped, under_way);
}

Result<> DirtyLog::load(Store& store, const Log& log, MemberRecord record, bool is_new) {
  for (const auto& [segment, name] :
       {std::pair(&current_, "journal.0"), std::pair(&previous_, "journal.1")}) {
    const auto loaded = segment->load(*store.directory, name);
    if (!segment->file) return propagate(loaded, fmt::format(".rdmafs/{}", name));
    if (!loaded) record.everything = true;
  }
  if (record.has_progress && current_.bytes + previous_.bytes < progress_.dirty_log_bytes())
    record.everything = true;
  note_size();
  if (record.has_progress && !progress_.was_found())
    std::tie(record.has_progress, record.verifier) = std::pair(false, 0);
  if (const auto path = find_tampering(store, record)) {
    rare<"a brick's files seem changed since it stopped">();
    log.warn(
        "{} was changed while this brick was stopped, so it will be compared in full with its "
        "mirrors; change files only through a mount",
        *path);
    record.verifier = 0;
  }
  record.has_progress |= is_new;
  Result<> saved = progress_.write_and_sync();
  if (saved) saved = save(record);
  return saved ? saved : propagate(saved, ".rdmafs/member");
}

CopyState DirtyLog::state() const {
  if (superblock_.is_corrupt()) return CopyState::kCorrupt;
  if (verifier_ == 0) return CopyState::kUnverified;
  return verifier_ == superblock_.verifier() ? CopyState::kIntact : CopyState::kCrashed;
}

CopyStatus DirtyLog::copy_status() const {
  return {state(), epoch_, in_sync_at_, progress_.get(), has_progress_};
}

Result<> DirtyLog::Segment::load(const BrickDirectory& directory, const char* name) {
  constexpr size_t kMostBytes = kMaxItems * 300;
  const auto stored = directory.private_directory().read_file(name, kMostBytes);
  auto opened = directory.private_directory().open(name, O_WRONLY | O_CREAT);
  if (!opened) return propagate(opened);
  file = std::move(*opened);
  if (!stored) return propagate(stored);
  bytes = stored->size();
  for (Decoder decoder(*stored); !decoder.done();) {
    DirtyItem item;
    if (!decoder.get(item) || item.file == FileId::kNone) return malformed();
    items.insert(std::move(item));
  }
  return {};
}

void DirtyLog::Segment::clear() {
  std::ignore = file.apply({.size = 0});  // Items that stay only cost a needless comparison.
  items.clear();
  last_sequence = bytes = 0;
}

Result<> DirtyLog::save(const MemberRecord& record) {
  Result<> saved = file_.write(encode(record));
  if (saved) saved = file_.sync();
  if (!saved) return saved;
  saved_ = record;
  min_term_ = record.min_term;
  epoch_ = record.epoch;
  in_sync_at_ = record.in_sync_at;
  verifier_ = record.verifier;
  has_progress_ = record.has_progress;
  return {};
}

template <class T>
Result<> DirtyLog::save(T MemberRecord::* field, T value) {
  MemberRecord record = saved_;
  record.*field = value;
  return save(record);
}

Result<> DirtyLog::raise(Term min_term, uint64_t epoch, uint64_t in_sync_at) {
  const std::lock_guard lock(mutex_);
  MemberRecord raised = saved_;
  raised.min_term = std::max(min_term, saved_.min_term);
  raised.epoch = std::max(epoch, saved_.epoch);
  raised.in_sync_at = std::max(in_sync_at, saved_.in_sync_at);
  return raised == saved_ ? Result<>() : save(raised);
}

Result<> DirtyLog::mark_intact() {
  const std::lock_guard lock(mutex_);
  if (is_intact()) return {};
  const auto saved = save(&MemberRecord::verifier, superblock_.verifier());
  return saved ? superblock_.set_corrupt(false) : saved;
}

Result<> DirtyLog::resume_at(const CopyProgress& progress) {
  const std::lock_guard lock(mutex_);
  empty_ = false;  // For trim() to close the gaps.
  progress_.edit([&](CopyProgress& own) {
    own = progress;
    own.stable = own.applied;
  });
  const auto written = progress_.write_and_sync();
  return written && !has_progress_ ? save(&MemberRecord::has_progress, true) : written;
}

Result<> DirtyLog::mark_unverified() {
  const std::lock_guard lock(mutex_);
  return save(&MemberRecord::verifier, WriteVerifier{0});
}

Result<> DirtyLog::record(const DirtyItems& items, uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  empty_ = false;
  current_.last_sequence = std::max(current_.last_sequence, sequence);
  Encoder fresh;
  for (const DirtyItem& item : items) {
    if (!current_.items.contains(item)) fresh.put(item);
  }
  if (fresh.size() == 0) return {};
  const std::string bytes = fresh.take();
  const bool kept = current_.items.size() < kMaxItems && current_.file.write(current_.bytes, bytes);
  if (!kept) {
    rare<"a dirty log cannot take an item">();
    return overflow(current_.last_sequence);
  }
  current_.items.insert(items.begin(), items.end());
  current_.bytes += bytes.size();
  note_size();
  return {};
}

Result<> DirtyLog::record_everything() {
  const std::lock_guard lock(mutex_);
  return overflow(UINT64_MAX);
}

// This works on a full disk, too.
Result<> DirtyLog::overflow(uint64_t sequence) {
  empty_ = false;
  everything_until_ = std::max(everything_until_, sequence);
  if (!saved_.everything) {
    if (auto saved = save(&MemberRecord::everything, true); !saved) return saved;
  }
  current_.clear();
  previous_.clear();
  note_size();
  return {};
}

std::optional<DirtyItems> DirtyLog::items() {
  const std::lock_guard lock(mutex_);
  if (saved_.everything || !is_intact()) return std::nullopt;
  DirtyItems all;
  std::ranges::set_union(current_.items, previous_.items, std::back_inserter(all));
  return all;
}

void DirtyLog::rebase(uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  everything_until_ = current_.last_sequence = previous_.last_sequence = sequence;
}

void DirtyLog::trim(uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  progress_.edit([&](CopyProgress& progress) {
    progress.trimmed = std::max(
        progress.trimmed,
        std::min(progress.acknowledged.committed, Position{progress.applied.term, sequence}));
    progress.trimmed_epoch = epoch_;
    progress.gaps.clear();
  });
  // The record comes first, or a kill in between would look like a log that was cut short.
  progress_.set_dirty_log_bytes(current_.bytes);
  std::ignore = progress_.write();
  if (saved_.everything && everything_until_ <= sequence) {
    std::ignore = save(&MemberRecord::everything, false);
  }
  if (previous_.last_sequence > sequence) return;
  previous_.clear();
  std::swap(previous_, current_);
  empty_ = previous_.items.empty() && !saved_.everything;
}

}  // namespace rdmafs::fs
