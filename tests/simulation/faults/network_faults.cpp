// Faults of TCP, RDMA and etcd.

#include "tests/simulation/faults/cuts.h"
#include "tests/simulation/faults/strike.h"
#include "tests/simulation/machines/program.h"

namespace rdmafs::simulation {
namespace {

Task<> isolate_brick(Strike& strike) {
  World& world = strike.world;
  const Member& victim = strike.victim();
  const Machine& machine = victim.host.machine;
  strike.note("{} is cut off", machine.name);
  const Trouble trouble(world, &machine, kSilences);
  Cuts cuts(world.network);
  for (const Member& member : world.members) {
    if (&member.host.machine != &machine)
      cuts.add_both_ways(machine.address, member.host.machine.address);
  }
  for (const ClientHost& client : world.clients)
    cuts.add_both_ways(machine.address, client.machine.address);
  cuts.add_both_ways(machine.address, world.admin.machine.address);
  cuts.add(machine.address, Etcd::kAddress);
  co_await strike.hold_and_expect_service(victim);
}

/// Some clients stay with a brick that its mirrors have lost, and the others go with the mirrors.
Task<> split_group(Strike& strike) {
  World& world = strike.world;
  const Member& victim = strike.victim();
  const Machine& machine = victim.host.machine;
  const Trouble trouble(world, nullptr, kSilences);
  Cuts cuts(world.network);
  const bool keeps_etcd = strike.dice.one_in(3);
  if (!keeps_etcd) cuts.add(machine.address, Etcd::kAddress);
  std::vector<const Machine*> side{&machine};
  std::string names = machine.name;
  for (const ClientHost& client : world.clients) {
    if (!strike.dice.one_in(2)) continue;
    side.push_back(&client.machine);
    names += " and " + client.machine.name;
  }
  strike.note("{} cannot reach its mirrors{}", names, keeps_etcd ? "" : " or etcd");
  for (const Member* mirror : world.group(victim.group)) {
    for (const Machine* one : side) {
      if (mirror != &victim) cuts.add_both_ways(one->address, mirror->host.machine.address);
    }
  }
  co_await strike.hold();
}

Task<> cut_one_route(Strike& strike) {
  World& world = strike.world;
  const Member& victim = strike.victim();
  const std::vector<Member*> mirrors = world.group(victim.group);
  const Member& other = strike.dice.one_in(3) ? *world.group(world.shape.home).front()
                                              : *mirrors.at(strike.dice.below(mirrors.size()));
  const Machine* from = &victim.host.machine;
  const Machine* to = &other == &victim ? &strike.any_client().machine : &other.host.machine;
  if (strike.dice.one_in(2)) std::swap(from, to);
  const bool is_both_ways = strike.dice.one_in(2);
  strike.note("nothing passes from {} to {}{}", from->name, to->name,
              is_both_ways ? ", or back" : "");
  const Trouble trouble(world, nullptr, kSilences);
  Cuts cuts(world.network);
  cuts.add(from->address, to->address);
  if (is_both_ways) cuts.add(to->address, from->address);
  co_await strike.hold();
}

Task<> isolate_client(Strike& strike) {
  const Machine& machine = strike.any_client().machine;
  strike.note("{} is cut off", machine.name);
  const Trouble trouble(strike.world, &machine, kSilences);
  Cuts cuts(strike.world.network);
  for (const Member& member : strike.world.members)
    cuts.add_both_ways(machine.address, member.host.machine.address);
  co_await strike.hold();
}

Task<> reset_connections(Strike& strike) {
  const Machine& machine =
      strike.dice.one_in(2) ? strike.any_client().machine : strike.victim().host.machine;
  strike.note("the TCP connections of {} break", machine.name);
  const Trouble trouble(strike.world, nullptr, kSilences);
  strike.world.network.reset_connections(machine);
  co_await strike.world.sleep(1ms);
}

Task<> slow_network(Strike& strike) {
  const Machine& machine = strike.victim().host.machine;
  const auto delay = strike.dice.one_of<Duration>({50ms, 700ms, 2500ms});
  strike.note("TCP to and from {} takes up to {} ms", machine.name, delay / 1ms);
  const Trouble trouble(strike.world, nullptr, kSilences);
  strike.world.network.delays[machine.address] = delay;
  co_await strike.hold();
  strike.world.network.delays.erase(machine.address);
}

Task<> damage_payloads(Strike& strike) {
  strike.note("some payloads are damaged on their way");
  World& world = strike.world;
  const Trouble trouble(world, nullptr, kSilences);
  world.network.damage_percent = strike.dice.one_of({2, 10, 30});
  world.fabric.weather.transfers_to_damage = 1 + strike.dice.below(3);
  co_await strike.hold();
  world.network.damage_percent = world.fabric.weather.transfers_to_damage = 0;
}

Task<> mount_with_wrong_key(Strike& strike) {
  World& world = strike.world;
  Machine& machine = strike.any_client().machine;
  strike.note("{} mounts with a wrong key", machine.name);
  Program program(world.network, machine, Key("guess"));
  client::Volume volume(program.loop, program.network, {world.volume_address()});
  Scope mounting(program.loop);
  mounting.spawn([](World& where, client::Volume& mount) -> Task<> {
    const auto connected = co_await mount.connect();
    if (connected) where.history.violation("checker", "a client without the key has mounted");
  }(world, volume));
  co_await strike.hold();
  program.loop.kill();
}

Task<> lose_rdma_packets(Strike& strike) {
  sim::Weather& weather = strike.world.fabric.weather;
  weather.drop_from_bytes = strike.dice.one_of({0U, 1500U, UINT32_MAX});
  weather.loss_percent = strike.dice.one_of({1, 10, 40});
  strike.note("RDMA loses {}% of packets, and all from {} bytes", weather.loss_percent,
              weather.drop_from_bytes);
  const Trouble trouble(strike.world, nullptr, kSilences);
  co_await strike.hold();
  weather.drop_from_bytes = UINT32_MAX;
  weather.loss_percent = 0;
}

Task<> lose_adapter(Strike& strike) {
  Machine& machine =
      strike.dice.one_in(2) ? strike.any_client().machine : strike.victim().host.machine;
  const size_t number = strike.dice.below(strike.world.shape.adapters.size());
  const std::string name = Machine::adapter_name(number);
  const auto is_there = [&](const sim::Device& each) { return each.name == name && !each.removed; };
  if (std::ranges::none_of(machine.verbs.devices, is_there)) co_return;
  strike.note("the adapter {} of {} is removed", name, machine.name);
  const Trouble trouble(strike.world, nullptr, kSilences);
  machine.verbs.remove_device(name);
  co_await strike.hold();
  machine.add_adapter(number, strike.world.shape.adapters[number]);
}

Task<> trouble_etcd(Strike& strike) {
  Etcd& etcd = strike.world.etcd;
  const auto [count, what] =
      strike.dice.one_of<std::pair<int*, const char*>>({{&etcd.outages, "is down"},
                                                        {&etcd.slowdowns, "is slow"},
                                                        {&etcd.reply_losses, "loses replies"}});
  strike.note("etcd {}", what);
  const Trouble trouble(strike.world, nullptr);
  const Raised raised(*count);
  co_await strike.hold_and_expect_patience();
  co_await strike.hold_and_expect_patience();
}

Task<> empty_etcd(Strike& strike) {
  strike.note("etcd loses its data");
  const Trouble trouble(strike.world, nullptr);
  strike.world.excuses.may_need_promotion |= !strike.world.shape.is_calm;
  strike.world.etcd.lose_data();
  co_await strike.world.sleep(4s);
}

}  // namespace

std::span<const FaultKind> network_faults() {
  static constexpr std::array kKinds{
      FaultKind{"brick cut off", 6, FaultKind::kMirrorsHideIt, isolate_brick},
      FaultKind{"group split", 6, FaultKind::kNeedsMirrors, split_group},
      FaultKind{"one route cut", 6, FaultKind::kNone, cut_one_route},
      FaultKind{"client cut off", 3, FaultKind::kNone, isolate_client},
      FaultKind{"connections reset", 5, FaultKind::kNone, reset_connections},
      FaultKind{"slow network", 3, FaultKind::kNone, slow_network},
      FaultKind{"damaged payloads", 3, FaultKind::kNone, damage_payloads},
      FaultKind{"wrong key", 1, FaultKind::kMirrorsHideIt, mount_with_wrong_key},
      FaultKind{"RDMA packets lost", 6, FaultKind::kNeedsRdma, lose_rdma_packets},
      FaultKind{"adapter removed", 4, FaultKind::kNeedsRdma, lose_adapter},
      FaultKind{"etcd down, slow or mute", 8, FaultKind::kNeedsMirrors, trouble_etcd},
      FaultKind{"etcd emptied", 1, FaultKind::kNeedsMirrors, empty_etcd},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
