#include "fs/store/format/superblock.h"

#include <algorithm>
#include <cstring>

#include <sys/xattr.h>
#include "fs/store/disk/disk_handle.h"
#include "net/rpc/codec.h"
#include "net/rpc/key.h"

namespace rdmafs::fs {
namespace {

/// A blank brick can take the place of a lost one in any group but 0, while junctions, objects and
/// clients still have the old one's ids. So such a home counts from a random place between these.
constexpr uint64_t kLeastHomeStart = kSerialLimit >> 8;
constexpr uint64_t kMostHomeStart = kSerialLimit >> 1;

/// One sync reserves this many. A restart skips what is left of them.
constexpr uint64_t kIdsPerSync = 1 << 16;

/// A run's counters start at the time in nanoseconds, which none can outrun. This step guards
/// against a clock that was set back as well.
constexpr uint64_t kLeastChangeStep = uint64_t{1} << 40;

/// Set on the superblock's own file whenever its record has a `home`. A copy of the brick that
/// lacks it was made without extended attributes.
constexpr const char* kCanaryXattr = "trusted.rdmafs.ledger";

Result<bool> has_canary(const RecordFile& file) {
  const auto value = file.local().get_xattr(kCanaryXattr);
  if (is_inconclusive(value.code())) return propagate(value);
  return value.has_value();
}

constexpr std::string_view kDiskFailed = "disk error";

uint64_t random_number(Host& host) {
  uint64_t value = 0;
  std::memcpy(&value, host.token().data(), sizeof value);
  return value;
}

}  // namespace

Result<std::unique_ptr<Superblock>> Superblock::open(const BrickDirectory& directory) {
  auto file = RecordFile::open(directory.private_directory(), "ledger");
  if (!file) return propagate(file, ".rdmafs/ledger");
  auto superblock =
      std::make_unique<Superblock>(directory, std::move(*file), "lost-" + to_hex(directory.id()));
  const auto loaded = superblock->load();
  if (loaded.code() == EBADMSG) {
    return fail(EBADMSG,
                ".rdmafs/ledger is damaged; unmount every client, then remove it and "
                ".rdmafs/index");
  }
  if (!loaded) return propagate(loaded, ".rdmafs/ledger");
  return superblock;
}

Result<> Superblock::load() {
  const auto host_boot = host_.boot_id();
  if (!host_boot) return propagate(host_boot);
  const auto stored = file_.read();
  if (!stored) return propagate(stored);
  Record record{.id_ceiling = number(FileId::kRoot) + 1, .verifier = random_number(host_)};
  if (!stored->empty() && !Decoder(*stored).get(record)) return fail(EBADMSG);

  const auto home = file_.local().handle();
  const auto kept_attributes = home ? has_canary(file_) : propagate(home);
  if (!kept_attributes) return propagate(kept_attributes);
  const auto renew = [](std::string& field, const std::string& now) {
    const std::string before = std::exchange(field, now);
    return !before.empty() && before != now;
  };
  const bool remounted = renew(record.mounted_as, directory_.top().mount_identity());
  started_at_ = host_.wall_clock();
  has_run_before_ = !stored->empty();
  lost_attributes_ = !record.home.empty() && !*kept_attributes;
  is_copy_ = renew(record.home, home->bytes);
  if (is_copy_) record.id_ceiling += ids_to_skip(random_number(host_));
  corrupt_ = record.corrupt;
  lost_writes_ = (!record.running_on.empty() && (record.running_on != *host_boot || remounted)) ||
                 host_.has_marker(marker_);
  if (lost_writes_) record.verifier = random_number(host_);
  const uint64_t clock = started_at_.seconds * 1'000'000'000 + started_at_.nanoseconds;
  record.first_change = std::max(clock, record.first_change + kLeastChangeStep);
  record.running_on = host_boot_ = *host_boot;

  first_change_ = record.first_change;
  verifier_ = record.verifier;
  next_id_ = first_id_ = record.id_ceiling;
  saved_ = record;
  return {};
}

Result<> Superblock::begin_run() {
  const std::lock_guard lock(mutex_);
  const LocalFile& own = file_.local();
  if (has_canary(file_) != true && !(own.set_xattr(kCanaryXattr, "1", 0) && own.sync()))
    saved_.home.clear();
  auto saved = save(saved_);
  if (saved) host_.clear_marker(marker_);
  return saved;
}

Result<FileId> Superblock::take_ids(GroupIndex home, uint64_t count) {
  const std::lock_guard lock(mutex_);
  uint64_t first = next_id_;
  if (home != 0 && first < kLeastHomeStart)
    first = kLeastHomeStart + random_number(host_) % (kMostHomeStart - kLeastHomeStart);
  if (first + count > kSerialLimit) return fail(ENOSPC, "the brick has used up its file ids");
  if (auto advanced = advance_to(first + count); !advanced) return propagate(advanced);
  return id_from(home, first);
}

// What lies outside the subvolumes, such as lost+found, has ids of group 0 on any brick.
bool Superblock::may_issue(FileId id) const {
  return !is_object(id) && (home_of(id) == 0 || home_of(id) == directory_.group());
}

Result<> Superblock::retire_id(FileId id) {
  const std::lock_guard lock(mutex_);
  if (!may_issue(id) || serial_of(id) < next_id_) return {};
  return advance_to(serial_of(id) + 1);
}

bool Superblock::was_issued(FileId id) const {
  return may_issue(id) && serial_of(id) > number(FileId::kRoot) && serial_of(id) < next_id_;
}

// The kernel reports a loss only once, and a failing disk can take long over the record. So the
// marker comes first, in case the brick is killed meanwhile.
Result<> Superblock::note_lost_writes() {
  verifier_ = random_number(host_);
  auto marked = host_.set_marker(marker_);
  const std::lock_guard lock(mutex_);
  if (verifier_ == saved_.verifier) verifier_ = random_number(host_);  // It was set meanwhile.
  saved_.verifier = verifier_;
  saved_.running_on = kDiskFailed;
  if (!save(saved_)) return marked;
  host_.clear_marker(marker_);
  return {};
}

Result<> Superblock::set_corrupt(bool corrupt) {
  const std::lock_guard lock(mutex_);
  if (corrupt_.exchange(corrupt) == corrupt) return {};
  saved_.corrupt = corrupt;
  return save(saved_);
}

Result<> Superblock::set_verifier(WriteVerifier verifier) {
  const std::lock_guard lock(mutex_);
  saved_.verifier = verifier_ = verifier;
  return save(saved_);
}

Result<> Superblock::restart_changes(uint64_t other) {
  const std::lock_guard lock(mutex_);
  saved_.first_change = first_change_ = std::max(saved_.first_change, other) + kLeastChangeStep;
  return save(saved_);
}

Result<> Superblock::note_clean_stop() {
  const std::lock_guard lock(mutex_);
  Record record = saved_;
  if (record.running_on != kDiskFailed) record.running_on.clear();
  return save(record);
}

Result<> Superblock::advance_to(uint64_t next_id) {
  if (next_id > saved_.id_ceiling) {
    Record record = saved_;
    record.id_ceiling = next_id + kIdsPerSync;
    if (auto saved = save(record); !saved) return saved;
  }
  next_id_ = next_id;
  return {};
}

Result<> Superblock::save(const Record& record) {
  Result<> saved = file_.write(encode(record));
  if (saved) saved = file_.sync();
  if (saved) saved_ = record;
  return saved;
}

}  // namespace rdmafs::fs
