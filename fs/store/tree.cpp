#include "fs/store/tree.h"

#include <linux/limits.h>

#include <cstdio>
#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

constexpr uint64_t kIdsPerGrant = 1024;

Result<LocalFile> make_entry(const File& parent, const Create::Request& request,
                             mode_t permissions) {
  const std::string& name = request.name.text;
  const mode_t type = request.mode & S_IFMT;
  if (name.empty()) return parent->open(".", O_RDWR | O_TMPFILE | O_NOATIME, permissions);
  if (type == S_IFREG)
    return parent->open(name, O_RDWR | O_CREAT | O_EXCL | O_NOATIME, permissions);
  const auto made = type == S_IFLNK
                        ? parent->make_symlink(name, std::string(request.payload.view()))
                        : parent->make_node(name, type | permissions, request.device);
  return made ? parent->find(name) : propagate(made);
}

Result<LocalFile> make_file(const File& parent, const Create::Request& request) {
  const bool masked =
      (request.mode & request.umask) != 0 && !parent->get_xattr("system.posix_acl_default");
  const mode_t permissions = request.mode & ALLPERMS & ~(masked ? request.umask : 0);
  Result<LocalFile> made = fail(EIO);
  parent->disk().act_as(request.uid, request.gid,
                        [&] { made = make_entry(parent, request, permissions); });
  return made;
}

std::optional<unsigned> rename_flags(Rename::Mode mode) {
  switch (mode) {
    case Rename::Mode::kReplace:
      return 0;
    case Rename::Mode::kNoReplace:
      return RENAME_NOREPLACE;
    case Rename::Mode::kExchange:
      return RENAME_EXCHANGE;
    case Rename::Mode::kWhiteout:
      return RENAME_WHITEOUT;
  }
  return std::nullopt;
}

}  // namespace

Result<File> Tree::open_directory(FileId id) {
  auto directory = files_.open(id);
  if (directory && !(*directory)->is_directory()) return fail(ENOTDIR);
  return directory;
}

// Every name from a client passes through here. One component, in a directory of the brick, with
// no link followed: that is what keeps a request inside.
Result<File> Tree::parent_of(const Name& name, Use use) {
  constexpr std::string_view kForbidden{"/\0", 2};
  const std::string& text = name.text;
  if (text.size() > NAME_MAX) return fail(ENAMETOOLONG);
  if (text.empty() || text == "." || text == ".." || text.find_first_of(kForbidden) != text.npos) {
    return fail(EINVAL);
  }
  if (is_private(name.parent, text)) return fail(use == Use::kNew ? EPERM : ENOENT);
  return open_directory(name.parent);
}

Result<GrantIds::Reply> Tree::handle(const GrantIds::Request& /*request*/) {
  const auto first = superblock_.take_ids(directory_.group(), kIdsPerGrant);
  if (!first) return propagate(first);
  return GrantIds::Reply{number(*first), kIdsPerGrant};
}

Result<Attributes> Tree::look_up(const File& directory, const std::string& name) {
  const auto attempt = [&]() -> Result<Attributes> {
    const auto file = files_.find(directory, name);
    if (!file) return propagate(file);
    return files_.attributes(*file);
  };
  auto found = attempt();
  if (found ? found->links > 0 : found.code() != ESTALE) return found;
  const auto locks = name_locks_.lock(directory.id);  // The name changed hands as we looked.
  return attempt();
}

Result<Attributes> Tree::handle(const Lookup::Request& request) {
  const auto parent = parent_of(request.name, Use::kExisting);
  if (!parent) return propagate(parent);
  auto found = look_up(*parent, request.name.text);
  if (found.code() == ENOENT && files_.attributes(*parent).code() == ESTALE) return fail(ESTALE);
  return found;
}

Result<ListNames::Reply> Tree::handle(const ListNames::Request& request) {
  constexpr size_t kLongestEntry = 512;
  const auto directory = open_directory(request.directory);
  if (!directory) return propagate(directory);
  const auto attributes = files_.attributes(*directory);
  if (!attributes) return propagate(attributes);

  ListNames::Reply reply{*attributes};
  Encoder entries;
  const auto listed = (*directory)->list(request.position, [&](const auto& entry) {
    if (is_private(directory->id, entry.name)) return true;
    const auto recalled = files_.recall(*directory, entry);
    const auto found = recalled ? *recalled : look_up(*directory, entry.name);
    if (found.code() == ENOENT) return true;
    entries.put(DirectoryEntry{entry.name, found.value_or(Attributes{.mode = entry.type})});
    if (entries.size() + kLongestEntry > ListNames::kReplyBytes) reply.next = entry.next;
    return !reply.next;
  });
  if (!listed) return fail(listed.code() == ENOENT ? ESTALE : listed.code());
  reply.payload = Buffer::copy_of(entries.take());
  return reply;
}

