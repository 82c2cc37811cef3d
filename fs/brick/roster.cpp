#include "fs/brick/roster.h"

#include <fcntl.h>

#include "fs/store/local_file.h"
#include "net/key.h"

namespace rdmafs::fs {

Result<std::unique_ptr<Roster>> Roster::open(Loop& loop, const BrickDirectory& directory) {
  auto clients = directory.open_private("clients");
  if (!clients) return propagate(clients, ".rdmafs/clients");
  std::set<Token> known;
  const auto listed = for_each_entry(clients->get(), 0, [&](const LocalEntry& entry) {
    if (const auto client = token_from_hex(entry.name)) known.insert(*client);
    return true;
  });
  if (!listed) return propagate(listed, ".rdmafs/clients");
  return std::make_unique<Roster>(loop, std::move(*clients), std::move(known));
}

Roster::Roster(Loop& loop, Fd directory, std::set<Token> known)
    : loop_(loop), directory_(std::move(directory)), awaited_(std::move(known)), returned_(loop) {}

Task<> Roster::hold_grace(Duration lease) {
  const TimePoint deadline = loop_.now() + lease;
  if (!awaited_.empty()) {
    loop_.log().info("granting no new lock until {} earlier clients are back, for at most {} s",
                     awaited_.size(), lease / 1s);
  }
  while (!awaited_.empty() && loop_.now() < deadline) co_await returned_.wait_until(deadline);
  if (!awaited_.empty()) {
    loop_.log().warn("{} clients did not come back in time; freeing what they held",
                     awaited_.size());
  }
  const std::set<Token> absent = std::exchange(awaited_, {});
  for (const Token& client : absent) co_await record(client, false);
  in_grace_ = false;
}

void Roster::stop_awaiting(const Token& client) {
  awaited_.erase(client);
  returned_.notify_all();
}

Task<> Roster::enrol(Token client) {
  const bool known = may_reclaim(client);
  stop_awaiting(client);
  if (!known) co_await record(client, true);
}

Task<> Roster::strike(Token client) {
  stop_awaiting(client);
  return record(client, false);
}

// A failure does not turn the client away: a full disk is when somebody must be able to mount and
// delete. It only means that the client's locks will not survive a restart.
Task<> Roster::record(Token client, bool known) {
  const auto edit = [directory = directory_.get(), name = to_hex(client), known]() -> Result<> {
    const auto edited = check(known ? ::mknodat(directory, name.c_str(), S_IFREG | 0600, 0)
                                    : ::unlinkat(directory, name.c_str(), 0));
    if (edited.code() == (known ? EEXIST : ENOENT)) return {};
    return edited ? check(::fsync(directory)) : edited;
  };
  const auto recorded = co_await offload(loop_, edit);
  if (!recorded) loop_.log().warn("cannot update .rdmafs/clients: {}", recorded.error().text());
}

}  // namespace rdmafs::fs
