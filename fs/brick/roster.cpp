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
    : loop_(loop), directory_(std::move(directory)), awaited_(std::move(known)), changed_(loop) {}

Task<> Roster::hold_grace(Duration lease) {
  const TimePoint deadline = loop_.now() + lease;
  if (!awaited_.empty()) {
    loop_.log().info("granting no new lock until {} earlier clients are back, for at most {} s",
                     awaited_.size(), lease / 1s);
  }
  while (!awaited_.empty() && loop_.now() < deadline) co_await changed_.wait_until(deadline);
  if (!awaited_.empty()) {
    loop_.log().warn("{} clients did not come back in time; freeing what they held",
                     awaited_.size());
  }
  const std::set<Token> absent = std::exchange(awaited_, {});
  erasing_the_absent_ = true;
  for (const Token& client : absent) co_await erase_record(client);
  erasing_the_absent_ = in_grace_ = false;
  changed_.notify_all();
}

void Roster::stop_awaiting(const Token& client) {
  awaited_.erase(client);
  changed_.notify_all();
}

// A failure does not turn the client away: a full disk is when somebody must be able to mount and
// delete. It only means that the client's locks will not survive a restart.
Task<> Roster::enrol(Token client) {
  if (may_reclaim(client)) co_return stop_awaiting(client);
  while (erasing_the_absent_) co_await changed_.wait();
  const auto add = [directory = directory_.get(), name = to_hex(client)] {
    if (::mknodat(directory, name.c_str(), S_IFREG | 0600, 0) != 0 && errno != EEXIST) return errno;
    return ::fsync(directory) == 0 ? 0 : errno;
  };
  const int code = co_await offload(loop_, add);
  if (code != 0) loop_.log().warn("cannot add to .rdmafs/clients: {}", errno_text(code));
}

Task<> Roster::strike(Token client) {
  stop_awaiting(client);
  return erase_record(client);
}

// While the record stays, its client could reclaim locks after a restart, so nobody else may have
// them.
Task<> Roster::erase_record(Token client) {
  const auto erase = [directory = directory_.get(), name = to_hex(client)](bool again) {
    if (!again && ::faccessat(directory, name.c_str(), F_OK, 0) != 0 && errno == ENOENT) return 0;
    if (::unlinkat(directory, name.c_str(), 0) != 0 && errno != ENOENT) return errno;
    return ::fsync(directory) == 0 ? 0 : errno;
  };
  for (bool again = false;; again = true) {
    const auto attempt = [&] { return erase(again); };
    const int code = co_await offload(loop_, attempt);
    if (code == 0) co_return;
    if (!again) {
      loop_.log().error(
          "cannot update .rdmafs/clients: {}; a dead client keeps its locks until the disk is "
          "mended",
          errno_text(code));
    }
    co_await sleep_for(loop_, 1s);
  }
}

}  // namespace rdmafs::fs
