#include "tools/mount/caller_tables.h"

#include <fcntl.h>
#include <pwd.h>

#include <map>

#include "net/base/small_file.h"
#include "net/base/text.h"
#include "tools/common/amount.h"
#include "tools/common/table.h"

namespace rdmafs::tools {
namespace {

using client::fuse::CallerCount;
/// By the cells that name the row.
using CallerRows = std::map<std::vector<std::string>, CallerCount>;

constexpr size_t kMostRows = 8;

std::string user_name(uint32_t uid) {
  const passwd* user = ::getpwuid(uid);
  return user != nullptr ? user->pw_name : std::to_string(uid);
}

/// Empty if the thread has ended.
std::string status_field(const std::string& thread, const std::string& name) {
  const std::string text =
      "\n" + read_small_file(AT_FDCWD, "/proc/" + thread + "/status", 64 << 10).value_or("");
  const size_t line = text.find("\n" + name + ":");
  if (line == text.npos) return "";
  const size_t start = line + name.size() + 2;
  return std::string(trimmed(text.substr(start, text.find('\n', start) - start)));
}

std::vector<std::string> name_process(const CallerCount& caller) {
  const std::string process = status_field(std::to_string(caller.thread), "Tgid");
  if (!process.empty()) return {status_field(process, "Name"), process, user_name(caller.uid)};
  return {caller.thread == 0 ? "(the kernel)" : "(ended)", "-", user_name(caller.uid)};
}

void add_to(CallerCount& sum, const CallerCount& more) {
  sum.calls += more.calls;
  sum.read_bytes += more.read_bytes;
  sum.written_bytes += more.written_bytes;
}

std::string ranking(std::vector<std::string> heading, const CallerRows& rows) {
  std::vector<std::pair<std::vector<std::string>, CallerCount>> busiest(rows.begin(), rows.end());
  std::ranges::sort(busiest, std::greater(), [](const auto& row) { return row.second.calls; });
  busiest.resize(std::min(busiest.size(), kMostRows));
  heading.insert(heading.end(), {"CALLS/S", "READ/S", "WRITTEN/S"});
  Table table{heading};
  for (auto& [cells, sum] : busiest) {
    cells.insert(cells.end(), {std::to_string(sum.calls), amount_text(sum.read_bytes),
                               amount_text(sum.written_bytes)});
    table.push_back(cells);
  }
  return table_text(table);
}

}  // namespace

std::string caller_tables(const std::vector<CallerCount>& threads) {
  CallerRows users;
  CallerRows processes;
  for (const CallerCount& thread : threads) {
    const std::vector<std::string> names = name_process(thread);
    add_to(users[{names.back()}], thread);
    add_to(processes[names], thread);
  }
  return fmt::format("{}\n{}", ranking({"USER"}, users),
                     ranking({"PROCESS", "PID", "USER"}, processes));
}

}  // namespace rdmafs::tools
