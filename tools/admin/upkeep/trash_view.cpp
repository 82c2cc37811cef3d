#include "tools/admin/upkeep/trash_view.h"

#include <set>

namespace rdmafs::tools {
namespace {

using fs::FileId;

Result<std::vector<TrashItem>> fetch(GroupSession& session, fs::GroupIndex home) {
  std::vector<TrashItem> items;
  for (std::optional next = fs::TrashPlace{}; next;) {
    const auto reply = session.call<fs::ListTrash>(home, {*next});
    auto entries =
        reply ? decode<std::vector<fs::TrashEntry>>(reply->payload.view()) : propagate(reply);
    if (!entries) return propagate(entries);
    for (fs::TrashEntry& entry : *entries) items.push_back({std::move(entry), home});
    next = reply->next;
  }
  return items;
}

/// The paths of those of the items' directories that still exist.
Result<std::map<FileId, std::string>> find_parents(GroupSession& session, fs::GroupIndex home,
                                                   const std::vector<TrashItem>& items) {
  std::set<FileId> parents;
  for (const TrashItem& item : items) parents.insert(item.record.name.parent);
  std::map<FileId, std::string> paths;
  for (auto next = parents.begin(); next != parents.end();) {
    fs::FindPaths::Request request;
    while (next != parents.end() && request.files.size() < fs::FindPaths::kMaxFiles)
      request.files.push_back(*next++);
    const auto reply = session.call<fs::FindPaths>(home, request);
    const auto found =
        reply ? decode<std::vector<std::string>>(reply->payload.view()) : propagate(reply);
    if (!found) return propagate(found);
    for (size_t n = 0; n < std::min(found->size(), request.files.size()); ++n) {
      if (!(*found)[n].empty()) paths[request.files[n]] = (*found)[n] == "/" ? "" : (*found)[n];
    }
  }
  return paths;
}

// A directory is removed after all that was in it, so going backwards meets it first.
void give_paths(std::vector<TrashItem>& items, std::map<FileId, std::string> directories) {
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    const fs::Name& name = item->record.name;
    const auto parent = directories.find(name.parent);
    item->path = fmt::format("{}/{}",
                             parent != directories.end()
                                 ? parent->second
                                 : fmt::format("/lost-directory-{}", fs::number(name.parent)),
                             name.text);
    if (S_ISDIR(item->record.mode)) directories.try_emplace(item->record.file, item->path);
  }
}

}  // namespace

bool is_within(std::string_view path, std::string_view top) {
  return path.starts_with(top) && (path.size() == top.size() || path[top.size()] == '/');
}

std::string volume_path(const std::vector<std::string>& names) {
  std::string path;
  for (const std::string& name : names) path += "/" + name;
  return path;
}

Result<std::vector<TrashItem>> read_trash(GroupSession& session) {
  std::vector<TrashItem> all;
  if (session.definition().level < 2)
    return fail(EOPNOTSUPP, "the trash needs level 2; see `rdmafs volume upgrade --help`");
  for (const fs::GroupIndex home : session.definition().groups_in_use()) {
    auto items = fetch(session, home);
    auto parents = items ? find_parents(session, home, *items) : propagate(items);
    if (!parents) return propagate(parents);
    give_paths(*items, std::move(*parents));
    std::ranges::move(*items, std::back_inserter(all));
  }
  return all;
}

Result<> drop_from_trash(GroupSession& session, std::vector<const TrashItem*> items) {
  const auto place = [](const TrashItem* item) { return std::pair(item->home, item->place); };
  std::ranges::sort(items, {}, place);
  for (auto next = items.begin(); next != items.end();) {
    const fs::GroupIndex home = (*next)->home;
    fs::DropTrash::Request request{(*next)->place.log};
    for (; next != items.end() && (*next)->home == home && (*next)->place.log == request.log &&
           request.records.size() < fs::DropTrash::kMaxRecords;
         ++next) {
      request.records.push_back({(*next)->place.offset, (*next)->record.file});
    }
    if (auto dropped = session.call<fs::DropTrash>(home, request); !dropped)
      return propagate(dropped);
  }
  return {};
}

}  // namespace rdmafs::tools
