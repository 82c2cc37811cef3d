#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "net/base/result.h"
#include "net/base/text.h"

namespace rdmafs {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };

/// Writes one line per event. Any thread may log; set the level before others start.
class Log {
 public:
  using Sink = std::function<void(LogLevel, std::string_view line)>;

  /// Without a sink, nothing is written.
  explicit Log(Sink sink = {}) : sink_(std::move(sink)) {}

  void set_sink(Sink sink);
  void set_level(LogLevel level) { level_ = level; }

  template <class... Args>
  void debug(fmt::format_string<Args...> format, Args&&... args) const {
    write(LogLevel::kDebug, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) const {
    write(LogLevel::kInfo, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) const {
    write(LogLevel::kWarning, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void error(fmt::format_string<Args...> format, Args&&... args) const {
    write(LogLevel::kError, format, fmt::make_format_args(args...));
  }

 private:
  void write(LogLevel level, fmt::string_view format, fmt::format_args args) const;

  Sink sink_;
  LogLevel level_ = LogLevel::kInfo;
};

// Each sink writes the same warning or error at most three times a minute. The next time that it
// writes the line, it adds how many repeats it left out.
Log::Sink stderr_sink();
Log::Sink syslog_sink(const std::string& program);
Result<Log::Sink> file_sink(const std::string& path);

}  // namespace rdmafs
