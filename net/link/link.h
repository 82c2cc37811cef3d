#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "net/base/address.h"
#include "net/base/buffer.h"
#include "net/base/result.h"
#include "net/base/secret.h"
#include "net/base/token.h"
#include "net/loop/wait.h"

namespace rdmafs {

/// The limit on a frame's head. It fits the smallest RDMA buffer. Anything that can grow past it
/// travels as payload.
constexpr size_t kMaxHeadBytes = 2048;
/// The limit on a frame's payload. It is the largest FUSE request, and so the largest append that
/// is atomic.
constexpr size_t kMaxPayloadBytes = size_t{1} << 20;
/// Requests that one session can have open at once.
constexpr uint16_t kMaxSlots = 64;
/// A peer that keeps asking and never reads fails its link here, rather than filling memory.
constexpr size_t kMaxQueuedFrames = 4096;
constexpr size_t kMaxQueuedBytes = 2 * kMaxSlots * kMaxPayloadBytes;

/// On the wire: never renumber.
enum class FrameKind : uint8_t {
  kRequest = 1,  // From the side that dialled.
  kReply = 2,    // From the side that accepted: at most one per request, with the request's slot.
  kNotice = 3,   // From either side. It has no payload and gets no reply.
};

/// One message on a link: a small encoded head, and bulk data. A link interprets neither.
struct Frame {
  FrameKind kind = FrameKind::kNotice;
  /// Pairs a reply with its request. A link has at most one open request per slot.
  uint16_t slot = 0;
  /// In a request: the most payload that the reply may have. With the request's own payload, it is
  /// at most kMaxPayloadBytes.
  uint32_t reply_capacity = 0;
  std::string head;
  Buffer payload;
};

/// Whether a frame with these sizes keeps the limits above. Links check before they allocate.
bool is_valid_frame(FrameKind kind, uint16_t slot, size_t head_bytes, size_t payload_bytes,
                    size_t reply_capacity);

/// On the wire: never renumber.
enum class Compression : uint8_t { kOff = 0, kZstd = 1, kAuto = 2 };

/// A port of an RDMA adapter.
struct RdmaPort {
  /// Such as mlx5_0:1.
  std::string name;
  uint32_t speed_mbit = 0;

  static auto fields(auto& m) { return std::tie(m.name, m.speed_mbit); }
};

/// Where a server listens for RDMA.
struct RdmaAddress {
  Address address;
  RdmaPort port;
};

/// What an RDMA link asked for and got, for `rdmafs status`.
struct RdmaDetails {
  std::string device;
  uint32_t cq_requested = 0;
  uint32_t cq_granted = 0;
  uint32_t credits = 0;
  uint64_t pinned_bytes = 0;
  /// Large payloads that had to be copied, for want of registered memory.
  uint64_t bulk_copies = 0;
  /// The largest SEND. A payload of this size goes by READ or WRITE.
  uint32_t message_bytes = 0;
  /// This host's.
  RdmaPort port;
  Address peer;
  /// The payloads that it can have in flight without a copy, once it is busy.
  uint64_t window_bytes = 0;
  /// Payloads so far, in both directions.
  uint64_t carried_bytes = 0;
};

/// One connection, over TCP or RDMA. It delivers each frame whole and once, or else it fails, and
/// it never recovers. Frames may overtake one another.
///
/// Destroying a link closes it and drops what it has not sent. Payloads stay valid all the same,
/// and memory that the peer could reach is not reused until the peer no longer can.
class Link : Immovable {
 public:
  virtual ~Link() = default;

  /// Queues a valid frame. It never waits, and does nothing once the link has failed.
  virtual void send(Frame frame) = 0;

  /// Returns the next frame. Once the link has failed and every frame has been taken, it returns
  /// the cause. Only one coroutine may wait here at a time.
  Task<Result<Frame>> receive();

  /// Returns memory for a payload. If the link has registered memory to spare, it uses that, and
  /// can then send the payload without a copy.
  virtual Buffer allocate(size_t size) { return Buffer::allocate(size); }

  /// False if allocate() would have to fall back to the heap for lack of registered memory.
  virtual bool can_lend(size_t /*size*/) { return true; }

  /// Whether the payload lies in this link's registered memory.
  [[nodiscard]] virtual bool owns(const Buffer& /*payload*/) const { return false; }

  /// The side that dialled calls this; the other side follows its choice. Only TCP compresses: RDMA
  /// is faster than any compressor, and would lose its way of sending without a copy.
  virtual void set_compression(Compression /*mode*/) {}

  /// Call once the peer has proved the key. Until then a compressed payload fails the link, since a
  /// few bytes of one can take a MiB of memory.
  virtual void trust_peer() {}

  /// Fails the link from this side, with the reason that receive() will give.
  void abort(Error reason);

  /// Rises whenever anything arrives, even part of a frame. It tells a slow link from a dead one.
  [[nodiscard]] virtual uint64_t activity() const { return activity_; }

  /// See seal().
  [[nodiscard]] virtual bool is_encrypted() const { return false; }
  /// If this link is encrypted: the secret for the RDMA link that this ticket opens.
  [[nodiscard]] virtual std::optional<Secret> secret_for(const Token& /*ticket*/) const {
    return std::nullopt;
  }

  [[nodiscard]] virtual Address peer() const = 0;
  [[nodiscard]] virtual bool is_rdma() const { return false; }
  [[nodiscard]] virtual std::optional<RdmaDetails> rdma_details() const { return std::nullopt; }

 protected:
  explicit Link(Loop& loop) : changed_(loop) {}

  void deliver(Frame frame);
  void note_activity() { ++activity_; }
  [[nodiscard]] bool failed() const { return failure_.has_value(); }

  /// Called once, by the first abort(): stop all traffic.
  virtual void shut_down() = 0;

 private:
  std::deque<Frame> inbox_;
  std::optional<Error> failure_;
  uint64_t activity_ = 0;
  Condition changed_;
};

using LinkPtr = std::unique_ptr<Link>;

/// Opens links of one kind. Each error is a sentence that names the cause and the remedy.
class Dialer : Immovable {
 public:
  virtual ~Dialer() = default;

  /// Fails if this host cannot open such a link to anyone at the moment.
  virtual Task<Result<>> check_host();

  /// The RDMA port through which dial() would leave.
  virtual Task<Result<RdmaPort>> find_port(Address address, Duration limit);

  /// How many servers this process will dial, so that it can share its memory among them.
  virtual void expect_peers(size_t /*count*/) {}

  /// Gives up `limit` after the host's name is resolved. An RDMA listener admits only a `ticket`
  /// that its brick gave out.
  virtual Task<Result<LinkPtr>> dial(Address address, Token ticket, Duration limit) = 0;
};

/// The server's record of the *tickets* that it has given out. A client gets a ticket over its TCP
/// link, and shows it once to open an RDMA link for the same session.
class TicketRegistry : Immovable {
 public:
  virtual ~TicketRegistry() = default;

  /// Asked before anything is allocated for a connection.
  [[nodiscard]] virtual bool is_valid(const Token& ticket) const = 0;

  /// Uses the ticket up and binds the link to its session. Closes the link if it is too late.
  virtual void redeem(const Token& ticket, LinkPtr link) = 0;
};

}  // namespace rdmafs
