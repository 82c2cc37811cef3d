#pragma once

#include <functional>
#include <memory>
#include <set>
#include <unordered_map>

#include "client/fuse/libfuse.h"
#include "client/fuse/saved_mount.h"
#include "fs/protocol/types.h"
#include "net/base/buffer.h"
#include "net/loop/scope.h"

namespace rdmafs::client::fuse {

struct Adapter;

/// One request from the kernel, until it is answered.
class Call : Immovable {
 public:
  Call(Adapter& owner, fuse_req_t request, TimePoint now);

  /// Answers with one of libfuse's fuse_reply functions. Returns false if the kernel did not get
  /// the answer, in which case whatever it would have owned must be given back.
  template <class... Parameters, class... Arguments>
  bool reply(int (*send)(fuse_req_t, Parameters...), Arguments... arguments) {
    return request_ != nullptr && send(std::exchange(request_, nullptr), arguments...) == 0;
  }

  /// Answers a read from a copy thread, since that copies the data into the kernel.
  Task<> reply_with_bulk(Buffer data);

  /// Whether the call has been answered early, with EINTR, because the caller is being killed.
  [[nodiscard]] bool abandoned() const { return request_ == nullptr; }

  /// Null once answered.
  [[nodiscard]] fuse_req_t request() const { return request_; }

  /// Whether the caller has `gid` as its group or as a supplementary one.
  [[nodiscard]] bool in_group(gid_t gid) const;

  Adapter& adapter;
  const fuse_ctx caller;
  const TimePoint since;
  /// The kernel wants this write or change of attributes to clear the file's set-id bits.
  const bool drops_set_id;
  /// See Channel::is_repeatable().
  const bool is_repeatable;

  /// The caller got a signal, or is gone. Only a wait for a lock ends because of that.
  bool interrupted = false;
  /// See Channel::lock_request().
  const std::string lock_request;
  /// It was interrupted only so that it can be handled anew, without an answer.
  bool is_parked = false;

 private:
  fuse_req_t request_;
};

/// Runs the kernel's requests. If a caller is being killed, its call is answered at once, so that a
/// process can be ended while a brick is away. The work goes on, since the brick may already have
/// it.
class Calls : Immovable {
 public:
  /// `interrupted` is called whenever a call has been interrupted.
  Calls(Loop& loop, std::function<void()> interrupted);

  /// Answers with the task's errno, or with success, unless the task has answered.
  void run(std::unique_ptr<Call> call, Task<Result<>> task);

  /// Answers every call, now and from now on, with ENOTCONN.
  void refuse_all();
  /// Ends the work of calls that have been refused.
  void cancel();
  [[nodiscard]] bool refusing() const { return refusing_; }

  /// How many are under way, including those that have been answered and have work left.
  [[nodiscard]] size_t count() const { return open_.size(); }
  /// Ends the waits for locks without answering them. Their requests go to parked().
  void park_waiting();
  /// Lets the waits go on that have not ended yet, and gives up the requests of those that have.
  std::vector<std::string> unpark();
  std::vector<std::string>& parked() { return parked_; }
  [[nodiscard]] std::vector<SavedRetry> save() const;
  void restore(const std::vector<SavedRetry>& retries);

  // The kernel answers ESTALE by looking the whole path up again, but only once, so that second
  // attempt must not fail in the same way. Nothing marks its requests. We take them to be whatever
  // the same thread asks until it has opened a file, or for a short time.
  [[nodiscard]] bool is_last_attempt(const Call& call) const;
  void end_attempts(const Call& call);

  /// The one file that the last attempt may open even if it has lost its name.
  void settle_on(const Call& call, fs::FileId file);
  [[nodiscard]] bool has_settled_on(const Call& call, fs::FileId file) const;

 private:
  struct Retry {
    TimePoint since;
    fs::FileId file{};
  };

  Task<> finish(std::unique_ptr<Call> call, Task<Result<>> task);
  Task<> patrol();
  Task<> abandon_the_dying();

  Loop& loop_;
  const std::function<void()> interrupted_;
  std::set<Call*> open_;
  std::unordered_map<pid_t, Retry> retries_;
  std::vector<std::string> parked_;
  bool refusing_ = false;
  Scope patrol_;
  Scope tasks_;
};

}  // namespace rdmafs::client::fuse
