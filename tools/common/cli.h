#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fs/options/volume_address.h"
#include "net/base/result.h"

// NOLINTNEXTLINE(readability-identifier-naming): CLI11's own name.
namespace CLI {
class App;
}

namespace rdmafs::tools {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

/// Prints the error as one line on standard error, and returns `status`.
int complain(const Error& error, int status = kFailure);

/// The exit status for an outcome, after complaining if it is a failure.
int conclude(const Result<>& outcome);

/// One command's arguments. It keeps CLI11, which is slow to compile, in one file.
class Arguments {
 public:
  Arguments(const std::string& command, const std::string& description);
  ~Arguments();

  /// A name without dashes is a positional argument.
  void require(const std::string& name, std::string& value, const std::string& help);
  void allow(const std::string& name, std::string& value, const std::string& help);
  void allow(const std::string& name, std::vector<std::string>& values, const std::string& help);
  void flag(const std::string& name, bool& value, const std::string& help);

  /// Takes VOLUME, for volume().
  void require_volume();
  /// Likewise, for a command that goes by the directory in it.
  void require_directory(const std::string& help);

  /// Takes -o and --key-file, for settings().
  void allow_options(fs::Program program);
  void footer(const std::string& text);

  /// Returns the exit status if the program is done: it has printed help, or a complaint.
  std::optional<int> parse(std::vector<std::string> words);

  [[nodiscard]] const std::vector<fs::Setting>& settings() const { return settings_; }

  [[nodiscard]] const fs::VolumeAddress& volume() const { return volume_; }

 private:
  Result<> read_settings();
  Result<> read_volume();

  std::unique_ptr<CLI::App> app_;
  fs::Program program_ = fs::Program::kMount;
  std::vector<std::string> option_lists_;
  std::string key_file_;
  std::optional<std::string> volume_text_;
  bool wants_directory_ = false;
  fs::VolumeAddress volume_;
  std::vector<fs::Setting> settings_;
};

}  // namespace rdmafs::tools
