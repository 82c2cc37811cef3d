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
  for (const fs::GroupIndex group : volume.definition().groups_in_use()) {
    if (const auto asked = ask_for_clients(volume, group, census); !asked)
      census.failures[group] = asked.error();
  }
  std::erase_if(census.sessions, [](const auto& client) {
    return std::ranges::none_of(client.second,
                                [](const auto& one) { return one.second.holds_state; });
  });
  return census;
}

/// A group that only awaits the client knows nothing but its id.
const ClientEntry& best_known(const std::map<fs::GroupIndex, ClientEntry>& sessions) {
  const auto found =
      std::ranges::find_if(sessions, [](const auto& one) { return !one.second.address.empty(); });
  return (found != sessions.end() ? found : sessions.begin())->second;
}

/// A session that has begun anew counts from 0 again.
uint64_t rise(uint64_t before, uint64_t after) { return after < before ? after : after - before; }

ClientReport add_up(const std::map<fs::GroupIndex, ClientEntry>& sessions,
                    std::map<fs::GroupIndex, ClientEntry> earlier, Duration interval) {
  const ClientEntry& first = best_known(sessions);
  ClientReport sum{{.id = first.id,
                    .address = first.address,
                    .session = {first.session.host, first.session.version, true},
                    .key = first.key,
                    .key_name = first.key_name}};
  sum.session.is_encrypted = !first.address.empty();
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
    sum.session.is_encrypted &= now.is_encrypted || entry.address.empty();
    sum.has_next_pass |= entry.has_next_pass;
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
    const ClientEntry& entry = best_known(sessions);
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
  if (before.failures.size() == session.definition().groups_in_use().size())
    return fail(before.failures.at(0));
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

Result<std::vector<ClientReport>> find_all_clients(Admin& admin, const fs::VolumeAddress& volume) {
  GroupSession session(admin, volume);
  if (auto opened = session.open(); !opened) return propagate(opened);
  const Census census = take_census(session);
  if (!census.failures.empty()) return fail(census.failures.begin()->second);
  std::vector<ClientReport> clients;
  for (const auto& [id, sessions] : census.sessions)
    clients.push_back(add_up(sessions, sessions, 1s));
  return clients;
}

std::string name_clients(const std::vector<ClientReport>& clients) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> names;
  for (const ClientReport& one : std::span(clients).first(std::min(clients.size(), kMostNamed)))
    names.push_back(fs::short_name(one.id) + (one.address.empty() ? "" : " at " + one.address));
  if (clients.size() > kMostNamed)
    names.push_back(fmt::format("and {} more", clients.size() - kMostNamed));
  return printable(fmt::format("{}", fmt::join(names, ", ")));
}

Result<> check_no_release_1(Admin& admin, const fs::VolumeAddress& volume,
                            std::string_view feature) {
  auto clients = find_all_clients(admin, volume);
  if (!clients) return propagate(clients);
  std::erase_if(*clients, [](const ClientReport& one) { return !one.is_release_1(); });
  if (clients->empty()) return {};
  return fail(EBUSY,
              "{} would shut out these clients of release 1: {}; upgrade them, or add --force",
              feature, name_clients(*clients));
}

Result<Token> evict_client(Admin& admin, const fs::VolumeAddress& volume, std::string_view name) {
  GroupSession session(admin, volume);
  if (auto opened = session.open(); !opened) return propagate(opened);
  Census census = take_census(session);
  for (const Token& holder : session.passes())
    census.sessions.try_emplace(holder, std::map<fs::GroupIndex, ClientEntry>{
                                            {0, {.id = holder, .key = {.pass = holder}}}});
  auto client = find_client(census, fs::folded(trimmed(name)));
  if (client.code() == ENOENT && !census.failures.empty())
    return fail(census.failures.begin()->second);
  if (!client) return propagate(client);
  const Token pass = client->key.pass.value_or(client->id);
  if (std::ranges::count(session.passes(), pass) != 0) {
    const auto withdrawn = admin.redefine(volume, [&](const Survey&, fs::Definition& definition) {
      std::erase(definition.keys.passes, pass);
      return Result<>();
    });
    if (!withdrawn) return propagate(withdrawn);
  }

  std::vector<Task<Result<Empty>>> evictions;
  for (const fs::GroupIndex group : session.definition().groups_in_use()) {
    if (!census.failures.contains(group))
      evictions.push_back(session.start<fs::Evict>(group, {client->id}));
  }
  Result<> done = first_failure(admin.console().run(all_of(admin.loop(), std::move(evictions))));
  if (done && !census.failures.empty()) done = fail(census.failures.begin()->second);
  if (done) return client->id;
  return propagate(done, fs::short_name(client->id) + " is not evicted from every group");
}

}  // namespace rdmafs::tools
