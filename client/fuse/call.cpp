#include "client/fuse/call.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <vector>

#include "client/fuse/adapter.h"
#include "net/small_file.h"

namespace rdmafs::client::fuse {
namespace {

constexpr Duration kPatrolInterval = 250ms;
constexpr Duration kSecondAttemptWindow = 2s;

/// The kernel tells us of a caller's first signal only, whether or not it is fatal, and of none
/// while a dying process closes its files. /proc tells the rest. Empty if it cannot.
std::optional<bool> is_being_killed(pid_t thread) {
  constexpr uint64_t kKilledBySignal = 0x400;  // PF_SIGNALED
  constexpr int kFlagsField = 9;
  constexpr int kPendingField = 31;
  const auto stat = read_small_file(AT_FDCWD, fmt::format("/proc/{0}/task/{0}/stat", thread), 4096);
  if (!stat) return std::nullopt;
  std::istringstream fields(stat->substr(stat->rfind(')') + 1));
  bool killed = false;
  std::string field;
  for (int n = 3; n <= kPendingField && fields >> field; ++n) {
    const uint64_t bits = std::strtoull(field.c_str(), nullptr, 10);
    if (n == kFlagsField) killed |= (bits & kKilledBySignal) != 0;
    if (n == kPendingField) killed |= (bits >> (SIGKILL - 1) & 1) != 0;
  }
  return killed;
}

}  // namespace

Call::Call(Adapter& owner, fuse_req_t request, TimePoint now)
    : adapter(owner), caller(*fuse_req_ctx(request)), since(now), request_(request) {}

bool Call::in_group(gid_t gid) const {
  if (gid == caller.gid || request_ == nullptr) return gid == caller.gid;
  std::vector<gid_t> groups(std::max(0, fuse_req_getgroups(request_, 0, nullptr)));
  const int count = fuse_req_getgroups(request_, static_cast<int>(groups.size()), groups.data());
  return count == std::ssize(groups) && std::ranges::find(groups, gid) != groups.end();
}

Calls::Calls(Loop& loop, std::function<void()> interrupted)
    : loop_(loop),
      interrupted_(std::move(interrupted)),
      patrol_(loop, [this] { patrol(); }),
      tasks_(loop) {}

void Calls::run(std::unique_ptr<Call> call, Task<Result<>> task) {
  // libfuse holds the request's lock while it calls this, so it must not answer.
  const auto on_interrupt = [](fuse_req_t, void* data) {
    auto& target = *static_cast<Call*>(data);
    target.interrupted = true;
    target.adapter.calls.interrupted_();
  };
  fuse_req_interrupt_func(call->request(), on_interrupt, call.get());
  if (!patrol_.running()) patrol_.start(kPatrolInterval);
  tasks_.spawn(finish(std::move(call), std::move(task)));
}

Task<> Calls::finish(std::unique_ptr<Call> call, Task<Result<>> task) {
  open_.insert(call.get());
  const auto outcome = co_await task;
  open_.erase(call.get());
  if (outcome.code() == ESTALE) told_stale_[call->caller.pid] = loop_.now();
  // The kernel takes ENOSYS to mean that the operation will never work, and stops sending it.
  call->reply(fuse_reply_err, outcome.code() == ENOSYS ? EOPNOTSUPP : outcome.code());
}

void Calls::patrol() {
  const TimePoint now = loop_.now();
  for (Call* call : open_) {
    if (call->request() == nullptr || now - call->since < kPatrolInterval) continue;
    if (is_being_killed(call->caller.pid).value_or(call->interrupted)) {
      call->interrupted = true;
      call->reply(fuse_reply_err, EINTR);
      interrupted_();
    }
  }
  std::erase_if(told_stale_,
                [&](const auto& told) { return now - told.second > kSecondAttemptWindow; });
  if (!open_.empty() || !told_stale_.empty()) patrol_.start(kPatrolInterval);
}

void Calls::refuse_all() {
  refusing_ = true;
  for (Call* call : open_) call->reply(fuse_reply_err, ENOTCONN);
}

void Calls::cancel() {
  open_.clear();
  tasks_.cancel();
}

bool Calls::is_last_attempt(const Call& call) const {
  return told_stale_.contains(call.caller.pid);
}

void Calls::end_attempts(const Call& call) {
  // Callers outside our process namespace all have the number 0.
  if (call.caller.pid != 0) told_stale_.erase(call.caller.pid);
}

}  // namespace rdmafs::client::fuse
