#include "fs/replica/heal/outside_changes.h"

#include <chrono>
#include <deque>

namespace rdmafs::fs {
namespace {

Result<FileId> id_at(Store& store, const std::string& path) {
  const auto file = store.directory->top().find(path);
  return file ? store.files.labels().read(*file) : propagate(file);
}

/// A creation that has failed half-way can leave a file without the id that was meant for it.
bool is_named_in(const std::set<DirtyItem>& items, Store& store, const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return false;
  const FileId parent = id_at(store, path.substr(0, slash)).value_or(FileId::kNone);
  return items.contains(DirtyItem::named({parent, path.substr(slash + 1)}));
}

/// The brick's own walk of a subvolume moves change times, and may have been under way.
bool may_have_been_labelled(Store& store, const std::string& path) {
  const Accounts& accounts = store.subvolumes.accounts();
  return accounts.has_walks() && accounts.walk_of(id_at(store, path).value_or(FileId::kNone));
}

}  // namespace

std::optional<std::string> find_outside_change(Store& store, Time stopped,
                                               const std::set<DirtyItem>& under_way) {
  std::set<FileId> excused;
  for (const DirtyItem& item : under_way) excused.insert(item.file);
  Host& host = store.directory->host();
  const auto deadline = host.now() + std::chrono::seconds(1);
  const LocalFile& top = store.directory->top();
  std::optional<std::string> found;
  std::deque<std::string> directories;
  const auto examine = [&](const std::string& path) {
    const auto status = top.status(path);
    if (!status) return;
    if (S_ISDIR(status->st_mode) && !may_have_been_labelled(store, path))
      directories.push_back(path);
    const Time changed = Time::from(status->st_ctim);
    if (changed <= stopped || changed >= store.superblock->started_at()) return;
    const auto id = id_at(store, path);
    if (id && !excused.contains(*id) && !is_named_in(under_way, store, path)) found = path;
  };
  const auto goes_on = [&] { return !found && host.now() < deadline; };
  for (examine("."); !directories.empty() && goes_on(); directories.pop_front()) {
    const std::string& path = directories.front();
    const auto directory = top.find(path);
    if (!directory) continue;
    std::ignore = directory->list(0, [&](const LocalEntry& entry) {
      if (path != "." || entry.name != kPrivateName) examine(path + "/" + entry.name);
      return goes_on();
    });
  }
  return found;
}

}  // namespace rdmafs::fs
