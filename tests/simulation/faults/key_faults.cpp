// Keys that are rotated and revoked while clients work, with a brick going down in the middle.

#include "tests/simulation/faults/strike.h"
#include "tests/simulation/machines/program.h"
#include "tools/admin/keys/rotation.h"

namespace rdmafs::simulation {
namespace {

using tools::Admin;

Task<> interrupt(Strike& strike) {
  const Duration delay = strike.dice.up_to(strike.dice.one_of<Duration>({5ms, 30ms, 300ms}));
  co_await strike.world.sleep(delay);
  Member& victim = strike.victim();
  strike.note("{} goes down", victim.host.machine.name);
  const Power power = strike.dice.one_in(3) ? Power::kIsCut : Power::kStaysOn;
  co_await take_down(strike, victim, power, strike.duration());
}

Task<> insist_through_fault(Strike& strike, std::string words, OperatorHost::Command command) {
  Scope interrupting(strike.world.time);
  interrupting.spawn(interrupt(strike));
  co_await strike.world.insist(words, command);
  co_await interrupting.join();
}

Task<> join_each_brick(World& world, Program& program) {
  const std::vector<std::string> addresses = world.brick_addresses();
  for (const std::string& address : addresses) {
    const fs::Member brick{.address = {address}};
    const Join join{program.loop.token()};
    fs::BrickConnection connection(program.loop, program.network, brick, join);
    const auto opened = co_await connection.open();
    if (opened) world.history.violation("checker", "{} accepts a key that was taken back", address);
  }
}

/// Once the bricks have had time to hear from one another.
Task<> expect_refused(Strike& strike, Key key) {
  World& world = strike.world;
  const std::function is_healthy = [&] { return world.is_healthy(); };
  const bool has_recovered = co_await world.until(is_healthy, 30s);
  if (!has_recovered || world.excuses.promises_are_void()) co_return;
  co_await world.sleep(5s);
  Program program(world.network, strike.any_client().machine, key);
  Scope joining(program.loop);
  joining.spawn(join_each_brick(world, program));
  co_await world.sleep(1s);
  program.loop.kill();
}

Task<> rotate(Strike& strike) {
  World& world = strike.world;
  if (world.shape.has_issued_key || world.redefinitions > 0) co_return;
  const Raised redefining(world.redefinitions);
  const Key old_key = world.admin.machine.key_file;
  const Key key(fmt::format("the volume key {:020}", strike.dice.next()));
  std::set<std::string> carried;
  const OperatorHost::Command command = [&](Admin& admin) -> Result<> {
    const auto saved = [](const Key& /*key*/) { return Result<>(); };
    const auto rotation = tools::rotate_key(admin, world.volume_address(), {key, saved});
    if (!rotation) return propagate(rotation);
    for (const tools::ClientReport& client : rotation->clients) {
      if (client.has_next_pass) carried.insert(client.address);
    }
    return {};
  };
  const std::string words = "key rotate";
  co_await insist_through_fault(strike, words, command);

  // Those that were up must carry on without their new key files.
  world.distribute(key);
  for (ClientHost& client : world.clients) {
    if (!carried.contains(client.machine.address)) client.reread_key_file();
  }
  co_await expect_refused(strike, old_key);
  if (world.shape.is_calm) co_await strike.expect_service(Service::kEveryGroup, 40s);
  for (ClientHost& client : world.clients) client.reread_key_file();
}

Task<> revoke(Strike& strike) {
  World& world = strike.world;
  const fs::IssuedKey wanted{.name = fmt::format("guest{}", strike.dice.next())};
  std::optional<Key> key;
  const OperatorHost::Command issue = [&](Admin& admin) {
    const auto save = [&](const Key& issued) {
      key = issued;
      return Result<>();
    };
    return without_value(tools::issue_key(admin, world.volume_address(), wanted, save));
  };
  const OperatorHost::Command take_back = [&](Admin& admin) {
    const auto revoked = tools::revoke_key(admin, world.volume_address(), wanted.name);
    return revoked.code() == ENOENT ? Result<>() : without_value(revoked);
  };
  const std::string issuing = "key issue";
  const auto issued = co_await world.admin.command(issuing, issue);
  if (!issued) co_return;
  const std::string revoking = "key revoke";
  co_await insist_through_fault(strike, revoking, take_back);
  co_await expect_refused(strike, *key);
}

}  // namespace

std::span<const FaultKind> key_faults() {
  static constexpr std::array kKinds{
      FaultKind{"key rotate", 1, FaultKind::kRunsAlone, rotate},
      FaultKind{"key revoke", 1, FaultKind::kRunsAlone, revoke},
  };
  return kKinds;
}

}  // namespace rdmafs::simulation
