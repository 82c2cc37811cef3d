#include "fs/brick/delegation/delegator.h"

#include <algorithm>

#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

/// Somebody who has changed the brick's directory tends to go on, and a recall can only follow each
/// change. So the brick waits for this much calm before it delegates again.
constexpr Duration kCalmAfterOutsideChange = 1s;
/// Bounds the work that a busy neighbour on the same filesystem causes.
constexpr Duration kOutsideChangePause = 5ms;

bool is_any_ours(Store& store, const std::vector<DiskHandle>& handles) {
  return std::ranges::any_of(handles, [&](const DiskHandle& handle) {
    const auto file = store.directory->top().open_by_handle(handle);
    const auto id = file ? store.files.labels().read(*file) : Result<FileId>(propagate(file));
    if (!id) return is_inconclusive(id.code());
    return *id != FileId::kNone && store.files.is_indexed(*id, *file);
  });
}

}  // namespace

Delegator::Delegator(ReplicatedStore& store, ClientRegistry& clients, HandleTable& handles,
                     const Config& config)
    : store_(store),
      loop_(store.loop()),
      clients_(clients),
      config_(config),
      earlier_periods_end_(config.periods_end),
      table_(loop_.stats(), handles),
      activity_(loop_),
      is_granting_(store.is_replicated()),
      answered_(loop_),
      watching_(loop_) {
  store.set_recall([this](FileId file) { return recall_from_all(file); });
}

const GrantTable::HolderPtr& Delegator::holder_of(Peer& peer) {
  GrantTable::HolderPtr& holder = holders_[peer.id()];
  if (!holder) holder = std::make_shared<Holder>(loop_, peer, config_.term, ++last_serial_);
  return holder;
}

Holder* Delegator::find_holder(const Peer* peer) const {
  const auto found = peer != nullptr ? holders_.find(peer->id()) : holders_.end();
  return found == holders_.end() ? nullptr : found->second.get();
}

// ---- Grants

// The next run waits only for the clients that are on record.
bool Delegator::grant_file(Peer& peer, const Attributes& file, Activity::Tick then,
                           uint32_t own_changes) {
  if (!is_granting_ || file.links == 0 || is_object(file.id) || loop_.now() < calm_at_ ||
      !activity_.is_unchanged(file.id, then, own_changes) || activity_.is_shared(file.id) ||
      !clients_.is_on_record(peer.id())) {
    return false;
  }
  const GrantTable::HolderPtr& holder = holder_of(peer);
  if (holder->is_far_behind()) return false;
  table_.add(holder, file.id);
  return true;
}

void Delegator::grant(Peer& peer, ListNames::Reply& listing, Activity::Tick then) {
  if (!is_granting_) return;
  listing.delegated = grant_file(peer, listing.directory, then);
  Encoder entries;
  DirectoryEntry entry;
  for (Decoder listed(listing.payload.view()); !listed.done() && listed.get(entry);) {
    entry.delegated = grant_file(peer, entry.attributes, then);
    entries.put(entry);
  }
  listing.payload = Buffer::copy_of(entries.take());
}

// A request that was sent again gets its first reply, and others may have changed the file since.
bool Delegator::Change::grant_new(Peer& peer, const Attributes& file) {
  return delegator_.store_.local().files.is_current(file) &&
         delegator_.grant_file(peer, file, begun_, 1);
}

void Delegator::note_unlinked(const Peer& peer, const Attributes& left) {
  const Holder* holder = left.links == 0 ? find_holder(&peer) : nullptr;
  if (holder != nullptr) table_.remove(*holder, left.id);
}

// ---- Periods

void Delegator::handle_notice(Peer& peer, const Frame& frame) {
  Holder* holder = find_holder(&peer);
  if (holder == nullptr) return;
  if (const auto request = notice_in<Renew>(frame); request && request->term == config_.term) {
    holder->take(*request);
  } else if (const auto answer = notice_in<Returned>(frame);
             answer && answer->term == config_.term) {
    for (const FileSet& files : holder->take(*answer)) table_.settle(*holder, files);
    answered_.notify_all();
  }
  if (is_granting_ && holder->awaits_period()) renew(*holder);
}

// A period ends before the client's session can, and before a mirror can take over.
void Delegator::renew(Holder& holder) {
  holder.begin_period(store_.promise_to_serve(std::min(kDelegationPeriod, config_.lease / 2)));
  config_.periods_end = std::max(config_.periods_end, holder.period_end());
}

void Delegator::drop(const Peer& peer) {
  const auto entry = holders_.extract(peer.id());
  if (!entry) return;
  Holder& holder = *entry.mapped();
  holder.mute();
  holder.end_period();
  table_.drop(holder);
  answered_.notify_all();
}

// A client that has come back has dropped all that it held.
bool Delegator::awaits_earlier_periods() const {
  return !clients_.are_all_back() && loop_.now() < earlier_periods_end_;
}

// ---- Recalls

