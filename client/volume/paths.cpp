#include "client/volume/paths.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace rdmafs::client {
namespace {

constexpr int kMaxLinksFollowed = 40;

/// ESTALE says that a name changed hands between two steps.
template <class Attempt>
std::invoke_result_t<Attempt&> until_settled(Attempt attempt) {
  constexpr int kAttempts = 64;
  for (int n = 1;; ++n) {
    auto outcome = co_await attempt();
    if (outcome.code() != ESTALE || n == kAttempts) co_return outcome;
  }
}

/// Takes the first name off the path. It is empty at the end.
std::string take_name(std::string& path) {
  path.erase(0, path.find_first_not_of('/'));
  std::string name = path.substr(0, path.find('/'));
  path.erase(0, name.size());
  return name;
}

}  // namespace

Task<Result<Paths::Place>> Paths::walk(std::string path, bool follow_last) {
  std::vector<InodeRef> trail{volume_.top()};
  // No lookup leads to the top, so only this can bring its delegation.
  if (volume_.delegations().are_wanted() &&
      volume_.options().attribute_timeout > Duration::zero()) {
    const auto fresh = co_await volume_.metadata().refresh(volume_.top());
    if (!fresh) co_return propagate(fresh);
  }
  for (int links = 0;;) {
    const std::string name = take_name(path);
    if (name.empty()) co_return Place{trail.back(), "", trail.back()};
    if (name == ".." && trail.size() > 1) trail.pop_back();
    if (name == "." || name == "..") continue;

    const bool is_last = path.find_first_not_of('/') == path.npos;
    const auto found = co_await volume_.names().lookup(trail.back(), name);
    if (found.code() == ENOENT && is_last)
      co_return Place{trail.back(), name, nullptr, !path.empty()};
    if (!found) co_return propagate(found);
    const uint32_t mode = (*found)->attributes().mode;
    if (S_ISLNK(mode) && (follow_last || !is_last)) {
      const auto target = co_await volume_.metadata().read_link(*found);
      if (!target) co_return propagate(target);
      if (target->starts_with('/')) co_return fail(EXDEV);
      if (++links > kMaxLinksFollowed) co_return fail(ELOOP);
      path.insert(0, *target);
      continue;
    }
    if (!path.empty() && !S_ISDIR(mode)) co_return fail(ENOTDIR);
    if (is_last) co_return Place{trail.back(), name, *found};
    trail.push_back(*found);
  }
}

Task<Result<InodeRef>> Paths::find(std::string path) {
  return until_settled([this, path = std::move(path)] { return find_once(path); });
}

Task<Result<InodeRef>> Paths::find_once(std::string path) {
  const auto place = co_await walk(std::move(path), true);
  if (!place) co_return propagate(place);
  if (!place->inode) co_return fail(ENOENT);
  const auto fresh = co_await volume_.metadata().refresh(place->inode);
  if (!fresh) co_return propagate(fresh);
  co_return place->inode;
}

Task<Result<FileRef>> Paths::open(std::string path, int flags, NewFile file) {
  return until_settled([this, path = std::move(path), flags, file = std::move(file)] {
    return open_once(path, flags, file);
  });
}

Task<Result<FileRef>> Paths::open_once(std::string path, int flags, NewFile file) {
  const bool exclusive = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
  const bool writable = (flags & O_ACCMODE) != O_RDONLY;
  const auto place = co_await walk(std::move(path), !exclusive);
  if (!place) co_return propagate(place);
  if (!place->inode) {
    if ((flags & O_CREAT) == 0) co_return fail(ENOENT);
    if (place->ends_in_slash) co_return fail(EISDIR);
    auto created = co_await volume_.files().create(place->parent, place->name, std::move(file));
    if (created.code() == EEXIST && !exclusive) co_return fail(ESTALE);
    co_return created;
  }
  if (exclusive) co_return fail(EEXIST);
  const uint32_t mode = place->inode->attributes().mode;
  if (!S_ISREG(mode)) co_return fail(S_ISDIR(mode) ? EISDIR : ENXIO);

  if (writable && (flags & O_TRUNC) != 0) {
    co_return co_await volume_.files().open_emptied(place->inode, writable);
  }
  const Prefetch prefetch = writable ? Prefetch::kNever : Prefetch::kAlways;
  co_return co_await volume_.files().open(place->inode, writable, prefetch);
}

Task<Result<>> Paths::make(std::string path, NewFile file) {
  return until_settled(
      [this, path = std::move(path), file = std::move(file)] { return make_once(path, file); });
}

Task<Result<>> Paths::make_once(std::string path, NewFile file) {
  const auto place = co_await walk(std::move(path), false);
  if (!place) co_return propagate(place);
  if (place->inode) co_return fail(EEXIST);
  const auto made = co_await volume_.names().create(place->parent, place->name, std::move(file));
  co_return without_value(made);
}

Task<Result<>> Paths::rename(std::string from, std::string to) {
  return until_settled(
      [this, from = std::move(from), to = std::move(to)] { return rename_once(from, to); });
}

Task<Result<>> Paths::rename_once(std::string from, std::string to) {
  const auto source = co_await walk(std::move(from), false);
  if (!source) co_return propagate(source);
  const auto target = co_await walk(std::move(to), false);
  if (!target) co_return propagate(target);
  if (!source->inode) co_return fail(ENOENT);
  if (source->name.empty() || target->name.empty()) co_return fail(EBUSY);
  if (target->ends_in_slash && !S_ISDIR(source->inode->attributes().mode)) co_return fail(ENOTDIR);
  co_return co_await volume_.names().rename(source->parent, source->name, target->parent,
                                            target->name, fs::Rename::Mode::kReplace);
}

Task<Result<>> Paths::remove(std::string path) {
  return until_settled([this, path = std::move(path)] { return remove_once(path); });
}

Task<Result<>> Paths::remove_once(std::string path) {
  const auto place = co_await walk(std::move(path), false);
  if (!place) co_return propagate(place);
  if (!place->inode) co_return fail(ENOENT);
  if (place->name.empty()) co_return fail(EBUSY);
  const bool directory = S_ISDIR(place->inode->attributes().mode);
  co_return co_await volume_.names().remove(place->parent, place->name, directory);
}

}  // namespace rdmafs::client
