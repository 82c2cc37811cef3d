#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "net/link/idle_timer.h"
#include "net/loop/backoff.h"
#include "net/loop/scope.h"
#include "net/rpc/notices.h"

namespace rdmafs {

/// The RDMA links of one ClientSession, which it dials, probes, watches and replaces. It keeps one
/// *rail* for each pair of ports that is as fast as the fastest that works. No two share a port.
class Rails : Immovable {
 public:
  /// For each step of an attempt to connect.
  static constexpr Duration kAttemptLimit = 4s;

  class Session {
   public:
    /// Null while it is down.
    virtual Link* tcp_link() = 0;
    virtual void handle(Link& link, Frame frame) = 0;
    /// The link is about to be destroyed.
    virtual void recall_from(const Link& link) = 0;
    /// links() has changed.
    virtual void reroute() = 0;
    /// The last rail is lost, or an attempt at a first one has failed.
    virtual void rdma_failed(std::string trouble) = 0;

   protected:
    ~Session() = default;
  };

  Rails(Loop& loop, Session& session);

  /// The dialer must last until stop().
  void start(Dialer& dialer, Duration first_limit);
  /// Stops dialling and reading, and leaves the links open.
  void freeze();
  void stop();

  // News from the session.
  void note_tcp_change() { changed_.notify_all(); }
  void take_offer(RdmaOffer offer);
  void note_pong(const Link& link);
  /// Call this every IdleTimer::kTick.
  void tick(bool wants_ping, bool tcp_can_stand_in);

  [[nodiscard]] const std::vector<Link*>& links() const { return links_; }
  [[nodiscard]] bool are_up() const { return !links_.empty(); }
  /// Whether a rail is up, or every address has been tried.
  [[nodiscard]] bool have_settled() const { return are_up() || has_tried_all_; }
  /// What has gone wrong so far, while further addresses are being tried for a first rail.
  [[nodiscard]] const std::string& first_trouble() const { return first_trouble_; }
  [[nodiscard]] const std::string& idle_port_reason() const { return idle_port_reason_; }
  /// How often a working rail was lost.
  [[nodiscard]] uint64_t losses() const { return losses_; }

  /// See Link. The rails take turns.
  Buffer allocate(size_t size);
  bool can_lend(size_t size);
  [[nodiscard]] uint64_t window_bytes() const;

 private:
  /// The two ends of a path.
  struct Ends {
    /// That of the slower.
    [[nodiscard]] uint32_t speed_mbit() const;

    RdmaPort own;
    /// Without a name if the server does not tell.
    RdmaPort peer;
  };

  struct Rail {
    LinkPtr link;
    Ends ends;
    IdleTimer idle;
    /// How long a ping has waited for its answer. One is under way at a time.
    std::optional<Duration> ping_age;
    /// It is being closed because a faster rail has come.
    bool is_outpaced = false;

    [[nodiscard]] bool is_up() const { return link && !is_outpaced; }
  };

  Task<> keep_up(Duration first_limit);
  Task<> pause();
  Task<Result<>> connect_first(Duration limit);
  Task<> improve();
  [[nodiscard]] bool would_improve(const Ends& ends) const;
  [[nodiscard]] std::optional<uint8_t> free_rail() const;
  Task<Result<RdmaOffer>> ask_for_offer(uint8_t rail);
  Task<Result<>> connect(uint8_t rail, RdmaAddress where, RdmaOffer offer, Duration limit);
  Task<> carry(Rail& rail);
  void list_links();
  void note_idle_port(const Address& peer, const Error& why);

  Loop& loop_;
  Session& session_;
  Dialer* dialer_ = nullptr;
  std::array<Rail, kMaxRails> rails_;
  std::vector<Link*> links_;
  size_t next_lender_ = 0;

  uint64_t offers_asked_ = 0;
  std::optional<RdmaOffer> offer_;
  std::string last_good_host_;
  /// Set during an attempt: when TCP last answered a ping, and the longest that this has taken.
  std::optional<TimePoint> last_tcp_pong_;
  Duration longest_tcp_silence_{};

  bool has_tried_all_ = false;
  std::string first_trouble_;
  std::string idle_port_reason_;
  uint64_t losses_ = 0;
  /// The sum of the rails' speeds, and the most that it has been.
  uint64_t total_mbit_ = 0;
  uint64_t best_total_mbit_ = 0;
  Backoff backoff_;
  Condition changed_;
  Scope carriers_;
  Scope keeper_;
};

}  // namespace rdmafs
