#pragma once

#include <functional>
#include <optional>

#include "fs/rpcs.h"
#include "net/client_session.h"

namespace rdmafs::client {

/// File RPCs to one brick. A session hides the loss of a link; this hides the loss of the session:
/// when the brick has restarted, it restores what the client held there and sends open calls again.
class BrickConnection : Immovable {
 public:
  struct Hooks {
    /// Runs at the start of every session, before any call(). It must use call_once().
    std::function<Task<>()> restore;
    std::function<void(const Frame&)> notice;
  };

  /// Asked before each sending. A call that is no longer allowed fails with EIO.
  using Allowed = std::function<bool()>;

  BrickConnection(Loop& loop, Dialer& tcp, Address address, Key key, Join join, Hooks hooks);

  /// Makes the first connection. Calls wait until start().
  Task<Result<>> open() { return session_.open(); }

  /// Picks the link, and fails if the policy allows none.
  Task<Result<>> start(LinkPolicy policy);

  Task<> close();

  /// Waits for as long as the brick is away.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call(typename Rpc::Request request, Allowed allowed = {}) {
    while (true) {
      while (restored_ != sessions_) co_await changed_.wait();
      if (allowed && !allowed()) co_return fail(EIO);
      auto reply = co_await call_once<Rpc>(request);
      if (reply.code() != kNeverSent && reply.code() != kMayHaveRun) co_return reply;
      if constexpr (requires { request.in_doubt; }) request.in_doubt |= reply.code() == kMayHaveRun;
    }
  }

  /// Fails with kNeverSent or kMayHaveRun if the session is lost.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call_once(typename Rpc::Request request) {
    PackedRequest packed = pack_request<Rpc>(request);
    const auto outcome = co_await session_.call(std::move(packed));
    if (!outcome) explain(Rpc::kName, outcome.error());
    co_return unpack<typename Rpc::Reply>(outcome);
  }

  Buffer allocate(size_t size) { return session_.allocate(size); }
  bool can_lend(size_t size) { return session_.can_lend(size); }

  /// The latest, once open() has succeeded.
  [[nodiscard]] const fs::Greeting& greeting() const { return *greeting_; }

  /// Rises with each new session.
  [[nodiscard]] uint64_t session_number() const { return sessions_; }

  [[nodiscard]] SessionStatus status() const { return session_.status(); }

 private:
  Result<> check_greeting(const std::string& bytes);
  Task<> keep_restored();
  void explain(std::string_view rpc, const Error& error);

  Loop& loop_;
  const Address address_;
  const std::function<Task<>()> restore_;
  std::optional<fs::Greeting> greeting_;
  uint64_t sessions_ = 1;
  uint64_t restored_ = 0;
  Condition changed_;
  ClientSession session_;
  Scope restorer_;
};

}  // namespace rdmafs::client
