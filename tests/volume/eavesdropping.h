#pragma once

#include "tests/support/capture.h"
#include "tests/support/cluster.h"

namespace rdmafs::test {

/// What a capture of the network shows of some work on a/ and b/: a list of the words "name" and
/// "content". The files are small and large, so that they travel in every way.
inline std::vector<std::string> eavesdrop() {
  static int run = 0;
  const std::string name = fmt::format("private-name-{}", ++run);
  const std::string content = "private content, ";
  Capture capture;
  for (const size_t size : {size_t{100}, 3 * kMiB}) {
    std::string bytes;
    while (bytes.size() < size) bytes += content + random_bytes(200, bytes.size());
    write_synced("a/" + name, bytes);
    EXPECT_EQ(digest(read_file("b/" + name)), digest(bytes));
  }
  const std::string packets = capture.stop();
  EXPECT_GT(packets.size(), 6 * kMiB);
  std::vector<std::string> seen;
  if (packets.find(name) != packets.npos) seen.emplace_back("name");
  if (packets.find(content) != packets.npos) seen.emplace_back("content");
  return seen;
}

}  // namespace rdmafs::test
