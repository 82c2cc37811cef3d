#include "fs/brick/handle_table.h"

namespace rdmafs::fs {

HandleTable::~HandleTable() {
  for (const auto& client : handles_) {
    for (const auto& opened : client.second)
      store_.deferred_closes.add(store_.open_files.unpin(opened.second));
  }
}

Result<> HandleTable::open(const Peer& peer, Handle handle, FileId file) {
  if (handle == 0) return {};
  if (deleting_.contains(file)) return fail(ESTALE);
  auto& handles = handles_[&peer];
  if (handles.size() >= Open::kMaxHandlesPerClient) {
    return fail(ENFILE, "a client may have at most {} files open", Open::kMaxHandlesPerClient);
  }
  pin(file);
  release(peer, handle);  // A request that was resent may have opened it already.
  handles[handle] = file;
  return {};
}

bool HandleTable::has_open(const Peer& peer, FileId file) const {
  const auto own = handles_.find(&peer);
  return own != handles_.end() && std::ranges::any_of(own->second, [&](const auto& opened) {
           return opened.second == file;
         });
}

void HandleTable::release(const Peer& peer, Handle handle) {
  if (const auto opened = handles_[&peer].extract(handle)) unpin(opened.mapped());
}

void HandleTable::drop(const Peer& peer) {
  for (const auto& opened : handles_[&peer]) unpin(opened.second);
  handles_.erase(&peer);
}

void HandleTable::unpin(FileId file) {
  store_.deferred_closes.add(store_.open_files.unpin(file));
  if (store_.open_files.is_orphan(file)) closed_(file);
}

}  // namespace rdmafs::fs
