#include "client/volume/delegations.h"

#include <algorithm>

#include "net/base/rare.h"

namespace rdmafs::client {
namespace {

/// A client that is busy renews this early, so it never has to wait.
constexpr Duration kRenewalLead = fs::kDelegationPeriod / 2;
constexpr Duration kRenewalInterval = 200ms;
/// After this long without an answer, calls ask the brick rather than wait for a period.
constexpr Duration kLongestRenewalWait = 1s;

}  // namespace

Delegations::Delegations(Loop& loop, const fs::Options& options, fs::GroupConnection& tree,
                         const InodeTable& inodes, HandlePool& handles, size_t max_weight)
    : loop_(loop),
      options_(options),
      tree_(tree),
      inodes_(inodes),
      handles_(handles),
      max_weight_(max_weight),
      changed_(loop),
      settling_(loop) {}

// ---- Holding

void Delegations::follow_binding() {
  if (binding_.number == tree_.binding()) return;
  settling_.cancel();
  binding_ = {.number = tree_.binding()};
  drop_all();
}

void Delegations::drop_all() {
  ++recalls_;
  for (const auto& entry : held_) ++entry.second.inode->edits;
  held_.clear();
  loop_.stats().delegations = 0;
  changed_.notify_all();
}

Delegations::Ticket Delegations::ticket() {
  follow_binding();
  return {recalls_, inodes_.changes_forgotten()};
}

Delegation* Delegations::accept(Ticket ticket, const InodeRef& inode) {
  if (ticket != this->ticket() || inode->attributes().links == 0) return nullptr;
  trim();
  Delegation& held = held_[inode->id()];
  held.inode = inode;
  by_use_.push_back(held);
  loop_.stats().delegations = held_.size();
  return &held;
}

// The brick need not know: it will recall the file in due course, and get its answer.
void Delegations::give_up(FileId file) {
  if (const auto held = held_.extract(file)) ++held.mapped().inode->edits;
  loop_.stats().delegations = held_.size();
}

void Delegations::trim() {
  while (held_.size() + weight_ > max_weight_) give_up(by_use_.front().inode->id());
}

Delegation* Delegations::find(FileId file) {
  follow_binding();
  const auto found = held_.find(file);
  return found == held_.end() ? nullptr : &found->second;
}

Learnt& Delegations::learnt(Delegation& held) {
  if (!held.learnt) held.learnt = std::make_unique<Learnt>(weight_);
  return *held.learnt;
}

Delegations::Stamp Delegations::stamp(const Inode& inode) {
  const bool is_held = find(inode.id()) != nullptr;
  return {is_held, inode.edits};
}

Delegation* Delegations::unchanged(const Inode& inode, Stamp stamp) {
  trim();
  Delegation* held = find(inode.id());
  const bool holds = stamp.is_held && inode.edits == stamp.edits && inode.changes_under_way == 0;
  return holds ? held : nullptr;
}

// ---- The period

// A client that has been frozen has run no timer, so each use looks at the clock.
bool Delegations::has_period() {
  const TimePoint now = loop_.lease_clock();
  if (now + kRenewalLead > binding_.period_end && now - kRenewalInterval >= binding_.last_asked) {
    binding_.last_asked = now;
    if (!binding_.first_asked) binding_.first_asked = now;
    tree_.notify(notice_frame(fs::Renew{tree_.term(), now.time_since_epoch().count()}));
  }
  return now < binding_.period_end;
}

Delegation* Delegations::trusted(FileId file) {
  Delegation* held = are_wanted() ? find(file) : nullptr;
  if (held == nullptr || held->inode->changes_under_way != 0 || !has_period()) return nullptr;
  by_use_.push_back(*held);
  held->inode->confirm();
  return held;
}

Task<Delegation*> Delegations::confirm(FileId file) {
  if (Delegation* held = trusted(file)) co_return held;
  while (are_wanted() && find(file) != nullptr && !has_period() && binding_.first_asked &&
         loop_.lease_clock() < *binding_.first_asked + kLongestRenewalWait) {
    const TimePoint retry = loop_.now() + kRenewalInterval;
    co_await changed_.wait_until(retry);
  }
  co_return trusted(file);
}

// ---- Notices

void Delegations::handle_notice(const Frame& frame) {
  follow_binding();
  if (const auto recall = notice_in<fs::Recall>(frame); recall && recall->term == tree_.term()) {
    take(*recall);
  } else if (const auto renewed = notice_in<fs::Renewed>(frame);
             renewed && renewed->request.term == tree_.term()) {
    const TimePoint sent =
        std::min(TimePoint(Duration(renewed->request.sent_ns)), loop_.lease_clock());
    const Duration period = std::min<Duration>(renewed->period_ms * 1ms, fs::kDelegationPeriod);
    binding_.period_end = std::max(binding_.period_end, sent + period);
    if (binding_.period_end > loop_.lease_clock()) binding_.first_asked.reset();
    changed_.notify_all();
  }
}

void Delegations::take(const fs::Recall& recall) {
  const auto take_back = [this](FileId file) {
    if (handles_.is_unreported(file)) binding_.to_reclaim.push_back(file);
    if (const Delegation* held = find(file)) expire(*held->inode);
    give_up(file);
  };
  uint64_t number = recall.answered;
  for (const fs::FileSet& files : recall.sets) {
    if (++number <= binding_.answered) continue;
    ++recalls_;
    ++loop_.stats().recalls;
    files.for_each(take_back);
    if (files.mask != fs::Recall::kEverything.mask) continue;
    for (const auto& entry : held_) expire(*entry.second.inode);
    drop_all();
  }
  binding_.answered = std::max(binding_.answered, number);
  if (settling_.empty() && binding_.to_reclaim.empty()) binding_.settled = binding_.answered;
  answer();
  if (settling_.empty() && !binding_.to_reclaim.empty()) settling_.spawn(settle());
}

void Delegations::expire(Inode& inode) {
  if (recalled_ && inode.time_to_live() > Duration::zero()) recalled_(inode);
  inode.expire();
}

Task<> Delegations::settle() {
  rare<"a file that was opened under a delegation is recalled">();
  while (binding_.settled < binding_.answered) {
    const uint64_t answered = binding_.answered;
    const std::vector<FileId> files = std::exchange(binding_.to_reclaim, {});
    for (const FileId file : files) co_await handles_.report(file);
    if (binding_.number != tree_.binding()) co_return;
    binding_.settled = answered;
    answer();
  }
}

void Delegations::answer() {
  tree_.notify(notice_frame(fs::Returned{tree_.term(), binding_.answered, binding_.settled}));
}

// ---- This client's own changes

Delegations::OwnChange::OwnChange(Delegations& all, InodeRef inode)
    : all_(all), inode_(std::move(inode)) {
  ++inode_->edits;
  ++inode_->changes_under_way;
  stamp_ = all_.stamp(*inode_);
}

// Changes that overlap may have run in either order.
void Delegations::OwnChange::succeeded(const std::string& name, FileId file) {
  succeeded();
  Delegation* held = all_.find(inode_->id());
  if (held == nullptr) return;
  if (stamp_.is_held && inode_->edits == stamp_.edits && inode_->changes_under_way == 1) {
    all_.learnt(*held).learn(name, file);
  } else {
    held->learnt.reset();
  }
}

Delegations::OwnChange::~OwnChange() {
  ++inode_->edits;
  --inode_->changes_under_way;
  if (!has_succeeded_ || inode_->attributes().links == 0) {
    ++all_.recalls_;  // A grant from before the change may still be on its way.
    all_.give_up(inode_->id());
  } else if (const auto held = all_.held_.find(inode_->id()); held != all_.held_.end()) {
    if (held->second.learnt) held->second.learnt->forget_values();
  }
}

}  // namespace rdmafs::client