Result<FindParent::Reply> Tree::handle(const FindParent::Request& request) {
  if (request.directory == FileId::kRoot) return FindParent::Reply{FileId::kRoot};
  const auto directory = open_directory(request.directory);
  const auto above = directory ? (*directory)->find("..") : propagate(directory);
  const auto parent = above ? files_.labels().read(*above) : propagate(above);
  if (!parent) return fail(parent.code() == ENOENT ? ESTALE : parent.code());
  return FindParent::Reply{*parent};
}

Result<Relinked> Tree::relinked(const File& file, const File& parent) {
  const auto of_parent = files_.changed(parent);
  if (!of_parent) return propagate(of_parent);
  const auto of_file = files_.changed(file);
  if (!of_file) return propagate(of_file);
  return Relinked{*of_file, *of_parent};
}

// A power cut can keep a new file's name and take its id. The next lookup then gives it another.
bool Tree::may_have_lost_id(const LocalFile& file) {
  const FileId id = files_.labels().read(file).value_or(FileId::kNone);
  return id == FileId::kNone ||
         (superblock_.lost_writes() && serial_of(id) >= superblock_.first_id());
}

// The name is taken, and the index does not know the request's id.
Result<Relinked> Tree::found_by_doubtful(const Create::Request& request, const File& parent,
                                         const LocalFile& taken) {
  if (may_have_lost_id(taken)) {
    rare<"a creation is in doubt after a power cut">();
    return fail_in_doubt();
  }
  // An error may have kept the restart from finishing the creation. A lookup does that too.
  const auto file = files_.find(parent, request.name.text);
  if (!file) return propagate(file);
  return file->id == request.file ? relinked(*file, parent) : fail(EEXIST);
}

// Until its last step, a crash leaves nothing.
Result<File> Tree::create_orphan(const File& parent, const Create::Request& request) {
  auto file = files_.create(parent, "", request.file, [&] { return make_file(parent, request); });
  if (!file) return file;
  Result<> done = without_value(subvolumes_.admit_restore(*file, parent));
  if (done) done = open_files_.adopt(file->id, *file->local);
  if (!done) files_.forget({file->id, nullptr});
  return done ? file : propagate(done);
}

Result<Create::Reply> Tree::handle(const Create::Request& request) {
  const bool is_junction = S_ISDIR(request.mode) && directory_.is_junction(request.file);
  if (!is_junction && !superblock_.was_issued(request.file)) return fail(kIdTaken);
  if (request.payload.size() > ReadLink::kMaxTargetBytes) return fail(ENAMETOOLONG);
  const auto locks = name_locks_.lock(request.name.parent, request.file);
  const bool is_orphan = request.name.text.empty() && S_ISREG(request.mode) &&
                         request.handle != 0 && !is_junction && directory_.level() >= 2;
  const auto parent =
      is_orphan ? open_directory(request.name.parent) : parent_of(request.name, Use::kNew);
  if (!parent) return propagate(parent);
  const auto existing = files_.open(request.file);
  if (!existing && existing.code() != ESTALE) return propagate(existing);
  if (existing) {
    if (!request.in_doubt) return fail(kIdTaken);
    rare<"a creation in doubt finds its own file">();
    return relinked(*existing, *parent);
  }
  if (is_orphan) {
    const auto file = create_orphan(*parent, request);
    return file ? relinked(*file, *parent) : propagate(file);
  }
  const auto taken = (*parent)->find(request.name.text);
  if (taken) return request.in_doubt ? found_by_doubtful(request, *parent, *taken) : fail(EEXIST);
  if (request.in_doubt && taken.code() != ENOENT) return propagate(taken);
  if (request.in_doubt) return fail(kIdTaken);  // Perhaps made and deleted already.
  const auto file = subvolumes_.count_creation(*parent, request.file, [&] {
    return files_.create(*parent, request.name.text, request.file,
                         [&] { return make_file(*parent, request); });
  });
  if (!file) return propagate(file);
  return relinked(*file, *parent);
}

Result<HardLink::Reply> Tree::handle(const HardLink::Request& request) {
  const auto locks = name_locks_.lock(request.name.parent, request.file);
  const auto parent = parent_of(request.name, Use::kNew);
  if (!parent) return propagate(parent);
  const auto file = files_.open(request.file);
  if (!file) return propagate(file);
  const bool is_orphan = open_files_.is_orphan(file->id);
  if ((is_orphan && !request.of_orphan) || is_object(file->id)) return fail(ESTALE);
  if (is_orphan) {
    const auto inside = restore(*file, *parent, request.name.text);
    if (!inside) return propagate(inside);
    subvolumes_.note_named(*inside, *file);
    return relinked(*file, *parent);
  }

  const auto inside = subvolumes_.admit_link(*file, *parent);
  const auto linked =
      inside ? (*file)->link_at(*parent->local, request.name.text) : propagate(inside);
  if (linked) {
    subvolumes_.note_named(*inside, *file);
  } else {
    const auto there = files_.find(*parent, request.name.text);
    if (request.in_doubt && is_inconclusive(there.code())) return propagate(there);
    if (!request.in_doubt || !there || there->id != file->id) return propagate(linked);
  }
  return relinked(*file, *parent);
}

