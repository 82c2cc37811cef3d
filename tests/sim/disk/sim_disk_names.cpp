// A SimDisk's descriptors and names.

#include <linux/limits.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "tests/sim/disk/sim_disk.h"

namespace rdmafs::sim {

using Descriptor = fs::Disk::Descriptor;

SimDisk::~SimDisk() {
  for (const auto& [number, left] : open_) filesystem_.release(left.node);
}

// Other callers may run while the gate waits, and each is a thread with a user of its own.
Result<> SimDisk::enter(Call call) {
  if (!gate_) return {};
  const User user = std::exchange(user_, {});
  auto admitted = gate_(call);
  user_ = user;
  return admitted;
}

void SimDisk::act_as(uid_t uid, gid_t gid, const std::function<void()>& work) {
  user_ = {uid, gid};
  work();
  user_ = {};
}

// ---- Paths

SimDisk::Opening SimDisk::opening(Descriptor file) const {
  return file.number == AT_FDCWD ? Opening() : open_.at(file.number);
}

Result<SimDisk::Place> SimDisk::resolve(Descriptor directory, std::string_view path) const {
  if (path.empty()) return fail(ENOENT);
  Place place{.file = path.starts_with('/') ? kRootNode : opening(directory).node};
  while (!path.empty()) {
    const std::string name(path.substr(0, path.find('/')));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name.empty()) continue;
    if (!place.file) return fail(ENOENT);
    const Node& parent = node(*place.file);
    if (!parent.is_directory()) return fail(ENOTDIR);
    if (parent.links == 0 && name != ".") return fail(ENOENT);
    if (name.size() > NAME_MAX) return fail(ENAMETOOLONG);
    place = {*place.file, name};
    if (name == "." || name == "..") place.file = name == "." ? place.directory : parent.parent;
    if (parent.entries.contains(name)) place.file = parent.entries.at(name);
  }
  return place;
}

Result<NodeId> SimDisk::find(Descriptor file, std::string_view path) const {
  if (path.empty()) return opening(file).node;
  const auto place = resolve(file, path);
  if (!place) return propagate(place);
  if (!place->file) return fail(ENOENT);
  return *place->file;
}

Result<std::string> SimDisk::path_of(Descriptor file) {
  if (!node(file).is_directory()) return fail(EOPNOTSUPP);
  if (node(file).links == 0) return "(deleted)";
  std::string path;
  for (NodeId id = opening(file).node; id != kRootNode; id = node(id).parent) {
    for (const auto& [name, child] : node(node(id).parent).entries) {
      if (child == id) path.insert(0, "/" + name);
    }
  }
  return path.empty() ? "/" : path;
}

// ---- Opening

Result<Descriptor> SimDisk::open_node(NodeId id, int flags) {
  const bool is_path_only = (flags & O_PATH) != 0;
  const Node& found = node(id);
  if ((flags & O_DIRECTORY) != 0 && !found.is_directory()) return fail(ENOTDIR);
  if (!is_path_only && S_ISLNK(found.mode)) return fail(ELOOP);
  if (!is_path_only && found.is_directory() && (flags & (O_ACCMODE | O_CREAT)) != 0)
    return fail(EISDIR);
  filesystem_.hold(id);
  open_[++last_descriptor_] = {id, flags};
  return Descriptor{last_descriptor_, is_path_only};
}

Result<Descriptor> SimDisk::open(Descriptor directory, Name name, int flags, mode_t mode) {
  const bool creates = (flags & O_CREAT) != 0;
  if (auto admitted = enter(creates ? Call::kChange : Call::kLookUp); !admitted)
    return propagate(admitted);
  auto id = name.empty() ? fail(ENOENT) : find(directory, name);
  if (creates && (!id || (flags & O_EXCL) != 0))
    id = create(resolve(directory, name), {.mode = S_IFREG | mode});
  return id ? open_node(*id, flags) : propagate(id);
}

Result<Descriptor> SimDisk::reopen(Descriptor file, int flags) {
  if (auto admitted = enter(Call::kLookUp); !admitted) return propagate(admitted);
  return open_node(opening(file).node, flags);
}

Result<fs::DiskHandle> SimDisk::handle_of(Descriptor file) {
  return fs::DiskHandle{std::to_string(opening(file).node)};
}

Result<Descriptor> SimDisk::open_by_handle(Descriptor /*any*/, const fs::DiskHandle& handle,
                                           int flags) {
  if (auto admitted = enter(Call::kLookUp); !admitted) return propagate(admitted);
  NodeId id = 0;
  std::from_chars(handle.bytes.data(), handle.bytes.data() + handle.bytes.size(), id);
  if (!filesystem_.image().nodes.contains(id)) return fail(ESTALE);
  return open_node(id, flags);
}

void SimDisk::close(Descriptor file) {
  filesystem_.release(open_.at(file.number).node);
  open_.erase(file.number);
}

// ---- Directories

Result<> SimDisk::list(Descriptor directory, uint64_t position, const Visit& visit) {
  if (auto admitted = enter(Call::kLookUp); !admitted) return admitted;
  if (!node(directory).is_directory()) return fail(ENOTDIR);
  if (node(directory).links == 0) return fail(ENOENT);
  std::vector<fs::LocalEntry> entries;
  for (const auto& [name, id] : node(directory).entries) {
    const uint64_t at = filesystem_.position_of(name);
    if (at >= position) entries.push_back({name, node(id).number, node(id).mode & S_IFMT, at + 1});
  }
  std::ranges::sort(entries, {}, &fs::LocalEntry::next);
  for (const fs::LocalEntry& entry : entries) {
    if (!visit(entry)) break;
  }
  return {};
}

