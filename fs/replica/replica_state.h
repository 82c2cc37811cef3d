#pragma once

#include <map>

#include "fs/cluster/brick_connection.h"
#include "fs/replica/disk_watch.h"
#include "fs/replica/election/view_store.h"
#include "fs/replica/heal/dirty_log.h"
#include "fs/replica/member_role.h"
#include "fs/replica/replicated_replies.h"
#include "net/loop/range_lock.h"

namespace rdmafs::fs {

/// The two sessions with another member of the group. Heartbeats have the control session to
/// themselves, so that they never queue behind data.
struct MemberConnection {
  MemberConnection(Loop& loop, const Network& network, const Member& member)
      : control(loop, network, member, {loop.token()}),
        data(loop, network, member, {loop.token()}) {}

  BrickConnection control;
  BrickConnection data;

  [[nodiscard]] const Token& id() const { return control.member().id; }
  [[nodiscard]] std::string name() const { return control.member().address.text(); }
};

/// What the parts of a Replica share, whichever role the member has. Jobs may refer to `store` and
/// `dirty_log`.
class ReplicaState : Immovable {
 public:
  ReplicaState(Loop& event_loop, Store& local_store, std::unique_ptr<DirtyLog> opened_log,
               const OpenEtcdKey& open_etcd_key);

  /// Syncs a file or, with none, the whole disk, and then the copy's progress.
  Task<Result<Sync::Reply>> sync(std::optional<Sync::Request> file);
  /// Stores the epoch and the copy's progress. If every member has the changes up to the sequence
  /// number `everywhere`, it also drops those from the dirty log.
  Task<> store_progress(std::optional<uint64_t> everywhere);
  /// Whether this copy has lost writes that another copy in sync may still have. A primary then
  /// answers nothing, and hands over.
  [[nodiscard]] bool must_yield() const {
    return !dirty_log->is_intact() && role.view().in_sync.size() > 1;
  }

  /// Whether the member is to leave the group. Once it is out of the view, it never comes back.
  /// This goes by the stored definition, which a backup gets before it can be primary.
  [[nodiscard]] bool is_leaving(const Token& member) const;

  /// What keeps the member from working, for `rdmafs volume status`. Empty if all is well.
  [[nodiscard]] const std::string& trouble() const {
    return etcd_trouble_.empty() ? trouble_ : etcd_trouble_;
  }
  /// Sets the trouble, and logs it if it is new.
  void complain(std::string what);
  void clear_trouble() { trouble_.clear(); }
  /// Records what is wrong with etcd's URLs, which hides any other trouble. Returns whether that
  /// has changed.
  bool set_etcd_trouble(const std::string& what) {
    return std::exchange(etcd_trouble_, what) != what;
  }

  Loop& loop;
  Store& store;
  /// This brick's id.
  const Token self;
  const std::unique_ptr<DirtyLog> dirty_log;
  ViewStore views;
  DiskWatch disk;
  MemberRole role;
  ReplicatedReplies replies;
  /// Whoever changes the store, the position or the replies holds this lock.
  RangeLock changing;
  /// The other members, by id. Replica::redefine() sets this field and the next two.
  std::map<Token, std::shared_ptr<MemberConnection>> members;
  /// The group's copies, before or after a change of its members, whichever are fewer.
  size_t copies = 1;
  /// With fewer copies in sync than this, clients' changes wait.
  size_t minimum = 1;
  /// Whether clients are keeping this brick busy.
  std::function<bool()> is_busy;

 private:
  Task<> store_records(std::optional<uint64_t> everywhere);

  std::string trouble_;
  std::string etcd_trouble_;
  JobBarrier barrier_;
};

}  // namespace rdmafs::fs
