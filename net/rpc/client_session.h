#pragma once

#include <functional>
#include <optional>
#include <string>

#include "net/link/idle_timer.h"
#include "net/loop/scope.h"
#include "net/rpc/call_table.h"
#include "net/rpc/handshake.h"
#include "net/rpc/keyring.h"
#include "net/rpc/rails.h"

namespace rdmafs {

struct LinkPolicy {
  /// With null, the session uses only TCP. The dialer must outlive the session.
  Dialer* rdma = nullptr;
  /// Whether requests may use TCP while RDMA is wanted and does not work.
  bool fallback = true;
  Compression compression = Compression::kOff;
  bool checksums = true;
  /// Whether to refuse links that are not encrypted.
  bool encryption = false;
};

enum class LinkInUse : uint8_t { kDown, kTcp, kRdma };

struct SessionStatus {
  Address address;
  LinkInUse link = LinkInUse::kDown;
  /// Whether its links are, or were when it last had any.
  bool is_encrypted = false;
  /// Why requests do not travel as the policy prefers; empty if they do.
  std::string reason;
  /// How often a working RDMA link was lost.
  uint64_t failovers = 0;
  uint64_t calls_sent = 0;
  uint64_t calls_open = 0;
  std::vector<RdmaDetails> rails;
  /// Why a port that could carry a further or a faster rail does not; empty if there is none such.
  std::string idle_port_reason;
};

/// A client's session with one server, above its links. TCP sets the session up and stays as the
/// standby; RDMA carries the requests whenever it works. Any link is replaced when it dies, and
/// callers see only a delay, for as long as the server remembers the session.
class ClientSession final : Rails::Session {
 public:
  struct Hooks {
    /// Receives the service's greeting on every new TCP link. A failure rejects the server.
    std::function<Result<>(const std::string& greeting)> greeted;
    /// The server has restarted or let the lease run out. Every open call is about to fail with
    /// kNeverSent or kMayHaveRun, and later ones go to a new session.
    std::function<void()> forgotten;
    /// Receives the service's notices. A notice that is on a failing link is lost.
    std::function<void(const Frame&)> notice;
    /// Whether the next TCP link must be encrypted, whatever the policy says.
    std::function<bool()> must_encrypt;
  };

  ClientSession(Loop& loop, Dialer& tcp, Address address, Keyring keys, Join join,
                Hooks hooks = {});

  /// Makes the first connection, in one attempt. Requests wait until there is a policy too.
  Task<Result<>> open();

  /// Where to connect from the next attempt on.
  void move_to(Address address) { address_ = std::move(address); }

  /// May be called again at any time after open().
  void set_policy(LinkPolicy policy);

  /// Waits until the first attempt at RDMA has succeeded or failed. With fallback on, it waits only
  /// briefly. With fallback off, it fails with the reason if RDMA does not work.
  Task<Result<>> settle();

  /// Lets the server drop the session at once. Nothing may be called afterwards.
  Task<> close();

  /// See CallTable::call().
  Task<Result<Packed>> call(PackedRequest request) { return calls_.call(std::move(request)); }
  void abandon() { calls_.abandon(); }
  /// Sends the service a notice, which needs no slot. It may be lost, or arrive twice.
  void notify(const Frame& notice);

  /// Memory for a payload, which a link in use may be able to send without a copy.
  Buffer allocate(size_t size) { return rails_.allocate(size); }
  bool can_lend(size_t size) { return rails_.can_lend(size); }
  /// The payloads that RDMA can have in flight without a copy.
  [[nodiscard]] uint64_t window_bytes() const { return rails_.window_bytes(); }

  /// Whether a request would be sent now.
  [[nodiscard]] bool is_up() const {
    return !server_stopping_ && (rails_.are_up() || may_use_tcp());
  }
  [[nodiscard]] SessionStatus status() const;

 private:
  Link* tcp_link() override { return tcp_.get(); }
  void handle(Link& link, Frame frame) override;
  void recall_from(const Link& link) override { calls_.recall_from(&link); }
  void reroute() override;
  void rdma_failed(std::string trouble) override;

  [[nodiscard]] bool may_use_tcp() const;
  void apply_policy_to_tcp();
  void drop_damaging(Link& link);
  void report(std::string& last_trouble, std::string trouble);
  void tick();

  Task<Result<LinkPtr>> connect_tcp();
  Task<Result<LinkPtr>> dial_and_join(Key key);
  Task<Error> carry_tcp(LinkPtr link);
  Task<> keep_tcp(LinkPtr link);
  void discard_tcp();
  void start_over();
  void restart_rdma();

  Loop& loop_;
  Dialer& tcp_dialer_;
  Address address_;
  const Keyring keys_;
  const Join join_;
  const Hooks hooks_;

  std::optional<LinkPolicy> policy_;
  std::optional<Welcome> welcome_;
  LinkPtr tcp_;
  IdleTimer tcp_idle_;
  /// Why each kind of link is down, if it is.
  std::string tcp_trouble_;
  std::string rdma_trouble_;
  CallTable calls_;
  Condition changed_;
  bool is_encrypted_ = false;
  bool settled_ = false;
  bool server_stopping_ = false;

  Duration since_ping_{};
  Timer tick_;
  Rails rails_;
  Scope tcp_task_;
};

}  // namespace rdmafs
