#pragma once

#include <memory>

#include <set>
#include "fs/protocol/rpcs.h"
#include "fs/replica/replication.h"
#include "fs/store/store.h"
#include "net/loop/scope.h"

namespace rdmafs::fs {

/// The Store as the file service sees it: asynchronous, and replicated if the group has mirrors.
/// Whatever may wait for the disk runs as a job, so a slow disk never looks like a dead network.
/// With mirrors, a change returns only once every copy in sync has it, and a read shows no change
/// for which that is not yet so.
class ReplicatedStore : Immovable {
 public:
  /// With no replication, this brick is the only copy.
  ReplicatedStore(Loop& loop, Store& store, std::shared_ptr<Replication> replication)
      : loop_(loop), store_(store), replication_(std::move(replication)) {}

  [[nodiscard]] Loop& loop() const { return loop_; }
  /// This brick's own copy, for jobs and for the calls that never block.
  [[nodiscard]] Store& local() const { return store_; }
  [[nodiscard]] bool is_replicated() const { return replication_ != nullptr; }
  /// Whether the volume's level lets objects have histories.
  [[nodiscard]] bool keeps_histories() const { return store_.directory->level() >= 2; }

  /// The brick's own changes to a file move its change time, so its delegations must end first.
  /// This returns once they have, and keeps them off for as long as its result lives.
  using Recall = std::function<Task<Result<std::shared_ptr<void>>>(FileId)>;
  void set_recall(Recall recall) { recall_ = std::move(recall); }

  template <class Rpc>
  Task<Result<typename Rpc::Reply>> change(typename Rpc::Request request, Origin origin = {}) {
    static_assert(kIsChange<Rpc>, "an RPC that changes the store needs ChangeTraits");
    if constexpr (Rpc::kTraits.to == To::kOwnStore && requires { request.file; }) {
      return recall_and_apply<Rpc>(std::move(request), origin);
    } else {
      return apply<Rpc>(std::move(request), origin);
    }
  }

  template <class Request>
  auto read(Request request) {
    FileId subject = FileId::kNone;
    if constexpr (requires { request.file; }) subject = request.file;
    if constexpr (std::is_same_v<Request, Lookup::Request>) subject = request.name.parent;
    auto job = [&store = store_, request = std::move(request)] { return store.handle(request); };
    return run_read(std::move(job), subject);
  }

  /// Runs a job that reads the local store and returns a Result. If it reads only one file, or one
  /// name in a directory, that `subject` lets it pass changes to other files.
  template <class Function, class Seen = std::invoke_result_t<Function&>>
  Task<Seen> run_read(Function job, FileId subject = FileId::kNone) {
    if (replication_)
      return confirm_after(replication_->disk().run(JobClass::kRead, std::move(job)), subject);
    return offload(loop_, JobClass::kRead, std::move(job));
  }

  /// Reads a file's bytes into `room`, from a mirror if this copy has lost them.
  Task<Result<Read::Reply>> read_bytes(Read::Request request, Buffer room);

  /// Call before giving an answer that came from memory. See Replication::confirm().
  Task<Result<>> confirm() { return confirm({}); }
  Task<Result<>> confirm(Shown shown);
  Duration promise_to_serve(Duration wanted) {
    return replication_ ? replication_->promise_to_serve(wanted) : wanted;
  }
  Task<Result<Sync::Reply>> sync(Sync::Request request);
  /// See Replication::has_changed_members().
  [[nodiscard]] bool has_changed_members() const {
    return replication_ && replication_->has_changed_members();
  }
  [[nodiscard]] uint64_t reply_cache_id(const Token& client) const {
    return replication_ ? replication_->reply_cache_id(client) : 0;
  }

 private:
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> recall_and_apply(typename Rpc::Request request, Origin origin) {
    const auto recalled = co_await recall_(request.file);
    if (!recalled) co_return propagate(recalled);
    co_return co_await apply<Rpc>(std::move(request), origin);
  }

  template <class Rpc>
  Task<Result<typename Rpc::Reply>> apply(typename Rpc::Request request, Origin origin) {
    if (replication_) return replicate<typename Rpc::Reply>(pack_listed<Rpc>(request), origin);
    auto job = [&store = store_, request = std::move(request)] {
      return store.change<Rpc>(request);
    };
    return offload(loop_, JobClass::kChange, std::move(job));
  }

  template <class Reply>
  Task<Result<Reply>> replicate(PackedRequest request, Origin origin) {
    const auto outcome = co_await replication_->change(std::move(request), origin);
    co_return unpack<Reply>(outcome);
  }

  template <class Seen>
  Task<Seen> confirm_after(Task<Seen> reading, FileId subject) {
    auto seen = co_await reading;
    Shown shown{seen ? subject : FileId::kNone};
    if constexpr (std::is_same_v<Seen, Result<Attributes>>) {
      if (seen && subject != FileId::kNone) shown.back() = seen->id;
    }
    const auto confirmed = co_await replication_->confirm(shown);
    if (!confirmed) co_return propagate(confirmed);
    co_return seen;
  }

  Loop& loop_;
  Store& store_;
  const std::shared_ptr<Replication> replication_;
  Recall recall_;
  /// Files that were read from a mirror. The log names each once.
  std::set<FileId> unreadable_;
};

}  // namespace rdmafs::fs
