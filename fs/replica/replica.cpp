#include "fs/replica/replica.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kStagger = 150ms;
/// A member that has just started cannot tell its position, so one that can should win.
constexpr Duration kStartHandicap = 1s;
constexpr Duration kRetryPause = 300ms;
/// A promoted copy may not know the latest epoch or id, so it leaps over any that can be in use.
constexpr uint64_t kEpochLeap = 1 << 16;
constexpr uint64_t kIdLeap = uint64_t{1} << 36;

}  // namespace

Result<std::unique_ptr<Replica>> Replica::open(Loop& loop, Store& store, const Network& network,
                                               const Options& options, Hooks hooks) {
  auto journal = Journal::open(store);
  if (!journal) return propagate(journal);
  auto replica =
      std::make_unique<Replica>(loop, store, std::move(*journal), network, std::move(hooks));
  replica->redefine(*store.directory->definition(), options);
  replica->taking_part_.spawn(replica->take_part());
  return replica;
}

Replica::Replica(Loop& loop, Store& store, std::unique_ptr<Journal> journal, const Network& network,
                 Hooks hooks)
    : site_(loop, store, std::move(journal),
            *store.directory->definition()->group_of(store.directory->id())),
      network_(network),
      hooks_(std::move(hooks)),
      known_tenure_(site_.floor),
      patient_until_(loop.now() + kPromise + kStartHandicap),
      backup_(site_),
      woken_(loop),
      retiring_(loop),
      taking_part_(loop) {
  site_.applied = hooks_.applied;
}

void Replica::redefine(const Definition& definition, const Options& options) {
  options_ = options;
  site_.rolls.configure(definition, options);
  const auto index = definition.group_of(site_.self);
  if (!index) return retiring_.spawn(leave());

  const Group& group = definition.groups[*index];
  is_founder_ = group.founder == site_.self;
  stagger_ = kStagger * (group.find(site_.self) - group.members.data());
  site_.minimum = (group.members.size() + 1) / 2;
  std::erase_if(site_.mirrors,
                [&](const auto& entry) { return group.find(entry.first) == nullptr; });
  for (const Member& member : group.members) {
    if (member.id == site_.self) continue;
    std::shared_ptr<Mirror>& mirror = site_.mirrors[member.id];
    if (mirror) {
      mirror->control.move_to(member.address);
      mirror->data.move_to(member.address);
      mirror->data.apply_policy();
      continue;
    }
    mirror = std::make_shared<Mirror>(site_.loop, network_, member);
    mirror->control.start([](const Greeting& /*greeting*/) { return LinkPolicy(); });
    mirror->data.start([this](const Greeting& greeting) {
      // The member's own transport=tcp holds here too, unless the volume says otherwise.
      Options mine = options_;
      if (greeting.options(*site_.store.directory->definition(), {}).transport == Transport::kTcp) {
        mine.transport = Transport::kTcp;
      }
      return network_.policy(mine);
    });
  }
}

Task<> Replica::leave() {
  if (std::exchange(leaving_, true)) co_return;
  if (const auto steward = steward_) co_return co_await steward->hand_over();
  const Token* primary = backup_.primary();
  if (primary != nullptr && site_.mirrors.contains(*primary)) {
    const std::shared_ptr<Mirror> mirror = site_.mirrors[*primary];
    auto telling = mirror->control.call<Leave>({site_.self});
    co_await within(site_.loop, kLease, std::move(telling));
  }
  backup_.break_bond();
}

Task<> Replica::disconnect() {
  retiring_.cancel();
  taking_part_.cancel();
  steward_.reset();
  Scope closings(site_.loop);
  for (const auto& entry : site_.mirrors) {
    closings.spawn(entry.second->control.close());
    closings.spawn(entry.second->data.close());
  }
  co_await closings.join();
}

Standing Replica::standing() const {
  Standing standing{Role::kWaiting,
                    std::max(site_.roll.epoch, site_.journal->epoch()),
                    site_.roll.in_sync,
                    site_.journal->is_intact(),
                    {},
                    site_.trouble};
  if (steward_ && steward_->is_serving()) {
    standing.role = Role::kPrimary;
    standing.healing = steward_->healing();
  } else if (backup_.primary() != nullptr && site_.loop.now() < backup_.promised_until()) {
    standing.role = site_.position ? Role::kBackup : Role::kHealing;
  }
  if (site_.disk.is_stalled()) standing.trouble = "its disk has stalled; check it";
  return standing;
}

