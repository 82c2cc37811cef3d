#include "net/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>

#include <array>
#include <memory>

namespace rdmafs {
namespace {

constexpr const char* kStamped = "%Y-%m-%d %H:%M:%S.%e %l: %v";

Log::Sink adapt(spdlog::sink_ptr sink, const char* pattern) {
  static constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info,
                                      spdlog::level::warn, spdlog::level::err};
  auto logger = std::make_shared<spdlog::logger>("rdmafs", std::move(sink));
  logger->set_pattern(pattern);
  logger->set_level(spdlog::level::debug);
  logger->flush_on(spdlog::level::debug);
  return [logger](LogLevel level, std::string_view line) {
    logger->log(kLevels.at(static_cast<size_t>(level)), line);
  };
}

}  // namespace

void Log::write(LogLevel level, fmt::string_view format, fmt::format_args args) const {
  if (sink_ && level >= level_) sink_(level, printable(fmt::vformat(format, args)));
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

std::string printable(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace rdmafs
