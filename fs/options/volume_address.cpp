#include "fs/options/volume_address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <climits>

#include "net/base/text.h"

namespace rdmafs::fs {
namespace {

constexpr size_t kMaxVolumeNameBytes = 64;
constexpr size_t kMaxHosts = 128;

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.';
}

/// The names between the slashes, without those that lead nowhere.
std::vector<std::string> split_path(std::string_view path) {
  std::vector<std::string> names;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    if (!name.empty() && name != ".") names.emplace_back(name);
    path.remove_prefix(std::min(name.size() + 1, path.size()));
  }
  return names;
}

bool is_subdirectory_name(const std::string& name) {
  return name != ".." && name.size() <= NAME_MAX && name.find('\0') == std::string::npos;
}

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

bool is_multicast(const Address& address) {
  in_addr four{};
  in6_addr six{};
  if (::inet_pton(AF_INET, address.host.c_str(), &four) == 1)
    return ntohl(four.s_addr) >> 28 >= 0xe;
  return ::inet_pton(AF_INET6, address.host.c_str(), &six) == 1 && six.s6_addr[0] == 0xff;
}

Result<std::vector<Address>> parse_hosts(std::string_view text) {
  std::vector<Address> hosts;
  for (size_t start = 0; start <= text.size();) {
    if (hosts.size() == kMaxHosts)
      return fail(E2BIG, "name at most {} hosts of a volume", kMaxHosts);
    const size_t end = std::min(text.find(',', start), text.size());
    const auto address = Address::parse(trimmed(text.substr(start, end - start)));
    if (!address) return propagate(address);
    if (address->port == 0 || is_multicast(*address))
      return fail(EINVAL, "no brick can be at {}; name its host, and its port if that is not {}",
                  address->text(), kDefaultPort);
    hosts.push_back(*address);
    start = end + 1;
  }
  return hosts;
}

Failure not_a_volume(std::string_view text) {
  return fail(EINVAL, "'{}' is not a volume; write HOST[:PORT]:/NAME or [IPv6]:PORT:/NAME",
              printable(text));
}

}  // namespace

Result<> check_volume_name(std::string_view name) {
  if (name.empty() || name.size() > kMaxVolumeNameBytes || name[0] == '.' || name[0] == '-' ||
      !std::ranges::all_of(name, is_name_character)) {
    return fail(EINVAL,
                "'{}' cannot name a volume; use up to {} letters, digits, '_', '-' and '.', and "
                "begin with neither of the last two",
                printable(name), kMaxVolumeNameBytes);
  }
  return {};
}

Result<std::vector<Address>> parse_servers(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    // Without brackets, an IPv6 address must reach to a space or to the end.
    const std::string alone(text.substr(0, text.find(' ')));
    if (alone.find(':') != alone.npos && SocketAddress::from_numeric({alone})) {
      words.push_back(alone);
      text.remove_prefix(alone.size());
      continue;
    }
    const size_t end =
        std::min(text.find_first_of(": ", text[0] == '[' ? text.find(']') : 0), text.size());
    const std::string_view word = text.substr(0, end);
    text.remove_prefix(std::min(end + 1, text.size()));
    const bool is_hex = std::ranges::all_of(word, [](unsigned char c) { return std::isxdigit(c); });
    if ((is_hex && !word.empty() && text.starts_with(':')) || (is_number(word) && words.empty()))
      return fail(EINVAL, "write an IPv6 address in brackets, and a port after its host");
    if (is_number(word)) {
      words.back().append(":").append(word);
    } else if (!word.empty()) {
      words.emplace_back(word);
    }
  }
  std::vector<Address> servers;
  for (const std::string& word : words) {
    const auto address = Address::parse(word);
    if (!address) return propagate(address);
    servers.push_back(*address);
  }
  return servers;
}

std::vector<Address> VolumeAddress::servers(const Options& options) const {
  auto all = parse_servers(options.backup_servers).value_or(std::vector<Address>());
  all.insert(all.begin(), other_bricks.begin(), other_bricks.end());
  all.insert(all.begin(), brick);
  return all;
}

Result<VolumeAddress> VolumeAddress::parse(std::string_view text) {
  text = trimmed(text);
  // No host has a slash, so the last colon before the first slash is the one that ends it.
  const size_t colon = text.rfind(':', text.find('/'));
  if (colon == std::string_view::npos) return not_a_volume(text);
  const std::string_view host = text.substr(0, colon);
  const std::string_view path = text.substr(colon + 1);
  // In HOST:24117/vol and in HOST:24117, the number was surely meant as a port.
  const bool is_port = is_number(path.substr(0, path.find('/')));
  auto names = split_path(path);
  if (is_port || names.empty() || printable(host) != host) return not_a_volume(text);

  const auto bricks = parse_hosts(host);
  if (!bricks) return propagate(bricks);
  const auto named = check_volume_name(names.front());
  if (!named) return propagate(named);
  if (!std::ranges::all_of(names, is_subdirectory_name)) {
    return fail(EINVAL, "'{}' is no path inside a volume; use no '..' and no name over {} bytes",
                printable(path), NAME_MAX);
  }
  return VolumeAddress{bricks->front(),
                       names.front(),
                       {names.begin() + 1, names.end()},
                       {bricks->begin() + 1, bricks->end()}};
}

}  // namespace rdmafs::fs
