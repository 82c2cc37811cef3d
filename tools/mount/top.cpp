// rdmafs top: a mount's rates, latencies and links, once a second.

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "net/base/stats.h"
#include "tools/common/amount.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/common/mounts.h"
#include "tools/common/table.h"
#include "tools/mount/caller_tables.h"

namespace rdmafs::tools {
namespace {

/// Two statuses of one mount.
struct Interval {
  const Json& before;
  const Json& after;
  double seconds;

  /// A brick that has been replaced counts from 0 again.
  [[nodiscard]] double rise(const std::string& path) const {
    const Json::json_pointer pointer(path);
    return std::max(0.0, after.value(pointer, 0.0) - before.value(pointer, 0.0));
  }
};

std::string time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.1f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.1f} ms", seconds * 1e3)
                         : fmt::format("{:.0f} us", seconds * 1e6);
}

/// The bound that all but one in a hundred kept.
std::string tail_text(const Interval& interval, const std::string& request) {
  double left = interval.rise(request + "/count") * 0.99;
  for (size_t n = 0; n < Timings::kBounds; ++n) {
    left -= interval.rise(fmt::format("{}/buckets/{}", request, n));
    if (left <= 0) return time_text(std::chrono::duration<double>(Timings::bound(n)).count());
  }
  return "longer";
}

Table request_table(const Interval& interval) {
  std::vector<std::pair<double, std::string>> busiest;
  for (const auto& request : interval.after["requests"].items()) {
    const double count = interval.rise("/requests/" + request.key() + "/count");
    if (count > 0) busiest.emplace_back(count, request.key());
  }
  std::ranges::sort(busiest, std::greater());
  Table table{{"REQUEST", "PER SECOND", "FAILED", "MEAN", "99% WITHIN"}};
  for (const auto& [count, name] : busiest) {
    const std::string path = "/requests/" + name;
    table.push_back({name, fmt::format("{:.0f}", count / interval.seconds),
                     fmt::format("{:.0f}", interval.rise(path + "/errors")),
                     time_text(interval.rise(path + "/seconds") / count),
                     tail_text(interval, path)});
  }
  return table;
}

Table link_table(const Interval& interval) {
  Table table{{"BRICK", "LINK", "PER SECOND", "OPEN", "FAILOVERS", ""}};
  for (const Json& brick : interval.after["bricks"]) {
    const double calls = interval.rise(fmt::format("/bricks/{}/rpcs", table.size() - 1));
    table.push_back(
        {brick["address"], brick["transport"], fmt::format("{:.0f}", calls / interval.seconds),
         brick["open_requests"].dump(), brick["failovers"].dump(),
         brick["fallback_reason"].is_null() ? "" : brick["fallback_reason"].get<std::string>()});
  }
  return table;
}

/// Empty for a mount of release 1, which has no version in its status, and would ask a brick.
std::string callers_text(const Json& status) {
  if (!status.contains("version")) return "";
  const auto bytes = ask_mount(status["mountpoint"], client::fuse::kCallersXattr);
  const auto threads = decode<std::vector<client::fuse::CallerCount>>(bytes.value_or(""));
  return threads ? "\n" + caller_tables(*threads) : "";
}

std::string screen_text(const Interval& interval) {
  const auto rate = [&](const char* path) {
    return amount_text(static_cast<uint64_t>(interval.rise(path) / interval.seconds));
  };
  return fmt::format("{}: reading {}/s, writing {}/s\n\n{}\n{}{}",
                     printable(interval.after["mountpoint"].get<std::string>()),
                     rate("/received_bytes"), rate("/sent_bytes"), table_text(link_table(interval)),
                     table_text(request_table(interval)), callers_text(interval.after));
}

}  // namespace

int top_command(Words words) {
  std::string path;
  bool once = false;
  Arguments arguments(
      "rdmafs top",
      "Shows a mount's rates, latencies and links, and its busiest users and processes, every "
      "second, until it is interrupted.");
  arguments.require("MOUNTPOINT", path, "The mount");
  arguments.flag("--once", once, "Show one second, and end");
  if (const auto status = arguments.parse(std::move(words))) return *status;

  const bool in_place = !once && ::isatty(STDOUT_FILENO) != 0;
  auto before = mount_status(path);
  for (auto then = std::chrono::steady_clock::now(); before;) {
    std::this_thread::sleep_for(1s);
    auto after = mount_status(path);
    const auto now = std::chrono::steady_clock::now();
    if (after && (*after)["pid"] == (*before)["pid"]) {
      const Interval interval{*before, *after, std::chrono::duration<double>(now - then).count()};
      fmt::print("{}{}{}", in_place ? "\033[H\033[J" : "", screen_text(interval),
                 in_place || once ? "" : "\n");
      std::fflush(stdout);
      if (once) return kSuccess;
    }
    before = std::move(after);
    then = now;
  }
  return complain(before.error());
}

}  // namespace rdmafs::tools
