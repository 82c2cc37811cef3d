#include "tests/sim/disk/filesystem.h"

#include <algorithm>
#include <cassert>

namespace rdmafs::sim {
namespace {

/// The lowest, so that numbers are soon used again, as in ext4.
uint64_t free_number(const Image& image) {
  std::set<uint64_t> taken;
  for (const auto& [id, node] : image.nodes) taken.insert(node.number);
  uint64_t number = 2;
  while (taken.contains(number)) ++number;
  return number;
}

PagePtr page_or_null(const Node& node, uint64_t index) {
  const auto found = node.pages.find(index);
  return found == node.pages.end() ? nullptr : found->second;
}

PagePtr tear(const Page& before, const Page& after, uint64_t new_sectors) {
  auto torn = std::make_shared<Page>(before);
  for (size_t at = 0; at < kPageBytes; at += kSectorBytes, new_sectors /= 2) {
    if (new_sectors % 2 != 0) std::copy_n(&after.at(at), kSectorBytes, &torn->at(at));
  }
  return torn;
}

}  // namespace

Filesystem::Filesystem(uint64_t seed, Clock clock) : dice_(seed), clock_(std::move(clock)) {
  durable_.nodes[kRootNode] = {.number = 2, .mode = S_IFDIR | 0755, .links = 2};
  mount();
}

uint64_t Filesystem::position_of(const std::string& name) const {
  uint64_t hash = order_;
  for (const char byte : name) hash = (hash ^ (hash >> 29) ^ byte) * 0x9e3779b97f4a7c15U;
  return hash >> 2;
}

// ---- Room

uint64_t Filesystem::used_pages() const {
  uint64_t pages = 0;
  for (const auto& [id, node] : live_.nodes) pages += node.page_count();
  return pages;
}

uint64_t Filesystem::free_pages() const {
  constexpr uint64_t kPlenty = uint64_t{1} << 24;
  return capacity_pages_ ? *capacity_pages_ - std::min(*capacity_pages_, used_pages()) : kPlenty;
}

void Filesystem::set_free_pages(std::optional<uint64_t> pages) {
  capacity_pages_ = pages ? std::optional(used_pages() + *pages) : std::nullopt;
}

// ---- Changes

void Filesystem::change(Change edit, const std::vector<NodeId>& touched, Affects affects) {
  edit(live_);
  journal(std::move(edit), touched, affects);
  for (const NodeId id : touched) free_if_unused(id);
}

NodeId Filesystem::create(NodeId directory, const std::string& name, Node node) {
  const NodeId id = ++last_id_;
  node.number = free_number(live_);
  node.atime = node.mtime = node.ctime = node.birth = now();
  const auto add = [=](Image& image) {
    image.nodes[id] = node;
    image.add_entry(directory, name, id, node.birth);
  };
  change(add, {directory, id}, Affects::kData);
  return id;
}

size_t Filesystem::write(NodeId file, uint64_t offset, std::string_view bytes) {
  Node& node = live_[file];
  uint64_t room = free_pages();
  size_t done = 0;
  while (done < bytes.size()) {
    const uint64_t at = offset + done;
    if (!node.pages.contains(at / kPageBytes) && room-- == 0) break;
    const std::string_view part = bytes.substr(done, kPageBytes - at % kPageBytes);
    node.write(at, part);
    node.size = std::max(node.size, at + part.size());
    cached_[file].dirty_pages.insert(at / kPageBytes);
    if (dice_.percent(eagerness_)) write_back(file, at / kPageBytes, false);
    done += part.size();
  }
  return done;
}

void Filesystem::release(NodeId file) {
  --cached_.at(file).holders;
  free_if_unused(file);
}

void Filesystem::free_if_unused(NodeId file) {
  const auto found = live_.nodes.find(file);
  if (found == live_.nodes.end() || found->second.links != 0 || cached_[file].holders != 0) return;
  live_.nodes.erase(found);
  cached_.erase(file);
}

// ---- The way to the disk

void Filesystem::journal(Change edit, const std::vector<NodeId>& touched, Affects affects) {
  journal_.push_back(std::move(edit));
  for (const NodeId id : touched) {
    Cached& cached = cached_[id];
    cached.last_change = committed_ + journal_.size();
    if (affects == Affects::kData) cached.last_data_change = cached.last_change;
  }
}

void Filesystem::commit(uint64_t through) {
  for (; committed_ < through; ++committed_) {
    journal_.front()(durable_);
    journal_.pop_front();
  }
}

void Filesystem::write_back(NodeId file, uint64_t index, bool is_torn) {
  Cached& cached = cached_.at(file);
  cached.dirty_pages.erase(index);
  const PagePtr page = page_or_null(live_[file], index);
  if (index * kPageBytes >= live_[file].size) return;  // It has been truncated away.
  const uint64_t end = std::min(live_[file].size, (index + 1) * kPageBytes);
  if (page && cached.last_data_change <= committed_) {
    Node& stored = durable_[file];
    if (const PagePtr before = page_or_null(stored, index)) {
      stored.pages[index] = is_torn ? tear(*before, *page, dice_.next()) : page;
      if (is_torn || end <= stored.size) return;
    }
  }
  const auto allocate = [=](Image& image) {
    if (page)
      image[file].pages[index] = page;  // Otherwise it was punched, and only the size is left.
    image[file].size = std::max(image[file].size, end);
  };
  journal(allocate, {file}, Affects::kData);
}

void Filesystem::write_back_all(NodeId file) {
  const std::set<uint64_t>& dirty = cached_[file].dirty_pages;
  while (!dirty.empty()) write_back(file, *dirty.begin(), false);
}

void Filesystem::sync(NodeId file, bool data_only) {
  write_back_all(file);
  commit(data_only ? cached_[file].last_data_change : cached_[file].last_change);
}

void Filesystem::sync_all() {
  for (const auto& entry : cached_) write_back_all(entry.first);
  commit(committed_ + journal_.size());
  for (const auto& [id, node] : live_.nodes) {
    if (!node.index.empty()) durable_[id].index = node.index;
  }
}

void Filesystem::lose_unsynced(std::optional<NodeId> file) {
  commit(committed_ + journal_.size());
  for (auto& [id, cached] : cached_) {
    if ((file && id != *file) || cached.dirty_pages.empty()) continue;
    cached.dirty_pages.clear();
    Node& stored = durable_[id];
    stored.punch(stored.size, UINT64_MAX);
    stored.size = live_[id].size;
    live_[id].pages = stored.pages;
  }
}

// ---- Mounting again

void Filesystem::lose_power() {
  const uint64_t share = dice_.one_of({0, 0, 50, 100});
  for (auto& [id, cached] : cached_) {
    for (const uint64_t index : std::set(cached.dirty_pages)) {
      if (dice_.percent(share)) write_back(id, index, dice_.one_in(4));
    }
  }
  const uint64_t any = dice_.below(journal_.size() + 1);
  commit(committed_ + dice_.one_of<uint64_t>({0, any, any, journal_.size()}));
  mount();
}

void Filesystem::roll_back(Image snapshot, Remount remount) {
  durable_ = std::move(snapshot);
  mount();
  if (remount == Remount::kNo) --mount_count_;
}

void Filesystem::restore(const Image& snapshot, CopyOptions options) {
  roll_back({{{kRootNode, {.number = 2, .mode = snapshot[kRootNode].mode, .links = 2}}}});
  std::map<NodeId, NodeId> copies{{kRootNode, kRootNode}};
  for (std::deque<NodeId> left{kRootNode}; !left.empty(); left.pop_front()) {
    const NodeId directory = copies.at(left.front());
    for (const auto& [name, id] : snapshot[left.front()].entries) {
      if (!options.hard_links || !copies.contains(id)) {
        Node& copy = live_.nodes[copies[id] = ++last_id_] = snapshot[id];
        copy.number = free_number(live_);
        copy.links = 0;
        copy.birth = now();
        copy.entries.clear();
        if (!options.xattrs) copy.xattrs.clear();
        if (copy.is_directory()) left.push_back(id);
      }
      live_.add_entry(directory, name, copies.at(id), now());
    }
    live_[directory].mtime = snapshot[left.front()].mtime;
  }
  durable_ = live_;
}

void Filesystem::mount() {
  assert(std::ranges::all_of(cached_, [](const auto& entry) { return entry.second.holders == 0; }));
  std::erase_if(durable_.nodes, [](const auto& entry) { return entry.second.links == 0; });
  for (auto& [id, node] : durable_.nodes) {
    const uint64_t tail = node.size % kPageBytes;
    if (tail != 0) node.punch(node.size, node.size - tail + kPageBytes);
  }
  live_ = durable_;
  journal_.clear();
  cached_.clear();
  ++mount_count_;
}

}  // namespace rdmafs::sim
