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

Delegations::Delegations(Loop& loop, const fs::Options& options, Homes groups,
                         const InodeTable& inodes, HandlePool& handles, size_t max_weight)
    : loop_(loop),
      options_(options),
      groups_(std::move(groups)),
      inodes_(inodes),
      handles_(handles),
      max_weight_(max_weight),
      changed_(loop) {}

// ---- Holding

Delegations::Home& Delegations::home_at(fs::GroupIndex index) {
  const auto found = homes_.find(index);
  if (found != homes_.end()) return found->second;
  return homes_.try_emplace(index, loop_, index, groups_(index)).first->second;
}

void Delegations::follow_binding(Home& home) {
  if (home.binding.number == home.group.binding()) return;
  home.settling.cancel();
  home.binding = {.number = home.group.binding()};
  drop_all(home);
}

void Delegations::drop_all(Home& home) {
  ++home.recalls;
  for (auto next = held_.begin(); next != held_.end();) {
    const FileId file = next++->first;
    if (fs::home_of(file) == home.index) give_up(file);
  }
  changed_.notify_all();
}

Delegations::Ticket Delegations::ticket(FileId file) {
  Home& home = home_at(fs::home_of(file));
  follow_binding(home);
  return {home.index, home.recalls, inodes_.changes_forgotten()};
}

Delegation* Delegations::accept(Ticket ticket, const InodeRef& inode) {
  if (ticket != this->ticket(inode->id()) || inode->attributes().links == 0) return nullptr;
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
  const auto home = homes_.find(fs::home_of(file));
  if (home == homes_.end()) return nullptr;
  follow_binding(home->second);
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
bool Delegations::has_period(Home& home) {
  Binding& binding = home.binding;
  const TimePoint now = loop_.lease_clock();
  if (now + kRenewalLead > binding.period_end && now - kRenewalInterval >= binding.last_asked) {
    binding.last_asked = now;
    if (!binding.first_asked) binding.first_asked = now;
    home.group.notify(notice_frame(fs::Renew{home.group.term(), now.time_since_epoch().count()}));
  }
  return now < binding.period_end;
}

Delegation* Delegations::trusted(FileId file) {
  Delegation* held = are_wanted() ? find(file) : nullptr;
  if (held == nullptr || held->inode->changes_under_way != 0 ||
      !has_period(home_at(fs::home_of(file))))
    return nullptr;
  by_use_.push_back(*held);
  held->inode->confirm();
  return held;
}

Task<Delegation*> Delegations::confirm(FileId file) {
  if (Delegation* held = trusted(file)) co_return held;
  Home& home = home_at(fs::home_of(file));
  while (are_wanted() && find(file) != nullptr && !has_period(home) && home.binding.first_asked &&
         loop_.lease_clock() < *home.binding.first_asked + kLongestRenewalWait) {
    const TimePoint retry = loop_.now() + kRenewalInterval;
    co_await changed_.wait_until(retry);
  }
  co_return trusted(file);
}

// ---- Notices

void Delegations::handle_notice(fs::GroupIndex group, const Frame& frame) {
  Home& home = home_at(group);
  follow_binding(home);
  const fs::Term term = home.group.term();
  if (const auto recall = notice_in<fs::Recall>(frame); recall && recall->term == term) {
    take(home, *recall);
  } else if (const auto renewed = notice_in<fs::Renewed>(frame);
             renewed && renewed->request.term == term) {
    const TimePoint sent =
        std::min(TimePoint(Duration(renewed->request.sent_ns)), loop_.lease_clock());
    const Duration period = std::min<Duration>(renewed->period_ms * 1ms, fs::kDelegationPeriod);
    home.binding.period_end = std::max(home.binding.period_end, sent + period);
    if (home.binding.period_end > loop_.lease_clock()) home.binding.first_asked.reset();
    changed_.notify_all();
  }
}

void Delegations::take(Home& home, const fs::Recall& recall) {
  Binding& binding = home.binding;
  const auto take_back = [&](FileId file) {
    if (fs::home_of(file) != home.index) return;  // A junction, whose subvolume has not changed.
    if (handles_.is_unreported(file)) binding.to_reclaim.push_back(file);
    if (const Delegation* held = find(file)) expire(*held->inode);
    give_up(file);
  };
  uint64_t number = recall.answered;
  for (const fs::FileSet& files : recall.sets) {
    if (++number <= binding.answered) continue;
    ++home.recalls;
    ++loop_.stats().recalls;
    files.for_each(take_back);
    if (files.mask != fs::Recall::kEverything.mask) continue;
    for (const auto& [file, held] : held_) {
      if (fs::home_of(file) == home.index) expire(*held.inode);
    }
    drop_all(home);
  }
  binding.answered = std::max(binding.answered, number);
  if (home.settling.empty() && binding.to_reclaim.empty()) binding.settled = binding.answered;
  answer(home);
  if (home.settling.empty() && !binding.to_reclaim.empty()) home.settling.spawn(settle(home));
}

void Delegations::expire(Inode& inode) {
  if (recalled_ && inode.time_to_live() > Duration::zero()) recalled_(inode);
  inode.expire();
}

Task<> Delegations::settle(Home& home) {
  rare<"a file that was opened under a delegation is recalled">();
  Binding& binding = home.binding;
  while (binding.settled < binding.answered) {
    const uint64_t answered = binding.answered;
    const std::vector<FileId> files = std::exchange(binding.to_reclaim, {});
    for (const FileId file : files) co_await handles_.report(file);
    if (binding.number != home.group.binding()) co_return;
    binding.settled = answered;
    answer(home);
  }
}

void Delegations::answer(Home& home) {
  const fs::Returned returned{home.group.term(), home.binding.answered, home.binding.settled};
  home.group.notify(notice_frame(returned));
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
    // A grant from before the change may still be on its way.
    ++all_.home_at(fs::home_of(inode_->id())).recalls;
    all_.give_up(inode_->id());
  } else if (const auto held = all_.held_.find(inode_->id()); held != all_.held_.end()) {
    if (held->second.learnt) held->second.learnt->forget_values();
  }
}

}  // namespace rdmafs::client
