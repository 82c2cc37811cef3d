#include "net/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

namespace rdmafs {
namespace {

constexpr const char* kStamped = "%Y-%m-%d %H:%M:%S.%e %l: %v";

std::mutex& sink_mutex() {
  static std::mutex mutex;
  return mutex;
}

class Repeats {
 public:
  /// Empty if the line is to be held back; otherwise how often it has been since it last was not.
  std::optional<uint64_t> admit(std::string_view line) {
    const auto now = std::chrono::steady_clock::now();
    const std::lock_guard lock(mutex_);
    if (seen_.size() >= kMaxLines) seen_.clear();
    Seen& seen = seen_.try_emplace(std::string(line), Seen{now}).first->second;
    if (now - seen.since >= std::chrono::minutes(1)) seen = {now, 0, seen.held};
    if (++seen.count <= kAllowed) return std::exchange(seen.held, 0);
    ++seen.held;
    return std::nullopt;
  }

 private:
  static constexpr size_t kMaxLines = 1024;
  static constexpr uint64_t kAllowed = 3;

  struct Seen {
    std::chrono::steady_clock::time_point since;
    uint64_t count = 0;
    uint64_t held = 0;
  };

  std::mutex mutex_;
  std::map<std::string, Seen> seen_;
};

Log::Sink adapt(spdlog::sink_ptr sink, const char* pattern) {
  static constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info,
                                      spdlog::level::warn, spdlog::level::err};
  auto logger = std::make_shared<spdlog::logger>("rdmafs", std::move(sink));
  logger->set_pattern(pattern);
  logger->set_level(spdlog::level::debug);
  logger->flush_on(spdlog::level::debug);
  return [logger, repeats = std::make_shared<Repeats>()](LogLevel level, std::string_view line) {
    const auto held = level >= LogLevel::kWarning ? repeats->admit(line) : 0;
    if (!held) return;
    const std::string text =
        *held == 0 ? std::string(line) : fmt::format("{} (and {} times before)", line, *held);
    logger->log(kLevels.at(static_cast<size_t>(level)), std::string_view(text));
  };
}

}  // namespace

void Log::set_sink(Sink sink) {
  const std::lock_guard lock(sink_mutex());
  sink_ = std::move(sink);
}

void Log::write(LogLevel level, fmt::string_view format, fmt::format_args args) const {
  if (level < level_) return;
  const std::lock_guard lock(sink_mutex());
  if (sink_) sink_(level, printable(fmt::vformat(format, args)));
}

Log::Sink stderr_sink() {
  return adapt(std::make_shared<spdlog::sinks::stderr_sink_mt>(), kStamped);
}

Log::Sink syslog_sink(const std::string& program) {
  return adapt(std::make_shared<spdlog::sinks::syslog_sink_mt>(program, LOG_PID, LOG_DAEMON, false),
               "%v");
}

Result<Log::Sink> file_sink(const std::string& path) {
  try {
    return adapt(std::make_shared<spdlog::sinks::basic_file_sink_mt>(path), kStamped);
  } catch (const spdlog::spdlog_ex& error) {
    return fail(EINVAL, "{}; give log-file a path that can be written", error.what());
  }
}

}  // namespace rdmafs
