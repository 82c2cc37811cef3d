#include "client/fuse/mount.h"

#include <fcntl.h>

#include <filesystem>

#include "client/fuse/adapter.h"
#include "net/base/fd.h"
#include "net/loop/jobs.h"

namespace rdmafs::client::fuse {
namespace {

/// The kernel's read-ahead adapts by itself and lives in its page cache, so the client has none of
/// its own. A stream keeps up to twice this much in flight: enough for each group, and for the
/// links' window.
size_t read_ahead_bytes(Volume& volume) {
  const size_t for_groups =
      std::clamp<size_t>(2 * volume.group_count(), 4, 2 * fs::kMaxStripeWidth);
  return std::max(for_groups, volume.window_bytes() / 2 / fs::kStripeUnit) * fs::kStripeUnit;
}

void initialise(void* userdata, fuse_conn_info* connection) {
  // Left out on purpose: the write-back cache, under which the kernel ignores sizes that other
  // clients have changed; AUTO_INVAL_DATA, which goes by mtime; and ATOMIC_O_TRUNC and the first
  // HANDLE_KILLPRIV, with which it would leave set-id bits to us without saying when they go.
  constexpr unsigned kWanted = FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_POSIX_LOCKS |
                               FUSE_CAP_FLOCK_LOCKS | FUSE_CAP_READDIRPLUS | FUSE_CAP_POSIX_ACL |
                               FUSE_CAP_DONT_MASK | FUSE_CAP_PARALLEL_DIROPS |
                               FUSE_CAP_CACHE_SYMLINKS;
  connection->want = kWanted & connection->capable;
#ifdef FUSE_CAP_HANDLE_KILLPRIV_V2
  // Without it, the kernel asks for the file's capabilities before every write.
  connection->want |= FUSE_CAP_HANDLE_KILLPRIV_V2 & connection->capable;
#endif
  connection->max_write = kMaxPayloadBytes;
  // Read-ahead that waits for one brick must not use up what the others' files need.
  connection->max_background = 1024;
  connection->congestion_threshold = 768;
  auto& adapter = *static_cast<Adapter*>(userdata);
  adapter.initialised = true;
  adapter.changed.notify_all();
}

fuse_lowlevel_ops all_operations() {
  fuse_lowlevel_ops operations{.init = initialise};
  add_name_operations(operations);
  add_listing_operations(operations);
  add_attribute_operations(operations);
  add_opening_operations(operations);
  add_data_operations(operations);
  add_lock_operations(operations);
  return operations;
}

/// It takes root, and a writable /sys.
Result<> set_read_ahead(const std::string& mountpoint, size_t bytes) {
  struct statx status{};
  if (::statx(AT_FDCWD, mountpoint.c_str(), AT_STATX_DONT_SYNC, 0, &status) != 0)
    return fail(errno);
  const std::string path =
      fmt::format("/sys/class/bdi/{}:{}/read_ahead_kb", status.stx_dev_major, status.stx_dev_minor);
  const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const std::string value = std::to_string(bytes >> 10);
  if (!file || ::write(file.get(), value.data(), value.size()) < 0) return fail_errno("{}", path);
  return {};
}

}  // namespace

Mount::Mount(Loop& loop, Volume& volume, std::function<std::string()> status)
    : adapter_(std::make_unique<Adapter>(loop, volume, std::move(status))) {}

Mount::~Mount() = default;

Task<Result<>> Mount::open(std::string source, std::string mountpoint) {
  Adapter& adapter = *adapter_;
  std::vector<std::string> flags = adapter.volume.options().mount_flags;
  if (adapter.volume.rights().is_read_only) flags.emplace_back("ro");
  auto channel = Channel::mount(
      adapter.loop, {.source = std::move(source),
                     .mountpoint = mountpoint,
                     .flags = std::move(flags),
                     .operations = all_operations(),
                     .userdata = &adapter,
                     .allocate = [&adapter](size_t size) { return adapter.volume.allocate(size); },
                     .unmounted = [this] { end(); }});
  if (!channel) co_return propagate(channel);
  adapter.channel = std::move(*channel);
  adapter.nodes.attach(adapter.channel->session());
  while (!adapter.initialised && !adapter.ended) co_await adapter.changed.wait();
  if (!adapter.initialised)
    co_return fail(ENODEV, "the kernel closed the mount at once; see dmesg");

  mountpoint_ = std::move(mountpoint);
  if (!adapter.ended) co_await fit_read_ahead();
  co_return {};
}

Task<> Mount::fit_read_ahead() {
  Adapter& adapter = *adapter_;
  const size_t bytes = read_ahead_bytes(adapter.volume);
  if (std::exchange(read_ahead_bytes_, bytes) == bytes) co_return;
  const auto job = [mountpoint = mountpoint_, bytes] { return set_read_ahead(mountpoint, bytes); };
  const auto widened = co_await offload(adapter.loop, JobClass::kRead, job);
  if (!widened) {
    adapter.loop.log().debug("read-ahead stays at the kernel's default: {}",
                             widened.error().text());
  }
}

Task<> Mount::serve() {
  Adapter& adapter = *adapter_;
  adapter.volume.on_change([&adapter] { adapter.changed.notify_all(); });
  while (!adapter.ended) {
    const TimePoint next_look = adapter.loop.now() + 2s;  // Links come and go unannounced.
    co_await adapter.changed.wait_until(next_look);
    if (!adapter.ended) co_await fit_read_ahead();
  }
  adapter.volume.on_change(nullptr);
}

void Mount::end() {
  adapter_->ended = true;
  adapter_->changed.notify_all();
}

// A thread that is dropping pages waits for the kernel's requests, so those are refused, not
// ignored, until it is done.
Task<> Mount::close() {
  Adapter& adapter = *adapter_;
  adapter.calls.refuse_all();
  co_await adapter.nodes.detach();
  adapter.calls.cancel();
  adapter.channel.reset();
}

Result<std::string> check_mountpoint(const std::string& path) {
  std::error_code error;
  const auto absolute = std::filesystem::canonical(path, error);
  if (!error && !std::filesystem::is_directory(absolute, error) && !error) {
    error = std::make_error_code(std::errc::not_a_directory);
  }
  if (error) {
    return fail(error.value(), "cannot mount on {}: {}; {}", path, error.message(),
                error == std::errc::not_connected ? "unmount the dead mount there with umount"
                                                  : "create the directory first");
  }
  if (::access("/dev/fuse", R_OK | W_OK) != 0) {
    const int code = errno;
    return fail(code, "cannot open /dev/fuse: {}; {}", errno_text(code),
                code == ENOENT ? "run `modprobe fuse`, or pass the device to the container"
                               : "run as root, or give it mode 0666");
  }
  return absolute.string();
}

}  // namespace rdmafs::client::fuse
