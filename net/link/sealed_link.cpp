#include "net/link/sealed_link.h"

#include <map>

#include "net/link/frame_cipher.h"
#include "net/loop/copying.h"
#include "net/loop/scope.h"

namespace rdmafs {
namespace {

/// One direction of a sealed link. It gives each frame its key, has the frame sealed or opened, on
/// a copy thread if it is large, and passes the frames on in the order in which they came.
class CipherQueue : Immovable {
 public:
  /// Writes the frame's new payload to the buffer, and returns whether all is well.
  using Transform = bool (*)(FrameCipher&, const FrameKey&, Frame&, const Buffer&);
  /// Gets no frame if the Transform has failed.
  using Sink = std::function<void(std::optional<Frame>)>;

  /// Over RDMA, a small frame may overtake a large one of another slot. Each slot then has a
  /// sequence of keys, or *lane*, of its own, and the notices have one more.
  CipherQueue(Loop& loop, const Secret& secret, bool has_lanes, Transform transform, Sink sink)
      : loop_(loop),
        secret_(secret),
        has_lanes_(has_lanes),
        transform_(transform),
        sink_(std::move(sink)) {}

  [[nodiscard]] bool is_full() const {
    return waiting_.size() >= kMaxQueuedFrames || waiting_bytes_ >= kMaxQueuedBytes;
  }

  void add(Frame frame, Buffer output) {
    const FrameKey key = lane_of(frame).take(output.size());
    Work work{key, std::move(frame), std::move(output)};
    const size_t bytes = work.output.size();
    const bool is_bulk = loop_.is_bulk(bytes);
    if (!is_bulk) work.is_good = transform_(cipher_, key, work.frame, work.output);
    if (!is_bulk && waiting_.empty()) return pass_on(std::move(work));

    Waiting& added = waiting_.emplace_back();
    added.work = std::make_shared<Work>(std::move(work));
    waiting_bytes_ += bytes;
    if (!is_bulk) return;
    const auto job = [shared = added.work, transform = transform_] {
      FrameCipher own;
      shared->is_good = transform(own, shared->key, shared->frame, shared->output);
    };
    added.copying.run(loop_, bytes, job, [this] { pass_on_finished(); });
  }

  void clear() { waiting_.clear(); }

 private:
  struct Work {
    FrameKey key;
    Frame frame;
    Buffer output;
    bool is_good = false;
  };
  struct Waiting {
    std::shared_ptr<Work> work;
    Copying copying;
  };

  KeySequence& lane_of(const Frame& frame) {
    const unsigned lane = has_lanes_ && frame.kind != FrameKind::kNotice ? frame.slot + 1U : 0;
    const auto found = lanes_.find(lane);
    if (found != lanes_.end()) return found->second;
    return lanes_.emplace(lane, hmac(view_of(secret_), std::to_string(lane))).first->second;
  }

  void pass_on(Work work) {
    work.frame.payload = std::move(work.output);
    sink_(work.is_good ? std::optional(std::move(work.frame)) : std::nullopt);
  }

  void pass_on_finished() {
    while (!waiting_.empty() && !waiting_.front().copying.is_running()) {
      Work work = std::move(*waiting_.front().work);
      waiting_.pop_front();
      waiting_bytes_ -= work.output.size();
      pass_on(std::move(work));
    }
  }

