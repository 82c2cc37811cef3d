#include "fs/cluster/group_connection.h"

#include <numeric>

namespace rdmafs::fs {

GroupConnection::GroupConnection(Loop& loop, uint64_t first_sequence)
    : loop_(loop),
      free_slots_(kMaxSlots),
      last_sequence_(first_sequence),
      syncing_(loop, Sync::kMaxAtOnce),
      changed_(loop),
      restorer_(loop) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
  restorer_.spawn(keep_restored());
}

SavedConnection::Group GroupConnection::save() const {
  return {has_restore(), term_, verifier_, {old_verifiers_.begin(), old_verifiers_.end()}};
}

void GroupConnection::restore(const SavedConnection::Group& saved) {
  term_ = saved.term;
  verifier_ = saved.verifier;
  old_verifiers_ = {saved.old_verifiers.begin(), saved.old_verifiers.end()};
}

void GroupConnection::set_restore(Restore restore) {
  restore_ = std::move(restore);
  restored_binding_ = 0;
  changed_.notify_all();
}

void GroupConnection::set_members(std::vector<std::shared_ptr<BrickConnection>> members) {
  members_ = std::move(members);
  review();
}

void GroupConnection::drop() {
  if (std::exchange(is_dropped_, true)) return;
  set_members({});
  if (last_server_) std::exchange(last_server_, nullptr)->abandon();
  changed_.notify_all();
}

// A primary that was deposed may not know it yet, so no term is followed after a later one. Calls
// are given up only for another server. One that comes back in a new term answers them itself, so
// they are not in doubt, although it may have no cached replies from before.
void GroupConnection::review() {
  std::shared_ptr<BrickConnection> server;
  const Term last_term = term_;
  for (const auto& member : members_) {
    const auto& greeting = member->greeting();
    if (!greeting || !greeting->news.serving || *greeting->news.serving < term_) continue;
    server = member;
    term_ = *greeting->news.serving;
  }
  if (server) note_verifier(*server);
  const uint64_t session = server ? server->session_number() : 0;
  if (server == server_ && session == session_number_ && term_ == last_term) return;
  if (server && (server != last_server_ || (server_ && session != session_number_))) {
    if (last_server_) last_server_->abandon();
    last_server_ = server;
  }
  if (server && server != server_ && last_term != 0 && binding_ > 1) {
    loop_.log().info("{} is the primary now", server->member().address.text());
  }
  server_ = std::move(server);
  session_number_ = session;
  ++binding_;
  changed_.notify_all();
}

void GroupConnection::note_verifier(const BrickConnection& server) {
  const auto before = std::exchange(verifier_, server.greeting()->news.verifier);
  if (!before || before == verifier_) return;
  old_verifiers_.insert(*before);
  old_verifiers_.erase(*verifier_);  // A mirror that lost nothing has taken over.
  loop_.log().warn("the brick at {} lost power or had a disk error; unsynced writes may be gone",
                   server.member().address.text());
}

std::string GroupConnection::trouble() const {
  if (server_) return server_->status().reason;
  if (members_.size() == 1 && !members_.front()->is_up()) return members_.front()->status().reason;
  return "no brick of its group serves; `rdmafs volume status` says why";
}

// Being woken puts this behind the calls that the old binding did answer, so what they took is
// already on record when restore_ looks.
Task<> GroupConnection::keep_restored() {
  while (true) {
    while (restored_binding_ == binding_ || !server_ || unanswered_ > 0) co_await changed_.wait();
    const uint64_t binding = binding_;
    if (restore_) {
      const uint64_t reply_cache_id = co_await restore_();
      reply_cache_id_ = reply_cache_id;
    }
    restored_binding_ = binding;
    changed_.notify_all();
  }
}

Task<Result<Packed>> GroupConnection::send_until_answered(Call call) {
  Attempts attempts(*this, call.resent == Resent::kGetsCachedReply);
  while (true) {
    if (!attempts.is_ready()) co_await attempts.get_ready();
    if (is_dropped_) co_return fail(ESTALE);
    std::optional<Semaphore::Permit> permit;
    if (call.is_sync) {
      co_await permit.emplace(syncing_).wait();
      if (!attempts.is_ready() || is_dropped_) continue;
    }
    if (call.allowed && !call.allowed()) co_return fail(EIO);
    if (call.pack_in_doubt && attempts.in_doubt()) call.request = call.pack_in_doubt();
    const RequestTag tag = attempts.begin();
    auto outcome = co_await send(call.name, call.request, tag);
    if (attempts.is_final(outcome)) co_return outcome;
  }
}

Task<Result<Packed>> GroupConnection::send(std::string_view name, PackedRequest request,
                                           RequestTag tag) {
  const std::shared_ptr<BrickConnection> server = server_;
  if (!server) co_return fail(kNeverSent);
  tag.term = term_;
  if (term_ != 0) request.body += encode(tag);
  const TimePoint begun = loop_.now();
  const Unanswered counted(*this);
  auto outcome = co_await server->call(std::move(request));
  loop_.stats().called[name].add(loop_.now() - begun, !outcome);
  // An application sees only the errno, so the brick's words go to the log.
  if (!outcome && !outcome.error().message.empty()) {
    loop_.log().warn("{} failed on {}: {}", name, server->member().address.text(),
                     outcome.error().message);
  }
  co_return outcome;
}

GroupConnection::Attempts::Attempts(GroupConnection& group, bool gets_cached_reply)
    : group_(group), gets_cached_reply_(gets_cached_reply), backoff_(group.loop_, 250ms, 1s) {}

GroupConnection::Attempts::~Attempts() {
  if (tag_.sequence == 0) return;
  if (group_.free_slots_.empty()) group_.changed_.notify_all();
  group_.free_slots_.push_back(tag_.slot);
}

// A group caches replies across a failover only for clients that reclaim, and never in term 0.
bool GroupConnection::Attempts::lacks_slot() const {
  return gets_cached_reply_ && group_.restore_ && group_.term_ != 0 && tag_.sequence == 0;
}

bool GroupConnection::Attempts::is_ready() const {
  if (group_.is_dropped_) return true;
  return group_.restored_binding_ == group_.binding_ &&
         (binding_ != group_.binding_ || pause_ == 0s) &&
         (!lacks_slot() || !group_.free_slots_.empty());
}

Task<> GroupConnection::Attempts::get_ready() {
  const TimePoint retry = group_.loop_.now() + pause_;
  while (binding_ == group_.binding_ && group_.loop_.now() < retry) {
    co_await group_.changed_.wait_until(retry);
  }
  pause_ = {};
  while (!is_ready()) co_await group_.changed_.wait();
}

bool GroupConnection::Attempts::in_doubt() {
  in_doubt_ |= may_have_run_ && (reply_cache_id_ == 0 || reply_cache_id_ != group_.reply_cache_id_);
  return in_doubt_;
}

RequestTag GroupConnection::Attempts::begin() {
  if (lacks_slot()) {
    tag_ = {.slot = group_.free_slots_.back(), .sequence = ++group_.last_sequence_};
    group_.free_slots_.pop_back();
  }
  binding_ = group_.binding_;
  reply_cache_id_ = group_.reply_cache_id_;
  return tag_;
}

bool GroupConnection::Attempts::is_final(const Result<Packed>& outcome) {
  may_have_run_ |= outcome.is(kMayHaveRun) || outcome.is(kNotServing);
  const bool is_refused = outcome.is(kGroupAway) || outcome.is(kNotServing);
  if (is_refused) pause_ = backoff_.next();
  return !is_refused && !has_lost_session(outcome);
}

}  // namespace rdmafs::fs
