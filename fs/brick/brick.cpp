#include "fs/brick/brick.h"

#include <climits>

#include "fs/brick/dispatch.h"
#include "fs/replica/election/founder_key.h"
#include "fs/replica/election/view_store.h"

namespace rdmafs::fs {
namespace {

/// For what changes on a worker: the write verifier, and a definition that came from the primary.
constexpr Duration kReviewInterval = 500ms;
/// For the changes that are under way when a group gains its first mirror or loses its last.
constexpr Duration kDrainLimit = 3s;

Task<> await_expiry(Loop& loop, std::weak_ptr<void> object, TimePoint deadline = TimePoint::max()) {
  while (!object.expired() && loop.now() < deadline) co_await sleep_for(loop, 2ms);
}

}  // namespace

Result<std::unique_ptr<Brick>> Brick::open(Loop& loop, Seams seams, Config config) {
  auto store = Store::open(seams.host, config.directory, config.volume, loop.log());
  if (!store) return propagate(store);
  auto keys = StoredKeys::load(*(*store)->directory);
  if (!keys) return propagate(keys, "cannot serve " + config.directory);
  auto brick = std::make_unique<Brick>(loop, std::move(seams), std::move(config), std::move(*store),
                                       std::move(*keys));
  brick->review();
  if (!brick->trouble_.empty()) return fail(EIO, "{}", brick->trouble_);
  return brick;
}

Brick::Brick(Loop& loop, Seams seams, Config config, std::unique_ptr<Store> store, StoredKeys keys)
    : loop_(loop),
      seams_(std::move(seams)),
      config_(std::move(config)),
      store_(std::move(store)),
      barrier_(loop),
      maintenance_(loop, *store_),
      options_(resolve_options({}, config_.settings)),
      access_(loop, directory(), seams_.network.keys, std::move(keys), [this] { review(); }),
      scrubber_(loop, *store_, seams_.network, options_),
      load_(loop),
      review_timer_(loop, [this] { review(); }),
      farewells_(loop),
      switching_(loop),
      awaiting_removal_(loop) {}

Task<> Brick::leave() {
  is_stopping_ = true;
  awaiting_removal_.cancel();
  scrubber_.stop();
  co_await switching_.join();
  if (replica_) co_await replica_->leave();
  if (service_) co_await recall_delegations();
  leaving_ = true;
  peers_.clear();
  if (service_) service_->stop_waiting();
}

Task<> Brick::disconnect() {
  leaving_ = true;
  review_timer_.stop();
  end_serving();
  if (replica_) co_await replica_->disconnect();
  co_await farewells_.join();
  replica_.reset();
}

Result<> Brick::close() {
  maintenance_.stop();
  scrubber_.stop();
  access_.stop();
  loop_.wait_for_cancelled_jobs();
  return store_->close();
}

// ---- Its place in the volume

void Brick::review() {
  if (leaving_) return;
  review_timer_.start(kReviewInterval);
  const auto definition = store_->directory->definition();
  const bool is_redefined = std::exchange(definition_, definition) != definition;
  if (is_redefined) {
    take_options();
    access_.follow(definition);
  }
  for (Peer* peer : peers_) review_session(*peer);
  if (is_redefined || !trouble_.empty()) review_place();  // The disk may work again.
  announce();
}

void Brick::take_options() {
  std::vector<Setting> settings = config_.settings;
  std::ranges::copy(volume_settings(definition_->settings), std::back_inserter(settings));
  options_ = resolve_options({}, settings);
  options_.encryption |= resolve_options({}, config_.settings).encryption;
  if (config_.reconfigured) config_.reconfigured(options_);
}

void Brick::review_session(Peer& peer) {
  access_.review(peer);
  if (options_.encryption && !peer.report().is_encrypted) peer.disconnect();
}

void Brick::review_place() {
  const auto placed = take_place();
  const std::string trouble =
      placed ? "" : fmt::format("cannot serve {}: {}", config_.directory, placed.error().text());
  if (std::exchange(trouble_, trouble) != trouble && !placed && news_.number != 0)
    loop_.log().error("{}", trouble_);
}

Result<> Brick::take_place() {
  if (!unrepeatable_) return {};  // switch_mode() will come back here.
  const Member* self = definition_->find(directory().id());
  if (self == nullptr) {
    loop_.log().warn("this brick has been replaced or removed; stop it, and reuse its disk");
    if (service_) service_->follow_definition();
    replica_ ? replica_->redefine(*definition_, options_) : end_serving();
    return {};
  }
  const Group& group = definition_->groups[*definition_->group_of(self->id)];
  if ((self->is_leaving || group.is_draining) && awaiting_removal_.empty() && !is_stopping_)
    awaiting_removal_.spawn(await_removal());
  if (service_) service_->follow_definition();
  if (mode_ && *mode_ != Mode(group)) {
    if (switching_.empty() && !is_stopping_) switching_.spawn(switch_mode());
    return {};
  }
  if (replica_) {
    replica_->redefine(*definition_, options_);
  } else if (group.is_mirrored()) {
    if (auto opened = open_replica(group); !opened) return opened;
  } else if (!service_) {
    if (group.base_term != 0) std::ignore = DirtyLog::erase(directory());
    begin_serving(group.base_term, nullptr);
  }
  mode_.emplace(group);
  return {};
}

Result<> Brick::open_replica(const Group& group) {
  const Replica::Hooks hooks{
      .serving = {.begin = [this](Term term,
                                  auto primary) { begin_serving(term, std::move(primary)); },
                  .end = [this] { end_serving(); },
                  .recall = [this] { return recall_delegations(); }},
      .applied = [this] { maintenance_.nudge(); },
      .is_busy = [this] { return load_.is_busy(); }};
  const OpenEtcdKey open_key =
      group.keeps_own_view ? keys_on_founder(*store_, seams_.network) : seams_.open_etcd_key;
  auto replica = Replica::open(loop_, *store_, seams_.network, open_key, options_, hooks);
  if (replica) replica_ = std::move(*replica);
  return without_value(replica);
}

// No cached reply outlasts this, so the changes that could be in doubt are finished first. To
// clients it is then like a failover: they reclaim their open files and locks.
Task<> Brick::switch_mode() {
  co_await sleep_for(loop_, 0s);  // The service may be the caller.
  if (service_) co_await recall_delegations();
  const std::weak_ptr<void> changes = std::exchange(unrepeatable_, nullptr);
  const TimePoint deadline = loop_.now() + kDrainLimit;
  co_await await_expiry(loop_, changes, deadline);

  const std::weak_ptr<void> service = service_;
  std::shared_ptr<Replica> replica = std::exchange(replica_, nullptr);
  if (replica) co_await replica->leave();
  end_serving();
  co_await await_expiry(loop_, service);
  if (replica) co_await replica->disconnect();
  const std::weak_ptr<void> member = std::exchange(replica, nullptr);
  co_await await_expiry(loop_, member);
  loop_.wait_for_cancelled_jobs();

  mode_.reset();
  unrepeatable_ = std::make_shared<bool>();
  review_place();
}

// Group 0 tells only the bricks in the definition of a new one, so a brick that is on its way out
// must ask. Its clients may know no other brick.
Task<> Brick::await_removal() {
  VolumeConnection volume(loop_, seams_.network, {.settings = {{"transport", "tcp"}}});
  const auto is_going = [this] {
    const Member* self = definition_->find(directory().id());
    return self != nullptr && (self->is_leaving || directory().own_group().is_draining);
  };
  while (is_going()) {
    volume.adopt(*definition_);
    co_await sleep_for(loop_, 50ms);
    if (volume.definition().version <= definition_->version) continue;
    const Adopt::Request request{{}, Buffer::copy_of(encode(volume.definition()))};
    const auto adopted = co_await handle(request);
    if (!adopted) co_await sleep_for(loop_, 1s);
  }
  co_await volume.close();
}

// Without the records, no client is waited for, and none can reclaim a lock.
void Brick::begin_serving(Term term, std::shared_ptr<Replication> replication) {
  const auto clients = store_->clients.list();
  if (!clients)
    loop_.log().error("cannot read {}; clients lose their locks", clients.error().text());
  const FileService::Parts parts{
      loop_,   *store_, maintenance_, seams_.network, seams_.watch_outside, peers_,
      access_, load_,   options_,     periods_end_,   [this] { review(); }};
  const ClientRegistry::Known known{clients.value_or(std::set<Token>()),
                                    clients && !store_->superblock->is_copy()};
  if (!replication) store_->subvolumes.set_enforcing(true);  // It may have been a backup.
  store_->subvolumes.end_heal();  // A copy can be promoted half-way through one.
  service_ = std::make_shared<FileService>(parts, term, std::move(replication), known);
  announce();
}

void Brick::end_serving() {
  const std::shared_ptr<FileService> service = std::exchange(service_, nullptr);
  if (!service) return;
  announce();
  service->close();
  farewells_.spawn(service->say_goodbye());
}

Task<> Brick::recall_delegations() {
  return service_ ? service_->recall_delegations() : sleep_for(loop_, periods_end_ - loop_.now());
}

// While a mirror that has lost nothing is about to take over, clients must not hear of a loss.
void Brick::announce() {
  const bool is_giving_up = service_ && replica_ && replica_->is_giving_up();
  const News now{news_.number, definition_ ? definition_->version : 0,
                 service_ ? std::optional(service_->term()) : std::nullopt,
                 is_giving_up ? news_.verifier : store_->superblock->verifier(),
                 access_.next_key()};
  if (now == news_) return;
  news_ = now;
  ++news_.number;
  for (Peer* peer : peers_) peer->notify(notice_frame(news_));
}

Greeting Brick::greeting(Level peer_level) const {
  std::optional<Definition> shown;
  if (definition_) shown = peer_level < 2 ? definition_->for_release_1() : *definition_;
  return {directory().id(), news_,          volume_settings(config_.settings),
          std::move(shown), RDMAFS_VERSION, kNewestLevel};
}

MemberStatus Brick::member_status() const {
  if (!definition_) return {Role::kBlank};
  if (definition_->find(directory().id()) == nullptr) return {Role::kRetired};
  if (replica_) return replica_->member_status();
  return {service_ ? Role::kPrimary : Role::kWaiting, 0, {directory().id()}, true, {}, trouble_};
}

std::vector<Subvolume> Brick::subvolumes() const {
  std::vector<Subvolume> all = store_->subvolumes.accounts().list();
  std::erase_if(all, [&](const Subvolume& one) { return directory().is_junction(one.root); });
  if (directory().group() == 0) return all;
  for (Subvolume& one : all) one.path = service_ ? service_->junction_path(one.root) : "";
  return all;
}

// ---- Sessions

Result<Service::Greeted> Brick::greet(const Join& join, const KeyIdentity& key) {
  if (!join.volume.empty() && !definition_) {
    return fail(ENOENT,
                "it is blank, or came back empty; mount its disk and restart it, or give it a "
                "volume with `rdmafs volume create`");
  }
  const auto rights = access_.rights_of(key);
  if (!rights) return propagate(rights);
  if (!join.volume.empty() && join.volume != definition_->name) {
    return fail(ENOENT, "it has no volume '{}'; it serves '{}', so mount that or ask another brick",
                join.volume.substr(0, NAME_MAX), definition_->name);
  }
  Greeting shown = greeting(join.level);
  shown.rights = *rights;
  if (shown.definition && !rights->has_volume_key) {
    shown.definition->keys = {};
    for (std::string& url : shown.definition->etcd) url = without_password(url);
  }
  return Greeted{AccessControl::session_for(join.client, key, *rights), encode(shown)};
}

void Brick::attached(Peer& peer) {
  if (!leaving_ && std::ranges::count(peers_, &peer) == 0) peers_.push_back(&peer);
  peer.notify(notice_frame(news_));
  review_session(peer);
}

void Brick::notice(Peer& peer, const Frame& frame) {
  if (service_) service_->handle_notice(peer, frame);
}

Task<> Brick::depart(Peer& peer) {
  std::erase(peers_, &peer);
  access_.forget(peer);
  if (service_) co_await service_->depart(peer);
}

bool Brick::is_repeatable(uint16_t rpc) const { return runs_again_if_resent(rpc); }

Task<Result<Packed>> Brick::serve(Peer& peer, PackedRequest request) {
  return dispatch(loop_, {*this, access_, replica_, service_, unrepeatable_}, peer,
                  std::move(request));
}

}  // namespace rdmafs::fs