  Loop& loop_;
  const Secret secret_;
  const bool has_lanes_;
  const Transform transform_;
  const Sink sink_;
  std::map<unsigned, KeySequence> lanes_;
  FrameCipher cipher_;
  std::deque<Waiting> waiting_;
  size_t waiting_bytes_ = 0;
};

bool seal_into(FrameCipher& cipher, const FrameKey& key, Frame& frame, const Buffer& output) {
  cipher.seal(key, frame, output);
  return frame.head.size() <= kMaxHeadBytes;
}

// GCM reads its input twice, so that must lie where nobody can change it in between.
bool open_into(FrameCipher& cipher, const FrameKey& key, Frame& frame, const Buffer& output) {
  if (output.data() != frame.payload.data()) copy_bytes(frame.payload.view(), output.data());
  Frame copy{frame.kind, frame.slot, frame.reply_capacity, std::move(frame.head), output};
  const bool is_good = cipher.open(key, copy);
  frame.head = std::move(copy.head);
  return is_good;
}

Secret secret_of_sender(const Secret& secret, bool has_dialled) {
  return hmac(view_of(secret), has_dialled ? "from client" : "from brick");
}

class SealedLink final : public Link {
 public:
  SealedLink(Loop& loop, LinkPtr carrier, const Secret& secret, LinkEnd end)
      : Link(loop),
        loop_(loop),
        carrier_(std::move(carrier)),
        secret_(secret),
        outgoing_(loop, secret_of_sender(secret, end == LinkEnd::kDialled), is_rdma(), seal_into,
                  std::bind_front(&SealedLink::send_sealed, this)),
        incoming_(loop, secret_of_sender(secret, end != LinkEnd::kDialled), is_rdma(), open_into,
                  std::bind_front(&SealedLink::deliver_opened, this)),
        reader_(loop) {
    reader_.spawn(read());
  }

  void send(Frame frame) override {
    if (failed()) return;
    if (outgoing_.is_full()) return abort({ENOBUFS, "the peer asks for too much at once"});
    Buffer sealed = frame.payload.empty() ? Buffer() : carrier_->allocate(frame.payload.size());
    outgoing_.add(std::move(frame), std::move(sealed));
  }

  [[nodiscard]] bool is_encrypted() const override { return true; }
  [[nodiscard]] std::optional<Secret> secret_for(const Token& ticket) const override {
    return hmac(view_of(secret_), "ticket " + to_hex(ticket));
  }

  [[nodiscard]] uint64_t activity() const override { return carrier_->activity(); }
  [[nodiscard]] Address peer() const override { return carrier_->peer(); }
  [[nodiscard]] bool is_rdma() const override { return carrier_->is_rdma(); }
  [[nodiscard]] std::optional<RdmaDetails> rdma_details() const override {
    return carrier_->rdma_details();
  }

 private:
  Task<> read() {
    while (!failed()) {
      auto frame = co_await carrier_->receive();
      if (!frame) co_return abort(frame.error());
      if (incoming_.is_full()) co_return abort({ENOBUFS, "the peer sends too much at once"});
      const Buffer& arrived = frame->payload;
      const bool is_private = arrived.empty() || (!is_rdma() && !arrived.shared());
      Buffer opened = is_private ? arrived : Buffer::allocate(arrived.size());
      incoming_.add(std::move(*frame), std::move(opened));
    }
  }

  void send_sealed(std::optional<Frame> frame) {
    if (!frame) return abort({EMSGSIZE, "a message is too long to be encrypted"});
    carrier_->send(std::move(*frame));
  }

  void deliver_opened(std::optional<Frame> frame) {
    if (frame) return deliver(std::move(*frame));
    const Error why{EBADMSG,
                    "encrypted data was damaged, replayed or forged on the way, and is sent again; "
                    "check both hosts' adapters and the network between them"};
    ++loop_.stats().damaged_messages;
    loop_.log().warn("on the {} link with {}, {}", is_rdma() ? "RDMA" : "TCP", peer().text(),
                     why.message);
    abort(why);
  }

  void shut_down() override {
    outgoing_.clear();
    incoming_.clear();
    carrier_->abort({ECONNABORTED, "it has been closed"});
  }

  Loop& loop_;
  const LinkPtr carrier_;
  const Secret secret_;
  CipherQueue outgoing_;
  CipherQueue incoming_;
  Scope reader_;
};

}  // namespace

LinkPtr seal(Loop& loop, LinkPtr carrier, const std::optional<Secret>& secret, LinkEnd end) {
  if (!secret) return carrier;
  return std::make_unique<SealedLink>(loop, std::move(carrier), *secret, end);
}

}  // namespace rdmafs
