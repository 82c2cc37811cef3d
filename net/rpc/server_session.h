#pragma once

#include <array>
#include <functional>
#include <memory>

#include "net/link/idle_timer.h"
#include "net/loop/scope.h"
#include "net/rpc/notices.h"
#include "net/rpc/reply_cache.h"
#include "net/rpc/service.h"

namespace rdmafs {

/// The server's side of one client's session, and the other half of CallTable. It runs the client's
/// requests, and keeps their replies, so that a request which is resent over another link is
/// answered and not run again.
class ServerSession final : public Peer {
 public:
  using MakeOffer = std::function<Task<RdmaOffer>(uint8_t rail)>;

  ServerSession(Loop& loop, Service& service, const Join& join, Duration lease,
                MakeOffer make_offer);

  /// Each replaces the link that was in its place. A TCP link with another key than the last, or
  /// one that differs in encryption, replaces all links.
  void attach_tcp(LinkPtr link, const KeyIdentity& key);
  void attach_rdma(uint8_t rail, LinkPtr link);

  /// Returns once the client has said goodbye, been evicted or been silent for its lease, every
  /// request has finished, and the service has been told.
  Task<> run();

  /// Takes no more requests, and waits for those that are running.
  Task<> drain();

  [[nodiscard]] bool ending() const override { return ending_; }
  [[nodiscard]] const Token& token() const { return token_; }

  [[nodiscard]] const Token& id() const override { return client_; }
  /// Call for every new link, since a newer program may have taken the session over.
  void note_software(const Join& join);
  [[nodiscard]] uint32_t level() const override { return level_; }
  [[nodiscard]] const Address& address() const override { return address_; }
  [[nodiscard]] const SessionReport& report() const override { return report_; }
  [[nodiscard]] const KeyIdentity& key() const override { return key_; }
  void disconnect() override;
  void evict(Duration quiet) override;
  void notify(Frame notice) override;
  Buffer allocate(uint16_t slot, size_t size) override;

 private:
  /// The task that reads a link owns it, so a link ends when it fails.
  struct Path {
    std::weak_ptr<Link> link;
    IdleTimer idle;

    void abort(const char* why) const;
    void send(const Frame& frame) const;
    /// Closes a link that has been silent too long. Returns whether it was heard in this tick.
    bool tick(Duration silence_limit);
  };

  struct Slot {
    uint64_t sequence = 0;
    uint32_t attempt = 0;
    bool running = false;
    bool wants_checksum = false;
    std::weak_ptr<Link> reply_to;
  };

  void attach(Path& path, LinkPtr link);
  Task<> read(std::shared_ptr<Link> link);
  void handle_notice(Link& link, const Frame& frame);
  Task<> send_offers();
  void report_damage(Link& link);
  Result<> handle_request(const std::shared_ptr<Link>& link, ReceivedRequest received);
  Task<> execute(uint16_t index, PackedRequest request);

  Loop& loop_;
  Service& service_;
  const Token client_;
  uint32_t level_ = 1;
  const Token token_;
  const Duration lease_;
  const MakeOffer make_offer_;

  Address address_;
  KeyIdentity key_;
  SessionReport report_;
  /// How often disconnect() has been called.
  uint64_t disconnections_ = 0;
  Path tcp_;
  std::array<Path, kMaxRails> rails_;
  /// The latest question, until an offer for it is being made.
  std::optional<RdmaWanted> rdma_wanted_;
  /// The offer whose ticket may still be shown.
  std::optional<RdmaOffer> offer_;
  std::array<Slot, kMaxSlots> slots_;
  ReplyCache replies_;
  Duration silence_{};
  bool ending_ = false;
  bool said_goodbye_ = false;
  /// Set by evict().
  std::optional<TimePoint> departure_;
  Condition goodbye_;
  Scope offering_;
  Scope readers_;
  Scope requests_;
};

}  // namespace rdmafs
