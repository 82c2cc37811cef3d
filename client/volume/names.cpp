#include "client/volume/names.h"

#include <linux/limits.h>

#include "client/volume/listing.h"
#include "net/base/rare.h"
#include "net/base/text.h"

namespace rdmafs::client {
namespace {

using OwnChange = Delegations::OwnChange;

/// A listing answers for all names, absent ones too. It is fetched once lookups have cost about as
/// much, unless the directory is so large that the caller would notice the wait.
bool is_worth_listing(const fs::Attributes& directory, uint32_t misses) {
  constexpr uint64_t kLargestBytes = 256 << 10;
  return directory.size <= kLargestBytes && misses == std::max<uint64_t>(4, directory.size >> 10);
}

bool too_long(const std::string& name) { return name.size() > NAME_MAX; }

}  // namespace

// The kernel holds the parent's lock during a lookup, so waiting for a home that is away would stop
// its neighbours too. The attributes are therefore left to Metadata::complete().
InodeRef Names::cross(const Inode& parent, const std::string& name, FileId junction) {
  context_.delegations.trusted(junction);  // That confirms the attributes, if it can.
  InodeRef root = context_.inodes.find(junction);
  if (!root)
    root = context_.inodes.intern({.id = junction, .mode = S_IFDIR, .links = 2}, TimePoint::min());
  context_.inodes.set_name(*root, parent.id(), name);
  return root;
}

Task<Result<InodeRef>> Names::ask(InodeRef parent, std::string name, fs::Handle handle) {
  if (too_long(name)) co_return fail(ENAMETOOLONG);
  Delegations& delegations = context_.delegations;
  const fs::Lookup::Request request{{parent->id(), name}, handle, delegations.are_wanted()};
  const Delegations::Ticket ticket = delegations.ticket(parent->id());
  const Delegations::Stamp stamp = delegations.stamp(*parent);
  const auto found = co_await context_.home(parent->id()).call<fs::Lookup>(request);
  Delegation* directory = delegations.unchanged(*parent, stamp);
  if (directory != nullptr && (found || found.code() == ENOENT))
    delegations.learnt(*directory).learn(name, found ? found->id : FileId::kNone);
  if (!found) {
    context_.inodes.forget_name(parent->id(), name);
    co_return propagate(found);
  }
  if (fs::crosses_homes(parent->id(), found->id)) co_return cross(*parent, name, found->id);
  InodeRef inode = context_.inodes.intern(*found, context_.loop.now());
  context_.inodes.set_name(*inode, parent->id(), name);
  if (found->delegated) delegations.accept(ticket, inode);
  co_return inode;
}

std::optional<Result<InodeRef>> Names::find_delegated(const Inode& parent,
                                                      const std::string& name) {
  const Delegation* directory = context_.delegations.trusted(parent.id());
  const auto id =
      directory != nullptr && directory->learnt ? directory->learnt->find(name) : std::nullopt;
  if (id == FileId::kNone) return Result<InodeRef>(fail(ENOENT));
  const Delegation* file = id ? context_.delegations.trusted(*id) : nullptr;
  if (file == nullptr) return std::nullopt;
  context_.inodes.set_name(*file->inode, parent.id(), name);
  return Result<InodeRef>(file->inode);
}

Task<Result<InodeRef>> Names::lookup(InodeRef parent, std::string name) {
  if (too_long(name)) co_return fail(ENAMETOOLONG);
  const auto directory = co_await context_.delegations.confirm(parent->id());
  Learnt* learnt = directory != nullptr ? &context_.delegations.learnt(*directory) : nullptr;
  const auto id = learnt != nullptr ? learnt->find(name) : std::nullopt;
  if (id && fs::crosses_homes(parent->id(), *id)) co_return cross(*parent, name, *id);
  if (learnt != nullptr && !id && is_worth_listing(parent->attributes(), learnt->count_miss())) {
    Listing listing(context_, parent);
    [[maybe_unused]] const auto listed = co_await listing.reach(SIZE_MAX);
  }
  if (auto known = find_delegated(*parent, name)) co_return std::move(*known);
  co_return co_await ask(std::move(parent), std::move(name), 0);
}

Task<Result<InodeRef>> Names::lookup_and_hold(InodeRef parent, std::string name) {
  const fs::Handle handle = context_.handles.take();
  const FileId asked = parent->id();
  auto inode = co_await ask(std::move(parent), std::move(name), handle);
  if (inode) hold_briefly(asked, handle);
  co_return inode;
}

void Names::hold_briefly(FileId at_home, fs::Handle handle) {
  brief_holds_[handle] = at_home;
  context_.background.spawn(release_later(handle));
}

Task<> Names::release_later(fs::Handle handle) {
  co_await sleep_for(context_.loop, 1s);
  context_.handles.release_at(fs::home_of(brief_holds_.extract(handle).mapped()), handle);
}

std::vector<fs::Reclaim::Item> Names::brief_holds() const {
  std::vector<fs::Reclaim::Item> holds;
  holds.reserve(brief_holds_.size());
  for (const auto& [handle, file] : brief_holds_) holds.push_back({file, handle});
  return holds;
}

Task<Result<InodeRef>> Names::last_seen(InodeRef parent, std::string name) {
  if (InodeRef inode = context_.inodes.find(parent->id(), name)) co_return inode;
  co_return co_await lookup(std::move(parent), std::move(name));
}

Task<Result<InodeRef>> Names::find(FileId file) {
  if (fs::is_object(file) || context_.volume.group(fs::home_of(file)) == nullptr)
    co_return fail(ESTALE);
  const fs::GetAttributes::Request request{file};
  const auto found = co_await context_.home(file).call<fs::GetAttributes>(request);
  if (!found) co_return propagate(found);
  co_return context_.inodes.intern(*found, context_.loop.now());
}

// In its home, the root of a subvolume lies in the top. Its junction has the same id.
Task<Result<InodeRef>> Names::find_parent(FileId directory) {
  const fs::FindParent::Request request{directory};
  auto found = co_await context_.home(directory).call<fs::FindParent>(request);
  if (found && fs::crosses_homes(found->parent, directory)) {
    auto of_junction = co_await context_.volume.home(0).call<fs::FindParent>(request);
    found = std::move(of_junction);
  }
  if (!found) co_return found.code() == EOPNOTSUPP ? fail(ESTALE) : propagate(found);
  co_return co_await find(found->parent);
}

Task<Result<FileId>> Names::take_id(fs::GroupIndex home) {
  Ids& ids = ids_.try_emplace(home, context_.loop).first->second;
  RangeLock::Guard guard(ids.asking);
  co_await guard.wait();
  if (ids.left.count == 0) {
    const fs::GrantIds::Request request;
    const auto granted = co_await context_.volume.home(home).call<fs::GrantIds>(request);
    if (!granted) co_return propagate(granted);
    if (granted->count == 0) co_return malformed();
    ids.left = *granted;
  }
  --ids.left.count;
  co_return FileId{ids.left.first++};
}

// Once one id is taken, the rest of its range may be too, by files copied into the brick.
void Names::drop_ids(fs::GroupIndex home) {
  rare<"a new file's id is taken">();
  ids_.at(home).left = {};
}

Task<Result<InodeRef>> Names::create(InodeRef parent, std::string name, NewFile file,
                                     fs::Handle handle) {
  if (too_long(name)) co_return fail(ENAMETOOLONG);
  Delegations& delegations = context_.delegations;
  OwnChange editing(delegations, parent);
  const fs::GroupIndex home = fs::home_of(parent->id());
  fs::GroupConnection& group = context_.volume.home(home);
  fs::Create::Request request{.name = {parent->id(), name},
                              .mode = file.mode,
                              .umask = file.umask,
                              .uid = file.uid,
                              .gid = file.gid,
                              .device = file.device,
                              .handle = handle,
                              .payload = Buffer::copy_of(file.link_target),
                              .wants_delegation = delegations.are_wanted()};
  // Of the first sending, which may come much later than this call.
  std::optional<fs::WriteVerifier> sent_under;
  const fs::GroupConnection::Allowed note_sending = [&] {
    if (!sent_under) sent_under = group.verifier();
    return true;
  };
  while (true) {
    const auto id = co_await take_id(home);
    if (!id) co_return propagate(id);
    request.file = *id;
    const Delegations::Ticket ticket = delegations.ticket(*id);
    const auto made = co_await group.call<fs::Create>(request, note_sending);
    // A power cut can keep the name and take its id. After another restart, the brick cannot tell.
    if (made.code() == EEXIST && sent_under && sent_under != group.verifier())
      co_return fs::fail_in_doubt();
    if (made.is(fs::kIdTaken)) {
      drop_ids(home);
      continue;
    }
    if (!made) co_return name.empty() && made.code() == EINVAL ? fail(EOPNOTSUPP) : propagate(made);
    if (name.empty()) {
      InodeRef orphan = context_.inodes.intern(made->file, context_.loop.now());
      orphan->is_linkable = true;
      co_return orphan;
    }
    note_edited(*parent, made->parent);
    InodeRef inode = context_.inodes.intern(made->file, context_.loop.now());
    context_.inodes.set_name(*inode, parent->id(), name);
    editing.succeeded(name, inode->id());
    // Another call of this client may have found the new directory already, and used it.
    const bool is_empty = S_ISDIR(file.mode) && inode->edits == 0;
    Delegation* held = made->delegated ? delegations.accept(ticket, inode) : nullptr;
    if (held != nullptr && is_empty) delegations.learnt(*held).learn_all({});
    co_return inode;
  }
}

Task<Result<>> Names::link(InodeRef file, InodeRef parent, std::string name) {
  if (too_long(name)) co_return fail(ENAMETOOLONG);
  if (fs::crosses_homes(parent->id(), file->id())) co_return fail(EXDEV);
  OwnChange editing(context_.delegations, parent);
  OwnChange linking(context_.delegations, file);
  co_await writers_.drain(file->id());
  const fs::HardLink::Request request{file->id(), {parent->id(), name}, false, file->is_linkable};
  const auto linked = co_await context_.home(parent->id()).call<fs::HardLink>(request);
  if (!linked) co_return propagate(linked);
  note_edited(*parent, linked->parent);
  file->update_after_own_change(linked->file);
  file->is_linkable = false;
  context_.inodes.set_name(*file, parent->id(), name);
  editing.succeeded(name, file->id());
  linking.succeeded();
  co_return {};
}

void Names::note_edited(Inode& directory, const fs::Attributes& now) {
  directory.update_after_own_change(now);
  writers_.note_names_changed(directory);
}

void Names::note_unlinked(const fs::Attributes& left) {
  if (left.mode == 0) writers_.forget(left.id);
  const InodeRef inode = context_.inodes.find(left.id);
  if (!inode) return;
  if (left.mode == 0) {
    inode->mark_gone();
  } else {
    inode->update_after_own_change(left);
  }
}

Task<Result<>> Names::remove(InodeRef parent, std::string name, bool directory) {
  const auto file = co_await last_seen(parent, name);
  if (!file) co_return propagate(file);
  if (fs::crosses_homes(parent->id(), (*file)->id())) {
    // It would take a step in each of two groups, and so could not be atomic.
    context_.loop.log().warn("'{}' is a subvolume; use `rdmafs subvolume remove`", printable(name));
    context_.inodes.forget_name(parent->id(), name);
    co_return fail(directory ? EBUSY : EISDIR);
  }
  OwnChange editing(context_.delegations, parent);
  OwnChange unlinking(context_.delegations, *file);
  co_await context_.handles.report((*file)->id());
  context_.handles.flush();
  const fs::Remove::Request request{
      {parent->id(), name}, (*file)->id(), directory, (*file)->attributes().links};
  const auto removed = co_await context_.home(parent->id()).call<fs::Remove>(request);
  context_.inodes.forget_name(parent->id(), name);
  if (!removed) co_return propagate(removed);
  note_edited(*parent, removed->parent);
  note_unlinked(removed->file);
  editing.succeeded(name, FileId::kNone);
  unlinking.succeeded();
  co_return {};
}

Task<Result<>> Names::rename(InodeRef parent, std::string name, InodeRef new_parent,
                             std::string new_name, fs::Rename::Mode mode, WhiteoutOwner whiteout) {
  if (too_long(new_name)) co_return fail(ENAMETOOLONG);
  if (fs::home_of(parent->id()) != fs::home_of(new_parent->id())) co_return fail(EXDEV);
  const auto file = co_await last_seen(parent, name);
  if (!file) co_return propagate(file);
  Delegations& delegations = context_.delegations;
  OwnChange editing_from(delegations, parent);
  std::optional<OwnChange> editing_to;
  if (new_parent != parent) editing_to.emplace(delegations, new_parent);
  OwnChange moving(delegations, *file);
  const InodeRef replaced = context_.inodes.find(new_parent->id(), new_name);
  std::optional<OwnChange> replacing;  // It never succeeds: the file is not worth keeping.
  if (replaced) {
    replacing.emplace(delegations, replaced);
    co_await context_.handles.report(replaced->id());
  }
  // Whoever finds the file under its new name must find what was written to it, too.
  co_await writers_.drain((*file)->id());
  context_.handles.flush();

  fs::Rename::Request request{
      {parent->id(), name}, {new_parent->id(), new_name}, (*file)->id(), mode};
  if (replaced) request.replaced = replaced->id();
  request.uid = whiteout.uid;
  request.gid = whiteout.gid;
  const auto renamed = co_await send_rename(request);
  context_.inodes.forget_name(parent->id(), name);
  if (!renamed) co_return propagate(renamed);
  note_renamed(*parent, *new_parent, **file, request, *renamed);

  // In an exchange, with a whiteout, and between two names of one file, the old name stays. Those
  // are rare enough to give the delegations up.
  if (mode == fs::Rename::Mode::kExchange || mode == fs::Rename::Mode::kWhiteout ||
      (renamed->other && renamed->other->id == request.expected))
    co_return {};
  moving.succeeded();
  editing_from.succeeded(name, FileId::kNone);
  (editing_to ? *editing_to : editing_from).succeeded(new_name, request.expected);
  co_return {};
}

Task<Result<fs::Rename::Reply>> Names::send_rename(fs::Rename::Request request) {
  const fs::GroupIndex home = fs::home_of(request.from.parent);
  while (true) {
    if (request.mode == fs::Rename::Mode::kWhiteout) {
      const auto id = co_await take_id(home);
      if (!id) co_return propagate(id);
      request.whiteout = *id;
    }
    auto renamed = co_await context_.volume.home(home).call<fs::Rename>(request);
    if (!renamed.is(fs::kIdTaken) || request.mode != fs::Rename::Mode::kWhiteout) co_return renamed;
    drop_ids(home);
  }
}

void Names::note_renamed(Inode& parent, Inode& new_parent, Inode& file,
                         const fs::Rename::Request& request, const fs::Rename::Reply& reply) {
  note_edited(parent, reply.from_parent);
  if (&new_parent != &parent) note_edited(new_parent, reply.to_parent);
  if (!fs::crosses_homes(parent.id(), file.id())) file.update_after_own_change(reply.file);
  context_.inodes.set_name(file, new_parent.id(), request.to.text);
  if (!reply.other) return;
  if (!fs::crosses_homes(parent.id(), reply.other->id)) note_unlinked(*reply.other);
  const InodeRef other = context_.inodes.find(reply.other->id);
  if (other && request.mode == fs::Rename::Mode::kExchange)
    context_.inodes.set_name(*other, parent.id(), request.from.text);
}

}  // namespace rdmafs::client
