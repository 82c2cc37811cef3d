#include "tests/compat/recording.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

namespace rdmafs::test {
namespace {

std::map<std::string, Recording> read_recordings() {
  std::map<std::string, Recording> all;
  std::ifstream file(RDMAFS_SOURCE_DIR "/tests/compat/messages.txt");
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    std::string name;
    std::string hex;
    Recording read;
    EXPECT_TRUE(std::istringstream(line) >> name >> read.id >> read.types >> hex) << line;
    for (size_t at = 0; at < hex.size(); at += 2)
      read.bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
    EXPECT_TRUE(all.emplace(name, read).second) << name << " is recorded twice";
  }
  return all;
}

const std::map<std::string, Recording>& recordings() {
  static const auto all = read_recordings();
  return all;
}

}  // namespace

Recording recording(const std::string& name, const Recording& today) {
  if (const auto found = recordings().find(name); found != recordings().end()) return found->second;
  ADD_FAILURE() << fmt::format("If this is new, add it to messages.txt:\n{} {} {} {}", name,
                               today.id, today.types, hex_of(today.bytes));
  return today;
}

std::string recorded_bytes(const std::string& name, const std::string& today) {
  return recording(name, {0, "bytes", today}).bytes;
}

bool has_recorded_request(uint16_t id) {
  return std::ranges::any_of(recordings(), [&](const auto& line) {
    return line.first.ends_with(".request") && line.second.id == id;
  });
}

bool only_gained_fields(std::string_view recorded_types, std::string_view types) {
  size_t at = 0;
  for (const char expected : recorded_types) {
    if (expected == '}' && at < types.size() && (types[at] == ',' || types[at - 1] == '{')) {
      for (int depth = 0; depth > 0 || types[at] != '}'; ++at)
        depth += (types[at] == '{') - (types[at] == '}');
    }
    if (at == types.size() || types[at++] != expected) return false;
  }
  return at == types.size();
}

std::string hex_of(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return hex;
}

void expect_as_recorded(const std::string& name, const Recording& today,
                        std::string (*reencode)(std::string_view)) {
  SCOPED_TRACE(name);
  const Recording then = recording(name, today);
  EXPECT_EQ(today.id, then.id);
  EXPECT_PRED2(only_gained_fields, then.types, today.types);
  // Fields that were added since have their defaults on both sides.
  EXPECT_EQ(hex_of(reencode(then.bytes)), hex_of(today.bytes));
  if (today.types == then.types) {
    EXPECT_EQ(hex_of(today.bytes), hex_of(then.bytes));
  }
}

}  // namespace rdmafs::test
