#include "fs/cluster/volume_connection.h"
#include "net/base/rare.h"

namespace rdmafs::fs {

VolumeConnection::VolumeConnection(Loop& loop, const Network& network, Config config)
    : loop_(loop),
      network_(network),
      config_(std::move(config)),
      options_(resolve_options({}, config_.settings)),
      news_(loop),
      redefined_(loop),
      passes_(loop, network, client_secret_),
      following_(loop) {
  home(0);
  following_.spawn(follow_definition());
}

GroupConnection& VolumeConnection::home(GroupIndex index) {
  while (index >= groups_.size()) groups_.emplace_back(loop_, first_sequence_);
  GroupConnection& group = groups_[index];
  if (config_.restore && !group.has_restore())
    group.set_restore([this, index] { return config_.restore(index); });
  return group;
}

Task<Result<>> VolumeConnection::open(std::vector<Address> bricks) {
  Result<> outcome;
  for (const Address& address : bricks) {
    const auto brick = connect({.address = address});
    auto opened = co_await brick->open();
    if (opened && !brick->greeting()->definition) opened = malformed();
    if (!opened) {
      if (outcome) outcome = opened;
      continue;
    }
    const Definition definition = *brick->greeting()->definition;
    rights_ = brick->greeting()->rights;
    bricks_[brick->member().id] = brick;
    adopt(definition);
    if (bricks_.contains(brick->member().id)) start(*brick);
    co_return {};
  }
  co_return outcome;
}

SavedConnection VolumeConnection::save() const {
  constexpr uint64_t kSequencesPerProcess = uint64_t{1} << 44;
  SavedConnection saved{client_secret_, first_sequence_ + kSequencesPerProcess, rights_,
                        definition_};
  for (const Member& member : definition_.bricks())
    saved.bricks.push_back(bricks_.at(member.id)->member());
  for (const GroupConnection& group : groups_) saved.groups.push_back(group.save());
  return saved;
}

void VolumeConnection::resume() {
  const SavedConnection& saved = *config_.saved;
  rights_ = saved.rights;
  for (size_t index = 0; index < saved.groups.size(); ++index) {
    if (index == groups_.size()) groups_.emplace_back(loop_, first_sequence_);
    groups_[index].restore(saved.groups[index]);
    if (saved.groups[index].is_home) home(index);
  }
  for (const Member& member : saved.bricks) bricks_[member.id] = connect(member);
  adopt(saved.definition);
  for (const auto& entry : bricks_) start(*entry.second);
}

std::shared_ptr<BrickConnection> VolumeConnection::connect(const Member& member) {
  const auto changed = [this] {
    for (GroupConnection& group : groups_) group.review();
    if (config_.restore) {
      for (const auto& entry : bricks_) {
        if (entry.second) passes_.review(entry.second);
      }
    }
    has_news_ = true;
    news_.notify_all();
  };
  const auto notice = [this](const Token& brick, const Frame& frame) {
    const auto group = definition_.group_of(brick);
    if (group && config_.notice) config_.notice(*group, frame);
  };
  // Every brick that this client knows may have been replaced while it was out of reach.
  const auto met_other = [this](const Definition& its) {
    if (its.id != definition_.id || its.version <= definition_.version) return;
    rare<"a client learns of a replacement from the new brick">();
    offered_ = its;
    has_news_ = true;
    news_.notify_all();
  };
  return std::make_shared<BrickConnection>(
      loop_, network_, member,
      Join{.client = client_, .volume = config_.volume, .first_sequence = first_sequence_},
      BrickConnection::Hooks{changed, notice, met_other});
}

void VolumeConnection::start(BrickConnection& brick) {
  brick.start([this](const Greeting& greeting) {
    if (greeting.brick == config_.self) return LinkPolicy();
    const LinkPolicy policy = network_.policy(greeting.options(definition_, config_.settings));
    if (policy.rdma != nullptr) policy.rdma->expect_peers(definition_.bricks().size());
    return policy;
  });
}

void VolumeConnection::adopt(const Definition& definition) {
  if (definition_.version != 0 &&
      (definition.id != definition_.id || definition.version <= definition_.version)) {
    return;
  }
  const Definition before = std::exchange(definition_, definition);
  std::erase_if(bricks_,
                [&](const auto& entry) { return definition_.find(entry.first) == nullptr; });
  for (size_t index = 0; index < definition_.groups.size(); ++index) {
    if (index == groups_.size()) groups_.emplace_back(loop_, first_sequence_);
    std::vector<std::shared_ptr<BrickConnection>> members;
    for (const Member& member : definition_.groups[index].members) {
      place(member, before);
      members.push_back(bricks_[member.id]);
    }
    if (members.empty()) groups_[index].drop();
    groups_[index].set_members(std::move(members));
  }
  update_options();
  redefined_.notify_all();
}

// The address by which the volume was first reached is kept, unless that brick is moved.
void VolumeConnection::place(const Member& member, const Definition& before) {
  std::shared_ptr<BrickConnection>& brick = bricks_[member.id];
  const Member* was = before.find(member.id);
  const bool moved = was != nullptr && !was->address.host.empty() && was->address != member.address;
  if (brick && moved) brick->move_to(member.address);
  if (brick) return brick->apply_policy();
  brick = connect(member);
  start(*brick);
}

void VolumeConnection::update_options() {
  const BrickConnection* server = first_group().server();
  options_ =
      (server != nullptr ? *server->greeting() : Greeting()).options(definition_, config_.settings);
  if (config_.redefined) config_.redefined();
}

Task<> VolumeConnection::follow_definition() {
  while (true) {
    while (!has_news_ || definition_.version == 0) co_await news_.wait();
    has_news_ = false;
    if (const auto offered = std::exchange(offered_, std::nullopt)) adopt(*offered);
    if (first_group().server() != nullptr) update_options();
    const auto bricks = bricks_;
    for (const auto& entry : bricks) co_await fetch_definition(entry.second);
  }
}

Task<> VolumeConnection::fetch_definition(std::shared_ptr<BrickConnection> brick) {
  const std::optional<Greeting>& greeting = brick->greeting();
  if (!greeting || greeting->news.definition_version <= definition_.version) co_return;
  if (greeting->definition && greeting->definition->version == greeting->news.definition_version) {
    const Definition definition = *greeting->definition;
    co_return adopt(definition);
  }
  // A session of its own, since the other may be waiting for a link that the news would allow.
  const Join join{loop_.token(), config_.volume};
  BrickConnection session(loop_, network_, brick->member(), join);
  const auto opened = co_await session.open();
  if (!opened) co_return;  // When the brick is back, it will greet us with the definition.
  if (const auto& definition = session.greeting()->definition) adopt(*definition);
  co_await session.close();
}

Task<Result<>> VolumeConnection::settle() {
  const auto bricks = bricks_;
  std::vector<Task<Result<>>> waits;
  for (const auto& entry : bricks) waits.push_back(entry.second->settle());
  const auto verdicts = co_await all_of(loop_, std::move(waits));
  co_return first_failure(verdicts);
}

Task<> VolumeConnection::close() {
  following_.cancel();
  passes_.stop();
  for (GroupConnection& group : groups_) group.stop();
  Scope closings(loop_);
  for (const auto& entry : bricks_) closings.spawn(entry.second->close());
  co_await closings.join();
}

}  // namespace rdmafs::fs
