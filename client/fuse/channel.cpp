#include "client/fuse/channel.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "client/fuse/unmount.h"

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

std::string mount_options(const Channel::Config& config) {
  // Requests carry no supplementary groups, so only the kernel can check permissions.
  std::string options = "-osubtype=rdmafs,default_permissions,fsname=";
  for (const char c : config.source) {
    if (c == ',' || c == '\\') options += '\\';
    options += c;
  }
  if (::geteuid() == 0) options += ",allow_other";
  for (const std::string& flag : config.flags) options += "," + flag;
  return options;
}

bool& answering_init() {
  thread_local bool answering = false;
  return answering;
}

#if FUSE_VERSION < FUSE_MAKE_VERSION(3, 17)
// This libfuse never passes PARALLEL_DIROPS on, without which lookups in one directory queue up in
// the kernel, and does not know HANDLE_KILLPRIV_V2. So the bits are set in the reply to INIT, on
// its way out.
void amend_init_reply(fuse_session* session) {
  fuse_custom_io io{};
  io.read = [](int fd, void* into, size_t size, void*) { return ::read(fd, into, size); };
  io.writev = [](int fd, iovec* parts, int count, void*) {
    if (answering_init() && count == 2) {
      static_cast<fuse_init_out*>(parts[1].iov_base)->flags |=
          FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2;
    }
    return ::writev(fd, parts, count);
  };
  fuse_session_custom_io(session, &io, fuse_session_fd(session));
}
#else
void amend_init_reply(fuse_session* /*session*/) {}
#endif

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
  amend_init_reply(session_);
  const RequestReader::Hooks hooks{config_.allocate, std::bind_front(&Channel::handle, this),
                                   config_.unmounted};
  reader_.emplace(loop, fuse_session_fd(session_), hooks);
}

Result<std::unique_ptr<Channel>> Channel::mount(Loop& loop, Config config) {
  const std::string options = mount_options(config);
  auto opened = open(std::move(config), options);
  if (!opened) return opened;
  Channel& channel = **opened;
  const std::string& mountpoint = channel.config_.mountpoint;
  if (fuse_session_mount(channel.session_, mountpoint.c_str()) != 0) {
    return fail(EPERM,
                "cannot mount on {}: {}; run as root, or install fuse3 and own the directory",
                mountpoint, last_complaint().empty() ? "not permitted" : last_complaint());
  }
  channel.saved_.device = device_at(mountpoint).value_or(0);
  channel.attach(loop);
  if (auto started = channel.reader_->start(); !started) return propagate(started);
  return opened;
}

// libfuse takes no other request before an INIT. The kernel ignores the second reply to it.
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
  channel.is_adopted_ = true;
  channel.attach(loop);
  channel.handle(Buffer::copy_of(saved.init));
  return opened;
}

// After a lazy unmount, the path may lead to a new mount.
Channel::~Channel() {
  reader_.reset();
  const bool is_there = fuse_session_fd(session_) >= 0 &&
                        device_at(config_.mountpoint).value_or(saved_.device) == saved_.device;
  if (is_there && !is_adopted_) fuse_session_unmount(session_);
  fuse_session_destroy(session_);
  if (is_there && is_adopted_) unmount(config_.mountpoint);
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

bool Channel::drops_set_id() const {
  const auto* header = reinterpret_cast<const fuse_in_header*>(request_.data());
  if (header->opcode == FUSE_WRITE) {
    return (reinterpret_cast<const fuse_write_in*>(header + 1)->write_flags &
            FUSE_WRITE_KILL_SUIDGID) != 0;
  }
  return header->opcode == FUSE_SETATTR &&
         (reinterpret_cast<const fuse_setattr_in*>(header + 1)->valid & FATTR_KILL_SUIDGID) != 0;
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
  request_ = request;
  answering_init() = reinterpret_cast<const fuse_in_header*>(request.data())->opcode == FUSE_INIT;
  if (answering_init()) saved_.init = request.view();
  const fuse_buf bytes{.size = request.size(), .mem = request.data()};
  fuse_session_process_buf(session_, &bytes);
  answering_init() = false;
  request_ = {};
}

}  // namespace rdmafs::client::fuse