Result<NodeId> SimDisk::create(const Result<Place>& place, Node fresh) {
  if (!place) return propagate(place);
  if (place->file) return fail(EEXIST);
  if (fresh.page_count() > filesystem_.free_pages()) return fail(ENOSPC);
  const Node& parent = node(place->directory);
  const bool inherits = (parent.mode & S_ISGID) != 0;
  fresh.uid = user_.uid;
  fresh.gid = inherits ? parent.gid : user_.gid;
  if (fresh.is_directory())
    fresh.mode = (fresh.mode & ~(S_ISUID | S_ISGID)) | (parent.mode & S_ISGID);
  return filesystem_.create(place->directory, place->name, std::move(fresh));
}

Result<> SimDisk::make_node(Descriptor directory, Name name, mode_t mode, dev_t device) {
  if (auto admitted = enter(Call::kChange); !admitted) return admitted;
  const bool is_device = S_ISCHR(mode) || S_ISBLK(mode);
  return without_value(
      create(resolve(directory, name), {.mode = mode, .device = is_device ? device : 0}));
}

Result<> SimDisk::make_symlink(Descriptor directory, Name name, const std::string& target) {
  if (auto admitted = enter(Call::kChange); !admitted) return admitted;
  if (target.empty()) return fail(ENOENT);
  return without_value(create(resolve(directory, name),
                              {.mode = S_IFLNK | 0777, .size = target.size(), .target = target}));
}

Result<std::string> SimDisk::read_link(Descriptor file, Name name) {
  if (auto admitted = enter(Call::kLookUp); !admitted) return propagate(admitted);
  const auto id = find(file, name);
  if (!id) return propagate(id);
  if (!S_ISLNK(node(*id).mode)) return fail(name.empty() ? ENOENT : EINVAL);
  return node(*id).target;
}

Result<> SimDisk::link(Descriptor file, Descriptor directory, Name name) {
  if (auto admitted = enter(Call::kChange); !admitted) return admitted;
  const auto place = resolve(directory, name);
  if (!place) return propagate(place);
  if (place->file) return fail(EEXIST);
  const NodeId id = opening(file).node;
  if (node(id).is_directory()) return fail(EPERM);
  if (node(id).links == 0) return fail(ENOENT);
  const auto add = [id, at = *place, now = filesystem_.now()](Image& image) {
    image.add_entry(at.directory, at.name, id, now);
  };
  filesystem_.change(add, {place->directory, id});
  return {};
}

Result<> SimDisk::check_replacement(NodeId old, bool by_directory) const {
  if (node(old).is_directory() != by_directory) return fail(by_directory ? ENOTDIR : EISDIR);
  return node(old).entries.empty() ? Result<>() : fail(ENOTEMPTY);
}

Result<> SimDisk::unlink(Descriptor directory, Name name, int flags) {
  if (auto admitted = enter(Call::kChange); !admitted) return admitted;
  const auto place = resolve(directory, name);
  if (!place) return propagate(place);
  if (!place->file) return fail(ENOENT);
  if (auto may = check_replacement(*place->file, flags == AT_REMOVEDIR); !may) return may;
  const auto remove = [at = *place, now = filesystem_.now()](Image& image) {
    image.remove_entry(at.directory, at.name, now);
  };
  filesystem_.change(remove, {place->directory, *place->file});
  return {};
}

bool SimDisk::is_within(NodeId directory, NodeId ancestor) const {
  while (directory != ancestor && directory != kRootNode) directory = node(directory).parent;
  return directory == ancestor;
}

Result<> SimDisk::check_rename(const Place& from, const Place& to, unsigned flags) const {
  const bool exchanges = flags == RENAME_EXCHANGE;
  if (!from.file || (exchanges && !to.file)) return fail(ENOENT);
  if (flags == RENAME_NOREPLACE && to.file) return fail(EEXIST);
  if (is_within(to.directory, *from.file)) return fail(EINVAL);
  if (!to.file || to.file == from.file) return {};
  if (is_within(from.directory, *to.file)) return fail(exchanges ? EINVAL : ENOTEMPTY);
  return exchanges ? Result<>() : check_replacement(*to.file, node(*from.file).is_directory());
}

Result<> SimDisk::rename(Descriptor from, Name name, Descriptor to, Name new_name, unsigned flags) {
  if (auto admitted = enter(Call::kChange); !admitted) return admitted;
  const auto source = resolve(from, name);
  const auto target = source ? resolve(to, new_name) : propagate(source);
  if (!target) return propagate(target);
  if (auto may = check_rename(*source, *target, flags); !may) return may;
  if (source->file == target->file) return {};
  const auto move = [old = *source, fresh = *target, flags, now = filesystem_.now()](Image& image) {
    image.remove_entry(old.directory, old.name, now);
    if (fresh.file) image.remove_entry(fresh.directory, fresh.name, now);
    image.add_entry(fresh.directory, fresh.name, *old.file, now);
    if (flags == RENAME_EXCHANGE) image.add_entry(old.directory, old.name, *fresh.file, now);
  };
  filesystem_.change(move, {source->directory, target->directory, *source->file,
                            target->file.value_or(*source->file)});
  return {};
}

}  // namespace rdmafs::sim
