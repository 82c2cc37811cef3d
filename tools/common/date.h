#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Times of day, in seconds since 1970.

namespace rdmafs::tools {

/// Takes 2030-01-31 09:30[:00], with a T or a space, in local time unless Z or an offset follows.
/// A date alone stands for the end of that day.
std::optional<int64_t> parse_deadline(std::string_view text);

/// Such as 2030-01-31T09:30:00Z.
std::string date_text(int64_t seconds);

}  // namespace rdmafs::tools
