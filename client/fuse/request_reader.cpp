#include "client/fuse/request_reader.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "net/link/link.h"
#include "net/loop/copying.h"

namespace rdmafs::client::fuse {
namespace {

constexpr size_t kRequestBytes = kMaxPayloadBytes + 4096;
constexpr int kRequestsPerTurn = 32;
constexpr int kSmallRequestsInARow = 64;

const fuse_in_header& header_of(const Buffer& request) {
  return *reinterpret_cast<const fuse_in_header*>(request.data());
}

template <class Arguments>
const Arguments& arguments_of(const Buffer& request) {
  return *reinterpret_cast<const Arguments*>(request.data() + sizeof(fuse_in_header));
}

bool opens_for_writing(const Buffer& request) {
  const uint32_t opcode = header_of(request).opcode;
  return opcode == FUSE_CREATE ||
         (opcode == FUSE_OPEN &&
          (arguments_of<fuse_open_in>(request).flags & O_ACCMODE) != O_RDONLY);
}

bool is_readable(int fd) {
  pollfd asked{.fd = fd, .events = POLLIN};
  return ::poll(&asked, 1, 0) > 0;
}

}  // namespace

struct RequestReader::Reading {
  void read(int fd) {
    size = ::read(fd, room.data(), room.size());
    error = size < 0 ? errno : 0;
  }

  /// The kernel numbers requests as it queues them.
  [[nodiscard]] uint64_t place() const { return size < 0 ? UINT64_MAX : header_of(room).unique; }

  Buffer room;
  ssize_t size = 0;
  int error = 0;
};

RequestReader::RequestReader(Loop& loop, int fd, Hooks hooks)
    : loop_(loop), fd_(fd), hooks_(std::move(hooks)), reading_(loop) {}

Result<> RequestReader::start() {
  is_stopped_ = false;
  if (has_ended_) return {};
  auto watch = loop_.watch(fd_, [this] {
    if (patience_ == 0) return read_on_loop();
    watch_.reset();
    reading_.spawn(read_on_copy_threads());
  });
  if (!watch) return propagate(watch);
  watch_ = std::move(*watch);
  return {};
}

Task<> RequestReader::stop() {
  is_stopped_ = true;
  co_await reading_.join();
  watch_.reset();
}

RequestReader::Reading RequestReader::prepare() {
  return {spare_.empty() ? hooks_.allocate(kRequestBytes) : std::exchange(spare_, {})};
}

void RequestReader::read_on_loop() {
  for (int n = 0; n < kRequestsPerTurn && patience_ == 0; ++n) {
    Reading reading = prepare();
    reading.read(fd_);
    // If a write has kept the buffer, the next is better got later, when others have come back.
    if (!conclude(std::move(reading)) || spare_.empty()) return;
  }
}

// Each round takes twice as many requests as the last one found, so a lone writer wakes one thread.
Task<> RequestReader::read_on_copy_threads() {
  size_t width = 1;
  do {
    std::vector<Reading> readings(width);
    for (Reading& reading : readings) reading = prepare();
    co_await read_side_by_side(&readings);
    std::ranges::sort(readings, {}, &Reading::place);
    size_t found = 0;
    for (Reading& reading : readings) found += conclude(std::move(reading)) ? 1 : 0;
    if (has_ended_ || is_stopped_) co_return;
    width = std::clamp<size_t>(2 * found, 1, loop_.copy_threads());
  } while (patience_ > 0 && is_readable(fd_));
  while (!is_stopped_ && !start())
    co_await sleep_for(loop_, 10ms);  // The kernel was short of memory.
}

Task<> RequestReader::read_side_by_side(std::vector<Reading>* readings) {
  Scope threads(loop_);
  for (Reading& reading : *readings)
    threads.spawn(on_copy_thread(loop_, [fd = fd_, &reading] { reading.read(fd); }));
  co_await threads.join();
}

bool RequestReader::conclude(Reading reading) {
  if (reading.error == 0) {
    const Buffer request = reading.room.slice(0, reading.size);
    update_guess(request);
    hooks_.handle(request);
  }
  if (!reading.room.shared()) spare_ = std::move(reading.room);
  // The last two mean that the request was withdrawn.
  if (reading.error == 0 || reading.error == EINTR || reading.error == ENOENT) return true;
  if (reading.error != EAGAIN && !std::exchange(has_ended_, true)) {
    watch_.reset();
    hooks_.unmounted();
  }
  return false;
}

void RequestReader::update_guess(const Buffer& request) {
  if (loop_.copy_threads() == 0) return;
  const bool writes = header_of(request).opcode == FUSE_WRITE;
  if (writes) last_write_was_small_ = !loop_.is_bulk(arguments_of<fuse_write_in>(request).size);
  if (!last_write_was_small_ && (writes || opens_for_writing(request))) {
    patience_ = kSmallRequestsInARow;
  } else if (patience_ > 0) {
    --patience_;
  }
}

}  // namespace rdmafs::client::fuse
