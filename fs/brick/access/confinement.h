#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "fs/brick/replicated_store.h"
#include "net/rpc/service.h"

namespace rdmafs::fs {

/// Keeps the holder of a subvolume's key inside that subvolume, for one term. It goes by where each
/// file that a request names really is. To that client, a file outside is one that does not exist.
class Confinement : Immovable {
 public:
  /// For the objects here whose files have another home.
  using AskHome = std::function<Task<Result<FindSubvolume::Reply>>(FindSubvolume::Request)>;

  Confinement(ReplicatedStore& store, AskHome ask_home)
      : store_(store), ask_home_(std::move(ask_home)) {}

  /// Call before a request runs. It fails with ESTALE if the request needs a file outside the
  /// scope, and takes out whatever else leads there.
  template <class Request>
  Task<Result<>> admit(const Peer& peer, FileId scope, Request& request) {
    return admit_files(peer, scope, request.named_files());
  }
  Task<Result<>> admit(const Peer& peer, FileId scope, Reclaim::Request& request);
  Task<Result<>> admit(const Peer& peer, FileId scope, GrantIds::Request& request);
  Task<Result<>> admit(const Peer& peer, FileId scope, GetSpace::Request& request);
  Task<Result<>> admit(const Peer& peer, FileId scope, ListSubvolumes::Request& request);

  /// Call with each reply, and the request as it came.
  template <class Request, class Reply>
  void finish(const Peer& /*peer*/, FileId /*scope*/, const Request& /*request*/,
              Reply& /*reply*/) {}
  void finish(const Peer& peer, FileId scope, const Lookup::Request&, Described& reply);
  void finish(const Peer& peer, FileId scope, const ListNames::Request&, ListNames::Reply& reply);
  void finish(const Peer& peer, FileId scope, const FindParent::Request& request,
              FindParent::Reply& reply);
  void finish(const Peer& peer, FileId scope, const Create::Request&, Relinked& reply);
  void finish(const Peer& peer, FileId scope, const Remove::Request& request, Relinked& reply);
  void finish(const Peer& peer, FileId scope, const GrantIds::Request&, GrantIds::Reply& reply);
  void finish(const Peer& peer, FileId scope, const ListSubvolumes::Request&, Bytes& reply);

  void drop(const Peer& peer) { granted_.erase(peer.id()); }

  /// The handler of FindSubvolume.
  Task<Result<FindSubvolume::Reply>> find(FindSubvolume::Request request);

 private:
  Task<Result<>> admit_files(const Peer& peer, FileId scope, NamedFiles files);
  Task<Result<bool>> is_inside(FileId scope, FileId id);
  void remember(FileId file, FileId root);
  [[nodiscard]] bool was_granted(const Peer& peer, FileId file) const;
  [[nodiscard]] GroupIndex own_group() const { return store_.local().directory->group(); }

  ReplicatedStore& store_;
  const AskHome ask_home_;
  /// From a file to its subvolume's root. A file never leaves its subvolume, and its id is never
  /// used again, so no entry goes out of date. When `recent_` is full, it becomes `older_`.
  std::unordered_map<FileId, FileId> recent_;
  std::unordered_map<FileId, FileId> older_;
  /// The last few ranges of ids that each client was given. It may create files with no others.
  std::map<Token, std::deque<GrantIds::Reply>> granted_;
};

}  // namespace rdmafs::fs
