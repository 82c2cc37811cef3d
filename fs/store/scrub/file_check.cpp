#include "fs/store/scrub/file_check.h"

#include <xxhash.h>

#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

/// Stored hashes depend on it.
constexpr uint64_t kBlockBytes = uint64_t{1} << 20;
constexpr int kBlocksPerStep = 2;

}  // namespace

Result<uint64_t> end_of_own_bytes(const LocalFile& file) {
  const auto layout = file.get_xattr(kLayoutXattr);
  auto size = layout || layout.code() == ENODATA ? file.size() : propagate(layout);
  return size && layout ? std::min(*size, kStripeUnit) : size;
}

Result<uint64_t> FileCheck::step() {
  is_done_ = true;
  if (!file_.local) {
    const auto is_wanted = begin();
    const bool is_gone = is_wanted.code() == ESTALE;
    if (is_gone && store_.digests.health_of(id_) != Health::kSound)
      return no_bytes(store_.digests.forget(id_));
    if (is_wanted != true) return is_gone ? 0 : no_bytes(without_value(is_wanted));
  }
  const uint64_t before = bytes_read_;
  const Buffer room = Buffer::allocate(std::min(kBlockBytes, end_ + 1));
  Result<bool> has_more = true;
  for (int n = 0; n < kBlocksPerStep && has_more == true; ++n) has_more = read_block(room);
  if (!has_more && !is_disk_fault(has_more.code())) return propagate(has_more);
  if (has_more == true) {
    is_done_ = watch_.is_disturbed();
  } else if (auto finished = finish(has_more.has_value()); !finished) {
    return propagate(finished);
  }
  return bytes_read_ - before;
}

Result<bool> FileCheck::begin() {
  auto file = store_.files.open(id_);
  const auto now = file ? store_.files.attributes(*file) : propagate(file);
  if (!now) return propagate(now);
  if (!(*file)->is_regular() || watch_.is_disturbed()) return false;
  const auto end = end_of_own_bytes(*file->local);
  const auto stored = end ? store_.digests.find(id_) : propagate(end);
  if (!stored) return propagate(stored);
  file_ = std::move(*file);
  end_ = *end;
  expected_ = Digest::of(*now);

  const Digest known = stored->value_or(Digest());
  const Health health = store_.digests.health_of(id_);
  is_checked_ = health == Health::kRotten && !known.hash;
  if (is_checked_) return false;  // Only a mend can vouch for it.
  // Only a brick without mirrors may be changed behind its back.
  const bool is_same = known.has_size_and_mtime_of(expected_);
  if (known.hash && (known.health == Health::kSound ? is_same && known.ctime == expected_.ctime
                                                    : is_same || store_.directory->is_mirrored())) {
    expected_.hash = known.hash;
    is_checked_ = config_.skips_checked && known.pass == config_.pass && health == known.health;
    return !is_checked_;
  }

  // A later change must get a later time, and the bytes must last as long as their digest.
  const uint64_t clock = Digest::of({.ctime = store_.directory->host().wall_clock()}).ctime;
  const std::chrono::nanoseconds age(static_cast<int64_t>(clock - expected_.ctime));
  if (std::chrono::abs(age) < config_.rest) return false;
  const auto synced = store_.handle(Sync::Request{id_, true});
  return synced ? Result<bool>(true) : propagate(synced);
}

// Zeros do not count, so it is all the same where a copy has holes.
Result<bool> FileCheck::read_block(const Buffer& room) {
  const auto data = file_->seek(offset_, SEEK_DATA);
  if (!data) return data.code() == ENXIO ? Result<bool>(false) : propagate(data);
  offset_ = *data / kBlockBytes * kBlockBytes;
  if (offset_ >= end_) return false;
  const std::span into(room.data(), std::min(kBlockBytes, end_ - offset_));
  file_->drop_cache(offset_, kBlockBytes);
  auto got = file_->read(offset_, into);
  if (is_disk_fault(got.code())) got = file_->read(offset_, into);
  if (!got) return propagate(got);
  file_->drop_cache(offset_, kBlockBytes);
  const std::string_view bytes = room.view().substr(0, *got);
  if (bytes.find_first_not_of('\0') != bytes.npos)
    hash_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash_ + offset_);
  bytes_read_ += *got;
  offset_ += kBlockBytes;
  return offset_ < end_;
}

Result<> FileCheck::finish(bool is_readable) {
  const auto status = file_->status();
  if (!status) return propagate(status);
  const Digest after = Digest::of(to_attributes(*status));
  if (after.ctime != expected_.ctime || !after.has_size_and_mtime_of(expected_)) return {};
  Digest found = expected_;
  found.pass = config_.pass;
  if (!is_readable) {
    found.health = store_.digests.is_rotten(id_) ? Health::kRotten : Health::kUnreadable;
  } else if (found.hash.value_or(hash_) != hash_) {
    if (!watch_.is_disturbed()) rare<"a scrub finds rot">();
    found.health = Health::kRotten;
  } else {
    found.hash = hash_;
  }
  auto stored = watch_.store(found);
  is_checked_ = !watch_.is_disturbed();
  // Clients check their cached pages by the counter.
  if (is_checked_ && found.health == Health::kRotten) store_.files.count_change(id_);
  return stored;
}

}  // namespace rdmafs::fs
