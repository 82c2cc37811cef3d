#pragma once

#include <memory>
#include <set>
#include <vector>

#include "fs/cluster/brick_connection.h"
#include "fs/cluster/saved_connection.h"
#include "fs/protocol/rpcs.h"
#include "net/loop/backoff.h"
#include "net/loop/semaphore.h"

namespace rdmafs::fs {

/// Sends file RPCs to whichever brick serves a group. A session hides the loss of a link; this
/// class hides the loss of the session, and of the primary. Each new session or primary begins a
/// new *binding*, in which the client sends its unanswered calls again. In a home it first
/// reclaims what it held, and a change that has run gets its cached reply. In a group where it uses
/// only objects it holds nothing, and a write simply runs again.
class GroupConnection : Immovable {
 public:
  /// Runs at the start of every binding, before any call(), and must use call_once(). It returns
  /// Reclaim::Reply::reply_cache_id.
  using Restore = std::function<Task<uint64_t>()>;
  /// Asked before each sending. A call that is no longer allowed fails with EIO.
  using Allowed = std::function<bool()>;

  /// See Join::first_sequence.
  explicit GroupConnection(Loop& loop, uint64_t first_sequence = 0);

  [[nodiscard]] SavedConnection::Group save() const;
  /// Call before it has members.
  void restore(const SavedConnection::Group& saved);

  /// The client uses the group as a home from now on. Call it once. `restore` runs for the present
  /// binding too.
  void set_restore(Restore restore);
  [[nodiscard]] bool has_restore() const { return restore_ != nullptr; }

  void set_members(std::vector<std::shared_ptr<BrickConnection>> members);
  /// The group has left the volume. Calls fail with ESTALE from now on, as for an object that is
  /// gone.
  void drop();
  [[nodiscard]] bool is_dropped() const { return is_dropped_; }
  /// Call whenever a member has changed.
  void review();
  /// Calls wait from now on.
  void stop() { restorer_.cancel(); }

  /// Waits for as long as the group is away, or any other that it needs for the request.
  template <class Rpc>  // NOLINTNEXTLINE(performance-unnecessary-value-param): some RPCs keep it.
  Task<Result<typename Rpc::Reply>> call(typename Rpc::Request request, Allowed allowed = {}) {
    Call call{Rpc::kName, Rpc::kTraits.resent, std::is_same_v<Rpc, Sync>,
              pack_listed<Rpc>(request)};
    call.allowed = std::move(allowed);
    if constexpr (requires { request.in_doubt; }) {
      call.pack_in_doubt = [request = std::move(request)]() mutable {
        request.in_doubt = true;
        return pack_listed<Rpc>(request);
      };
    }
    return decode_reply<typename Rpc::Reply>(send_until_answered(std::move(call)));
  }

  /// Fails with kNeverSent, kMayHaveRun or kNotServing if the binding ends.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call_once(const typename Rpc::Request& request) {
    return decode_reply<typename Rpc::Reply>(send(Rpc::kName, pack_listed<Rpc>(request), {}));
  }

  /// It may be lost, or arrive twice.
  void notify(const Frame& notice) {
    if (server_) server_->notify(notice);
  }

  Buffer allocate(size_t size) {
    return server_ ? server_->allocate(size) : Buffer::allocate(size);
  }
  bool can_lend(size_t size) { return !server_ || server_->can_lend(size); }
  [[nodiscard]] uint64_t window_bytes() const { return server_ ? server_->window_bytes() : 0; }

  /// Rises with each binding.
  [[nodiscard]] uint64_t binding() const { return binding_; }
  /// Of the brick that serves, or did so last.
  [[nodiscard]] Term term() const { return term_; }
  /// The write verifier that the group announced last.
  [[nodiscard]] WriteVerifier verifier() const { return verifier_.value_or(0); }
  /// Whether the group has announced this write verifier, and another since.
  [[nodiscard]] bool has_replaced(WriteVerifier verifier) const {
    return old_verifiers_.contains(verifier);
  }
  /// Null while no member serves.
  [[nodiscard]] BrickConnection* server() const { return server_.get(); }
  [[nodiscard]] bool is_up() const { return server_ && server_->is_up(); }
  /// In words, why it is not up.
  [[nodiscard]] std::string trouble() const;

 private:
  struct Call {
    std::string_view name;
    Resent resent;
    bool is_sync;
    PackedRequest request;
    Allowed allowed;
    /// Encodes the request with `in_doubt` set. Null if it has no such field.
    std::function<PackedRequest()> pack_in_doubt;
  };

  /// What one call remembers from one sending to the next.
  class Attempts : Immovable {
   public:
    Attempts(GroupConnection& group, bool gets_cached_reply);
    ~Attempts();

    [[nodiscard]] bool is_ready() const;
    Task<> get_ready();
    /// Whether an earlier sending may have run, on a brick whose replies are lost.
    bool in_doubt();
    /// Call just before each sending.
    RequestTag begin();
    /// Whether this outcome is the call's, rather than a reason to send it again.
    bool is_final(const Result<Packed>& outcome);

   private:
    [[nodiscard]] bool lacks_slot() const;

    GroupConnection& group_;
    const bool gets_cached_reply_;
    RequestTag tag_;
    uint64_t binding_ = 0;
    uint64_t reply_cache_id_ = 0;
    bool may_have_run_ = false;
    bool in_doubt_ = false;
    Backoff backoff_;
    Duration pause_{};
  };

  /// Counts a request while it is on its way.
  class Unanswered : Immovable {
   public:
    explicit Unanswered(GroupConnection& group) : group_(group) { ++group_.unanswered_; }
    ~Unanswered() {
      if (--group_.unanswered_ == 0 && group_.restored_binding_ != group_.binding_)
        group_.changed_.notify_all();
    }

   private:
    GroupConnection& group_;
  };

  Task<Result<Packed>> send_until_answered(Call call);
  Task<Result<Packed>> send(std::string_view name, PackedRequest request, RequestTag tag);
  Task<> keep_restored();
  void note_verifier(const BrickConnection& server);

  Loop& loop_;
  Restore restore_;
  std::vector<std::shared_ptr<BrickConnection>> members_;
  std::shared_ptr<BrickConnection> server_;
  /// The server or, while there is none, the last one. It may still owe answers.
  std::shared_ptr<BrickConnection> last_server_;
  size_t unanswered_ = 0;
  bool is_dropped_ = false;
  Term term_ = 0;
  uint64_t session_number_ = 0;
  std::optional<WriteVerifier> verifier_;
  std::set<WriteVerifier> old_verifiers_;
  uint64_t binding_ = 1;
  uint64_t restored_binding_ = 0;
  /// See Reclaim::Reply.
  uint64_t reply_cache_id_ = 0;
  std::vector<uint16_t> free_slots_;
  uint64_t last_sequence_;
  Semaphore syncing_;
  Condition changed_;
  Scope restorer_;
};

}  // namespace rdmafs::fs
