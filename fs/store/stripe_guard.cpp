#include "fs/store/stripe_guard.h"

#include "fs/store/stripe_labels.h"

namespace rdmafs::fs {
namespace {

Result<> check_unstriped(const File& file) {
  const auto layout = read_layout(*file.local, file.id);
  if (!layout) return propagate(layout);
  return *layout ? fail(kStaleLayout) : Result<>();
}

/// Only a file that is long already stays whole.
Result<> check_whole(const File& file) {
  const auto size = file->size();
  if (!size) return propagate(size);
  return *size > kStripeUnit ? check_unstriped(file) : fail(kStaleLayout);
}

Result<> check_generation(const File& object, Generation generation) {
  const auto present = read_generation(*object.local);
  if (!present) return propagate(present);
  return *present == generation ? Result<>() : fail(kStaleLayout);
}

}  // namespace

Result<> StripeGuard::admit_read(const File& file, uint64_t offset, uint64_t size) const {
  return is_plain(file.id, offset, size) ? Result<>() : check_unstriped(file);
}

Result<StripeGuard::Shared> StripeGuard::admit_write(const File& file, uint64_t offset,
                                                     uint64_t size, Generation generation) {
  if (generation == kAnyGeneration || (!is_object(file.id) && in_first_unit(offset, size))) {
    return Shared();
  }
  Shared lock(mutex_of(file.id));
  const Result<> admitted = is_object(file.id)        ? check_generation(file, generation)
                            : directory_.is_striped() ? check_whole(file)
                                                      : Result<>();
  if (!admitted) return propagate(admitted);
  return lock;
}

Result<StripeGuard::Exclusive> StripeGuard::admit_append(const File& file, uint64_t size) {
  Exclusive lock = exclude(file.id);
  if (!directory_.is_striped()) return lock;
  const auto end = file->size();
  if (!end) return propagate(end);
  if (in_first_unit(*end, size)) return lock;
  if (auto whole = check_whole(file); !whole) return propagate(whole);
  return lock;
}

}  // namespace rdmafs::fs
