#include "client/fuse/call.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <vector>

#include "client/fuse/adapter.h"
#include "net/base/small_file.h"
#include "net/loop/copying.h"
#include "net/loop/jobs.h"

namespace rdmafs::client::fuse {
namespace {

constexpr Duration kPatrolInterval = 250ms;
constexpr Duration kSecondAttemptWindow = 2s;

/// The kernel tells us of a caller's first signal only, whether or not it is fatal, and of none
/// while a dying process closes its files. /proc tells the rest. Empty if it cannot.
std::optional<bool> is_being_killed(pid_t thread) {
  constexpr uint64_t kKilledBySignal = 0x404;  // PF_SIGNALED, and PF_EXITING: past any core dump.
  constexpr int kFlagsField = 9;
  constexpr int kPendingField = 31;
  const auto stat = read_small_file(AT_FDCWD, fmt::format("/proc/{0}/task/{0}/stat", thread), 4096);
  if (!stat) return std::nullopt;
  std::istringstream fields(stat->substr(stat->rfind(')') + 1));
  bool killed = false;
  std::string field;
  for (int n = 3; n <= kPendingField && fields >> field; ++n) {
    const uint64_t bits = std::strtoull(field.c_str(), nullptr, 10);
    if (n == kFlagsField) killed |= (bits & kKilledBySignal) == kKilledBySignal;
    if (n == kPendingField) killed |= (bits >> (SIGKILL - 1) & 1) != 0;
  }
  return killed;
}

}  // namespace

Call::Call(Adapter& owner, fuse_req_t request, TimePoint now)
    : adapter(owner),
      caller(*fuse_req_ctx(request)),
      since(now),
      drops_set_id(owner.channel->drops_set_id()),
      is_repeatable(owner.channel->is_repeatable()),
      lock_request(owner.channel->lock_request()),
      request_(request) {}

Task<> Call::reply_with_bulk(Buffer data) {
  if (abandoned()) co_return;
  fuse_req_interrupt_func(request_, nullptr, nullptr);
  const auto refuse = [](fuse_req* cancelled) { fuse_reply_err(cancelled, ENOTCONN); };
  std::unique_ptr<fuse_req, decltype(refuse)> request(std::exchange(request_, nullptr), refuse);
  const auto work = [&] { fuse_reply_buf(request.release(), data.data(), data.size()); };
  co_await on_copy_thread(adapter.loop, work);
}

bool Call::in_group(gid_t gid) const {
  if (gid == caller.gid || request_ == nullptr) return gid == caller.gid;
  std::vector<gid_t> groups(std::max(0, fuse_req_getgroups(request_, 0, nullptr)));
  const int count = fuse_req_getgroups(request_, static_cast<int>(groups.size()), groups.data());
  return count == std::ssize(groups) && std::ranges::find(groups, gid) != groups.end();
}

Calls::Calls(Loop& loop, std::function<void()> interrupted)
    : loop_(loop), interrupted_(std::move(interrupted)), patrol_(loop), tasks_(loop) {}

void Calls::run(std::unique_ptr<Call> call, Task<Result<>> task) {
  // libfuse holds the request's lock while it calls this, so it must not answer.
  const auto on_interrupt = [](fuse_req_t, void* data) {
    auto& target = *static_cast<Call*>(data);
    target.interrupted = true;
    target.is_parked = false;
    target.adapter.calls.interrupted_();
  };
  fuse_req_interrupt_func(call->request(), on_interrupt, call.get());
  open_.insert(call.get());
  if (patrol_.empty()) patrol_.spawn(patrol());
  tasks_.spawn(finish(std::move(call), std::move(task)));
}

Task<> Calls::finish(std::unique_ptr<Call> call, Task<Result<>> task) {
  const auto outcome = co_await task;
  open_.erase(call.get());
  if (call->is_parked && outcome.code() == EINTR && !call->abandoned()) {
    parked_.push_back(call->lock_request);
    call->reply(+[](fuse_req_t request) { return fuse_reply_none(request), 0; });
  }
  if (outcome.code() == ESTALE) retries_[call->caller.pid].since = loop_.now();
  // The kernel takes ENOSYS to mean that the operation will never work, and stops sending it.
  call->reply(fuse_reply_err, outcome.code() == ENOSYS ? EOPNOTSUPP : outcome.code());
}

Task<> Calls::patrol() {
  const auto is_over = [this](const auto& retry) {
    return loop_.now() - retry.second.since > kSecondAttemptWindow;
  };
  do {
    co_await sleep_for(loop_, kPatrolInterval);
    co_await abandon_the_dying();
    // Time spent waiting for a brick does not count.
    for (const Call* call : open_) {
      const auto retry = retries_.find(call->caller.pid);
      if (retry != retries_.end() && loop_.now() - call->since > kPatrolInterval) {
        retry->second.since = loop_.now();
      }
    }
    std::erase_if(retries_, is_over);
  } while (!open_.empty() || !retries_.empty());
}

// /proc is read on another thread: it can wait for a process in exec, which waits for us.
Task<> Calls::abandon_the_dying() {
  const TimePoint cutoff = loop_.now() - kPatrolInterval;
  const auto is_slow = [cutoff](const Call* call) {
    return !call->abandoned() && call->since < cutoff;
  };
  std::vector<pid_t> callers;
  for (const Call* call : open_) {
    if (is_slow(call)) callers.push_back(call->caller.pid);
  }
  if (callers.empty()) co_return;
  const auto job = [callers] {
    std::map<pid_t, std::optional<bool>> found;
    for (const pid_t caller : callers) {
      if (!found.contains(caller)) found[caller] = is_being_killed(caller);
    }
    return found;
  };
  auto killed = co_await offload(loop_, JobClass::kRead, job);
  for (Call* call : open_) {
    // A caller that /proc does not show may have caught its signal, and will then call again.
    const bool if_unknown = call->interrupted && !call->is_parked && call->is_repeatable;
    if (!is_slow(call) || !killed[call->caller.pid].value_or(if_unknown)) continue;
    call->interrupted = true;
    call->reply(fuse_reply_err, EINTR);
    interrupted_();
  }
}

void Calls::park_waiting() {
  for (Call* call : open_) {
    if (!call->lock_request.empty() && !call->interrupted)
      call->interrupted = call->is_parked = true;
  }
  interrupted_();
}

std::vector<std::string> Calls::unpark() {
  for (Call* call : open_) {
    if (call->is_parked && !call->abandoned()) call->interrupted = call->is_parked = false;
  }
  return std::exchange(parked_, {});
}

std::vector<SavedRetry> Calls::save() const {
  std::vector<SavedRetry> saved;
  saved.reserve(retries_.size());
  for (const auto& [thread, retry] : retries_) saved.push_back({thread, retry.file});
  return saved;
}

void Calls::restore(const std::vector<SavedRetry>& retries) {
  for (const SavedRetry& retry : retries) retries_[retry.thread] = {loop_.now(), retry.file};
}

void Calls::refuse_all() {
  refusing_ = true;
  for (Call* call : open_) call->reply(fuse_reply_err, ENOTCONN);
}

void Calls::cancel() {
  open_.clear();
  tasks_.cancel();
}

bool Calls::is_last_attempt(const Call& call) const { return retries_.contains(call.caller.pid); }

void Calls::settle_on(const Call& call, fs::FileId file) {
  retries_.try_emplace(call.caller.pid, Retry{loop_.now()}).first->second.file = file;
}

bool Calls::has_settled_on(const Call& call, fs::FileId file) const {
  const auto retry = retries_.find(call.caller.pid);
  return retry != retries_.end() && (retry->second.file == file || call.caller.pid == 0);
}

void Calls::end_attempts(const Call& call) {
  // Callers outside our process namespace all have the number 0.
  if (call.caller.pid != 0) retries_.erase(call.caller.pid);
}

}  // namespace rdmafs::client::fuse
