#include "fs/replica/heal/heal_target.h"

#include <algorithm>

#include <filesystem>
#include "fs/replica/heal/heal_scan.h"
#include "fs/store/format/stripe_labels.h"

namespace rdmafs::fs {
namespace {

Result<std::vector<LocalEntry>> first_entries(const LocalFile& directory) {
  constexpr size_t kMost = 4096;
  std::vector<LocalEntry> entries;
  const auto listed = directory.list(0, [&](const LocalEntry& entry) {
    entries.push_back(entry);
    return entries.size() < kMost;
  });
  if (!listed) return propagate(listed);
  return entries;
}

/// The name that a directory has in its parent. Searching the parent is the last resort.
Result<std::string> name_in(const LocalFile& parent, const LocalFile& directory) {
  const auto self = directory.status();
  if (!self) return propagate(self);
  std::string name = std::filesystem::path(directory.path().value_or("")).filename();
  if (const auto named = parent.status(name);
      !name.empty() && named && named->st_ino == self->st_ino)
    return name;
  name.clear();
  const auto listed = parent.list(0, [&](const LocalEntry& entry) {
    if (entry.inode == self->st_ino) name = entry.name;
    return name.empty();
  });
  if (!listed) return propagate(listed);
  return name;
}

Result<> mend_xattrs(const LocalFile& file, const std::vector<Xattr>& wanted) {
  const auto present = read_xattrs(file);
  if (!present) return propagate(present);
  // An old value may take the room that a new one needs. The brick's own are never left unset.
  for (const Xattr& xattr : *present) {
    const bool is_replaced = xattr.name.starts_with(kPrivateXattrPrefix) &&
                             std::ranges::count(wanted, xattr.name, &Xattr::name) != 0;
    if (is_replaced || std::ranges::count(wanted, xattr) != 0) continue;
    if (auto removed = file.remove_xattr(xattr.name); !removed) return removed;
  }
  for (const Xattr& xattr : wanted) {
    if (std::ranges::count(*present, xattr) != 0) continue;
    if (auto set = file.set_xattr(xattr.name, xattr.value, 0); !set) return set;
  }
  return {};
}

/// Whether a scrub has vouched for this copy of the file, and it has missed no write since.
bool has_sound_copy(Store& store, const File& file, const Attributes& on_source) {
  const auto digest = store.digests.find(file.id).value_or(std::nullopt);
  return digest && digest->health == Health::kSound &&
         digest->has_size_and_mtime_of(Digest::of(on_source));
}

}  // namespace

// By the time that the holding area is needed, the disk may have no room to make it.
HealTarget::HealTarget(Store& store, DirtyLog& dirty_log) : store_(store), dirty_log_(dirty_log) {
  std::ignore = store_.directory->open_private("limbo");
}

// What an earlier heal left in the holding area may be half deleted, so it must not come back.
Result<> HealTarget::begin(bool everything) {
  everything_ = everything;
  if (auto doubted = store_.subvolumes.begin_heal(); !doubted) return doubted;
  if (everything) {
    if (auto recorded = dirty_log_.record_everything(); !recorded) return recorded;
  }
  if (auto cleared = store_.open_files.remove_strays(); !cleared) return cleared;
  auto holding = store_.directory->open_private("limbo");
  if (!holding) return propagate(holding);
  holding_ = std::make_shared<LocalFile>(std::move(*holding));
  return empty_holding_area();
}

// This member may have to heal another in its turn, which lacks the same changes.
Result<> HealTarget::note(const DirtyItem& item) {
  return everything_ ? Result<>() : dirty_log_.record({item}, 0);
}

Result<File> HealTarget::open(FileId id) {
  auto file = store_.files.open(id);
  if (!file || store_.files.attributes(*file).code() != ESTALE) return file;
  store_.files.forget({id, nullptr});
  return fail(ESTALE);
}

Result<Reconcile::Needs> HealTarget::reconcile(const std::vector<ItemState>& states,
                                               bool makes_room) {
  if (!holding_) return malformed();
  needs_ = {};
  for (const ItemState& state : states) {
    const Result<> mended = state.item.kind == DirtyItem::Kind::kFile   ? mend_file(state)
                            : state.item.kind == DirtyItem::Kind::kName ? mend_name(state)
                                                                        : mend_listing(state);
    if (mended || (makes_room && is_out_of_room(mended.code()))) continue;
    return propagate(mended, "cannot mend " + store_.files.name_of(state.item.file));
  }
  return std::move(needs_);
}

Result<> HealTarget::mend_listing(const ItemState& state) {
  if (encode(needs_).size() > Reconcile::kMaxBytes / 8) {
    needs_.items.push_back(state.item);  // For a reply that has room.
    return {};
  }
  const auto listed = list_items(store_, state.item);
  if (listed) std::ranges::copy(*listed, std::back_inserter(needs_.items));
  return without_value(listed);
}

// ---- Names

// A parent that is missing will be made, and all of its names will then be asked for.
Result<> HealTarget::mend_name(const ItemState& state) {
  if (auto noted = note(state.item); !noted) return noted;
  const Name name{state.item.file, state.item.name};
  const auto parent = store_.tree.parent_of(name, Tree::Use::kNew);
  if (!parent) return parent.code() == ESTALE ? Result<>() : propagate(parent);

  const auto present = (*parent)->find(name.text);
  if (!present && present.code() != ENOENT) return propagate(present);
  if (!present && !state.attributes) return {};
  const auto label = present ? store_.files.labels().read(*present) : FileId::kNone;
  if (!label) return propagate(label);
  if (state.attributes && *label == state.attributes->id) {
    // That puts the index right, and gives another id to a hard link that was copied as a file.
    const auto found = store_.files.find(*parent, name.text);
    if (!found || found->id == *label) return without_value(found);
  }
  needs_.items.push_back(DirtyItem::attributes_of(name.parent));
  if (auto noted = note(needs_.items.back()); !noted) return noted;
  if (present) {
    if (auto held = (*parent)->rename(name.text, *holding_, next_held_name()); !held) return held;
  }
  return state.attributes ? place(*parent, state) : Result<>();
}

Result<> HealTarget::place(const File& parent, const ItemState& state) {
  const Attributes& wanted = *state.attributes;
  const auto file = open(wanted.id);
  if (!file && file.code() != ESTALE) return propagate(file);
  if (file) {
    if ((*file)->is_directory()) return move_directory(*file, parent, state);
    return (*file)->link_at(*parent.local, state.item.name);
  }
  needs_.items.push_back(DirtyItem::all_of(wanted.id));
  Result<> done = note(needs_.items.back());
  if (done) done = store_.superblock->retire_id(wanted.id);
  if (!done) return done;
  return without_value(
      store_.handle(Create::Request{.name = {parent.id, state.item.name},
                                    .file = wanted.id,
                                    .mode = wanted.mode,
                                    .uid = wanted.uid,
                                    .gid = wanted.gid,
                                    .device = wanted.device,
                                    .payload = Buffer::copy_of(state.link_target)}));
}

Result<> HealTarget::move_directory(const File& directory, const File& parent,
                                    const ItemState& state) {
  const auto above = directory->find("..");
  const auto old_name = above ? name_in(*above, *directory.local) : propagate(above);
  if (!old_name) return propagate(old_name);
  const Name old{store_.files.labels().read(*above).value_or(FileId::kNone), *old_name};
  Result<> done;
  if (old.parent != FileId::kNone) {
    needs_.items.push_back(DirtyItem::attributes_of(old.parent));
    done = note(needs_.items.back());
    if (done) done = note(DirtyItem::named(old));
  }
  if (done) done = above->rename(old.text, *parent.local, state.item.name);
  if (done.code() != EINVAL) return done;
  needs_.blocked.push_back(state.item);  // Its new parent still lies inside it.
  return {};
}

// Subdirectories are moved up rather than entered, since users decide how deep they go.
Result<> HealTarget::empty_holding_area() {
  const auto remove = [&](const LocalFile& directory, const LocalEntry& entry) -> Result<> {
    const auto file = directory.find(entry.name);
    const auto before = file ? file->attributes() : Result<Attributes>(propagate(file));
    if (!before) return propagate(before);
    const FileId id = store_.files.labels().read(*file).value_or(FileId::kNone);
    const bool is_directory = S_ISDIR(before->mode);
    const bool is_last = (is_directory || before->links == 1) && store_.files.is_indexed(id, *file);
    Result<> removed = directory.unlink(entry.name, is_directory ? AT_REMOVEDIR : 0);
    if (removed && is_last) store_.files.forget({id, nullptr});
    return removed;
  };
  const auto move_up = [&](const LocalEntry& entry) -> Result<> {
    const auto directory = holding_->find(entry.name);
    const auto inner = directory ? first_entries(*directory) : propagate(directory);
    if (!inner) return propagate(inner);
    for (const LocalEntry& child : *inner) {
      Result<> done = remove(*directory, child);
      if (done.code() == ENOTEMPTY) {
        done = directory->rename(child.name, *holding_, fmt::format("inode-{}", child.inode));
      }
      if (!done) return done;
    }
    return {};
  };
  while (true) {
    const auto entries = first_entries(*holding_);
    if (!entries || entries->empty()) return without_value(entries);
    for (const LocalEntry& entry : *entries) {
      Result<> done = remove(*holding_, entry);
      if (done.code() == ENOTEMPTY) done = move_up(entry);
      if (!done) return propagate(done, "cannot empty .rdmafs/limbo");
    }
  }
}

Result<> drop_spare_links(Store& store) {
  const LocalFile& top = store.directory->private_directory();
  for (std::vector<std::string> paths{"limbo"}; !paths.empty();) {
    const std::string path = std::move(paths.back());
    paths.pop_back();
    const auto directory = top.open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (is_inconclusive(directory.code())) return propagate(directory);
    if (!directory) continue;
    Result<> done;
    const auto listed = directory->list(0, [&](const LocalEntry& entry) {
      const auto status = directory->status(entry.name);
      done = without_value(status);
      if (status && S_ISDIR(status->st_mode)) {
        paths.push_back(path + "/" + entry.name);
      } else if (status && status->st_nlink > 1) {
        done = directory->unlink(entry.name);
      }
      return done.has_value();
    });
    if (!listed || !done) return listed ? done : listed;
  }
  return {};
}

// ---- Files

// One that is missing here and has a name on the primary comes with that name.
Result<> HealTarget::mend_file(const ItemState& state) {
  if (auto noted = note(state.item); !noted) return noted;
  if (!state.attributes) return remove_nameless(state.item.file);
  auto file = open(state.item.file);
  if (file.code() == ESTALE) {
    if (!state.is_orphan && !is_object(state.item.file)) return {};
    file = create_nameless(state);
  }
  if (!file) return propagate(file);
  Result<> done = mend_orphanhood(*file, state.is_orphan);
  if (done && (*file)->is_regular()) done = mend_bytes(*file, state);
  if (done) done = mend_attributes(*file, state);
  store_.files.count_change(file->id);
  return done;
}

Result<> HealTarget::remove_nameless(FileId id) {
  if (is_object(id)) return without_value(store_.handle(RemoveObjects::Request{{id}}));
  if (!store_.open_files.is_orphan(id)) return {};
  const auto file = store_.files.open(id);
  if (!file && file.code() != ESTALE) return propagate(file);
  return file ? mend_orphanhood(*file, false)
              : without_value(store_.handle(DeleteOrphans::Request{{id}}));
}

Result<File> HealTarget::create_nameless(const ItemState& state) {
  const FileId id = state.item.file;
  needs_.items.push_back(DirtyItem::all_of(id));
  Result<> done = note(needs_.items.back());
  if (done) done = is_object(id) ? store_.objects.create(id) : store_.superblock->retire_id(id);
  if (!done) return propagate(done);
  if (is_object(id)) return store_.files.open(id);
  store_.open_files.delete_orphan(id);  // A restore may have left one that has lost its id.
  const std::string name = next_held_name();
  return store_.files.create({FileId::kNone, holding_}, name, id,
                             [&] { return holding_->open(name, O_RDWR | O_CREAT | O_EXCL); });
}

Result<> HealTarget::mend_orphanhood(const File& file, bool is_orphan) {
  if (is_orphan == store_.open_files.is_orphan(file.id)) return {};
  if (is_orphan) return store_.open_files.adopt(file.id, *file.local);
  const auto linked = file->link_at(*holding_, next_held_name());
  store_.open_files.delete_orphan(file.id);
  if (!linked) store_.files.forget({file.id, nullptr});  // It will be sent again if it is needed.
  return {};
}

Result<> HealTarget::mend_attributes(const File& file, const ItemState& state) {
  const Attributes& wanted = *state.attributes;
  const auto present = file->attributes();
  if (!present) return propagate(present);
  if (((present->mode ^ wanted.mode) & S_IFMT) != 0) {
    return fail(EEXIST, "it is of another type here; empty this brick, and replace it with itself");
  }
  Result<> done;
  if (present->uid != wanted.uid || present->gid != wanted.gid) {
    done = file->apply({.uid = wanted.uid, .gid = wanted.gid});
  }
  const auto is_cut = [](const Xattr& xattr) {
    return xattr.name == kLayoutXattr && decode<Layout>(xattr.value).value_or(Layout()).cut_at;
  };
  if (std::ranges::any_of(state.xattrs, is_cut)) store_.layouts.cuts().add(file.id);
  if (std::ranges::count(state.xattrs, kMoveXattr, &Xattr::name) != 0)
    store_.moves.notes().add(file.id);
  if (done && wanted.flags() != 0) done = store_.flags.note_in_use();
  if (done) done = mend_xattrs(*file.local, state.xattrs);
  // The primary may have had no room for a subvolume's label.
  if (lacks_xattr_room(done.code()) && file->remove_xattr(kSubvolumeLabelXattr))
    done = mend_xattrs(*file.local, state.xattrs);
  if (lacks_xattr_room(done.code()) && file->read_id() == file.id && !has_layout(state.xattrs) &&
      !is_object(file.id)) {
    // The primary may have kept the id elsewhere, too.
    done = store_.files.labels().spill(*file.local, file.id);
    if (done) done = mend_xattrs(*file.local, {});
    if (done) done = mend_xattrs(*file.local, state.xattrs);
  }
  if (done && !state.orphan_label.empty()) {
    done = file->set_xattr(kSubvolumeLabelXattr, state.orphan_label, 0);
    if (lacks_xattr_room(done.code())) done = {};
  }
  const bool is_declared = std::ranges::count(state.xattrs, kDeclarationXattr, &Xattr::name) != 0;
  if (done && (is_declared || store_.directory->is_junction(file.id)))
    done = store_.subvolumes.doubt(file.id);
  AttributeChanges last{.atime = wanted.atime, .mtime = wanted.mtime};
  if (!S_ISLNK(wanted.mode)) last.mode = wanted.mode;
  return done ? file->apply(last) : done;
}

Result<> HealTarget::mend_bytes(const File& file, const ItemState& state) {
  const uint64_t size = state.attributes->size;
  if (state.is_rotten && has_sound_copy(store_, file, *state.attributes)) return {};
  // A file that needs no change keeps its digest.
  std::optional<Digests::Write> writing;
  const auto begin_writing = [&] {
    return writing ? Result<>() : writing.emplace(store_.digests, file.id).begin();
  };
  if (file->size() != size) {
    Result<> resized = begin_writing();
    if (resized) resized = file->apply({.size = size});
    if (!resized) return resized;
  }
  const auto ours =
      digest_blocks(*file.local, state.item.begin, std::min(state.item.end, size), true);
  if (!ours) return propagate(ours);
  for (const ItemState::Block& block : *ours) {
    if (std::ranges::count(state.blocks, block.offset, &ItemState::Block::offset) != 0) continue;
    Result<> punched = begin_writing();
    if (punched)
      punched = file->allocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, block.offset,
                               ItemState::kBlockBytes);
    if (!punched) return punched;
  }
  const size_t extents_before = needs_.extents.size();
  for (const ItemState::Block& block : state.blocks) {
    if (block.offset >= size || std::ranges::count(*ours, block) != 0) continue;
    const auto bytes = static_cast<uint32_t>(std::min(ItemState::kBlockBytes, size - block.offset));
    needs_.extents.push_back({file.id, block.offset, bytes});
  }
  const bool needs_bytes = needs_.extents.size() != extents_before;
  // Writing them will move the times, and clear the capabilities.
  if (needs_bytes) needs_.items.push_back(DirtyItem::attributes_of(file.id));
  // Bytes that have rotted to zeros arrive as holes.
  return state.is_rotten && (needs_bytes || writing) ? store_.digests.mark_rotten(file.id)
                                                     : Result<>();
}

