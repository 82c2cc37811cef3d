#include "tests/support/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "tests/support/files.h"
#include "tests/support/sandbox.h"

namespace rdmafs::test {
namespace {

using Clock = std::chrono::steady_clock;

[[noreturn]] void be_child(const std::function<int()>& body) {
  std::signal(SIGPIPE, SIG_DFL);
  try {
    _exit(body());
  } catch (const std::exception& error) {
    fmt::print(stderr, "in a child: {}\n", error.what());
    _exit(255);
  }
}

class Launcher {
 public:
  /// It is never destroyed, because its thread never ends.
  static Launcher& instance() {
    static auto* const launcher = new Launcher;
    return *launcher;
  }

  pid_t launch(const std::function<int()>& body) {
    const std::scoped_lock one_caller(turn_);
    std::unique_lock lock(mutex_);
    body_ = &body;
    changed_.notify_all();
    changed_.wait(lock, [this] { return body_ == nullptr; });
    return must(child_, "fork");
  }

 private:
  Launcher() {
    std::thread([this] { serve(); }).detach();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return ready_; });
  }

  [[noreturn]] void serve() {
    must(unshare(CLONE_FILES), "unshare");
    std::unique_lock lock(mutex_);
    ready_ = true;
    while (true) {
      changed_.notify_all();
      changed_.wait(lock, [this] { return body_ != nullptr; });
      child_ = fork();
      if (child_ == 0) be_child(*body_);
      body_ = nullptr;
    }
  }

  std::mutex turn_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool ready_ = false;
  const std::function<int()>* body_ = nullptr;
  pid_t child_ = -1;
};

int become_shell(const std::string& command, const std::string& out, const std::string& err) {
  constexpr int kAppend = O_WRONLY | O_CREAT | O_APPEND;
  dup2(open_file("/dev/null", O_RDONLY).get(), STDIN_FILENO);
  dup2(open_file(out, kAppend).get(), STDOUT_FILENO);
  dup2(open_file(err, kAppend).get(), STDERR_FILENO);
  return must(execlp("bash", "bash", "-eo", "pipefail", "-c", command.c_str(), nullptr), "bash");
}

}  // namespace

bool eventually(const std::function<bool()>& condition, Milliseconds limit) {
  const auto deadline = Clock::now() + limit;
  for (Milliseconds pause = 1ms; !condition(); pause = std::min(2 * pause, 20ms)) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void start_launcher() { Launcher::instance(); }

Process::Process(const std::function<int()>& body) : pid_(Launcher::instance().launch(body)) {}

Process::Process(const std::string& command, const std::string& out, const std::string& err)
    : Process([&] { return become_shell(command, out, err); }) {}

Process::~Process() {
  signal(SIGKILL);
  wait();
}

std::optional<int> Process::wait(Milliseconds limit) {
  int status = 0;
  if (!status_ && eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }, limit)) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (WIFSIGNALED(status) && !sent_.contains(WTERMSIG(status)))
      fmt::print(stderr, "Process {} ended by signal {}\n", pid_, WTERMSIG(status));
  }
  return status_;
}

void Process::signal(int number) {
  if (!running()) return;
  sent_.insert(number);
  kill(pid_, number);
}

void Process::freeze() {
  signal(SIGSTOP);
  siginfo_t stopped{};
  must(waitid(P_PID, pid_, &stopped, WSTOPPED), "freeze a process");
}

size_t Process::resident_bytes() const {
  const std::string pages = read_file(fmt::format("/proc/{}/statm", pid_));
  return std::stoul(pages.substr(pages.find(' '))) * getpagesize();
}

size_t Process::descriptors() const { return list_names(fmt::format("/proc/{}/fd", pid_)).size(); }

std::chrono::nanoseconds Process::cpu_time() const {
  clockid_t clock{};
  timespec used{};
  must(clock_getcpuclockid(pid_, &clock) == 0 ? clock_gettime(clock, &used) : -1, "read a clock");
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

bool listens_beside(const Process& process, uint16_t port) {
  std::string sockets;
  errno_from([&] { sockets = read_file(fmt::format("/proc/{}/net/tcp", process.pid())); });
  return sockets.find(fmt::format(":{:04X} 00000000:0000 0A", port)) != std::string::npos;
}

Outcome run(const std::string& command) {
  static std::atomic<int> count;
  const std::string stem = fmt::format("{}/command{}", sandbox_folder(), ++count);
  const auto start = Clock::now();
  const int status = Process(command, stem + ".out", stem + ".err").wait(24h).value();
  return {status, read_file(stem + ".out"), read_file(stem + ".err"),
          std::chrono::duration_cast<Milliseconds>(Clock::now() - start)};
}

std::string sh(const std::string& command) {
  Outcome outcome = run(command);
  if (outcome.status != 0) {
    throw std::runtime_error(
        fmt::format("status {} from: {}\n{}{}", outcome.status, command, outcome.out, outcome.err));
  }
  if (outcome.out.ends_with('\n')) outcome.out.pop_back();
  return outcome.out;
}

}  // namespace rdmafs::test
