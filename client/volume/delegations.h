#pragma once

#include <functional>
#include <unordered_map>

#include "client/volume/handle_pool.h"
#include "client/volume/learnt.h"

namespace rdmafs::client {

/// There can be millions, and under most nothing is learnt.
struct Delegation : ListNode {
  InodeRef inode;
  std::unique_ptr<Learnt> learnt;
};

/// The delegations that this client holds; see fs/protocol/delegation_notices.h. It asks for a
/// period only when it is about to use one, so an idle client sends nothing and holds nobody up.
/// Each home has periods and recalls of its own.
class Delegations : Immovable {
 public:
  /// Take one before sending a request whose reply may grant a delegation. A recall can overtake
  /// the reply.
  struct Ticket {
    fs::GroupIndex home = 0;
    uint64_t recalls = 0;
    uint64_t changes_forgotten = 0;
    bool operator==(const Ticket&) const = default;
  };
  /// Take one before asking about a file. The answer may be kept if the stamp still holds then.
  struct Stamp {
    bool is_held = false;
    uint32_t edits = 0;
  };

  /// Lasts for a change that this client makes to the file. Meanwhile its delegation is not used.
  /// A change that fails may have had any effect, so unless it has succeeded that is given up.
  class OwnChange : Immovable {
   public:
    OwnChange(Delegations& all, InodeRef inode);
    ~OwnChange();

    /// Call once the inode has the reply's attributes.
    void succeeded() { has_succeeded_ = true; }
    /// For a directory: likewise, and the name now leads to this file, or to none.
    void succeeded(const std::string& name, FileId file);

   private:
    Delegations& all_;
    const InodeRef inode_;
    Stamp stamp_;
    bool has_succeeded_ = false;
  };

  /// `max_weight` limits the files and names that it remembers. The least recently used go first.
  Delegations(Loop& loop, const fs::Options& options, Homes groups, const InodeTable& inodes,
              HandlePool& handles, size_t max_weight);
  ~Delegations() { loop_.stats().delegations = 0; }

  /// What a request is to say in `wants_delegation`.
  [[nodiscard]] bool are_wanted() const { return options_.delegations; }
  /// For a request to this file's home.
  Ticket ticket(FileId file);
  /// For a file that a reply has delegated. Returns null if the grant may have been recalled.
  Delegation* accept(Ticket ticket, const InodeRef& inode);
  void give_up(FileId file);

  /// The file's delegation, if it may be used now. The inode's attributes are then as good as new.
  /// The pointer holds until the caller's next wait, or its next call that may add or drop any.
  Delegation* trusted(FileId file);
  /// Likewise, but if only the period has run out, it waits for a new one.
  Task<Delegation*> confirm(FileId file);

  Learnt& learnt(Delegation& held);

  Stamp stamp(const Inode& inode);
  /// The file's delegation, if it has been held since the stamp and nothing has changed the file.
  Delegation* unchanged(const Inode& inode, Stamp stamp);

  void handle_notice(fs::GroupIndex group, const Frame& frame);
  /// Drops all of that home's if the session or the primary is no longer the one that granted them.
  void follow_binding(fs::GroupIndex group) { follow_binding(home_at(group)); }
  /// Sets what to call for a file that is recalled while its attributes may still be cached.
  void on_recall(std::function<void(const Inode&)> callback) { recalled_ = std::move(callback); }

 private:
  /// What lasts for one binding. The times are by the lease clock.
  struct Binding {
    uint64_t number = 0;
    TimePoint period_end = TimePoint::min();
    /// When the last Renew was sent, and the first since the last answer.
    TimePoint last_asked = TimePoint::min();
    std::optional<TimePoint> first_asked;
    /// See fs::Returned.
    uint64_t answered = 0;
    uint64_t settled = 0;
    /// Recalled files whose openings the brick has yet to hear of.
    std::vector<FileId> to_reclaim;
  };
  struct Home {
    Home(Loop& loop, fs::GroupIndex which, fs::GroupConnection& connection)
        : index(which), group(connection), settling(loop) {}

    const fs::GroupIndex index;
    fs::GroupConnection& group;
    /// Whatever else voids the grants that are under way counts too.
    uint64_t recalls = 0;
    Binding binding;
    Scope settling;
  };

  Home& home_at(fs::GroupIndex index);
  void follow_binding(Home& home);
  Delegation* find(FileId file);
  void drop_all(Home& home);
  void trim();
  bool has_period(Home& home);
  void take(Home& home, const fs::Recall& recall);
  void expire(Inode& inode);
  Task<> settle(Home& home);
  static void answer(Home& home);

  Loop& loop_;
  const fs::Options& options_;
  const Homes groups_;
  const InodeTable& inodes_;
  HandlePool& handles_;
  const size_t max_weight_;
  std::function<void(const Inode&)> recalled_;

  /// Of what has been learnt.
  size_t weight_ = 0;
  List<Delegation> by_use_;
  std::unordered_map<FileId, Delegation> held_;
  Condition changed_;
  std::map<fs::GroupIndex, Home> homes_;
};

}  // namespace rdmafs::client
