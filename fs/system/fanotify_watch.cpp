#include "fs/system/fanotify_watch.h"

#include <fcntl.h>
#include <sys/fanotify.h>

#include <array>
#include <cstring>

#include "net/base/fd.h"

namespace rdmafs::fs {
namespace {

/// A write through a mapping raises no event, so closing stands in for it.
constexpr uint64_t kEvents =
    FAN_MODIFY | FAN_CLOSE_WRITE | FAN_ATTRIB | FAN_CREATE | FAN_DELETE | FAN_MOVE | FAN_ONDIR;
/// The brick's own changes raise events too. While it is busy, they are read in batches.
constexpr Duration kPause = 2ms;

/// Events are aligned to four bytes only.
template <class T>
T read_at(std::string_view bytes, size_t offset) {
  T value{};
  bytes.substr(offset).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

/// `info` is what follows an event's header: an fanotify_event_info_fid, and a file_handle.
DiskHandle handle_in(std::string_view info) {
  constexpr size_t kAt = sizeof(fanotify_event_info_fid);
  const auto size = read_at<uint32_t>(info, kAt + offsetof(file_handle, handle_bytes));
  const auto type = read_at<int>(info, kAt + offsetof(file_handle, handle_type));
  return {static_cast<char>(type) + std::string(info.substr(kAt + sizeof(file_handle), size))};
}

class FanotifyWatch final : public OutsideWatch {
 public:
  FanotifyWatch(Loop& loop, Fd group) : loop_(loop), group_(std::move(group)) {}

  Task<Result<Changes>> next() override {
    while (true) {
      Changes changes;
      const auto count = drain(changes);
      if (!count) co_return propagate(count);
      if (changes.has_overflowed || !changes.handles.empty()) co_return changes;
      if (*count > 0) {
        co_await sleep_for(loop_, kPause);
        continue;
      }
      Condition readable(loop_);
      const auto watch = loop_.watch(group_.get(), [&readable] { readable.notify_all(); });
      if (!watch) co_return propagate(watch);
      co_await readable.wait();
    }
  }

 private:
  /// Returns how many bytes of events there were, ours included. It reads no more than the kernel's
  /// queue holds, however fast they come.
  Result<size_t> drain(Changes& changes) {
    constexpr size_t kMostBytes = size_t{1} << 20;
    size_t total = 0;
    while (total < kMostBytes) {
      const ssize_t size = ::read(group_.get(), buffer_.data(), buffer_.size());
      if (size < 0 && errno != EAGAIN) return fail(errno);
      if (size <= 0) break;
      take({buffer_.data(), static_cast<size_t>(size)}, changes);
      total += size;
    }
    return total;
  }

  void take(std::string_view events, Changes& changes) const {
    while (!events.empty()) {
      const auto event = read_at<fanotify_event_metadata>(events, 0);
      const auto info = events.substr(event.metadata_len, event.event_len - event.metadata_len);
      events.remove_prefix(event.event_len);
      if (event.pid == pid_ && (event.mask & FAN_Q_OVERFLOW) == 0) continue;
      if (info.empty()) {
        changes.has_overflowed = true;
      } else {
        changes.handles.push_back(handle_in(info));
      }
    }
  }

  Loop& loop_;
  const Fd group_;
  const pid_t pid_ = ::getpid();
  std::array<char, 64 << 10> buffer_{};
};

}  // namespace

Result<std::unique_ptr<OutsideWatch>> watch_with_fanotify(Loop& loop,
                                                          const std::string& directory) {
  auto group = check_fd(::fanotify_init(FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_FID, O_RDONLY));
  if (!group) return propagate(group, "fanotify");
  if (::fanotify_mark(group->get(), FAN_MARK_ADD | FAN_MARK_FILESYSTEM, kEvents, AT_FDCWD,
                      directory.c_str()) != 0) {
    return fail_errno("fanotify");
  }
  return std::make_unique<FanotifyWatch>(loop, std::move(*group));
}

}  // namespace rdmafs::fs
