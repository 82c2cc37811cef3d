#include "fs/brick/move/move_scan.h"

#include "fs/store/format/stripe_labels.h"

namespace rdmafs::fs {
namespace {

constexpr size_t kEntriesAtOnce = 512;

}  // namespace

std::vector<MoveScan::Found> MoveScan::step(Store& store, const std::vector<FileId>& named) {
  for (const FileId id : named) {
    const std::string path = store.files.name_of(id);
    note(examine(store, id, path), path);
  }
  is_finished_ = directories_.empty();
  for (const uint64_t last = files_seen_ + kEntriesAtOnce;
       !directories_.empty() && files_seen_ < last;) {
    const Directory next = std::move(directories_.back());
    directories_.pop_back();
    note(list(store, next), next.path + "/");
  }
  return std::exchange(found_, {});
}

// What is gone, or what no client can reach, has no objects to move.
void MoveScan::note(const Result<>& outcome, const std::string& path) {
  if (is_inconclusive(outcome.code())) found_.push_back({path, propagate(outcome)});
}

Result<> MoveScan::list(Store& store, Directory directory) {
  const auto opened = store.files.open(directory.id);
  if (!opened) return propagate(opened);
  const size_t depth = directories_.size();
  size_t count = 0;
  return (*opened)->list(directory.position, [&](const LocalEntry& entry) {
    if (is_private(directory.id, entry.name)) return true;
    ++files_seen_;
    const std::string path = directory.path + "/" + entry.name;
    note(examine_entry(store, *opened, entry.name, path), path);
    if (++count < kEntriesAtOnce) return true;
    // The rest comes after the subdirectories so far, which keeps the list short.
    directories_.insert(directories_.begin() + static_cast<ptrdiff_t>(depth),
                        {directory.id, directory.path, entry.next});
    return false;
  });
}

// A small file that no client has seen is not given an id, which would move its change time.
Result<> MoveScan::examine_entry(Store& store, const File& directory, const std::string& name,
                                 const std::string& path) {
  const auto local = directory->find(name);
  const auto status = local ? local->status() : propagate(local);
  if (!status) return propagate(status);
  if (S_ISREG(status->st_mode) && static_cast<uint64_t>(status->st_size) <= kStripeUnit) {
    const auto layout = local->get_xattr(kLayoutXattr);
    if (!layout) return propagate(layout);
  } else if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode)) {
    return {};
  }
  const auto file = store.files.find(directory, name);
  return file ? examine(store, file->id, path) : propagate(file);
}

Result<> MoveScan::examine(Store& store, FileId id, const std::string& path) {
  if (id == FileId::kRoot || seen_.contains(id)) return {};
  auto file = store.handle(GetLayout::Request{id, true});
  if (!file) return propagate(file);
  seen_.insert(id);
  if (S_ISDIR(file->attributes.mode)) {
    directories_.push_back({id, path});
  } else if (file->layout || file->attributes.size > kStripeUnit) {
    found_.push_back({path, std::move(file)});
  }
  return {};
}

}  // namespace rdmafs::fs
