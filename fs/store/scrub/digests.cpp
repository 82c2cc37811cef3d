#include "fs/store/scrub/digests.h"

#include <xxhash.h>

#include "net/base/rare.h"
#include "net/rpc/codec.h"

namespace rdmafs::fs {
namespace {

constexpr const char* kTables = "digests";
/// A slot never spans two sectors, so it is written whole or not at all.
constexpr size_t kSlotBytes = 64;
constexpr uint64_t kSlotsPerTable = 1 << 14;

uint64_t table_of(FileId file) { return number(file) / kSlotsPerTable; }
std::string table_path(uint64_t table) {
  return fmt::format("{}/{}", kTables, id_name(FileId{table}));
}
uint64_t slot_offset(FileId file) { return number(file) % kSlotsPerTable * kSlotBytes; }

struct Slot {
  uint32_t checksum = 0;
  std::string digest;

  [[nodiscard]] uint32_t expected(FileId file) const {
    return XXH3_64bits_withSeed(digest.data(), digest.size(), number(file));
  }
  static auto fields(auto& m) { return std::tie(m.checksum, m.digest); }
};

uint64_t nanoseconds_of(const Time& time) {
  return static_cast<uint64_t>(time.seconds) * 1'000'000'000 + time.nanoseconds;
}

}  // namespace

Digest Digest::of(const Attributes& file) {
  return {file.size, nanoseconds_of(file.mtime), nanoseconds_of(file.ctime)};
}

Digests::Write::Write(Digests& all, FileId file) : all_(all), file_(file) {
  const std::lock_guard lock(all_.mutex_);
  all_.being_written_.push_back(file);
  for (Watch* watch : all_.watches_) {
    if (watch->file_ == file) watch->is_disturbed_ = true;
  }
  has_no_digest_ = all_.known_bare(file) == file || !all_.tables_.contains(table_of(file));
}

Digests::Write::~Write() {
  const std::lock_guard lock(all_.mutex_);
  all_.being_written_.erase(std::ranges::find(all_.being_written_, file_));
}

Result<> Digests::Write::begin() {
  if (has_no_digest_) return {};
  const auto slot = all_.slots_.lock(file_);
  if (auto dropped = all_.drop(file_); !dropped) {
    // A table that has itself gone bad must not keep its files from being written.
    const LocalFile& folder = all_.directory_.private_directory();
    const auto tables = folder.open(kTables, O_DIRECTORY);
    if (!is_disk_fault(dropped.code()) && !is_out_of_room(dropped.code())) return dropped;
    if (!tables || !folder.unlink(table_path(table_of(file_))) || !tables->sync()) return dropped;
  }
  const std::lock_guard lock(all_.mutex_);
  all_.known_bare(file_) = file_;
  return {};
}

Digests::Watch::Watch(Digests& all, FileId file) : all_(all), file_(file) {
  const std::lock_guard lock(all_.mutex_);
  is_disturbed_ = std::ranges::count(all_.being_written_, file) != 0;
  all_.watches_.push_back(this);
}

Digests::Watch::~Watch() {
  const std::lock_guard lock(all_.mutex_);
  std::erase(all_.watches_, this);
}

// A write that comes later than the look at `is_disturbed_` waits for the slot, and then drops it.
Result<> Digests::Watch::store(const Digest& digest) {
  const auto slot = all_.slots_.lock(file_);
  {
    const std::lock_guard lock(all_.mutex_);
    if (is_disturbed_) return {};
    all_.known_bare(file_) = FileId::kNone;
    all_.tables_.try_emplace(table_of(file_));
  }
  return all_.write_slot(file_, digest);
}

Result<> Digests::load() {
  const auto tables = directory_.private_directory().find(kTables);
  if (!tables) return tables.code() == ENOENT ? Result<>() : propagate(tables);
  const auto listed = tables->list(0, [&](const LocalEntry& entry) {
    // The last run may have ended between dropping a digest and syncing its table.
    if (const auto table = parse_id_name(entry.name)) tables_[number(*table)] = 1;
    return true;
  });
  const auto noted = listed ? notes_.list() : propagate(listed);
  if (!noted) return propagate(noted);
  for (const FileId file : *noted) {
    const auto digest = find(file).value_or(Digest{.health = Health::kUnreadable});
    if (digest && digest->health != Health::kSound) {
      damaged_[file].health = digest->health;
    } else {
      notes_.remove(file);
    }
  }
  has_damage_ = !damaged_.empty();
  return {};
}

Result<std::optional<Digest>> Digests::find(const BrickDirectory& brick, FileId file) {
  const auto table = brick.private_directory().open(table_path(table_of(file)), O_RDONLY);
  if (table.code() == ENOENT) return std::nullopt;
  std::array<char, kSlotBytes> bytes{};
  const auto got = table ? table->read(slot_offset(file), bytes) : propagate(table);
  if (!got) return propagate(got);
  const auto slot = decode<Slot>({bytes.data(), *got});
  if (!slot || slot->digest.empty() || slot->checksum != slot->expected(file)) return std::nullopt;
  const auto digest = decode<Digest>(slot->digest);
  return digest ? std::optional(*digest) : std::nullopt;
}

// A damaged file is refused from here on, even if the disk has no room to record that.
Result<> Digests::write_slot(FileId file, const std::optional<Digest>& digest) {
  const bool is_damaged = digest && digest->health != Health::kSound;
  const bool was_damaged = health_of(file) != Health::kSound;
  if (is_damaged) {
    notes_.add(file);
    const std::lock_guard lock(mutex_);
    damaged_[file].health = digest->health;
    has_damage_ = true;
  }
  Slot slot{0, digest ? encode(*digest) : ""};
  slot.checksum = slot.expected(file);
  std::string bytes = encode(slot);
  bytes.resize(kSlotBytes);

  const auto tables = directory_.open_private(kTables);
  const auto table =
      tables ? tables->open(id_name(FileId{table_of(file)}), O_RDWR | O_CREAT) : propagate(tables);
  Result<> written = table ? table->write(slot_offset(file), bytes) : propagate(table);
  if (written && was_damaged && !is_damaged) notes_.remove(file);

  const std::lock_guard lock(mutex_);
  ++tables_[table_of(file)];
  if (!is_damaged) damaged_.erase(file);
  has_damage_ = !damaged_.empty();
  return written;
}

Result<> Digests::sync_table(FileId file) {
  std::unique_lock lock(mutex_);
  const uint64_t writes = tables_[table_of(file)];
  lock.unlock();
  if (writes == 0) return {};
  const auto table = directory_.private_directory().open(table_path(table_of(file)), O_RDWR);
  auto synced = table ? table->sync(SyncScope::kData) : propagate(table);
  if (!synced && synced.code() != ENOENT) return synced;
  lock.lock();
  if (tables_[table_of(file)] == writes) tables_[table_of(file)] = 0;
  return {};
}

Result<> Digests::drop(FileId file) {
  auto digest = find(file);
  if (!digest) return propagate(digest);
  if (*digest && (*digest)->hash) {
    rare<"a write drops a digest">();
    (*digest)->hash.reset();
    const bool is_sound = (*digest)->health == Health::kSound;
    if (auto written = write_slot(file, is_sound ? std::nullopt : *digest); !written)
      return written;
  }
  return sync_table(file);
}

void Digests::prune(const Time& unused_since) {
  std::unique_lock lock(mutex_);
  auto tables = tables_;
  for (const auto& damage : damaged_) tables.erase(table_of(damage.first));
  lock.unlock();
  const LocalFile& folder = directory_.private_directory();
  for (const auto& table : tables) {
    const auto status = folder.status(table_path(table.first));
    if (!status || status->st_mtim.tv_sec >= unused_since.seconds) continue;
    // Were it to come back after a power cut, its files might have been written.
    const auto all = folder.open(kTables, O_DIRECTORY);
    if (all && all->unlink(id_name(FileId{table.first}))) std::ignore = all->sync();
  }
}

Health Digests::health_of(FileId file) {
  if (!has_damage_) return Health::kSound;
  const std::lock_guard lock(mutex_);
  const auto found = damaged_.find(file);
  return found == damaged_.end() ? Health::kSound : found->second.health;
}

std::vector<FileId> Digests::damaged() {
  std::vector<FileId> files;
  const std::lock_guard lock(mutex_);
  files.reserve(damaged_.size());
  for (const auto& damage : damaged_) files.push_back(damage.first);
  return files;
}

Result<> Digests::mark_rotten(FileId file) {
  const auto slot = slots_.lock(file);
  const auto written = write_slot(file, Digest{.health = Health::kRotten});
  {
    const std::lock_guard lock(mutex_);
    damaged_[file].rewritten_bytes = 0;
  }
  return written ? sync_table(file) : written;
}

bool Digests::note_rewritten(FileId file, uint64_t begin, uint64_t end) {
  const std::lock_guard lock(mutex_);
  const auto found = damaged_.find(file);
  if (found == damaged_.end() || found->second.rewritten_bytes < begin) return false;
  found->second.rewritten_bytes = std::max(found->second.rewritten_bytes, end);
  return true;
}

Result<> Digests::forget(FileId file) {
  const auto slot = slots_.lock(file);
  const auto written = write_slot(file, std::nullopt);
  return written ? sync_table(file) : written;
}

}  // namespace rdmafs::fs
