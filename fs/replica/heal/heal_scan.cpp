#include "fs/replica/heal/heal_scan.h"

#include <xxhash.h>

#include <algorithm>

#include "fs/store/format/stripe_labels.h"

namespace rdmafs::fs {
namespace {

using Kind = DirtyItem::Kind;

/// One ItemState covers at most this much data, and one Reconcile about twice that.
constexpr uint64_t kWindowBytes = 16 << 20;

/// With the longest names, a listing takes about half of a Reconcile's reply.
constexpr size_t kNamesAtOnce = 768;

uint64_t digest_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

/// The first block from `offset` on that may have data.
Result<uint64_t> next_data(const LocalFile& file, uint64_t offset) {
  if (offset > INT64_MAX) return UINT64_MAX;
  const auto found = file.seek(offset, SEEK_DATA);
  if (!found) return found.code() == ENXIO ? UINT64_MAX : found;
  return *found / ItemState::kBlockBytes * ItemState::kBlockBytes;
}

Result<> describe_file(Store& store, const File& file, ItemState& state) {
  const auto attributes = store.files.attributes(file);
  if (!attributes) return propagate(attributes);
  if (S_ISLNK(attributes->mode)) {
    const auto target = store.handle(ReadLink::Request{file.id});
    if (!target) return propagate(target);
    state.link_target = target->payload.view();
  }
  if (state.item.kind == Kind::kFile) {
    auto xattrs = read_xattrs(*file.local);
    if (!xattrs) return propagate(xattrs);
    state.xattrs = std::move(*xattrs);
    state.is_orphan = store.open_files.is_orphan(file.id);
  }
  state.attributes = *attributes;
  return {};
}

/// Together with the items that overlap it, so that no byte is sent twice.
DirtyItem take_first(std::set<DirtyItem>& items) {
  DirtyItem item = std::move(items.extract(items.begin()).value());
  while (item.kind == Kind::kFile && !items.empty() && items.begin()->kind == Kind::kFile &&
         items.begin()->file == item.file && items.begin()->begin <= item.end) {
    item.end = std::max(item.end, items.extract(items.begin()).value().end);
  }
  return item;
}

struct Scanner {
  /// Fails with ESTALE if there is nothing to say.
  Result<ItemState> examine(const DirtyItem& item) {
    switch (item.kind) {
      case Kind::kFile:
        return examine_file(item);
      case Kind::kName:
      case Kind::kStray:
        return examine_name(item);
      case Kind::kSourceNames:
      case Kind::kSourceNameless: {
        const auto listed = list_items(store, item);
        if (!listed) return propagate(listed);
        items.insert(listed->begin(), listed->end());
        return fail(ESTALE);
      }
      case Kind::kTargetNames:
      case Kind::kTargetNameless:
        return ItemState{item};
    }
    return malformed();
  }

  Result<ItemState> examine_name(const DirtyItem& item) {
    ItemState state{item};
    state.item.kind = Kind::kName;
    if (is_private(item.file, item.name)) return fail(ESTALE);
    const auto found = store.handle(Lookup::Request{{item.file, item.name}});
    if (found.code() == ENOENT || found.code() == EXDEV || found.code() == EPERM) return state;
    // The dirty log also has the names that clients were refused.
    if (found.code() == EINVAL || found.code() == ENAMETOOLONG || found.code() == ENOTDIR)
      return fail(ESTALE);
    if (!found) return propagate(found);
    if (item.kind == Kind::kStray) return fail(ESTALE);
    if (compared != nullptr && compared->insert(found->id))
      items.insert(DirtyItem::all_of(found->id));
    state.attributes = *found;
    if (!S_ISLNK(found->mode)) return state;
    const auto link = store.files.open(found->id);
    const auto described = link ? describe_file(store, *link, state) : propagate(link);
    return described ? Result<ItemState>(state) : propagate(described);
  }

