#include "tools/admin/client_list.h"

#include <fmt/ranges.h>

#include "fs/options/option_table.h"
#include "net/base/text.h"
#include "tools/admin/group_session.h"

namespace rdmafs::tools {
namespace {

using fs::ClientEntry;

/// What the groups have said at one time.
struct Census {
  /// By client, then by group.
  std::map<Token, std::map<fs::GroupIndex, ClientEntry>> sessions;
  std::map<fs::GroupIndex, Error> failures;
};

Result<> ask_for_clients(GroupSession& volume, fs::GroupIndex group, Census& census) {
  if (!volume.is_up(group)) return fail(EHOSTDOWN, "{}", group_away_text(group));
  for (fs::ListClients::Request request;;) {
    const auto reply = volume.call<fs::ListClients>(group, request);
    const auto page =
        reply ? fs::decode_at_most<ClientEntry>(fs::ListClients::kMaxAtOnce, reply->payload.view())
              : propagate(reply);
    if (!page) return propagate(page, fmt::format("group {}", group));
    for (const ClientEntry& entry : *page) census.sessions[entry.id][group] = entry;
    if (page->size() < fs::ListClients::kMaxAtOnce) return {};
    if (page->back().id <= request.after) return malformed();
    request.after = page->back().id;
  }
}

Census take_census(GroupSession& volume) {
  Census census;
  for (size_t group = 0; group < volume.group_count(); ++group) {
    if (const auto asked = ask_for_clients(volume, group, census); !asked)
      census.failures[group] = asked.error();
  }
  std::erase_if(census.sessions, [](const auto& client) {
    return std::ranges::none_of(client.second,
                                [](const auto& one) { return one.second.holds_state; });
  });
  return census;
}

/// A session that has begun anew counts from 0 again.
uint64_t rise(uint64_t before, uint64_t after) { return after < before ? after : after - before; }

ClientReport add_up(const std::map<fs::GroupIndex, ClientEntry>& sessions,
                    std::map<fs::GroupIndex, ClientEntry> earlier, Duration interval) {
  const ClientEntry& first = sessions.begin()->second;
  ClientReport sum{{first.id, first.address, {first.session.host, first.session.version, true}}};
  const auto count = [&](uint64_t& total, uint64_t& rate, uint64_t before, uint64_t after) {
    total += after;
    rate += static_cast<uint64_t>(1.0s * rise(before, after) / interval);
  };
  for (const auto& [group, entry] : sessions) {
    const SessionReport& now = entry.session;
    const SessionReport& then = earlier[group].session;
    count(sum.session.requests, sum.rates.requests, then.requests, now.requests);
    count(sum.session.read_bytes, sum.rates.read_bytes, then.read_bytes, now.read_bytes);
    count(sum.session.written_bytes, sum.rates.written_bytes, then.written_bytes,
          now.written_bytes);
    sum.session.uses_rdma &= now.uses_rdma || now.requests == 0;
    sum.open_files += entry.open_files;
    sum.locks += entry.locks;
  }
  return sum;
}

Result<ClientEntry> find_client(const Census& census, const std::string& name) {
  constexpr size_t kShortestId = 4;
  std::vector<std::string> ids;
  const ClientEntry* found = nullptr;
  for (const auto& [id, sessions] : census.sessions) {
    const ClientEntry& entry = sessions.begin()->second;
    if (name.empty() || !((name.size() >= kShortestId && to_hex(id).starts_with(name)) ||
                          name == fs::folded(entry.session.host) || name == entry.address))
      continue;
    ids.push_back(fs::short_name(id));
    found = &entry;
  }
  if (ids.size() == 1) return *found;
  if (ids.empty())
    return fail(ENOENT, "no client is called '{}'; `rdmafs volume clients` lists them", name);
  return fail(EINVAL, "'{}' fits several clients; name one of {:.200}", name,
              fmt::format("{}", fmt::join(ids, ", ")));
}

}  // namespace

Result<ClientList> list_clients(Admin& admin, const fs::VolumeAddress& volume) {
  GroupSession session(admin, volume);
  if (auto opened = session.open(); !opened) return propagate(opened);
  Census before = take_census(session);
  if (before.failures.size() == session.group_count()) return fail(before.failures.at(0));
  const TimePoint begun = admin.loop().now();
  admin.console().run_to_end(sleep_for(admin.loop(), 1s));
  const Census after = take_census(session);

  ClientList list;
  for (const auto& [id, sessions] : after.sessions)
    list.clients.push_back(add_up(sessions, before.sessions[id], admin.loop().now() - begun));
  std::ranges::sort(list.clients, std::greater(), [](const ClientReport& one) {
    return std::pair(one.rates.requests, one.session.requests);
  });
  for (const auto& failure : after.failures) list.remarks.push_back(failure.second.text());
  return list;
}

Result<ClientEntry> evict_client(Admin& admin, const fs::VolumeAddress& volume,
                                 std::string_view name) {
  GroupSession session(admin, volume);
  if (auto opened = session.open(); !opened) return propagate(opened);
  const Census census = take_census(session);
  auto client = find_client(census, fs::folded(trimmed(name)));
  if (client.code() == ENOENT && !census.failures.empty())
    return fail(census.failures.begin()->second);
  if (!client) return client;

  std::vector<Task<Result<Empty>>> evictions;
  for (size_t group = 0; group < session.group_count(); ++group) {
    if (!census.failures.contains(group))
      evictions.push_back(session.start<fs::Evict>(group, {client->id}));
  }
  Result<> done = first_failure(admin.console().run(all_of(admin.loop(), std::move(evictions))));
  if (done && !census.failures.empty()) done = fail(census.failures.begin()->second);
  if (done) return client;
  return propagate(done, fs::short_name(client->id) + " is not evicted from every group");
}

}  // namespace rdmafs::tools