// If a crash comes between the two steps, the next start takes the second.
Result<Subvolumes::Inside> Tree::restore(const File& orphan, const File& parent,
                                         const std::string& name) {
  const auto taken = parent->status(name);
  if (taken.code() != ENOENT) return taken ? fail(EEXIST) : propagate(taken);
  auto inside = subvolumes_.admit_restore(orphan, parent);
  if (!inside) return inside;
  const auto restored = subvolumes_.count(orphan, {}, [&] {
    const auto linked = orphan->link_at(*parent.local, name);
    if (linked) open_files_.delete_orphan(orphan.id);
    return no_bytes(linked);
  });
  return restored ? inside : propagate(restored);
}

// Runs `remove`, which takes a name from the file, and returns what is then left of the file.
Result<Attributes> Tree::unlink(const File& file, OrphanPolicy orphan_policy,
                                const std::function<Result<>()>& remove) {
  const auto removed = subvolumes_.count(file, {}, [&] {
    return no_bytes(open_files_.unlink(file.id, file.local, orphan_policy, remove));
  });
  if (!removed) return propagate(removed);
  auto left = files_.changed(file);
  if (left.code() != ESTALE) return left;
  subvolumes_.note_gone(file.id);
  files_.forget(file);
  return Attributes{.id = file.id};
}

Result<Tree::Unlinked> Tree::discard(const auto& request, const File& parent,
                                     const std::string& name, const File& file,
                                     const std::function<Result<>()>& remove) {
  Unlinked unlinked;
  const auto take_name = [&](bool is_recorded) {
    const auto left =
        unlink(file, is_recorded ? OrphanPolicy::kKeep : request.orphan_policy, remove);
    unlinked.left = left.value_or(Attributes());
    return without_value(left);
  };
  // A subvolume in another group comes and goes by its own commands.
  const bool is_subvolume = directory_.is_junction(file.id) || crosses_homes(parent.id, file.id);
  if (!request.trashing || is_subvolume) {
    const auto taken = take_name(false);
    return taken ? Result<Unlinked>(unlinked) : propagate(taken);
  }
  const auto place = trash_.record(*request.trashing, parent, name, file, take_name);
  if (!place) return propagate(place);
  unlinked.trashed = *place;
  return unlinked;
}

Result<DeleteOrphans::Reply> Tree::handle(const DeleteOrphans::Request& request) {
  for (const FileId id : request.files) {
    FilePtr last_use = open_files_.delete_orphan(id);
    if (last_use) files_.forget({id, nullptr});
    deferred_closes_.add(std::move(last_use));
  }
  return Empty();
}

// The name no longer leads to the file. That is a removal's doing only if the file has lost a name,
// and not if somebody has renamed it.
Result<Attributes> Tree::left_by_doubtful(const Remove::Request& request) {
  rare<"a removal in doubt finds the name gone">();
  const auto file = files_.open(request.expected);
  auto left = file ? files_.attributes(*file) : Result<Attributes>(propagate(file));
  if (left.code() == ESTALE) return Attributes{.id = request.expected};
  if (left && (request.directory || left->links >= request.known_links)) return fail_in_doubt();
  return left;
}

Result<Remove::Reply> Tree::handle(const Remove::Request& request) {
  Result<File> file;  // Closing it frees the blocks, which is slow, so it outlives the lock.
  const auto locks = name_locks_.lock(request.name.parent, request.expected);
  const auto parent = parent_of(request.name, Use::kExisting);
  if (!parent) return propagate(parent);
  file = files_.find(*parent, request.name.text);
  if (!file && file.code() != ENOENT) return propagate(file);

  Result<Unlinked> unlinked = fail(file ? ESTALE : ENOENT);
  if (file && file->id == request.expected) {
    unlinked = discard(request, *parent, request.name.text, *file, [&] {
      return (*parent)->unlink(request.name.text, request.directory ? AT_REMOVEDIR : 0);
    });
  } else if (request.in_doubt && file && may_have_lost_id(*file->local)) {
    unlinked = fail_in_doubt();
  } else if (request.in_doubt) {
    const auto left = left_by_doubtful(request);
    unlinked = left ? Result<Unlinked>(Unlinked{*left}) : propagate(left);
  }
  if (!unlinked) return propagate(unlinked);
  const auto of_parent = files_.changed(*parent);
  if (!of_parent) return propagate(of_parent);
  return Relinked{.file = unlinked->left, .parent = *of_parent, .trashed = unlinked->trashed};
}

