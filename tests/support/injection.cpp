#include "tests/support/injection.h"

#include <fmt/core.h>

#include <csignal>

#include "tests/support/files.h"

namespace rdmafs::test {
namespace {

std::string strace_command(pid_t target, const std::string& calls, const std::string& effect,
                           const std::vector<std::string>& paths, const std::string& log) {
  std::string command = fmt::format("exec strace -f -p {} -o {} -e trace={}", target, log, calls);
  if (!effect.empty()) command += fmt::format(" -e inject={}:{}", calls, effect);
  for (const std::string& path : paths)
    command += path.starts_with("*/") ? " -P " + path.substr(2) : " -P $PWD/" + path;
  return fmt::format(": >{}; {}", log, command);
}

}  // namespace

Injection::Injection(const Process& target, const std::string& calls, const std::string& effect,
                     const std::vector<std::string>& paths)
    : log_(fmt::format("strace.{}", target.pid())),
      tracer_(strace_command(target.pid(), calls, effect, paths, log_), "strace.log",
              "strace.log") {
  const std::string untraced =
      fmt::format("grep -q 'TracerPid:.0' /proc/{}/task/*/status", target.pid());
  if (!eventually([&] { return run(untraced).status == 1; }))
    throw std::runtime_error("strace did not attach: " + read_file("strace.log"));
}

Injection::~Injection() {
  if (tracer_.running()) tracer_.signal(SIGTERM);
  tracer_.wait();
}

bool Injection::has_struck() const { return read_file(log_).find("INJECTED") != std::string::npos; }

size_t Injection::count() const {
  return std::stoul(sh(fmt::format("grep -cE '^[0-9]+ +\\w+\\(' {} || true", log_)));
}

}  // namespace rdmafs::test
