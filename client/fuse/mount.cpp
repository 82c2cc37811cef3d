#include "client/fuse/mount.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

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
  constexpr unsigned kWanted =
      FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_POSIX_LOCKS | FUSE_CAP_FLOCK_LOCKS |
      FUSE_CAP_READDIRPLUS | FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK | FUSE_CAP_PARALLEL_DIROPS |
      FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_EXPORT_SUPPORT | FUSE_CAP_IOCTL_DIR;
  connection->want = kWanted & connection->capable;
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
  add_flag_operations(operations);
  add_lock_operations(operations);
  return operations;
}

/// It takes root, and a writable /sys.
Result<> set_read_ahead(dev_t device, size_t bytes) {
  const std::string path =
      fmt::format("/sys/class/bdi/{}:{}/read_ahead_kb", major(device), minor(device));
  const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const std::string value = std::to_string(bytes >> 10);
  if (!file || ::write(file.get(), value.data(), value.size()) < 0) return fail_errno("{}", path);
  return {};
}

Channel::Config channel_config(Adapter& adapter, Mount& mount, std::string mountpoint) {
  return {.mountpoint = std::move(mountpoint),
          .operations = all_operations(),
          .userdata = &adapter,
          .allocate = [&adapter](size_t size) { return adapter.volume.allocate(size); },
          .unmounted = [&mount] { mount.end(); }};
}

}  // namespace

Mount::Mount(Loop& loop, Volume& volume, Hooks hooks)
    : adapter_(std::make_unique<Adapter>(loop, volume, std::move(hooks))) {}

Mount::~Mount() = default;

Task<Result<>> Mount::open(std::string source, std::string mountpoint) {
  Adapter& adapter = *adapter_;
  Channel::Config config = channel_config(adapter, *this, std::move(mountpoint));
  config.source = std::move(source);
  config.flags = adapter.volume.options().mount_flags;
  if (adapter.volume.rights().is_read_only) config.flags.emplace_back("ro");
  auto channel = Channel::mount(adapter.loop, std::move(config));
  if (!channel) co_return propagate(channel);
  adapter.channel = std::move(*channel);
  adapter.nodes.attach(adapter.channel->session());
  while (!adapter.initialised && !adapter.ended) co_await adapter.changed.wait();
  if (!adapter.initialised)
    co_return fail(ENODEV, "the kernel closed the mount at once; see dmesg");

  if (!adapter.ended) co_await fit_read_ahead();
  co_return {};
}

Task<> Mount::fit_read_ahead() {
  Adapter& adapter = *adapter_;
  const size_t bytes = read_ahead_bytes(adapter.volume);
  if (std::exchange(read_ahead_bytes_, bytes) == bytes) co_return;
  const auto job = [device = adapter.channel->save().device, bytes] {
    return set_read_ahead(device, bytes);
  };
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
    adapter.resumable_listings.trim(adapter.loop.now());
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

int Mount::descriptor() const { return fuse_session_fd(adapter_->channel->session()); }

// Dropping pages may wait for a request that has not been read. Then only going on helps.
Task<bool> Mount::try_to_pause() {
  constexpr Duration kLongestWait = 500ms;
  constexpr Duration kLongestWaitForPages = 30ms;
  Adapter& adapter = *adapter_;
  const TimePoint begun = adapter.loop.now();
  co_await adapter.channel->reader().stop();
  for (TimePoint not_dropping = begun;;) {
    adapter.calls.park_waiting();
    const bool is_alone = adapter.calls.count() == 1 && !adapter.nodes.is_dropping();
    if (adapter.volume.settle() && is_alone) co_return true;
    const TimePoint now = adapter.loop.now();
    if (!adapter.nodes.is_dropping()) not_dropping = now;
    if (now - begun > kLongestWait || now - not_dropping > kLongestWaitForPages) co_return false;
    co_await sleep_for(adapter.loop, 1ms);
  }
}

Task<Result<>> Mount::pause() {
  constexpr std::chrono::seconds kPatience(30);
  Loop& loop = adapter_->loop;
  for (const TimePoint end = loop.now() + kPatience; loop.now() < end;) {
    const bool is_paused = co_await try_to_pause();
    if (is_paused) co_return {};
    co_await resume();
    co_await sleep_for(loop, 100ms);
  }
  co_return fail(EBUSY, "for {} s, some call has always been waiting; see `rdmafs volume status`",
                 kPatience.count());
}

Task<> Mount::resume() {
  Adapter& adapter = *adapter_;
  for (const std::string& request : adapter.calls.unpark())
    adapter.channel->handle(Buffer::copy_of(request));
  while (!adapter.channel->reader().start()) co_await sleep_for(adapter.loop, 10ms);
}

SavedMount Mount::save() const {
  Adapter& adapter = *adapter_;
  SavedMount saved{adapter.channel->save(), adapter.nodes.save(), adapter.listings_opened};
  for (const auto& [handle, listing] : adapter.listings)
    saved.listings.push_back({handle, listing->save()});
  saved.parked = adapter.calls.parked();
  saved.retries = adapter.calls.save();
  return saved;
}

Result<> Mount::restore(SavedMount saved, std::string mountpoint, int fd) {
  Adapter& adapter = *adapter_;
  auto channel = Channel::adopt(adapter.loop, channel_config(adapter, *this, std::move(mountpoint)),
                                fd, saved.channel);
  if (!channel) return propagate(channel);
  adapter.channel = std::move(*channel);
  if (!adapter.initialised) return fail(EPROTO, "its libfuse does not work with this kernel");
  adapter.nodes.attach(adapter.channel->session());
  adapter.nodes.restore(saved.nodes);
  adapter.listings_opened = saved.listings_opened;
  for (SavedMount::OpenListing& open : saved.listings)
    adapter.listings[open.handle] = adapter.volume.lister().restore(std::move(open.listing));
  adapter.calls.parked() = std::move(saved.parked);
  adapter.calls.restore(saved.retries);
  return {};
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
  if (::eaccess("/dev/fuse", R_OK | W_OK) != 0) {
    const int code = errno;
    return fail(code, "cannot open /dev/fuse: {}; {}", errno_text(code),
                code == ENOENT ? "run `modprobe fuse`, or pass the device to the container"
                               : "run as root, or give it mode 0666");
  }
  return absolute.string();
}

}  // namespace rdmafs::client::fuse
