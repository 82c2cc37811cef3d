#include "net/link/tcp_link.h"

#include <endian.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstring>

#include "net/link/compressor.h"

namespace rdmafs {
namespace {

/// Opens the stream in each direction. The last byte is the version of the framing.
constexpr std::string_view kPreamble{"rdmafs\0\1", 8};

/// Precedes each frame's head and payload. Little-endian.
struct Header {
  FrameKind kind;
  /// 1 if the payload is a zstd frame, whose size payload_bytes then is.
  uint8_t compressed;
  /// In a request: how replies are to be sent.
  Compression compression;
  uint8_t reserved;
  uint16_t slot;
  uint16_t head_bytes;
  uint32_t payload_bytes;
  uint32_t reply_capacity;
};
static_assert(sizeof(Header) == 16);

/// One read takes in several small frames, and at most this much of a large payload is copied.
constexpr size_t kStagingBytes = size_t{32} << 10;
constexpr int kReadsPerTurn = 4;
constexpr size_t kFramesPerWrite = 32;
/// Frames that are queued in one turn of the loop leave together at its end. But this many go
/// ahead, so that the peer has work while the rest are made.
constexpr size_t kFramesAhead = 4;

Error broken_by_errno() { return fail_errno("the TCP connection broke").value(); }

class TcpLink final : public Link {
 public:
  TcpLink(Loop& loop, Fd socket, Address peer)
      : Link(loop),
        socket_(std::move(socket)),
        peer_(std::move(peer)),
        compressor_(loop),
        flush_(loop, [this] { end_turn(); }) {}

  Result<> start(Loop& loop) {
    auto watch = loop.watch(socket_.get(), [this] {
      if (blocked_) write_queued();
      read_available();
    });
    if (!watch) return propagate(watch);
    watch_ = std::move(*watch);
    outbox_.push_back({std::string(kPreamble), {}});
    flush_.schedule();
    return {};
  }

  void send(Frame frame) override {
    if (failed()) return;
    if (queue_.size() >= kMaxQueuedFrames || queued_bytes_ >= kMaxQueuedBytes) {
      return abort({ENOBUFS, "the peer has stopped reading its TCP connection"});
    }
    queued_bytes_ += frame.payload.size();
    queue_.push_back(std::move(frame));
    if (blocked_) return;
    flush_.schedule();
    if (++queued_this_turn_ == kFramesAhead) write_queued();
  }

  void set_compression(Compression mode) override { compression_ = mode; }
  void trust_peer() override { peer_trusted_ = true; }

  [[nodiscard]] Address peer() const override { return peer_; }

 private:
  struct Outgoing {
    std::string prefix;
    Buffer payload;
    [[nodiscard]] size_t size() const { return prefix.size() + payload.size(); }
  };

  void shut_down() override {
    watch_.reset();
    socket_ = Fd();
    queue_.clear();
    outbox_.clear();
  }

  void end_turn() {
    queued_this_turn_ = 0;
    write_queued();
  }

  void write_queued() {
    do {
      if (outbox_.empty()) fill_outbox();
    } while (!outbox_.empty() && write_once());
    blocked_ = !outbox_.empty();
    if (watch_) watch_->want_writable(blocked_);
  }

  // Takes one system call's worth, so that compression is decided on the link's latest speed.
  void fill_outbox() {
    for (size_t bytes = 0;
         !queue_.empty() && outbox_.size() < kFramesPerWrite && bytes < kMaxPayloadBytes;
         queue_.pop_front()) {
      Frame& frame = queue_.front();
      bytes += frame.payload.size();
      queued_bytes_ -= frame.payload.size();
      if (compression_ == Compression::kAuto) measure(frame);
      const auto compressed = compressor_.compress(frame.payload, compression_, speed_);
      const Buffer& payload = compressed ? *compressed : frame.payload;
      const Header header{.kind = frame.kind,
                          .compressed = static_cast<uint8_t>(compressed.has_value()),
                          .compression = compression_,
                          .slot = htole16(frame.slot),
                          .head_bytes = htole16(frame.head.size()),
                          .payload_bytes = htole32(payload.size()),
                          .reply_capacity = htole32(frame.reply_capacity)};
      frame.head.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
      outbox_.push_back({std::move(frame.head), payload});
    }
  }

  void measure(const Frame& frame) {
    if (frame.payload.size() < LinkSpeed::kTellingBytes) {
      return speed_.note_small_frame(frame.head.size() + frame.payload.size());
    }
    tcp_info info{};
    socklen_t size = sizeof info;
    if (::getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return;
    // Time that the receiver was not reading says nothing about the link.
    const std::chrono::microseconds busy(info.tcpi_busy_time - info.tcpi_rwnd_limited);
    speed_.note_telling_frame({info.tcpi_bytes_acked, busy});
  }

  bool write_once() {
    std::array<iovec, 2 * kFramesPerWrite> parts;
    size_t count = 0;
    size_t skip = written_bytes_;
    const auto add = [&](char* bytes, size_t size) {
      const size_t skipped = std::min(skip, size);
      skip -= skipped;
      if (skipped < size) parts[count++] = {bytes + skipped, size - skipped};
    };
    for (Outgoing& next : outbox_) {
      add(next.prefix.data(), next.prefix.size());
      add(next.payload.data(), next.payload.size());
    }
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = count};
    const ssize_t written = ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (written < 0) {
      if (errno == EAGAIN || errno == EINTR) return false;
      const Error broken = broken_by_errno();
      read_available();  // What the peer said before it left may tell more.
      abort(broken);
      return false;
    }
    written_bytes_ += written;
    while (!outbox_.empty() && written_bytes_ >= outbox_.front().size()) {
      written_bytes_ -= outbox_.front().size();
      outbox_.pop_front();
    }
    return true;
  }

