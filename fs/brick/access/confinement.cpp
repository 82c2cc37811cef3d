#include "fs/brick/access/confinement.h"

#include <algorithm>

namespace rdmafs::fs {
namespace {

/// Both maps together take about 10 MB when they are full.
constexpr size_t kMaxRecentFiles = 1 << 17;
constexpr size_t kMaxGrantedRanges = 4;

}  // namespace

// ---- Where a file is

void Confinement::remember(FileId file, FileId root) {
  if (recent_.size() >= kMaxRecentFiles) older_ = std::exchange(recent_, {});
  if (file != FileId::kNone) recent_[file] = root;
}

Task<Result<FindSubvolume::Reply>> Confinement::find(FindSubvolume::Request request) {
  const FileId file = request.file;
  if (const auto known = recent_.find(file); known != recent_.end())
    co_return FindSubvolume::Reply{known->second};
  const auto older = older_.find(file);
  Result<FindSubvolume::Reply> found;
  if (older != older_.end()) {
    found = FindSubvolume::Reply{older->second};
  } else {
    auto asking = home_of(file) == own_group() ? store_.read(request) : ask_home_(request);
    auto answer = co_await asking;
    found = std::move(answer);
  }
  if (found && found->root != FileId::kNone) remember(file, found->root);
  co_return found;
}

Task<Result<bool>> Confinement::is_inside(FileId scope, FileId id) {
  const FileId file = owner_of(id);
  if (home_of(file) != home_of(scope) || (!is_object(id) && home_of(file) != own_group()))
    co_return false;
  const FindSubvolume::Request request{file, scope};
  const auto found = co_await find(request);
  if (!found) co_return propagate(found);
  co_return found->root == scope;
}

bool Confinement::was_granted(const Peer& peer, FileId file) const {
  const auto ranges = granted_.find(peer.id());
  return ranges != granted_.end() && std::ranges::any_of(ranges->second, [&](const auto& range) {
           return number(file) - range.first < range.count;
         });
}

// ---- Requests

Task<Result<>> Confinement::admit_files(const Peer& peer, FileId scope, NamedFiles files) {
  for (const FileId file : files.needed) {
    const auto inside = co_await is_inside(scope, file);
    if (!inside) co_return propagate(inside);
    if (!*inside) co_return fail(ESTALE);
  }
  for (FileId* file : files.expected) {
    if (*file == FileId::kNone || was_granted(peer, *file)) continue;
    const auto inside = co_await is_inside(scope, *file);
    if (!inside) co_return propagate(inside);
    if (!*inside) *file = unused_id(own_group());
  }
  co_return {};
}

Task<Result<>> Confinement::admit(const Peer& peer, FileId scope, Reclaim::Request& request) {
  const auto items = decode_at_most<Reclaim::Item>(Reclaim::kMaxItems, request.payload.view());
  if (!items) co_return propagate(items);
  std::vector<Reclaim::Item> kept;
  for (const Reclaim::Item& item : *items) {
    // A Reclaim is not sent again, so it waits here for a walk.
    auto inside = co_await is_inside(scope, item.file);
    while (inside.is(kGroupAway) && !is_object(item.file)) {
      if (peer.ending()) co_return fail(kNotServing);
      co_await sleep_for(store_.loop(), 100ms);
      auto again = co_await is_inside(scope, item.file);
      inside = std::move(again);
    }
    if (!inside) co_return propagate(inside);
    if (*inside) kept.push_back(item);
  }
  request.payload = Buffer::copy_of(encode(kept));
  co_return {};
}

Task<Result<>> Confinement::admit(const Peer& peer, FileId scope, GrantIds::Request& /*request*/) {
  return admit_files(peer, scope, {{scope}});
}

Task<Result<>> Confinement::admit(const Peer& peer, FileId scope, GetSpace::Request& request) {
  request = {.file = scope};
  return admit_files(peer, scope, {{scope}});
}

Task<Result<>> Confinement::admit(const Peer& peer, FileId scope,
                                  ListSubvolumes::Request& request) {
  request.count = request.first <= scope ? 1 : 0;
  request.first = scope;
  return admit_files(peer, scope, {});
}

// ---- Replies. What has a name in a directory inside is inside too, whatever its label says.

void Confinement::finish(const Peer& /*peer*/, FileId scope, const Lookup::Request& /*request*/,
                         Described& reply) {
  remember(reply.id, scope);
}

void Confinement::finish(const Peer& /*peer*/, FileId scope, const ListNames::Request& /*request*/,
                         ListNames::Reply& reply) {
  Decoder entries(reply.payload.view());
  for (DirectoryEntry entry; !entries.done() && entries.get(entry); entry = {})
    remember(entry.attributes.id, scope);
}

// To its key, a subvolume is a whole tree, whose top is its own parent.
void Confinement::finish(const Peer& /*peer*/, FileId scope, const FindParent::Request& request,
                         FindParent::Reply& reply) {
  if (request.directory == scope) reply.parent = scope;
}

void Confinement::finish(const Peer& /*peer*/, FileId scope, const Create::Request& /*request*/,
                         Relinked& reply) {
  remember(reply.file.id, scope);
}

void Confinement::finish(const Peer& /*peer*/, FileId /*scope*/, const Remove::Request& request,
                         Relinked& reply) {
  reply.file.id = request.expected;
}

void Confinement::finish(const Peer& peer, FileId /*scope*/, const GrantIds::Request& /*request*/,
                         GrantIds::Reply& reply) {
  std::deque<GrantIds::Reply>& ranges = granted_[peer.id()];
  if (ranges.size() == kMaxGrantedRanges) ranges.pop_front();
  ranges.push_back(reply);
}

// If its own is gone, the next one has been listed.
void Confinement::finish(const Peer& /*peer*/, FileId scope,
                         const ListSubvolumes::Request& /*request*/, Bytes& reply) {
  auto listed =
      decode<std::vector<Subvolume>>(reply.payload.view()).value_or(std::vector<Subvolume>());
  std::erase_if(listed, [&](const Subvolume& one) { return one.root != scope; });
  reply.payload = Buffer::copy_of(encode(listed));
}

}  // namespace rdmafs::fs
