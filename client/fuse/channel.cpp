#include "client/fuse/channel.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "client/fuse/kernel_mount.h"

namespace rdmafs::client::fuse {
namespace {

/// Below this a copy is cheaper than giving up the whole buffer.
constexpr size_t kWorthKeepingBytes = size_t{32} << 10;

/// libfuse reports through one function for the whole process. This keeps its last words.
std::string& last_complaint() {
  thread_local std::string complaint;
  return complaint;
}

[[gnu::format(printf, 2, 0)]] void note_complaint(fuse_log_level /*level*/, const char* format,
                                                  va_list arguments) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  const std::string_view line = text.data();
  last_complaint() = line.substr(0, line.find('\n'));
}

/// Not every <linux/fuse.h> has it.
constexpr uint32_t kTmpfileOpcode = 51;

/// Has libfuse handle an INIT, and returns its reply rather than let the kernel have it.
std::string catch_reply(fuse_session* session, const fuse_buf& request) {
  const int fd = fuse_session_fd(session);
  const Fd device(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
  std::array<int, 2> ends{};
  if (!device || ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return "";
  const Fd reading(ends[0]);
  ::dup3(Fd(ends[1]).get(), fd, O_CLOEXEC);
  fuse_session_process_buf(session, &request);
  ::dup3(device.get(), fd, O_CLOEXEC);
  std::string reply(4096, '\0');
  reply.resize(std::max<ssize_t>(0, ::read(reading.get(), reply.data(), reply.size())));
  return reply;
}

bool asks_to_drop_set_id(const Buffer& request) {
  const auto* header = reinterpret_cast<const fuse_in_header*>(request.data());
  if (header->opcode == FUSE_WRITE) {
    return (reinterpret_cast<const fuse_write_in*>(header + 1)->write_flags &
            FUSE_WRITE_KILL_SUIDGID) != 0;
  }
  return header->opcode == FUSE_SETATTR &&
         (reinterpret_cast<const fuse_setattr_in*>(header + 1)->valid & FATTR_KILL_SUIDGID) != 0;
}

}  // namespace

Result<std::unique_ptr<Channel>> Channel::open(Config config, const std::string& options) {
  fuse_set_log_func(note_complaint);
  std::array<std::string, 2> texts{"rdmafs", options};
  std::array words{texts[0].data(), texts[1].data()};
  fuse_args arguments = FUSE_ARGS_INIT(words.size(), words.data());
  fuse_session* session =
      fuse_session_new(&arguments, &config.operations, sizeof config.operations, config.userdata);
  fuse_opt_free_args(&arguments);
  if (session == nullptr) return fail(EINVAL, "{}; correct the mount options", last_complaint());
  return std::make_unique<Channel>(std::move(config), session);
}

void Channel::attach(Loop& loop) {
  const RequestReader::Hooks hooks{config_.allocate, std::bind_front(&Channel::handle, this),
                                   config_.unmounted};
  reader_.emplace(loop, fuse_session_fd(session_), hooks);
}

Result<std::unique_ptr<Channel>> Channel::mount(Loop& loop, Config config) {
  const std::string mountpoint = config.mountpoint;
  auto device = mount_as_root(config.source, mountpoint, config.flags);
  const auto options = device                   ? "-odefault_permissions"
                       : device.code() == EPERM ? options_for_user(config.source, config.flags)
                                                : propagate(device);
  if (!options) return propagate(options, "cannot mount on " + mountpoint);
  auto opened = open(std::move(config), *options);
  const std::string place = device ? fmt::format("/dev/fd/{}", device->release()) : mountpoint;
  if (!opened || fuse_session_mount((*opened)->session_, place.c_str()) != 0) {
    if (device) unmount(mountpoint);
    return fail(EPERM,
                "cannot mount on {}: {}; run as root, or install fuse3 and own the directory",
                mountpoint, last_complaint().empty() ? "not permitted" : last_complaint());
  }
  Channel& channel = **opened;
  channel.is_libfuses_ = !device;
  channel.saved_.device = device_at(mountpoint).value_or(0);
  channel.attach(loop);
  if (auto started = channel.reader_->start(); !started) return propagate(started);
  return opened;
}

// libfuse takes no other request before an INIT.
Result<std::unique_ptr<Channel>> Channel::adopt(Loop& loop, Config config, int fd,
                                                const SavedChannel& saved) {
  auto opened = open(std::move(config), "-odefault_permissions");
  if (!opened) return opened;
  Channel& channel = **opened;
  if (saved.init.size() < sizeof(fuse_in_header) ||
      fuse_session_mount(channel.session_, fmt::format("/dev/fd/{}", fd).c_str()) != 0) {
    return fail(EBADF, "it cannot use the mount's /dev/fuse: {}", last_complaint());
  }
  channel.saved_ = saved;
  channel.attach(loop);
  catch_reply(channel.session_, {.size = saved.init.size(), .mem = channel.saved_.init.data()});
  return opened;
}

Channel::~Channel() {
  reader_.reset();
  const bool is_there = is_mounted_at(config_.mountpoint, fuse_session_fd(session_), saved_.device);
  if (is_there && is_libfuses_) fuse_session_unmount(session_);
  fuse_session_destroy(session_);
  if (is_there && !is_libfuses_) unmount(config_.mountpoint);
}

// libfuse before 3.17 never passes PARALLEL_DIROPS on, without which lookups in one directory queue
// up in the kernel. Nor does it know HANDLE_KILLPRIV_V2, without which the kernel asks for a file's
// capabilities before every write.
void Channel::answer_init(const Buffer& request) {
  saved_.init = request.view();
  std::string reply = catch_reply(session_, {.size = request.size(), .mem = request.data()});
  if (reply.size() >= sizeof(fuse_out_header) + FUSE_COMPAT_22_INIT_OUT_SIZE) {
    const auto* offered =
        reinterpret_cast<const fuse_init_in*>(request.data() + sizeof(fuse_in_header));
    reinterpret_cast<fuse_init_out*>(reply.data() + sizeof(fuse_out_header))->flags |=
        offered->flags & (FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2);
  }
  if (::write(fuse_session_fd(session_), reply.data(), reply.size()) <= 0) config_.unmounted();
}

std::string Channel::lock_request() const {
  const uint32_t opcode = reinterpret_cast<const fuse_in_header*>(request_.data())->opcode;
  const bool may_wait = opcode == FUSE_GETLK || opcode == FUSE_SETLK || opcode == FUSE_SETLKW;
  return may_wait ? std::string(request_.view()) : std::string();
}

Buffer Channel::keep(const char* bytes, size_t size) const {
  if (size < kWorthKeepingBytes) return Buffer::copy_of({bytes, size});
  return request_.slice(bytes - request_.data(), size);
}

bool Channel::is_repeatable() const {
  constexpr std::array kRepeatable{
      FUSE_LOOKUP,      FUSE_GETATTR, FUSE_SETATTR,  FUSE_READLINK,  FUSE_OPEN,    FUSE_READ,
      FUSE_STATFS,      FUSE_FSYNC,   FUSE_GETXATTR, FUSE_LISTXATTR, FUSE_OPENDIR, FUSE_READDIR,
      FUSE_READDIRPLUS, FUSE_GETLK,   FUSE_SETLK,    FUSE_SETLKW,    FUSE_LSEEK};
  const auto* header = reinterpret_cast<const fuse_in_header*>(request_.data());
  if (header->opcode == FUSE_WRITE) {
    return (reinterpret_cast<const fuse_write_in*>(header + 1)->flags & O_APPEND) == 0;
  }
  return std::ranges::count(kRepeatable, static_cast<fuse_opcode>(header->opcode)) != 0;
}

void Channel::handle(const Buffer& request) {
  auto& header = *reinterpret_cast<fuse_in_header*>(request.data());
  if (header.opcode == FUSE_INIT) return answer_init(request);
  // libfuse before 3.17 does not know it. It is a CREATE in all but its flags, which have
  // O_TMPFILE.
  if (header.opcode == kTmpfileOpcode) header.opcode = FUSE_CREATE;
  request_ = request;
  drops_set_id_ = asks_to_drop_set_id(request);  // libfuse 3.10 clears that bit in the request.
  const fuse_buf bytes{.size = request.size(), .mem = request.data()};
  fuse_session_process_buf(session_, &bytes);
  request_ = {};
}

}  // namespace rdmafs::client::fuse