  void read_available() {
    for (int n = 0; n < kReadsPerTurn && !failed() && read_once(); ++n) {
    }
  }

  // Reads the rest of a payload straight into place, and what follows it into the staging area.
  // Returns whether the socket may hold more.
  bool read_once() {
    const size_t missing = arriving_ ? arriving_->payload.size() - arrived_bytes_ : 0;
    const size_t room = staging_.size() - staged_bytes_;
    const std::array<iovec, 2> parts{
        {{arriving_ ? arriving_->payload.data() + arrived_bytes_ : nullptr, missing},
         {staging_.data() + staged_bytes_, room}}};
    const ssize_t got = ::readv(socket_.get(), parts.data(), parts.size());
    if (got == 0) abort({ECONNRESET, "the peer closed the TCP connection"});
    if (got < 0 && errno != EAGAIN && errno != EINTR) abort(broken_by_errno());
    if (got <= 0) return false;

    note_activity();
    const size_t in_place = std::min<size_t>(got, missing);
    arrived_bytes_ += in_place;
    std::string_view staged(staging_.data(), staged_bytes_ + got - in_place);
    if (greeted_ || take_preamble(staged)) take_frames(staged);
    std::memmove(staging_.data(), staged.data(), staged.size());
    staged_bytes_ = staged.size();
    return static_cast<size_t>(got) == missing + room;
  }

  bool take_preamble(std::string_view& staged) {
    if (!kPreamble.starts_with(staged.substr(0, kPreamble.size()))) {
      constexpr size_t kQuotedBytes = 20;
      const auto words = staged.substr(0, std::min(kQuotedBytes, staged.find_first_of("\r\n")));
      abort({EPROTO, fmt::format("it is not rdmafs: it said \"{}\"", printable(words))});
    } else if (staged.size() >= kPreamble.size()) {
      staged.remove_prefix(kPreamble.size());
      greeted_ = true;
    }
    return greeted_;
  }

  void take_frames(std::string_view& staged) {
    while (arriving_ || take_header(staged)) {
      const Buffer& payload = arriving_->payload;
      const size_t taken = std::min(staged.size(), payload.size() - arrived_bytes_);
      std::copy_n(staged.data(), taken, payload.data() + arrived_bytes_);
      staged.remove_prefix(taken);
      arrived_bytes_ += taken;
      if (arrived_bytes_ < payload.size()) return;
      finish(*std::exchange(arriving_, std::nullopt));
    }
  }

  void finish(Frame frame) {
    if (arriving_compressed_) {
      if (!peer_trusted_) return abort({EPROTO, "the peer compressed before it proved the key"});
      auto payload = compressor_.expand(frame.payload, kMaxPayloadBytes - frame.reply_capacity);
      if (!payload) return abort(payload.error());
      frame.payload = std::move(*payload);
    }
    deliver(std::move(frame));
  }

  bool take_header(std::string_view& staged) {
    Header header{};
    if (staged.copy(reinterpret_cast<char*>(&header), sizeof header) < sizeof header) return false;
    const size_t head_bytes = le16toh(header.head_bytes);
    const size_t payload_bytes = le32toh(header.payload_bytes);
    Frame frame{header.kind, le16toh(header.slot), le32toh(header.reply_capacity)};
    if (!is_valid_frame(frame.kind, frame.slot, head_bytes, payload_bytes, frame.reply_capacity)) {
      abort({EPROTO, "the peer sent a frame that is malformed or too large"});
      return false;
    }
    if (staged.size() < sizeof header + head_bytes) return false;
    frame.head = staged.substr(sizeof header, head_bytes);
    frame.payload = Buffer::allocate(payload_bytes);
    staged.remove_prefix(sizeof header + head_bytes);
    arriving_ = std::move(frame);
    arrived_bytes_ = 0;
    arriving_compressed_ = header.compressed != 0;
    if (header.kind == FrameKind::kRequest) compression_ = header.compression;
    return true;
  }

  Fd socket_;
  Address peer_;
  std::unique_ptr<Watch> watch_;

  Compression compression_ = Compression::kOff;
  bool peer_trusted_ = false;
  Compressor compressor_;
  LinkSpeed speed_;

  std::deque<Frame> queue_;
  size_t queued_bytes_ = 0;
  std::deque<Outgoing> outbox_;
  size_t written_bytes_ = 0;  // Of the first in the outbox.
  bool blocked_ = false;
  size_t queued_this_turn_ = 0;
  Deferred flush_;

  bool greeted_ = false;
  Buffer staging_ = Buffer::allocate(kStagingBytes);
  size_t staged_bytes_ = 0;
  std::optional<Frame> arriving_;
  bool arriving_compressed_ = false;
  size_t arrived_bytes_ = 0;  // Of its payload.
};

}  // namespace

Result<LinkPtr> make_tcp_link(Loop& loop, Fd socket, Address peer) {
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  auto link = std::make_unique<TcpLink>(loop, std::move(socket), std::move(peer));
  if (auto started = link->start(loop); !started) return propagate(started);
  return link;
}

}  // namespace rdmafs
