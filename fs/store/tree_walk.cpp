#include "fs/store/tree_walk.h"

namespace rdmafs::fs {

std::vector<TreeWalk::Found> TreeWalk::step(Store& store, bool labels) {
  constexpr size_t kEntriesAtOnce = 256;
  const Directory directory = std::move(directories_.back());
  directories_.pop_back();
  std::vector<Found> found;
  const auto opened = store.files.open(directory.id);
  if (!opened) return found;
  const auto depth = std::ssize(directories_);
  size_t count = 0;

  const auto examine = [&](const std::string& name) {
    const auto local = (*opened)->find(name);
    const auto status = local ? local->status() : propagate(local);
    if (!status) return;
    const FileId id = labels ? store.files.find(*opened, name).value_or(File()).id
                             : store.files.labels().read(*local).value_or(FileId::kNone);
    if (id <= FileId::kRoot) return;
    found.push_back({id, directory.path + "/" + name, S_ISREG(status->st_mode)});
    if (S_ISDIR(status->st_mode)) directories_.push_back({id, found.back().path});
  };
  std::ignore = (*opened)->list(directory.position, [&](const LocalEntry& entry) {
    if (!is_private(directory.id, entry.name)) examine(entry.name);
    if (++count < kEntriesAtOnce) return true;
    // The rest comes after the subdirectories so far, which keeps the list short.
    directories_.insert(directories_.begin() + depth, {directory.id, directory.path, entry.next});
    return false;
  });
  return found;
}

Result<std::optional<std::string>> known_path(Store& store, FileId file) {
  if (file == FileId::kRoot) return "/";
  const auto opened = store.files.open(file);
  const auto attributes = opened ? store.files.attributes(*opened) : propagate(opened);
  if (!attributes) return propagate(attributes);
  if (attributes->links == 0) return fail(ESTALE);

  const LocalFile& top = store.directory->top();
  std::string prefix = top.path().value_or("");
  if (!prefix.ends_with('/')) prefix += '/';
  const std::string path = (*opened)->path().value_or("");
  if (!path.starts_with(prefix)) return std::nullopt;
  // The kernel may remember a name that the file has lost.
  const auto named = top.status(path.substr(prefix.size()));
  const auto own = (*opened)->status();
  if (!named || !own || named->st_ino != own->st_ino) return std::nullopt;
  return path.substr(prefix.size() - 1);
}

}  // namespace rdmafs::fs
