#pragma once

#include "fs/brick/replicated_store.h"
#include "fs/brick/stripe/data_groups.h"
#include "fs/cluster/per_file_locks.h"

namespace rdmafs::fs {

/// Keeps each striped file's layout and its objects in step, on the home. fs/protocol/layout.h
/// describes such a file. A layout is on stable storage here before any object is shaped to match
/// it, so that after a crash the work can be finished.
///
/// It also keeps stray writes out. The *fence id* is a random number that is renewed whenever a
/// write may be under way that must never land: from a client whose locks were revoked, from a
/// request that this brick has given up on, or from an earlier primary. A layout with an old fence
/// id gets a new generation before such a write could do harm, and objects refuse the old
/// generation.
class LayoutManager : Immovable {
 public:
  /// A file's attributes and, if it has one, its layout.
  using State = GetLayout::Reply;

  /// Files in `deleting` count as gone.
  LayoutManager(ReplicatedStore& store, DataGroups& groups, const std::set<FileId>& deleting);

  /// Stops finishing truncations in the background.
  void close() { background_.cancel(); }

  [[nodiscard]] uint64_t fence_id() const { return fence_id_; }
  void renew_fence_id() { fence_id_ = store_.loop().random(); }
  /// Whatever changes a file's layout holds its lock here.
  PerFileLocks& file_locks() { return file_locks_; }

  /// Has the background free what the file's objects hold past its end, from refused writes.
  void trim_later(FileId file) { to_trim_.insert(file); }

  // These take the file's lock themselves, if they need it.
  Task<Result<State>> handle(GetLayout::Request request);
  Task<Result<State>> handle(Prepare::Request request);
  /// When this returns, no write from before the last renew_fence_id() can reach the file.
  Task<Result<>> fence(FileId file);
  /// Gives the file's objects its QuotaIds. What fails is tried again in the background.
  Task<Result<>> charge(FileId file);
  /// Deletes the objects of an orphan.
  Task<Result<>> remove_objects(FileId file);
  /// The state as it is stored.
  Task<Result<State>> load(FileId file);
  /// Whether the file has been cut, fenced or moved since it had this layout. A request for one of
  /// its objects may then have failed although nothing is lost.
  Task<bool> has_changed(const Layout& layout);
  /// Waits for the layouts that are being made, whose groups may be from an earlier definition.
  Task<> await_new_layouts() { return laying_out_.wait_for_earlier(); }

  // The caller of these holds the file's lock.
  /// Like load(), after finishing any truncation that has not reached the objects.
  Task<Result<State>> load_settled(FileId file);
  /// Like load_settled(), after raising the generation if the layout has an old fence id.
  Task<Result<State>> load_fenced(FileId file);
  /// Gives the file a layout if it has none, and is about to grow past one unit, to `end`.
  Task<Result<State>> add_layout(State state, uint64_t end);
  /// Makes the layout and the objects that these bytes need.
  Task<Result<State>> make_room(Result<State> state, uint64_t begin, uint64_t end);
  /// Has the background finish a truncation that load_settled() could not.
  void finish_later() { has_cuts_ = true; }
  /// Sends a change to one object, with the layout's generation.
  template <class Rpc>
  Task<Result<Commit::Stored>> change_object(const Layout& layout, size_t object,
                                             typename Rpc::Request request) {
    request.generation = layout.generation;
    request.expected = layout.expected(object);
    const auto changed = co_await groups_.call_object<Rpc>(layout, object, std::move(request));
    if (is_out_of_room(changed.code())) groups_.forget_space();
    if (changed.is(kStaleLayout) && !std::is_same_v<Rpc, ShapeObject>) {
      // The file's lock is held, so only a later primary can have raised the generation.
      const auto confirmed = co_await store_.confirm();
      co_return confirmed ? lost_object(layout, object) : propagate(confirmed);
    }
    if (!changed) co_return propagate(changed);
    co_return Commit::Stored::from(layout.place(object), *changed);
  }

 private:
  Task<Result<State>> add_objects(State state, uint64_t begin, uint64_t end);
  Task<Result<State>> shape(State state, std::vector<size_t> objects, uint64_t at);
  /// Empty below level 2, where a mirror may not know of them.
  Task<Result<std::optional<QuotaIds>>> quota_ids(FileId file);
  /// The caller holds the file's lock.
  Task<Result<>> charge_objects(Result<State> state);
  bool is_any_away(const Layout& layout, const std::vector<size_t>& objects);
  Task<> trim(FileId file);
  Task<> finish_cuts();
  Task<bool> finish_cut(FileId file);

  ReplicatedStore& store_;
  DataGroups& groups_;
  const std::set<FileId>& deleting_;
  uint64_t fence_id_;
  PerFileLocks file_locks_;
  /// By file id.
  RangeLock laying_out_;
  /// Whether any truncation or charge() may be unfinished.
  bool has_cuts_ = true;
  std::set<FileId> to_trim_;
  /// Their notes on the disk are for the next run, and go when a cut is finished.
  std::set<FileId> uncharged_;
  Scope background_;
};

}  // namespace rdmafs::fs
