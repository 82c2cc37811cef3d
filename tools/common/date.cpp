#include "tools/common/date.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <chrono>
#include <ctime>

#include "net/base/text.h"

namespace rdmafs::tools {
namespace {

std::optional<std::tm> read_as(const std::string& text, const std::string& format) {
  std::tm parts{};
  const char* end = ::strptime(text.c_str(), format.c_str(), &parts);
  if (end == nullptr || *end != '\0') return std::nullopt;
  using std::chrono::day, std::chrono::month, std::chrono::year;
  const auto date = year(1900 + parts.tm_year) / month(parts.tm_mon + 1) / day(parts.tm_mday);
  parts.tm_isdst = -1;
  return date.ok() ? std::optional(parts) : std::nullopt;
}

}  // namespace

std::optional<int64_t> parse_deadline(std::string_view text) {
  std::string plain(trimmed(text));
  std::ranges::replace_if(plain, [](char each) { return each == 'T' || each == 't'; }, ' ');
  std::ranges::replace(plain, 'z', 'Z');
  if (auto day = read_as(plain, "%F")) {
    ++day->tm_mday;
    return std::mktime(&*day);
  }
  for (const std::string format : {"%F %T", "%F %R"}) {
    if (auto local = read_as(plain, format)) return std::mktime(&*local);
    if (auto zoned = read_as(plain, format + " %z")) {
      const int64_t offset = zoned->tm_gmtoff;
      return ::timegm(&*zoned) - offset;
    }
  }
  return std::nullopt;
}

std::string date_text(int64_t seconds) { return fmt::format("{:%FT%TZ}", fmt::gmtime(seconds)); }

}  // namespace rdmafs::tools
