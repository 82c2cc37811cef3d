#include "tools/mount/hand_over.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "net/loop/jobs.h"

namespace rdmafs::tools {
namespace {

constexpr uint64_t kLongestMessage = uint64_t{1} << 34;

Result<> send_all(int socket, const void* bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t sent =
        ::send(socket, static_cast<const char*>(bytes) + done, size - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return fail(errno == ECONNRESET ? EPIPE : errno);
    done += std::max<ssize_t>(sent, 0);
  }
  return {};
}

Result<> receive_all(int socket, void* into, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = ::recv(socket, static_cast<char*>(into) + done, size - done, MSG_WAITALL);
    if (got == 0 || (got < 0 && errno == ECONNRESET)) return fail(EPIPE);
    if (got < 0 && errno != EINTR) return fail(errno);
    done += std::max<ssize_t>(got, 0);
  }
  return {};
}

/// It gets no descriptor but the standard ones and these two.
Result<pid_t> spawn(std::string program, int socket, int fuse) {
  // Either may have the number that the other is to get.
  const Fd high_socket(::fcntl(socket, F_DUPFD_CLOEXEC, kHandOverFuse + 1));
  const Fd high_fuse(::fcntl(fuse, F_DUPFD_CLOEXEC, kHandOverFuse + 1));
  if (!high_socket || !high_fuse) return fail(errno);
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, high_socket.get(), kHandOverSocket);
  ::posix_spawn_file_actions_adddup2(&actions, high_fuse.get(), kHandOverFuse);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, kHandOverFuse + 1);
  // libuv's threads may block signals.
  posix_spawnattr_t attributes{};
  sigset_t none{};
  ::sigemptyset(&none);
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::string flag(kTakeOverFlag);
  const std::array<char*, 3> argv{program.data(), flag.data()};
  pid_t id = 0;
  const int code = ::posix_spawn(&id, program.c_str(), &actions, &attributes, argv.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  return code == 0 ? Result<pid_t>(id) : fail(code);
}

}  // namespace

Result<> send_message(int socket, std::string_view bytes) {
  const uint64_t size = bytes.size();
  const auto sent = send_all(socket, &size, sizeof size);
  return sent ? send_all(socket, bytes.data(), size) : sent;
}

Result<std::string> receive_message(int socket) {
  uint64_t size = 0;
  if (auto got = receive_all(socket, &size, sizeof size); !got) return propagate(got);
  if (size > kLongestMessage) return fail(EPROTO, "its answer makes no sense, so it is not rdmafs");
  std::string bytes(size, '\0');
  const auto got = receive_all(socket, bytes.data(), size);
  return got ? Result<std::string>(std::move(bytes)) : propagate(got);
}

std::string own_program() {
  std::error_code ignored;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel passes it.
  return std::filesystem::absolute(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)), ignored);
}

Successor::Process::~Process() {
  if (id == 0) return;
  ::kill(id, SIGKILL);
  std::thread([child = id.load()] { ::waitpid(child, nullptr, 0); }).detach();
}

// That also ends a job that is waiting for it.
Successor::~Successor() {
  if (process_->id != 0) ::kill(process_->id, SIGKILL);
  if (process_->socket) ::shutdown(process_->socket.get(), SHUT_RDWR);
}

// Starting it reads its file, which may be slow.
Task<Result<>> Successor::start(std::string program, int fuse) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) co_return fail(errno);
  process_->socket = Fd(ends[0]);
  const auto job = [process = process_, program, other = std::make_shared<Fd>(ends[1]), fuse] {
    const auto id = spawn(program, other->get(), fuse);
    *other = Fd();
    process->id = id.value_or(0);
    return without_value(id);
  };
  co_return co_await offload(loop_, JobClass::kRead, job);
}

Task<Result<>> Successor::ask(std::string message, Duration limit) {
  auto job = [process = process_, message = std::move(message)] {
    const auto sent = send_message(process->socket.get(), message);
    return sent ? receive_message(process->socket.get()) : propagate(sent);
  };
  auto asking = offload(loop_, JobClass::kRead, std::move(job));
  const auto answer = co_await within(loop_, limit, std::move(asking));
  if (!answer) co_return fail(ETIMEDOUT, "it gave no answer within {} s", limit / 1s);
  if (answer->code() == EPIPE)
    co_return fail(EPIPE, "it ended without an answer, so it is broken or too old");
  if (!*answer) co_return propagate(*answer);
  co_return (*answer)->empty() ? Result<>() : fail(EPROTO, "{}", printable(**answer));
}

// A goodbye would end the sessions, and a destructor the mount.
void Successor::take_over() {
  std::ignore = send_message(process_->socket.get(), "");
  ::_exit(0);
}

}  // namespace rdmafs::tools