  Result<ItemState> examine_file(const DirtyItem& item) {
    ItemState state{item};
    const auto file = store.files.open(item.file);
    const auto described = file ? describe_file(store, *file, state) : propagate(file);
    if (described.code() == ESTALE) return state;
    if (!described) return propagate(described);
    if (state.is_orphan) state.orphan_label = (*file)->get_xattr(kSubvolumeLabelXattr).value_or("");
    if (item.begin >= item.end) return state;
    if ((*file)->is_directory())
      items.insert({{Kind::kSourceNames, item.file}, {Kind::kTargetNames, item.file}});
    if (!(*file)->is_regular()) return state;

    const auto first = next_data(*file->local, item.begin);
    if (!first) return propagate(first);
    if (*first < item.end && *first + kWindowBytes < std::min(item.end, state.attributes->size)) {
      state.item.end = *first + kWindowBytes;
      items.insert({Kind::kFile, item.file, {}, state.item.end, item.end});
    }
    const uint64_t end = std::min(state.item.end, state.attributes->size);
    auto blocks = digest_blocks(*file->local, item.begin, end);
    if (!blocks) return propagate(blocks);
    state.blocks = std::move(*blocks);
    state.is_rotten = store.digests.is_rotten(item.file);
    bytes_read += end - std::min(*first, end);
    return state;
  }

