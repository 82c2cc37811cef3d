#include "fs/replica/replica.h"

namespace rdmafs::fs {

Result<std::unique_ptr<Replica>> Replica::open(Loop& loop, Store& store, const Network& network,
                                               const OpenEtcdKey& open_etcd_key,
                                               const Options& options, Hooks hooks) {
  auto dirty_log = DirtyLog::open(store, loop.log());
  if (!dirty_log) return propagate(dirty_log);
  auto replica = std::make_unique<Replica>(loop, store, std::move(*dirty_log), network,
                                           open_etcd_key, std::move(hooks));
  replica->redefine(*store.directory->definition(), options);
  replica->electing_.spawn(replica->candidacy_.run());
  return replica;
}

Replica::Replica(Loop& loop, Store& store, std::unique_ptr<DirtyLog> dirty_log,
                 const Network& network, const OpenEtcdKey& open_etcd_key, Hooks hooks)
    : state_(loop, store, std::move(dirty_log), open_etcd_key),
      network_(network),
      serving_(std::move(hooks.serving)),
      backup_(state_, std::move(hooks.applied)),
      candidacy_(state_, backup_, [this] { return lead(); }),
      retiring_(loop),
      electing_(loop) {
  state_.is_busy = std::move(hooks.is_busy);
}

Task<TermEnd> Replica::lead() {
  manager_ = std::make_shared<InSyncSetManager>(state_, serving_);
  const TermEnd end = co_await manager_->run();
  manager_.reset();
  co_return end;
}

void Replica::redefine(const Definition& definition, const Options& options) {
  options_ = options;
  state_.views.configure(definition, options);
  const auto index = definition.group_of(state_.self);
  if (!index) return retiring_.spawn(leave());

  const Group& group = definition.groups[*index];
  candidacy_.set_group(group);
  state_.copies = std::min(group.copies(), group.copies_to_be());
  state_.minimum = minimum_of(state_.copies);
  std::erase_if(state_.members,
                [&](const auto& entry) { return group.find(entry.first) == nullptr; });
  for (const Member& member : group.members) {
    if (member.id == state_.self) continue;
    std::shared_ptr<MemberConnection>& connection = state_.members[member.id];
    if (connection) {
      connection->control.move_to(member.address);
      connection->data.move_to(member.address);
      connection->data.apply_policy();
      continue;
    }
    connection = std::make_shared<MemberConnection>(state_.loop, network_, member);
    connection->control.start([](const Greeting& /*greeting*/) { return LinkPolicy(); });
    connection->data.start([this](const Greeting& greeting) {
      // The member's own transport=tcp holds here too, unless the volume says otherwise.
      Options mine = options_;
      if (greeting.options(*state_.store.directory->definition(), {}).transport ==
          Transport::kTcp) {
        mine.transport = Transport::kTcp;
      }
      return network_.policy(mine);
    });
  }
}

Task<> Replica::leave() {
  if (std::exchange(leaving_, true)) co_return;
  candidacy_.withdraw();
  if (const auto manager = manager_) co_await manager->hand_over();
  if (state_.role.is_following() && state_.members.contains(state_.role.primary())) {
    const std::shared_ptr<MemberConnection> member = state_.members[state_.role.primary()];
    auto telling = member->control.call<Leave>({state_.self});
    co_await within(state_.loop, kLease, std::move(telling));
  }
  backup_.close_stream();
  // The next pre-vote goes by the stored epoch. A member without a position may have read a view
  // that lists it, and must not record that it was in sync then.
  if (!state_.role.position()) co_return;
  const auto store = [](ReplicaState& state) -> Task<bool> {
    co_await state.store_progress(std::nullopt);
    co_return true;
  };
  auto storing = store(state_);
  co_await within(state_.loop, kLease, std::move(storing));
}

Task<> Replica::disconnect() {
  retiring_.cancel();
  electing_.cancel();
  manager_.reset();
  Scope closings(state_.loop);
  for (const auto& entry : state_.members) {
    closings.spawn(entry.second->control.close());
    closings.spawn(entry.second->data.close());
  }
  co_await closings.join();
}

MemberStatus Replica::member_status() const {
  const MemberRole& role = state_.role;
  MemberStatus status{.role = Role::kWaiting,
                      .epoch = std::max(role.view().epoch, state_.dirty_log->epoch()),
                      .in_sync = role.view().in_sync,
                      .intact = state_.dirty_log->is_intact(),
                      .trouble = state_.trouble(),
                      .copy_status = state_.dirty_log->copy_status()};
  if (manager_ && manager_->is_serving()) {
    status.role = Role::kPrimary;
    status.healing = manager_->healing();
  } else if (role.is_following() && state_.loop.now() < backup_.no_election_before()) {
    status.role = role.state() == MemberRole::State::kBackup ? Role::kBackup : Role::kHealing;
  }
  if (state_.disk.is_stalled()) status.trouble = "its disk has stalled; check it";
  return status;
}

// ---- Requests from other members

Task<Result<Follow::Reply>> Replica::handle(Follow::Request request) {
  if (leaving_) co_return fail(kNotServing, "it is stopping");
  if (request.stream.term <= state_.store.directory->own_group().base_term)
    co_return fail(kNotServing, "its group has changed since; the sender is no longer in it");
  if (request.stream.term < state_.role.min_term()) co_return Follow::Reply{state_.role.min_term()};
  if (manager_) manager_->end();
  if (candidacy_.note_primary(request.stream.term) && state_.members.contains(request.primary)) {
    state_.loop.log().info("following {}", state_.members[request.primary]->name());
  }
  state_.set_etcd_trouble({});
  co_return co_await backup_.handle(request);
}

Task<Result<Empty>> Replica::handle(HandOver::Request request) {
  auto taken = co_await backup_.handle(request);
  candidacy_.wake();
  co_return taken;
}

Task<Result<Empty>> Replica::handle(Leave::Request request) {
  const std::string why = "it is stopping";
  if (const auto manager = manager_) co_await manager->dismiss(request.member, why);
  co_return Empty{};
}

// ---- An administrator's requests

Task<Result<Empty>> Replica::handle(TransferPrimary::Request request) {
  const auto manager = manager_;
  if (!manager || !manager->is_serving()) co_return fail(kNotServing, "it is not the primary");
  co_await manager->hand_over(request.member);
  co_return Empty{};
}

Task<Result<Empty>> Replica::handle(Repair::Request request) {
  const auto manager = manager_;
  if (!manager || !manager->is_serving()) co_return fail(kNotServing, "it is not the primary");
  auto items = decode_at_most<DirtyItem>(Repair::kMaxItems, request.payload.view());
  if (!items) co_return propagate(items);
  const auto begun = co_await manager->repair(request.member, std::move(*items));
  co_return as_reply(begun);
}

Task<Result<>> Replica::distrust() {
  const auto job = [&log = *state_.dirty_log, &superblock = *state_.store.superblock] {
    const auto noted = log.mark_unverified();
    return noted ? superblock.set_corrupt(true) : noted;
  };
  return state_.disk.run(JobClass::kChange, job);
}

}  // namespace rdmafs::fs