// ---- Requests from other members

template <class Rpc>
Task<Result<Packed>> Replica::serve_as(PackedRequest packed) {
  auto request = unpack<typename Rpc::Request>(packed);
  if (!request) co_return propagate(request);
  const auto reply = co_await handle(std::move(*request));
  if (std::is_same_v<Rpc, HandOver>) woken_.notify_all();
  if (!reply) co_return propagate(reply);
  co_return pack(*reply);
}

Task<Result<Packed>> Replica::serve(PackedRequest request) {
  Task<Result<Packed>> (Replica::*server)(PackedRequest) = nullptr;
  ReplicaRpcs::find(request.rpc, [&]<class Rpc>(Rpc) { server = &Replica::serve_as<Rpc>; });
  return (this->*server)(std::move(request));
}

Task<Result<Follow::Reply>> Replica::handle(Follow::Request request) {
  if (leaving_) co_return fail(kNotServing, "it is stopping");
  if (request.bond.tenure < site_.floor) co_return Follow::Reply{site_.floor};
  if (steward_) steward_->end();
  if (std::exchange(known_tenure_, request.bond.tenure) != request.bond.tenure &&
      site_.mirrors.contains(request.primary)) {
    site_.loop.log().info("following {}", site_.mirrors[request.primary]->name());
  }
  patient_until_ = {};
  co_return co_await backup_.handle(request);
}

Task<Result<Empty>> Replica::handle(Leave::Request request) {
  if (const auto steward = steward_) co_await steward->dismiss(request.member);
  co_return Empty{};
}

// ---- Elections

TimePoint Replica::earliest_stand() const {
  return std::max(backup_.promised_until(), patient_until_) + stagger_;
}

// The first look comes at once, for a member that needs nobody's leave.
Task<> Replica::take_part() {
  Loop& loop = site_.loop;
  while (!leaving_) {
    const auto roll = co_await site_.rolls.read();
    if (roll) {
      co_await consider(*roll);
    } else if (loop.now() >= earliest_stand() || site_.floor == 0) {
      site_.complain(roll.error().text());
    }
    if (wanted_tenure_ != 0 && roll) continue;
    TimePoint next = loop.now() + kRetryPause;
    do {
      co_await woken_.wait_until(next);
      next = earliest_stand();
    } while (loop.now() < next && site_.floor != 0);
  }
}

Result<> Replica::check_eligible(const Roll& roll) const {
  if (roll.epoch < site_.journal->epoch()) {
    return fail(ESTALE,
                "etcd has lost this group's latest record; if no brick of it serves, choose one "
                "with `rdmafs volume promote`");
  }
  if (roll.epoch == 0 ? is_founder_ : roll.has(site_.self)) return {};
  return fail(EAGAIN,
              "this copy is out of date, and waits to be healed; start a brick that is in sync");
}

Task<> Replica::consider(Roll roll) {
  const TimePoint now = site_.loop.now();
  const bool is_ours = roll.epoch == 0 || roll.primary == site_.self;
  const bool is_alone = is_ours && roll.in_sync.size() <= 1;
  const auto eligible = check_eligible(roll);
  if (!is_ours || !eligible) wanted_tenure_ = 0;
  // No other member can hold a lease while the roll names this one as primary.
  const bool need_not_wait = eligible && (is_alone || wanted_tenure_ != 0);
  if (leaving_ || (now < earliest_stand() && !need_not_wait)) co_return;
  if (!eligible) {
    if (roll.epoch >= site_.roll.epoch) site_.roll = roll;
    co_return site_.complain(eligible.error().text());
  }
  site_.roll = roll;
  if (!site_.journal->is_intact() && roll.in_sync.size() > 1) co_return co_await resign(roll);
  if (!is_ours &&
      std::exchange(known_tenure_, std::max(known_tenure_, roll.tenure)) < roll.tenure) {
    patient_until_ = now + kPromise;  // It has only just won, and is about to call.
    co_return;
  }
  co_await stand(roll);
}

// Waiting longer would not do: a member that has every change may be only cut off. If all have lost
// power, they resign one by one, and the last stands.
Task<> Replica::resign(Roll roll) {
  wanted_tenure_ = 0;
  Roll wanted = roll;
  ++wanted.epoch;
  std::erase(wanted.in_sync, site_.self);
  if (wanted.primary == site_.self) wanted.primary = {};
  const auto outcome = co_await site_.rolls.swap(roll, wanted);
  if (outcome == wanted)
    site_.loop.log().warn("this copy may have lost writes, so it is no longer in sync");
}

