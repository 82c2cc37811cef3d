#include "fs/brick/path_finder.h"

#include <charconv>

#include "fs/store/tree_walk.h"

namespace rdmafs::fs {
namespace {

/// Outside group 0, a path in the brick begins with the inode number of its subvolume's root.
std::string in_volume(const std::string& path, const JunctionPath& junction_path) {
  uint64_t root = 0;
  const char* rest = std::from_chars(path.data() + 1, path.data() + path.size(), root).ptr;
  const std::string junction = junction_path(FileId{root});
  return (junction.empty() ? "/" + shelter_name(FileId{root}) : junction) + rest;
}

}  // namespace

Task<Result<std::vector<std::string>>> find_paths(ReplicatedStore& store, std::vector<FileId> files,
                                                  JunctionPath junction_path) {
  if (files.size() > FindPaths::kMaxFiles) co_return fail(EINVAL);
  std::map<FileId, std::string> found;
  std::set<FileId> missing;
  for (const FileId file : files) {
    const auto job = [&local = store.local(), file] { return known_path(local, file); };
    const auto path = co_await store.run_read(job);
    if (!path && path.code() != ESTALE) co_return propagate(path);
    if (path && *path) found[file] = **path;
    if (path && !*path) missing.insert(file);
  }
  for (const auto walk = std::make_shared<TreeWalk>(); !missing.empty() && !walk->is_finished();) {
    const auto job = [&local = store.local(), walk] {
      return Result<std::vector<TreeWalk::Found>>(walk->step(local, false));
    };
    const auto some = co_await store.run_read(job);
    if (!some) co_return propagate(some);
    for (const TreeWalk::Found& one : *some) {
      if (missing.erase(one.id) != 0) found[one.id] = one.path;
    }
  }

  std::vector<std::string> paths;
  for (const FileId file : files) {
    std::string path = found[file];
    if (!path.empty() && store.local().directory->group() != 0)
      path = in_volume(path, junction_path);
    if (path.size() > FindPaths::kMaxPathBytes)
      path = "/..." + path.substr(path.size() - FindPaths::kMaxPathBytes + 4);
    paths.push_back(std::move(path));
  }
  co_return paths;
}

}  // namespace rdmafs::fs
