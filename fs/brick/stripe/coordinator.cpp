#include "fs/brick/stripe/coordinator.h"

#include "fs/brick/trash.h"
#include "fs/cluster/subvolume_list.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kSpreadInterval = 500ms;
constexpr Duration kReshapingInterval = 200ms;
constexpr Duration kJunctionInterval = 5s;

}  // namespace

Coordinator::Coordinator(const Parts& parts)
    : store_(parts.store),
      redefine_(parts.redefine),
      volume_(store_.loop(), parts.network, {.self = store_.local().directory->id()}),
      groups_(store_.loop(), volume_, store_.local().directory->group()),
      stripes_(store_, groups_, parts.deleting),
      move_(store_, groups_, stripes_, parts.moving),
      background_(store_.loop()) {
  follow_definition();
  background_.spawn(groups_.own() == 0 ? spread_definition() : follow_junctions());
  if (groups_.own() == 0) background_.spawn(complete_reshaping());
}

void Coordinator::follow_definition() { volume_.adopt(*store_.local().directory->definition()); }

void Coordinator::close() {
  background_.cancel();
  move_.close();
  stripes_.close();
  groups_.close();
}

Task<bool> Coordinator::is_other_brick_short(bool in_any_group) {
  const Definition& definition = volume_.definition();
  std::vector<std::shared_ptr<BrickConnection>> bricks;
  std::vector<Task<std::optional<Result<Describe::Reply>>>> questions;
  for (const Member& member :
       in_any_group ? definition.bricks() : definition.groups[groups_.own()].members) {
    const auto& brick = bricks.emplace_back(volume_.brick(member.id));
    if (member.id != store_.local().directory->id() && brick->is_up())
      questions.push_back(within(store_.loop(), 1s, brick->call<Describe>({true})));
  }
  const auto answers = co_await all_of(store_.loop(), std::move(questions));
  co_return std::ranges::any_of(answers, [](const auto& answer) {
    if (!answer || !*answer) return false;
    const auto report = decode<Describe::Report>((*answer)->payload.view());
    return report && report->space && is_short_of_room(*report->space);
  });
}

// Whatever fails here is tried again, and the bricks' logs say why it does.
Task<> Coordinator::spread_definition() {
  while (true) {
    co_await sleep_for(store_.loop(), kSpreadInterval);
    const uint64_t version = volume_.definition().version;
    const auto offer = [this] {
      return Adopt::Request{{}, Buffer::copy_of(encode(volume_.definition()))};
    };
    if (version > store_.local().directory->definition()->version) {
      const Adopt::Request request = offer();
      [[maybe_unused]] const auto taken = co_await store_.change<Adopt>(request);
    }
    const std::vector<Member> members = volume_.definition().bricks();
    for (const Member& member : members) {
      if (volume_.definition().version != version) break;
      const std::shared_ptr<BrickConnection> brick = volume_.brick(member.id);
      if (!brick->is_up() || brick->greeting()->news.definition_version >= version) continue;
      // It would take the definition, and drop what it does not know.
      if (brick->greeting()->newest_level < volume_.definition().level) continue;
      auto offering = brick->call<Adopt>(offer());
      co_await within(store_.loop(), 2s, std::move(offering));
    }
  }
}

Task<> Coordinator::complete_reshaping() {
  while (true) {
    co_await sleep_for(store_.loop(), kReshapingInterval);
    const auto definition = store_.local().directory->definition();
    if (!definition->is_reshaping()) continue;
    std::vector<Task<Result<CheckReshaped::Reply>>> questions;
    for (const GroupIndex group : definition->groups_in_use()) {
      if (definition->move_id != 0 || definition->groups[group].is_changing())
        questions.push_back(groups_.call<CheckReshaped>(group, {definition->version}));
    }
    const auto answers = co_await all_of(store_.loop(), std::move(questions));
    if (!std::ranges::all_of(answers, [](const auto& one) { return one && one->is_done; }))
      continue;
    Term last_term = 0;
    for (const auto& answer : answers) last_term = std::max(last_term, answer->term);
    const auto stored = co_await redefine_(definition->completed(last_term));
    if (stored) store_.loop().log().info("the change of the volume's shape is complete");
  }
}

Task<> Coordinator::follow_junctions() {
  const AskForSubvolumes ask = [this](ListSubvolumes::Request request) {
    return groups_.call<ListSubvolumes>(0, request);
  };
  const std::optional home = groups_.own();
  while (true) {
    const auto junctions = co_await fetch_subvolumes(ask, home);
    if (junctions) {
      paths_.clear();
      for (const Subvolume& junction : *junctions) paths_[junction.root] = junction.path;
    }
    co_await sleep_for(store_.loop(), kJunctionInterval);
  }
}

}  // namespace rdmafs::fs
