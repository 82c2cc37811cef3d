#include "net/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace rdmafs {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string printable(std::string_view text) {
  std::string escaped;
  // In UTF-8, 0xc2 and one of 0x80 to 0x9f are a control character too.
  const auto begins_c1 = [&](size_t at) {
    return at + 1 < text.size() && text[at] == '\xc2' && (text[at + 1] & 0xe0) == 0x80;
  };
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f || begins_c1(at) || (at > 0 && begins_c1(at - 1))) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace rdmafs
