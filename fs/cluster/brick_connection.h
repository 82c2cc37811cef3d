#pragma once

#include <functional>
#include <optional>

#include "fs/protocol/greeting.h"
#include "fs/protocol/rpcs.h"
#include "net/rpc/client_session.h"

namespace rdmafs::fs {

template <class Reply>
Task<Result<Reply>> decode_reply(Task<Result<Packed>> call) {
  const auto outcome = co_await call;
  co_return unpack<Reply>(outcome);
}

/// How a process reaches bricks.
struct Network {
  Dialer& tcp;
  Keyring keys;
  /// Called whenever options ask for RDMA. The dialer must outlive every connection.
  std::function<Dialer*(const Options&)> rdma;
  /// What bricks are to show for this process.
  std::string host;
  /// Whether every link must be encrypted, even before the volume's options are known.
  bool requires_encryption = false;

  [[nodiscard]] LinkPolicy policy(const Options& options) const;
};

/// A session with one brick, and that brick's latest Greeting. Clients, tools and other bricks all
/// reach a brick through this class.
class BrickConnection : Immovable {
 public:
  struct Hooks {
    /// The greeting, the news or the session has changed. It must not destroy the connection.
    std::function<void()> changed;
    std::function<void(const Token& brick, const Frame&)> notice;
    /// Another brick answers at the address, and has this definition. It is refused all the same.
    std::function<void(const Definition&)> met_other;
  };

  /// It refuses any brick but `member`. If that has no id, it takes the first brick that answers.
  /// The network must outlive it.
  BrickConnection(Loop& loop, const Network& network, Member member, const Join& join,
                  Hooks hooks = {});

  /// Makes the first connection, in one attempt.
  Task<Result<>> open();
  /// Connects in the background, if need be and for as long as it takes. Calls wait until the link
  /// has been picked by the policy, which may be replaced at any time.
  void start(std::function<LinkPolicy(const Greeting&)> policy);
  void apply_policy();
  void move_to(const Address& address) { session_.move_to(member_.address = address); }
  /// Waits for the first attempt to end. It fails if the brick answers and the policy allows no
  /// link.
  Task<Result<>> settle();
  Task<> close();

  /// Fails with kNeverSent or kMayHaveRun if the session is lost, or on abandon().
  Task<Result<Packed>> call(PackedRequest request);
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call(const typename Rpc::Request& request) {
    return decode_reply<typename Rpc::Reply>(call(pack_listed<Rpc>(request)));
  }
  /// Fails the calls that are waiting.
  void abandon() { session_.abandon(); }
  void notify(const Frame& notice) { session_.notify(notice); }

  Buffer allocate(size_t size) { return session_.allocate(size); }
  bool can_lend(size_t size) { return session_.can_lend(size); }
  [[nodiscard]] uint64_t window_bytes() const { return session_.window_bytes(); }

  [[nodiscard]] const Member& member() const { return member_; }
  /// With the latest news. Empty until the brick has answered.
  [[nodiscard]] const std::optional<Greeting>& greeting() const { return greeting_; }
  /// Rises with each new session.
  [[nodiscard]] uint64_t session_number() const { return session_number_; }
  [[nodiscard]] bool is_up() const { return session_.is_up(); }
  [[nodiscard]] SessionStatus status() const;

 private:
  Result<> take_greeting(const std::string& bytes);
  void take_notice(const Frame& frame);
  void tell() const;
  Task<> establish();

  Loop& loop_;
  Member member_;
  const Hooks hooks_;
  std::function<LinkPolicy(const Greeting&)> policy_;
  std::optional<Greeting> greeting_;
  uint64_t session_number_ = 1;
  bool opened_ = false;
  /// Why the first connection has not been made.
  std::string trouble_;
  /// What settle() returns. Empty until the first attempt has ended.
  std::optional<Result<>> verdict_;
  Condition judged_;
  ClientSession session_;
  Scope establisher_;
};

}  // namespace rdmafs::fs
