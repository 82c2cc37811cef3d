#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "fs/options/options.h"
#include "net/base/text.h"

namespace rdmafs::fs {

/// Where an option can be set.
enum class OptionScope : uint8_t {
  kVolume,  // On a brick, for itself and as its clients' default; or on one mount.
  kBricks,  // On a brick, or on the volume for all of its bricks.
  kHost,    // On a brick or a mount, for that process alone.
  kBrick,
  kMount,
};

/// Moves one member of Options to and from text.
struct OptionField {
  /// The values that it takes, in words.
  std::string accepts;
  /// Returns false, and changes nothing, unless the text is one of those.
  std::function<bool(Options&, std::string_view text)> set;
  /// In the canonical spelling.
  std::function<std::string(const Options&)> get;
};

struct Option {
  std::string_view name;
  /// GlusterFS's name for it, if that differs.
  std::string_view alias;
  OptionScope scope;
  OptionField field;
  std::string_view meaning;
};

/// Every option. Parsing, help and the reference page all derive from this.
std::span<const Option> option_table();

/// Reads a number with an optional unit. As in GlusterFS, k, KB and KiB all mean 1024.
std::optional<double> parse_size(std::string_view text);

/// Reads a time such as 90, 90s, 15m, 12h or 7d, in seconds.
std::optional<double> parse_seconds(std::string_view text);

/// In lower case, with - for _: the form in which names and keywords are compared.
std::string folded(std::string_view text);

}  // namespace rdmafs::fs
