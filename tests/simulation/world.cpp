#include "tests/simulation/world.h"

#include "tools/admin/keys/issued_keys.h"
#include "tools/admin/subvolume_edits.h"
#include "tools/admin/volume_edits.h"

namespace rdmafs::simulation {

World::World(uint64_t seed, const Shape& chosen, bool echoes)
    : shape(chosen),
      time(seed),
      history(time, echoes),
      network(time, time.random()),
      etcd(time, network, time.random()) {
  etcd.on_swap = [this](const std::string& key, const std::string& value) {
    excuses.note_swap(key, value);
    auditor.audit();
  };
  fabric.joins = [this](const sim::Host& from, const sim::Host& to) {
    return network.cuts.empty() ||
           !network.cuts.contains({from.devices.back().ports.front().address,
                                   to.devices.back().ports.front().address});
  };
}

Machine& World::add_machine(std::string name) {
  const std::string address = fmt::format("192.0.2.{}", machines_.size() + 1);
  network.add(machines_.emplace_back(fabric, history, std::move(name), address, time.random(),
                                     shape.adapters));
  machines_.back().copy_threads = shape.copy_threads;
  machines_.back().key_file = machines_.front().key_file;
  return machines_.back();
}

BrickHost& World::add_brick_host() {
  Machine& machine = add_machine(fmt::format("brick{}", brick_hosts_.size() + 2));
  history.note(machine.name, "has the address {}", machine.address);
  BrickHost& host = brick_hosts_.emplace_back(
      machine, network, etcd, *fs::parse_settings(shape.options, fs::Program::kBrick));
  host.on_exit = [] {};
  return host;
}

Member& World::enrol(BrickHost& host, size_t group) {
  Member& member = members.emplace_back(Member{host, group});
  group_count_ = std::max(group_count_, group + 1);
  host.on_exit = [this, &member] { excuses.note_exit(member); };
  host.on_disk_error = [this, &member](BrickHost::Call call) {
    excuses.note_disk_error(member, call);
  };
  host.on_shortage = [this] { excuses.note_memory_shortage(); };
  host.machine.on_log = [this](std::string_view line) { excuses.note_log(line); };
  return member;
}

// Faults that are under way may still refer to it.
void World::retire(const Member& member) {
  const auto is_it = [&](const Member& other) { return &other == &member; };
  former_members.splice(former_members.end(), members, std::ranges::find_if(members, is_it));
}

Task<Result<>> World::set_up() {
  tools::VolumePlan plan{.name = "vol", .copies = shape.copies};
  if (shape.copies > 1) plan.etcd = kEtcdUrls;
  for (size_t n = 0; n < shape.groups * shape.copies; ++n)
    plan.bricks.push_back({enrol(add_brick_host(), n / shape.copies).host.machine.address});
  co_await sleep(1ms);
  Key client_key = admin.machine.key_file;
  const OperatorHost::Command create = [&](tools::Admin& tool) {
    auto created = tools::create_volume(tool, plan);
    if (!created || shape.home == 0) return created;
    const auto made = tools::create_subvolume(tool, mounted_address(), {}, shape.home);
    if (made) auditor.set_top(made->root);
    if (!made || !shape.has_issued_key) return without_value(made);
    const auto save = [&](const Key& issued) {
      client_key = issued;
      return Result<>();
    };
    return without_value(tools::issue_key(tool, mounted_address(), {.name = "home"}, save));
  };
  const std::string words = "volume create";
  auto created = co_await admin.command(words, create);
  const auto locate = [this] {
    return client::Volume::Config{mounted_address(), {}, shape.max_delegated};
  };
  while (clients.size() < shape.clients) {
    Machine& machine = add_machine(fmt::format("client{}", clients.size() + 1));
    machine.key_file = client_key;
    clients.emplace_back(machine, network, locate);
  }
  co_return created;
}

fs::VolumeAddress World::volume_address() {
  std::vector<std::string> addresses;
  for (const Member& member : members) {
    const auto status = member.host.status();
    if (status && status->role != fs::Role::kBlank)
      addresses.push_back(member.host.machine.address);
  }
  if (addresses.empty()) addresses.push_back(members.front().host.machine.address);
  return {{addresses.at(time.below(addresses.size()))}, "vol"};
}

fs::VolumeAddress World::mounted_address() {
  fs::VolumeAddress address = volume_address();
  if (shape.home != 0) address.subdirectory = {"home"};
  return address;
}

std::vector<size_t> World::groups_in_use() const {
  std::set<size_t> groups;
  for (const Member& member : members) groups.insert(member.group);
  return {groups.begin(), groups.end()};
}

std::vector<Member*> World::group(size_t index) {
  std::vector<Member*> found;
  for (Member& member : members) {
    if (member.group == index) found.push_back(&member);
  }
  return found;
}

Member* World::primary(size_t group_index) {
  for (Member* member : group(group_index)) {
    if (member->host.id() == excuses.view(group_index).primary) return member;
  }
  return nullptr;
}

bool World::is_healthy(size_t group_index) {
  const Excuses::View& view = excuses.view(group_index);
  return std::ranges::all_of(group(group_index), [&](const Member* member) {
    const auto status = member->host.status();
    if (!status || !status->intact || member->is_damaged) return false;
    if (group(group_index).size() == 1) return status->role == fs::Role::kPrimary;
    const bool is_primary = view.primary == member->host.id();
    return view.in_sync.contains(member->host.id()) && status->epoch == view.epoch &&
           status->role == (is_primary ? fs::Role::kPrimary : fs::Role::kBackup);
  });
}

bool World::is_healthy() {
  for (size_t index = 0; index < group_count(); ++index) {
    if (!is_healthy(index)) return false;
  }
  return true;
}

Task<bool> World::until(std::function<bool()> done, Duration limit) {
  const TimePoint deadline = time.now() + limit;
  while (!done() && time.now() < deadline) co_await sleep(50ms);
  co_return done();
}

Task<> World::insist(std::string words, OperatorHost::Command command) {
  while (!excuses.promises_are_void()) {
    const auto done = co_await admin.command(words, command);
    if (done) co_return;
    co_await sleep(3s);
  }
}

void World::distribute(const Key& key) {
  for (Machine& machine : machines_) machine.key_file = key;
}

std::vector<std::string> World::brick_addresses() const {
  std::vector<std::string> addresses;
  for (const Member& member : members) addresses.push_back(member.host.machine.address);
  return addresses;
}

Task<> World::promote(Member& member) {
  const Address address{member.host.machine.address};
  const OperatorHost::Command command = [&](tools::Admin& tool) {
    return tools::promote_brick(tool, {address, "vol"}, address, true);
  };
  const std::string words = "volume promote " + member.host.machine.name;
  member.may_lack_unsynced = member.lacks_replies = true;
  [[maybe_unused]] const auto promoted = co_await admin.command(words, command);
}

Task<Member*> World::await_election(size_t group_index, Duration limit) {
  const TimePoint deadline = time.now() + limit;
  const uint64_t term = excuses.view(group_index).term;
  while (excuses.view(group_index).term == term) {
    if (time.now() >= deadline) co_return nullptr;
    co_await etcd.swap_landed.wait_until(deadline);
  }
  co_return primary(group_index);
}

}  // namespace rdmafs::simulation
