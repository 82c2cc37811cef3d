#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "net/rpc/rpc.h"

namespace rdmafs {

// A call ends with one of these when its session is lost or abandoned. No reply can carry them.
inline constexpr ProtocolOutcome kNeverSent{"the request was not sent"};
inline constexpr ProtocolOutcome kMayHaveRun{"the session ended before the reply came"};

template <class T>
bool has_lost_session(const Result<T>& outcome) {
  return outcome.is(kNeverSent) || outcome.is(kMayHaveRun);
}

/// The client's half of exactly-once delivery; ServerSession is the other. It keeps each request in
/// a slot until the reply has come, and sends it again, under the same sequence number, whenever
/// the link under it dies.
class CallTable : Immovable {
 public:
  /// `damaged` is called with the link of a reply that does not match its checksum.
  CallTable(Loop& loop, std::function<void(Link&)> damaged);

  /// Waits for a slot, a link and the reply, for however long that takes. A call that is cancelled
  /// after it was sent still runs, and holds its slot and its buffers until it is answered.
  Task<Result<Packed>> call(PackedRequest request);

  /// Sets the links for new requests; none holds them back. Requests already sent stay on their
  /// link. A request takes the link whose memory has its payload, or else the least busy one.
  void route_to(std::vector<Link*> links);

  /// Call before the first request.
  void number_from(uint64_t sequence) {
    for (Slot& slot : slots_) slot.sequence = sequence;
  }
  void set_checksums(bool wanted) { checksums_ = wanted; }

  /// Takes back the requests that are under way on a dead link, for the next route_to().
  void recall_from(const Link* link);

  /// Fails the link if the frame is not a well-formed reply. One that answers nothing is ignored.
  void complete(Link& from, Frame frame);

  /// Ends every call with kNeverSent or kMayHaveRun. Their links must be closed already.
  void fail_all();
  /// Like fail_all(), but the session goes on. A request that was sent keeps its slot until its
  /// reply comes.
  void abandon();

  [[nodiscard]] uint64_t calls_sent() const { return calls_sent_; }
  [[nodiscard]] size_t calls_open() const { return kMaxSlots - free_.size() + waiting_.size(); }

 private:
  struct Call {
    Call(Loop& loop, PackedRequest packed) : request(std::move(packed)), ended(loop) {}
    void end(Result<Packed> result);

    PackedRequest request;
    std::optional<Result<Packed>> outcome;
    Condition ended;
  };

  struct Slot {
    uint64_t sequence = 0;
    uint32_t attempt = 0;
    std::shared_ptr<Call> call;
    const Link* link = nullptr;
    /// Of the request or of the reply. It ends when the slot leaves its link.
    Copying hashing;
  };

  [[nodiscard]] Link& route_for(const PackedRequest& request) const;
  void send_waiting();
  void send(uint16_t index);
  void accept(Link& from, uint16_t index, ReceivedReply reply);
  void finish(uint16_t index, Result<Packed> outcome);

  Loop& loop_;
  const std::function<void(Link&)> damaged_;
  std::vector<Link*> routes_;
  std::array<Slot, kMaxSlots> slots_;
  std::vector<uint16_t> free_;
  std::deque<std::weak_ptr<Call>> waiting_;
  uint64_t calls_sent_ = 0;
  bool checksums_ = true;
};

}  // namespace rdmafs
