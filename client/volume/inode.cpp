#include "client/volume/inode.h"

#include <algorithm>

namespace rdmafs::client {

Inode::Inode(InodeTable& table, const fs::Attributes& attributes)
    : table_(table), attributes_(attributes), validated_change_(attributes.change) {}

Inode::~Inode() {
  if (has_own_change_) ++table_.changes_forgotten_;
  table_.unname(*this);
  table_.by_id_.erase(id());
}

Duration Inode::time_to_live() const {
  if (fetched_ == TimePoint::min()) return {};
  return std::max(Duration::zero(), fetched_ + table_.attribute_timeout_ - table_.loop_.now());
}

void Inode::update(const fs::Attributes& attributes, TimePoint when) {
  if (attributes.change < attributes_.change) return;
  if (attributes.change == attributes_.change) {
    if (when < fetched_) return;
    // No counter sees a change that is made in the brick's directory itself.
    if (attributes.ctime != attributes_.ctime || attributes.size != attributes_.size)
      outdate_data();
  }
  attributes_ = attributes;
  fetched_ = when;
}

// Replies come in any order, so own changes are counted rather than chained. One that the last
// revalidate() already saw must not count again, or it would hide somebody else's.
void Inode::update_after_own_change(const fs::Attributes& attributes) {
  has_own_change_ = true;
  if (attributes.change > validated_change_) ++own_changes_;
  update(attributes, table_.loop_.now());
}

void Inode::confirm() { fetched_ = table_.loop_.now(); }

void Inode::mark_gone() {
  gone_ = true;
  attributes_.links = 0;
}

void Inode::revalidate() {
  if (attributes_.change != expected_change()) outdate_data();
  validated_change_ = attributes_.change;
  own_changes_ = 0;
}

SavedInode Inode::save() const {
  return {attributes_, expected_change(),
          parent_,     name_,
          gone_,       {unsynced.all().begin(), unsynced.all().end()},
          is_linkable};
}

InodeRef InodeTable::restore(const SavedInode& saved) {
  if (InodeRef known = find(saved.attributes.id)) return known;
  InodeRef inode = intern(saved.attributes, TimePoint::min());
  inode->validated_change_ = saved.expected_change;
  inode->gone_ = saved.is_gone;
  inode->is_linkable = saved.is_linkable;
  inode->parent_ = saved.parent;
  inode->name_ = saved.name;
  if (!saved.name.empty() && !by_name_.insert(inode.get()).second) inode->name_.clear();
  for (const fs::GroupVerifier& then : saved.unsynced) inode->unsynced.add(then);
  return inode;
}

void InodeTable::reserve(size_t count) {
  by_id_.reserve(count);
  by_name_.reserve(count);
}

size_t InodeTable::ByName::operator()(NameKey key) const {
  return std::hash<std::string_view>()(key.name) + 0x9e3779b97f4a7c15U * fs::number(key.parent);
}

InodeRef InodeTable::intern(const fs::Attributes& attributes, TimePoint when) {
  std::weak_ptr<Inode>& entry = by_id_[attributes.id];
  InodeRef inode = entry.lock();
  if (inode) {
    inode->update(attributes, when);
  } else {
    entry = inode = std::make_shared<Inode>(*this, attributes);
    inode->fetched_ = when;
  }
  return inode;
}

InodeRef InodeTable::find(FileId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second.lock();
}

InodeRef InodeTable::find(FileId parent, std::string_view name) const {
  const auto found = by_name_.find(NameKey(parent, name));
  return found == by_name_.end() ? nullptr : find((*found)->id());
}

void InodeTable::set_name(Inode& inode, FileId parent, std::string_view name) {
  if (inode.parent_ == parent && inode.name_ == name) return;
  forget_name(parent, name);
  unname(inode);
  inode.parent_ = parent;
  inode.name_ = name;
  by_name_.insert(&inode);
}

void InodeTable::forget_name(FileId parent, std::string_view name) {
  if (const auto found = by_name_.find(NameKey(parent, name)); found != by_name_.end()) {
    unname(**found);
  }
}

// Names are guesses, so they may run in a circle.
std::string InodeTable::describe(const Inode& inode) const {
  constexpr size_t kMaxBytes = 1024;
  std::string path;
  const Inode* at = &inode;
  while (at != nullptr && !at->name_.empty() && path.size() < kMaxBytes) {
    path.insert(0, "/" + at->name_);
    at = find(at->parent_).get();
  }
  if (path.empty()) return fs::name_by_number(inode.id());
  return at != nullptr && at->id() == FileId::kRoot ? path : "..." + path;
}

void InodeTable::unname(Inode& inode) {
  if (!inode.name_.empty()) by_name_.erase(&inode);
  inode.name_.clear();
}

void InodeTable::expire_all(fs::GroupIndex home) {
  for (const auto& entry : by_id_) {
    if (fs::home_of(entry.first) != home) continue;
    const InodeRef inode = entry.second.lock();
    inode->attributes_.change = 0;
    inode->expire();
  }
}

}  // namespace rdmafs::client