Delegator::Change::Change(Delegator& delegator, const Peer* changer, const DirtyItems& items,
                          FileId removed)
    : delegator_(delegator), begun_(delegator.now()) {
  const Holder* spared = delegator.find_holder(changer);
  for (const DirtyItem& item : items) {
    const FileId file = item.file;
    if (file == FileId::kNone || is_object(file) || std::ranges::count(files_, file) != 0) continue;
    files_.push_back(file);
    delegator.activity_.begin_change(file);
    if (delegator.table_.recall(file, file == removed, spared, awaited_))
      delegator.activity_.note_recall(file);
  }
  for (const GrantTable::Awaited& recall : awaited_) recall.holder->flush();
  std::erase_if(awaited_,
                [](const auto& recall) { return !recall.holder->may_trust(recall.recall); });
}

Delegator::Change::~Change() {
  for (const FileId file : files_) delegator_.activity_.end_change(file);
}

bool Delegator::Change::may_run() const {
  return awaited_.empty() && (files_.empty() || !delegator_.awaits_earlier_periods());
}

Task<Result<>> Delegator::Change::wait() {
  std::vector<GrantTable::Awaited>* awaited = &awaited_;
  co_await delegator_.await_answers(awaited);
  co_return delegator_.is_closed_ ? fail(kNotServing) : Result<>();
}

Task<Result<std::shared_ptr<void>>> Delegator::recall_from_all(FileId file) {
  const auto change = std::make_shared<Change>(*this, nullptr, items_of_files({file}));
  const auto recalled = co_await change->wait();
  if (!recalled) co_return propagate(recalled);
  co_return change;
}

Task<> Delegator::await_answers(std::vector<GrantTable::Awaited>* awaited) {
  while (!is_closed_ && awaits_earlier_periods()) {
    rare<"a change waits for the delegations of an earlier term or run">();
    co_await clients_.changed().wait_until(earlier_periods_end_);
  }
  for (; !is_closed_ && !awaited->empty(); awaited->pop_back()) {
    Holder& holder = *awaited->back().holder;
    const uint64_t recall = awaited->back().recall;
    while (!is_closed_ && holder.may_trust(recall)) {
      const TimePoint deadline = holder.period_end();
      co_await answered_.wait_until(deadline);
    }
    holder.report_silence(recall);
  }
}

// The table stays as it is, since it also stands for the files that holders may have opened.
std::vector<GrantTable::Awaited> Delegator::recall_everything() {
  std::vector<GrantTable::Awaited> awaited;
  for (const auto& entry : holders_) {
    Holder& holder = *entry.second;
    if (std::exchange(holder.has_grants, false)) holder.recall(Recall::kEverything);
    holder.flush();
    if (holder.may_trust(holder.issued())) awaited.push_back({entry.second, holder.issued()});
  }
  return awaited;
}

Task<> Delegator::recall_all() {
  is_granting_ = false;
  is_ending_ = true;
  std::vector<GrantTable::Awaited> all = recall_everything();
  std::vector<GrantTable::Awaited>* awaited = &all;
  co_await await_answers(awaited);
  for (const auto& entry : holders_) entry.second->end_period();
}

void Delegator::mute() {
  is_granting_ = false;
  is_ending_ = true;
  watching_.cancel();
  for (const auto& entry : holders_) entry.second->mute();
}

void Delegator::close() {
  mute();
  is_closed_ = true;
  answered_.notify_all();
  clients_.changed().notify_all();
}

// ---- Changes from outside

void Delegator::watch(const WatchOutside& watch_outside) {
  if (is_ending_) return;
  auto watch = watch_outside(loop_, store_.local().directory->path());
  if (watch) {
    is_granting_ = true;
    activity_.note_unknown_change();  // What is being read now was not watched.
    return watching_.spawn(follow_outside_changes(std::move(*watch)));
  }
  loop_.log().info("granting no delegations, since direct changes to {} cannot be watched: {}",
                   store_.local().directory->path(), watch.error().text());
}

Task<> Delegator::follow_outside_changes(std::unique_ptr<OutsideWatch> watch) {
  while (true) {
    const auto changes = co_await watch->next();
    if (!changes) {
      loop_.log().error("granting no more delegations, since the disk cannot be watched: {}",
                        changes.error().text());
      is_granting_ = false;
      co_return note_outside_change();
    }
    const auto job = [&store = store_.local(), changes = *changes] {
      return changes.has_overflowed || is_any_ours(store, changes.handles);
    };
    const bool is_ours = co_await offload(loop_, JobClass::kRead, job);
    if (is_ours) {
      note_outside_change();
    } else {
      co_await sleep_for(loop_, kOutsideChangePause);
    }
  }
}

// A file that is gone cannot be told from its handle, so everything is recalled.
void Delegator::note_outside_change() {
  activity_.note_unknown_change();
  const auto has_grants = [](const auto& entry) { return entry.second->has_grants; };
  if (loop_.now() < calm_at_ || std::ranges::any_of(holders_, has_grants))
    calm_at_ = loop_.now() + kCalmAfterOutsideChange;
  recall_everything();
}

}  // namespace rdmafs::fs