  Store& store;
  std::set<DirtyItem>& items;
  IdSet* compared;
  uint64_t bytes_read = 0;
};

Result<DirtyItems> list_nameless(Store& store, const DirtyItem& listing) {
  const ListNameless::Cursor from{static_cast<uint32_t>(listing.end), listing.begin};
  const auto reply = store.handle(ListNameless::Request{.from = from, .with_trash_logs = true});
  if (!reply) return propagate(reply);
  DirtyItems items;
  const auto ids = decode<std::vector<FileId>>(reply->payload.view());
  for (const FileId id : *ids) {
    items.push_back(listing.kind == Kind::kSourceNameless ? DirtyItem::all_of(id)
                                                          : DirtyItem::attributes_of(id));
  }
  if (reply->next)
    items.push_back({listing.kind, {}, {}, reply->next->position, reply->next->directory});
  return items;
}

/// The same in any order.
Result<uint64_t> digest_names(const IdLabels& labels, const File& directory) {
  uint64_t sum = 0;
  const auto listed = directory->list(0, [&](const LocalEntry& entry) {
    if (is_private(directory.id, entry.name)) return true;
    const auto file = directory->find(entry.name);
    sum += digest_of(entry.name + encode(file ? labels.read(*file).value_or(FileId()) : FileId()));
    return true;
  });
  if (!listed) return propagate(listed);
  return sum;
}

/// Fails for a striped file whose layout is damaged or gone.
Result<> check_layout(const Store& store, const File& file) {
  if (is_object(file.id) || !store.directory->is_striped()) return {};
  const auto layout = read_layout(*file.local, file.id);
  return layout && !*layout ? check_never_striped(*file.local) : without_value(layout);
}

Result<Fingerprint::Print> print_of(Store& store, const Fingerprint::Part& part) {
  ItemState state;
  const auto file = store.files.open(part.file);
  const auto described = file ? describe_file(store, *file, state) : propagate(file);
  if (!described) return propagate(described);
  std::ranges::sort(state.xattrs, {}, &Xattr::name);
  // The rest is each disk's own.
  const Attributes all = *state.attributes;
  state.attributes = {
      .mode = all.mode, .uid = all.uid, .gid = all.gid, .device = all.device, .mtime = all.mtime};

  Fingerprint::Print print;
  if ((*file)->is_directory()) {
    const auto names = digest_names(store.files.labels(), *file);
    if (!names) return propagate(names);
    state.attributes->size = *names;
  } else if ((*file)->is_regular()) {
    if (store.digests.is_rotten(file->id)) return fail(EIO);
    if (auto usable = check_layout(store, *file); !usable) return propagate(usable);
    const uint64_t end = std::min(part.offset, all.size) + kWindowBytes;
    auto blocks = digest_blocks(*file->local, part.offset, end);
    const auto next = blocks ? next_data(*file->local, end) : Result<uint64_t>(propagate(blocks));
    if (!next) return propagate(next);
    state.attributes->size = all.size;
    print = {.size = all.size,
             .blocks = static_cast<uint32_t>(blocks->size()),
             .mtime = all.mtime,
             .has_layout = has_layout(state.xattrs)};
    state.blocks = std::move(*blocks);
    if (*next != UINT64_MAX) print.next = *next;
  }
  print.digest = digest_of(encode(state));
  return print;
}

}  // namespace

Result<std::vector<ItemState>> scan_items(Store& store, std::set<DirtyItem>& items,
                                          IdSet* compared) {
  Scanner scanner{store, items, compared};
  std::vector<ItemState> states;
  size_t bytes = 0;
  for (size_t n = 0; n < Reconcile::kMaxStates && !items.empty() &&
                     scanner.bytes_read < kWindowBytes && bytes < Reconcile::kMaxBytes / 2;
       ++n) {
    const DirtyItem item = take_first(items);
    auto state = scanner.examine(item);
    if (state.code() == ESTALE) continue;
    if (!state) return propagate(state, "cannot read " + store.files.name_of(item.file));
    bytes += encode(states.emplace_back(std::move(*state))).size();
  }
  return states;
}

Result<Buffer> read_extents(Store& store, std::vector<Reconcile::Extent>& extents,
                            const Buffer& room) {
  size_t used = 0;
  for (Reconcile::Extent& extent : extents) {
    const auto file = store.files.open(extent.file);
    const auto got = file ? (*file)->read(extent.offset, {room.data() + used, extent.size})
                          : Result<size_t>(propagate(file));
    if (!got && got.code() != ESTALE) return propagate(got);
    used += extent.size = got.value_or(0);
  }
  return room.slice(0, used);
}

Result<DirtyItems> list_items(Store& store, const DirtyItem& listing) {
  if (listing.kind == Kind::kSourceNameless || listing.kind == Kind::kTargetNameless) {
    return list_nameless(store, listing);
  }
  DirtyItems items;
  const auto directory = store.files.open(listing.file);
  if (directory.code() == ESTALE) return items;
  if (!directory) return propagate(directory);
  const Kind kind = listing.kind == Kind::kSourceNames ? Kind::kName : Kind::kStray;
  const auto listed = (*directory)->list(listing.begin, [&](const auto& entry) {
    if (is_private(listing.file, entry.name)) return true;
    items.push_back({kind, listing.file, entry.name});
    if (items.size() < kNamesAtOnce) return true;
    items.push_back({listing.kind, listing.file, {}, entry.next});
    return false;
  });
  if (!listed && listed.code() != ENOENT) return propagate(listed);
  return items;
}

Result<std::vector<ItemState::Block>> digest_blocks(const LocalFile& file, uint64_t begin,
                                                    uint64_t end, bool skips_errors) {
  std::vector<ItemState::Block> blocks;
  const Buffer room = Buffer::allocate(ItemState::kBlockBytes);
  for (uint64_t offset = begin; offset < end; offset += ItemState::kBlockBytes) {
    const auto next = next_data(file, offset);
    if (!next) return propagate(next);
    offset = std::max(offset, *next);
    if (offset >= end) break;
    const auto size = file.read(offset, {room.data(), room.size()});
    if (skips_errors && is_disk_fault(size.code())) {
      blocks.push_back({offset, 0});
      continue;
    }
    if (!size) return propagate(size);
    const std::string_view bytes = room.view().substr(0, *size);
    if (bytes.find_first_not_of('\0') != bytes.npos) blocks.push_back({offset, digest_of(bytes)});
  }
  return blocks;
}

Result<std::vector<Xattr>> read_xattrs(const LocalFile& file) {
  std::vector<std::string> own;
  if (file.is_directory()) own = {kDeclarationXattr};
  if (file.is_regular()) own = {kLayoutXattr, kGenerationXattr, kMoveXattr};
  for (const auto& flag : kFlagXattrs) own.emplace_back(flag.second);
  return file.portable_xattrs(own);
}

bool has_layout(const std::vector<Xattr>& xattrs) {
  return std::ranges::count(xattrs, kLayoutXattr, &Xattr::name) != 0;
}

Result<Fingerprint::Reply> fingerprint(Store& store, const Fingerprint::Request& request) {
  if (request.parts.size() > Fingerprint::kMaxParts) return fail(EINVAL);
  Fingerprint::Reply reply;
  for (const Fingerprint::Part& part : request.parts) {
    const auto print = print_of(store, part);
    reply.prints.push_back(print.value_or(Fingerprint::Print{static_cast<uint64_t>(print.code())}));
  }
  return reply;
}

}  // namespace rdmafs::fs
