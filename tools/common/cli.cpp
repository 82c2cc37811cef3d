#include "tools/common/cli.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "tools/common/mounts.h"

namespace rdmafs::tools {

int complain(const Error& error, int status) {
  fmt::print(stderr, "{}: {}\n", program_invocation_short_name, printable(error.text()));
  return status;
}

int conclude(const Result<>& outcome) { return outcome ? kSuccess : complain(outcome.error()); }

Arguments::Arguments(const std::string& command, const std::string& description)
    : app_(std::make_unique<CLI::App>(description, command)) {
  app_->set_version_flag("--version", "rdmafs " RDMAFS_VERSION);
}

Arguments::~Arguments() = default;

void Arguments::require(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->required();
}

void Arguments::allow(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help);
}

void Arguments::allow(const std::string& name, std::vector<std::string>& values,
                      const std::string& help) {
  app_->add_option(name, values, help)->allow_extra_args(!name.starts_with('-'));
}

void Arguments::flag(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag(name, value, help);
}

void Arguments::require_volume() {
  require("VOLUME", volume_text_.emplace(), "HOST[:PORT],...:/NAME, or a mount point");
}

void Arguments::require_directory(const std::string& help) {
  require("VOLUME", volume_text_.emplace(), help + ". A path in a mount works too");
  wants_directory_ = true;
}

void Arguments::allow_options(fs::Program program) {
  program_ = program;
  allow("-o", option_lists_, "Options, as NAME=VALUE,...");
  allow("--key-file", key_file_, fmt::format("The key (default: {})", fs::kDefaultKeyFile));
}

void Arguments::footer(const std::string& text) { app_->footer(text); }

std::optional<int> Arguments::parse(std::vector<std::string> words) {
  std::ranges::reverse(words);  // As CLI11 takes them.
  try {
    app_->parse(words);
  } catch (const CLI::Success& done) {
    return app_->exit(done);
  } catch (const CLI::ParseError& error) {
    return complain({EINVAL, fmt::format("{}; see `{} --help`", error.what(), app_->get_name())},
                    kWrongUsage);
  }
  if (auto read = read_settings(); !read) return complain(read.error(), kWrongUsage);
  if (auto read = read_volume(); !read) return complain(read.error(), kWrongUsage);
  return std::nullopt;
}

Result<> Arguments::read_volume() {
  if (!volume_text_) return {};
  const auto parsed =
      find_volume(*volume_text_, wants_directory_ ? Wanted::kDirectory : Wanted::kWholeVolume);
  if (parsed) volume_ = *parsed;
  return without_value(parsed);
}

Result<> Arguments::read_settings() {
  for (const std::string& list : option_lists_) {
    const auto parsed = fs::parse_settings(list, program_);
    if (!parsed) return propagate(parsed);
    settings_.insert(settings_.end(), parsed->begin(), parsed->end());
  }
  if (!key_file_.empty()) settings_.push_back({"key-file", key_file_});
  return {};
}

}  // namespace rdmafs::tools
