#include "fs/system/setup.h"

#include <execinfo.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <mutex>

#include "net/base/fd.h"

namespace rdmafs::fs {

namespace {

// The kernel logs a SIGSEGV, but libuv's abort() and a damaged mapping would leave no word.
void report_crash(int signal) {
  for (const std::string_view words :
       std::array<std::string_view, 4>{program_invocation_short_name, ": crashed with SIG",
                                       ::sigabbrev_np(signal), "; please report this trace\n"}) {
    std::ignore = ::write(STDERR_FILENO, words.data(), words.size());
  }
  std::array<void*, 32> frames{};
  ::backtrace_symbols_fd(frames.data(), ::backtrace(frames.data(), frames.size()), STDERR_FILENO);
  std::ignore = ::raise(signal);
}

void report_crashes() {
  void* frame = nullptr;
  ::backtrace(&frame, 1);  // The first call loads a library, which a signal handler must not.
  struct sigaction report{};
  report.sa_handler = report_crash;
  report.sa_flags = SA_RESETHAND;
  for (const int signal : {SIGABRT, SIGBUS}) {
    struct sigaction before{};  // A sanitizer's report says more.
    if (::sigaction(signal, nullptr, &before) == 0 && before.sa_handler == SIG_DFL)
      ::sigaction(signal, &report, nullptr);
  }
}

// With fewer cores, a copy thread would only take turns with the loop and the application.
unsigned copy_threads(const Options& options) {
  cpu_set_t allowed;
  const unsigned cores =
      ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  return options.copy_threads.value_or(cores < 4 ? 0 : std::min(cores / 2, 8U));
}

/// Returns how many of them could run at once.
size_t try_threads(size_t count) {
  std::mutex gate;
  std::unique_lock closed(gate);
  const auto pass = [](void* mutex) -> void* {
    const std::lock_guard passing(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  std::vector<pthread_t> threads;
  for (pthread_t next{};
       threads.size() < count && ::pthread_create(&next, nullptr, pass, &gate) == 0;)
    threads.push_back(next);
  closed.unlock();
  for (const pthread_t thread : threads) ::pthread_join(thread, nullptr);
  return threads.size();
}

}  // namespace

Result<> check_resources(const Options& options, size_t other_jobs) {
  constexpr size_t kLeastDescriptors = 24;
  constexpr size_t kSpareThreads = 2;
  for (std::vector<Fd> open; open.size() < kLeastDescriptors;) {
    if (open.emplace_back(::eventfd(0, EFD_CLOEXEC))) continue;
    return fail(EMFILE,
                "it needs {} free file descriptors, and has {}; raise `ulimit -n` or LimitNOFILE",
                kLeastDescriptors, open.size() - 1);
  }
  const size_t wanted = other_jobs + copy_threads(options) + kSpareThreads;
  const size_t started = try_threads(wanted);
  if (started == wanted) return {};
  return fail(
      EAGAIN,
      "it needs {} threads, and can start {}; raise `ulimit -u` or TasksMax, or `ulimit -v`",
      wanted, started);
}

void prepare_process() {
  report_crashes();
  // A closed pipe or a file size limit must fail one call, not end the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(resource, &limit);
  }

  // Payloads of 1 MiB come and go all the time. By default each would be mapped, faulted in and
  // unmapped, which costs more than sending it.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

void prepare_loop(Loop& loop, const Options& options, size_t other_jobs) {
  loop.set_spin_time(std::chrono::microseconds(options.busy_poll_us));
  loop.set_copy_threads(copy_threads(options));
  // In a smaller pool, jobs that wait for a request could keep its copy from running.
  ::setenv("UV_THREADPOOL_SIZE", std::to_string(other_jobs + loop.copy_threads()).c_str(), 1);
}

std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

Result<Log::Sink> open_log(const Options& options) {
  return options.log_file.empty() ? stderr_sink() : file_sink(options.log_file);
}

void reopen_log(Log& log, const Options& options) {
  if (options.log_file.empty()) return;
  // By now a brick has no umask.
  std::ignore = Fd(::open(options.log_file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0640));
  if (const auto sink = open_log(options)) {
    log.set_sink(*sink);
  } else {
    log.error("{}", sink.error().text());
  }
}

rdma::Config rdma_config(const Options& options) {
  return {.device = options.rdma_device,
          .port = options.rdma_port,
          .tos = options.rdma_tos,
          .send_count = options.rdma_send_count,
          .recv_count = options.rdma_recv_count,
          .buffer_bytes = options.rdma_buffer_bytes,
          .cq_size = options.rdma_cq_size,
          .bulk_bytes = options.rdma_bulk_bytes,
          .memory_limit_bytes = options.rdma_memory_limit_bytes};
}

std::function<Dialer*(const Options&)> rdma_on_demand(Loop& loop,
                                                      std::optional<rdma::Transport>& transport) {
  return [&](const Options& options) {
    if (!transport) transport.emplace(loop, rdma_config(options));
    transport->reconfigure(rdma_config(options));
    return &*transport;
  };
}

}  // namespace rdmafs::fs