Result<> HealTarget::write_extents(const WriteExtents::Request& request) {
  std::string_view rest = request.payload.view();
  for (const Reconcile::Extent& extent : request.extents) {
    if (extent.size > rest.size()) return malformed();
    const auto file = store_.files.open(extent.file);
    Digests::Write writing(store_.digests, extent.file);
    Result<> written = file ? writing.begin() : propagate(file);
    if (written) written = (*file)->write(extent.offset, rest.substr(0, extent.size));
    if (!written && written.code() != ESTALE) return written;
    rest.remove_prefix(extent.size);
  }
  return {};
}

// ---- The rest of the store

Result<> HealTarget::finish(const Rejoin::Request& request,
                            const std::vector<Rejoin::Client>& clients) {
  if (!everything_ && !dirty_log_.is_intact()) return fail(EIO, "it has to be compared in full");
  store_.subvolumes.end_heal();
  auto unwanted = store_.clients.list();
  Result<> done = without_value(unwanted);
  for (const Rejoin::Client& client : clients) {
    if (done && unwanted->erase(client.id) == 0)
      done = without_value(store_.handle(AddClient::Request{client.id}));
  }
  if (!done) return done;
  for (const Token& client : *unwanted) {
    if (done) done = without_value(store_.handle(RemoveClient::Request{client}));
  }
  if (done) done = store_.superblock->retire_id(FileId{request.next_id - 1});
  if (done && store_.superblock->verifier() != request.verifier)
    done = store_.superblock->set_verifier(request.verifier);
  const CopyProgress at_least{.applied = request.position, .changed = request.position};
  if (done) dirty_log_.progress().withhold();
  if (done) done = dirty_log_.resume_at(request.progress.value_or(at_least));
  if (done) done = dirty_log_.mark_intact();
  // A third member may count as in sync, and yet lack what this heal has brought.
  dirty_log_.rebase(request.position.sequence);
  return done;
}

}  // namespace rdmafs::fs