Task<> Replica::stand(Roll roll) {
  const Tenure tenure = std::max(roll.epoch + 1, std::exchange(wanted_tenure_, 0));
  Roll wanted{tenure, tenure, site_.self, roll.in_sync};
  if (roll.primary != site_.self) std::erase(wanted.in_sync, roll.primary);
  if (roll.epoch == 0) wanted.in_sync = {site_.self};

  // From here on the old primary gets no answer, so its lease cannot come back.
  backup_.break_bond();
  site_.floor = std::max(site_.floor, roll.tenure + 1);
  const auto prepare = [this, floor = site_.floor] {
    Result<> done = site_.journal->raise(floor, 0);
    if (done) done = site_.store.ledger->restart_changes(0);
    if (done && !site_.journal->is_intact()) done = site_.journal->record_everything();
    return done;
  };
  co_await site_.changing.wait_for_earlier();
  const auto prepared = co_await site_.on_disk(DiskWatch::kChangeLimit, prepare);
  if (!prepared)
    co_return site_.complain(fmt::format("the disk fails: {}; check it", prepared.error().text()));
  if (backup_.primary() != nullptr || leaving_) co_return;

  const auto outcome = co_await site_.rolls.swap(roll, wanted);
  if (!outcome) co_return site_.complain(outcome.error().text());
  if (*outcome != wanted || backup_.primary() != nullptr || site_.floor > tenure) co_return;
  site_.floor = known_tenure_ = tenure;
  site_.roll = wanted;
  co_await lead();
}

Task<> Replica::lead() {
  const Tenure tenure = site_.roll.tenure;
  if (!site_.position || !site_.journal->is_intact()) {
    const bool is_alone = site_.roll.in_sync.size() == 1;
    const auto settle = [&] {
      site_.journal->rebase();
      return is_alone ? site_.journal->vouch() : Result<>();
    };
    const auto settled = co_await site_.on_disk(DiskWatch::kChangeLimit, settle);
    if (!settled || site_.floor != tenure) co_return;
    site_.replies.replace({});
    site_.position = {tenure, 0};
  }
  if (leaving_) co_return;
  site_.trouble.clear();
  steward_ = std::make_shared<Steward>(site_, Steward::Hooks{hooks_.begin, hooks_.end});
  co_await steward_->run();
  wanted_tenure_ = steward_->wanted_tenure().value_or(0);

  steward_.reset();
  site_.floor = std::max(site_.floor, tenure + 1);
  if (backup_.primary() == nullptr) patient_until_ = site_.loop.now() + kPromise;
}

Task<Result<>> Replica::distrust() {
  return site_.on_disk(DiskWatch::kOtherLimit, [this] { return site_.journal->disavow(); });
}

Task<Result<>> Replica::promote(uint64_t epoch) {
  if (steward_ || site_.loop.now() < backup_.promised_until()) {
    co_return fail(
        EBUSY, "its group may have a primary; wait a few seconds, and see `rdmafs volume status`");
  }
  const auto roll = co_await site_.rolls.read();
  if (!roll) co_return propagate(roll);
  // Under a new boot token it counts as damaged, so clients are told and everything is compared.
  const auto prepare = [this, boot = site_.loop.random()] {
    Ledger& ledger = *site_.store.ledger;
    const auto retired = ledger.retire_id(FileId{ledger.next_id() + kIdLeap});
    return retired ? ledger.share_boot(boot) : retired;
  };
  auto prepared = co_await site_.on_disk(DiskWatch::kOtherLimit, prepare);
  if (!prepared) co_return prepared;
  const uint64_t next = std::max({epoch, roll->epoch, site_.journal->epoch()}) + kEpochLeap;
  const Roll wanted{next, next, site_.self, {site_.self}};
  const auto outcome = co_await site_.rolls.swap(*roll, wanted);
  if (!outcome) co_return propagate(outcome);
  if (*outcome != wanted)
    co_return fail(EAGAIN, "its group has changed meanwhile; see `rdmafs volume status`");
  site_.loop.log().warn("promoted: this is now the only copy in sync");
  woken_.notify_all();
  co_return {};
}

}  // namespace rdmafs::fs
