#include "fs/brick/delegation/grant_table.h"

#include <algorithm>

#include "net/base/rare.h"

namespace rdmafs::fs {

GrantTable::~GrantTable() {
  while (!accounts_.empty()) drop(*HolderPtr(accounts_.begin()->second.holder));
}

void GrantTable::add(const HolderPtr& holder, FileId file) {
  const FileSet set = FileSet::of(file);
  Entry& entry = entries_[{set.block, holder->serial()}];
  if (entry.held == 0) {
    if (size_ >= max_entries_) make_room();
    Account& account = accounts_[holder->serial()];
    account.holder = holder;
    account.by_age.push_back(entry);
    ++account.size;
    ++size_;
    entry.account = &account;
    entry.block = set.block;
  }
  stats_.delegations += (entry.held & set.mask) == 0 ? 1 : 0;
  entry.held |= set.mask;
  holder->has_grants = true;
}

void GrantTable::make_room() {
  rare<"a brick recalls delegations to make room">();
  const auto size_of = [](const auto& account) { return account.second.size; };
  Account& largest = std::ranges::max_element(accounts_, {}, size_of)->second;
  for (size_t left = std::min(Recall::kMaxSets, (largest.size + 1) / 2); left > 0; --left)
    take_back(largest.by_age.front(), UINT64_MAX);
  largest.holder->flush();
}

bool GrantTable::recall(FileId file, bool with_neighbours, const Holder* spared,
                        std::vector<Awaited>& awaited) {
  const FileSet set = FileSet::of(file);
  bool was_held = false;
  for (auto next = entries_.lower_bound({set.block, 0});
       next != entries_.end() && next->first.first == set.block; ++next) {
    Entry& entry = next->second;
    const HolderPtr& holder = entry.account->holder;
    if (holder.get() == spared) continue;
    if ((entry.held & set.mask) != 0) {
      take_back(entry, with_neighbours ? UINT64_MAX : set.mask);
      was_held = true;
    }
    if ((entry.recalled & set.mask) != 0) awaited.push_back({holder, entry.last_recall});
  }
  return was_held;
}

void GrantTable::take_back(Entry& entry, uint64_t mask) {
  const FileSet files{entry.block, entry.held & mask};
  files.for_each([this](FileId file) { handles_.pin(file); });
  entry.recalled |= files.mask;
  entry.last_recall = entry.account->holder->recall(files);
  clear(entry, mask);
}

void GrantTable::clear(Entry& entry, uint64_t mask) {
  stats_.delegations -= std::popcount(entry.held & mask);
  entry.held &= ~mask;
  if (entry.held != 0 || !entry.linked()) return;
  entry.unlink();
  --entry.account->size;
  --size_;
}

void GrantTable::erase_if_unused(std::map<Key, Entry>::iterator place) {
  Entry& entry = place->second;
  if (entry.last_recall <= entry.account->holder->settled()) entry.recalled = 0;
  if (entry.held == 0 && entry.recalled == 0) entries_.erase(place);
}

void GrantTable::remove(const Holder& holder, FileId file) {
  const FileSet set = FileSet::of(file);
  const auto place = entries_.find({set.block, holder.serial()});
  if (place == entries_.end()) return;
  clear(place->second, set.mask);
  erase_if_unused(place);
}

void GrantTable::unpin(FileSet files) {
  files.for_each([this](FileId file) { handles_.unpin(file); });
}

void GrantTable::settle(const Holder& holder, FileSet files) {
  unpin(files);
  const auto place = entries_.find({files.block, holder.serial()});
  if (place != entries_.end()) erase_if_unused(place);
}

void GrantTable::drop(Holder& holder) {
  const auto account = accounts_.find(holder.serial());
  if (account == accounts_.end()) return;
  while (!account->second.by_age.empty()) {
    Entry& entry = account->second.by_age.front();
    clear(entry, UINT64_MAX);
    entries_.erase({entry.block, holder.serial()});
  }
  for (const FileSet& files : holder.give_up()) {
    unpin(files);
    entries_.erase({files.block, holder.serial()});
  }
  accounts_.erase(account);
}

}  // namespace rdmafs::fs
