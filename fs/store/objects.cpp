#include "fs/store/objects.h"

#include <ctime>
#include <set>

#include "fs/store/format/stripe_labels.h"
#include "fs/store/ids/id_names.h"

namespace rdmafs::fs {

Result<> Objects::create(FileId object) {
  const auto all = directory_.open_private("objects");
  const auto shard = all ? directory_.open_private(object_directory(object)) : propagate(all);
  if (!shard) return propagate(shard);
  const auto made = shard->make_node(object_name(object), S_IFREG | 0600);
  contents_.unsynced_shards().note_name(object);
  if (!made) return made.code() == EEXIST ? Result<>() : made;
  files_.forget({object, nullptr});  // One that was lost may still be open.
  return {};
}

// The generation moves last, so that a shaping which a crash cut short is done again. An object
// that has lost data keeps its old one, and so stays unreadable. Every refusal comes before the
// first change, since backups do not hear of it.
Result<> Objects::shape(const File& object, const ShapeObject::Request& request) const {
  auto label = read_object_label(*object.local);
  const auto size = label ? object->size() : Result<uint64_t>(propagate(label));
  if (!size) return propagate(size);
  if (label->generation > request.generation) return fail(kStaleLayout);
  const bool is_shaped = label->generation == request.generation;
  Result<> done;
  if (!is_shaped && request.expected && request.most_bytes > 0) {
    ObjectMark owed = request.expected->history.owed(superblock_.verifier());
    owed.length = std::min(owed.length, request.most_bytes);
    done = check_reaches(*object.local, *label, owed);
  }
  if (done && request.ids) done = charge(object, *request.ids);
  if (!done || is_shaped) return done;
  if (*size > request.most_bytes) done = object->apply({.size = request.most_bytes});
  label->generation = request.generation;
  return done ? write_object_label(*object.local, *label) : done;
}

// The owner comes last, since a failure must leave it as it is on the backups. Projects are each
// disk's own.
Result<> Objects::charge(const File& object, const QuotaIds& ids) const {
  const auto status = object->status();
  if (!status) return propagate(status);
  const auto present = object->project();
  const auto wanted = ids.project ? *ids.project : directory_.top().project();
  if (!present || !wanted) return present ? propagate(wanted) : propagate(present);
  const bool has_owner = status->st_uid == ids.uid && status->st_gid == ids.gid;
  if (has_owner && *present == *wanted) return {};
  Result<> done;
  object->disk().exceed_quotas([&] {
    if (*present != *wanted) done = object->set_project(*wanted);
    if (done && !has_owner) done = object->apply({.uid = ids.uid, .gid = ids.gid});
  });
  return done;
}

Result<ChargeObject::Reply> Objects::handle(const ChargeObject::Request& request) {
  if (!is_object(request.file)) return fail(EINVAL);
  return contents_.change_attributes(
      request.file, [&](const File& object) { return no_bytes(charge(object, request.ids)); });
}

Result<ShapeObject::Reply> Objects::handle(const ShapeObject::Request& request) {
  if (!is_object(request.file)) return fail(EINVAL);
  const auto lock = guard_.exclude(request.file);
  const bool is_new =
      request.most_bytes == 0 && !directory_.private_directory().find(object_path(request.file));
  if (is_new) {
    if (auto created = create(request.file); !created) return propagate(created);
  }
  auto shaped = contents_.change(
      request.file, [&](const File& object) { return no_bytes(shape(object, request)); });
  // Backups do not hear of a failure.
  if (is_new && is_out_of_room(shaped.code())) std::ignore = remove(request.file, false);
  return shaped;
}

Result<> Objects::remove(FileId object, bool quarantine) {
  const LocalFile& from = directory_.private_directory();
  const std::string path = object_path(object);
  auto file = from.find(path);
  if (!file) return file.code() == ENOENT ? Result<>() : propagate(file);
  if (quarantine) {
    const auto to = directory_.open_private("quarantine");
    if (!to) return propagate(to);
    const std::string name =
        fmt::format("{}-{}", object_name(object), directory_.host().wall_clock().seconds);
    // It could not move from one project to another.
    const auto opened = files_.open(object);
    const auto status = opened ? (*opened)->status() : propagate(opened);
    if (status) std::ignore = charge(*opened, {status->st_uid, status->st_gid});
    if (auto moved = from.rename(path, *to, name); !moved) return moved;
  } else if (auto removed = from.unlink(path); !removed) {
    return removed;
  }
  files_.forget({object, nullptr});
  deferred_closes_.add(std::make_shared<LocalFile>(std::move(*file)));
  return {};
}

Result<RemoveObjects::Reply> Objects::handle(const RemoveObjects::Request& request) {
  if (request.objects.size() > RemoveObjects::kMaxObjects) return fail(EINVAL);
  std::set<std::string> shards;
  for (const FileId object : request.objects) {
    if (!is_object(object)) return fail(EINVAL);
    if (auto removed = remove(object, request.quarantine); !removed) return propagate(removed);
    shards.insert(object_directory(object));
  }
  for (const std::string& path : shards) {
    const auto shard = directory_.private_directory().open(path, O_DIRECTORY);
    if (auto synced = shard ? shard->sync() : Result<>(); !synced) return propagate(synced);
  }
  return Empty();
}

Result<ListNameless::Reply> Objects::handle(const ListNameless::Request& request) {
  ListNameless::Reply reply;
  std::vector<FileId> ids;
  const uint32_t last = kObjectShards + (request.with_trash_logs ? 1 : 0);
  for (auto at = request.from; at.directory <= last && !reply.next; at = {at.directory + 1}) {
    const bool orphans = at.directory == 0;
    const auto directory = directory_.private_directory().find(orphans ? "orphans"
                                                               : at.directory > kObjectShards
                                                                   ? kTrashDirectory
                                                                   : shard_path(at.directory - 1));
    if (directory.code() == ENOENT) continue;
    if (!directory) return propagate(directory);
    const auto listed = directory->list(at.position, [&](const LocalEntry& entry) {
      if (const auto id = parse_id_name(entry.name)) ids.push_back(orphans ? *id : object_id(*id));
      const auto status = request.measures ? directory->status(entry.name) : fail(ENOENT);
      const uint64_t bytes = status ? status->st_blocks * 512 : 0;
      reply.bytes += bytes;
      reply.largest_bytes = std::max(reply.largest_bytes, bytes);
      if (ids.size() == ListNameless::kMaxIds) reply.next = {at.directory, entry.next};
      return !reply.next;
    });
    if (!listed) return propagate(listed);
  }
  reply.payload = Buffer::copy_of(encode(ids));
  return reply;
}

}  // namespace rdmafs::fs