Result<Rename::Reply> Tree::renamed(const File& file, const File& from, const File& to,
                                    std::optional<Attributes> other) {
  const auto at_target = relinked(file, to);
  if (!at_target) return propagate(at_target);
  const auto at_source = from.id == to.id ? at_target->parent : files_.changed(from);
  if (!at_source) return propagate(at_source);
  return Rename::Reply{at_target->file, *at_source, at_target->parent, other};
}

Result<> Tree::check_whiteout(const Rename::Request& request, const File& parent) {
  if (directory_.level() < 2 || directory_.is_junction(request.expected)) return fail(EINVAL);
  if (!superblock_.was_issued(request.whiteout) || files_.open(request.whiteout).code() != ESTALE)
    return fail(kIdTaken);
  return subvolumes_.check_room_for_file(parent);
}

// The disk has made it, in one step with the rename. If a crash comes now, a lookup gives it an id.
Result<Attributes> Tree::label_whiteout(const Rename::Request& request, const File& parent) {
  const std::string& name = request.from.text;
  const auto file = subvolumes_.count_creation(parent, request.whiteout, [&] {
    return files_.create(parent, name, request.whiteout, [&] { return parent->find(name); });
  });
  const auto owned =
      file ? (*file)->apply({.uid = request.uid, .gid = request.gid}) : propagate(file);
  return owned ? files_.changed(*file) : propagate(owned);
}

Result<Rename::Reply> Tree::handle(const Rename::Request& request) {
  const auto flags = rename_flags(request.mode);
  if (!flags) return fail(EINVAL);
  Result<File> other;  // As in Remove.
  // Only a backup leaves `replaced` out, and it makes one change at a time.
  const auto locks = name_locks_.lock(request.from.parent, request.to.parent, request.expected,
                                      request.replaced.value_or(request.expected));
  const auto from = parent_of(request.from, Use::kExisting);
  if (!from) return propagate(from);
  const auto to = parent_of(request.to, Use::kNew);
  if (!to) return propagate(to);
  const auto file = files_.find(*from, request.from.text);
  other = files_.find(*to, request.to.text);
  if (!other && other.code() != ENOENT) return propagate(other);
  if (is_inconclusive(file.code())) return propagate(file);

  if (!file || file->id != request.expected) {
    if (!request.in_doubt) return file ? fail(ESTALE) : propagate(file);
    if (!other || other->id != request.expected) return fail_in_doubt();
    rare<"a rename in doubt finds its own effect">();
    return renamed(*other, *from, *to, std::nullopt);
  }
  if (request.replaced && request.replaced != (other ? other->id : FileId::kNone))
    return fail(kOtherTarget);
  const auto inside = subvolumes_.admit_rename(*from, *to);
  if (!inside) return propagate(inside);
  const bool leaves_whiteout =
      request.mode == Rename::Mode::kWhiteout && !(other && other->id == file->id);
  if (auto able = leaves_whiteout ? check_whiteout(request, *from) : Result<>(); !able)
    return propagate(able);
  const auto finish = [&](std::optional<Attributes> displaced) -> Result<Rename::Reply> {
    std::optional<Attributes> whiteout;
    if (leaves_whiteout) {
      const auto made = label_whiteout(request, *from);
      if (!made) return fail(EIO);  // The rename stands, so the copies must be compared.
      whiteout = *made;
    }
    auto reply = renamed(*file, *from, *to, displaced);
    if (reply) reply->whiteout = whiteout;
    return reply;
  };
  const auto rename = [&] {
    return (*from)->rename(request.from.text, *to->local, request.to.text, *flags);
  };
  if (other && other->id != file->id && (*flags & ~RENAME_WHITEOUT) == 0) {
    if (directory_.is_junction(other->id)) return fail(EBUSY);  // Its subvolume may not be empty.
    const auto unlinked = discard(request, *to, request.to.text, *other, rename);
    if (is_inconclusive(unlinked.code()) && *inside)
      std::ignore = subvolumes_.accounts().doubt((*inside)->root);
    if (!unlinked) return propagate(unlinked);
    subvolumes_.note_named(*inside, *file);
    auto reply = finish(unlinked->left);
    if (reply) reply->trashed = unlinked->trashed;
    return reply;
  }
  if (auto done = rename(); !done) return propagate(done);
  subvolumes_.note_named(*inside, *file);
  if (other) subvolumes_.note_named(*inside, *other);
  const auto swapped = other ? files_.changed(*other) : Result<Attributes>(propagate(other));
  return finish(swapped ? std::optional(*swapped) : std::nullopt);
}

}  // namespace rdmafs::fs
