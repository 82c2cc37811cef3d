#include "client/volume/delegation.h"

namespace rdmafs::client {
namespace {

constexpr size_t kMaxValueBytes = 4096;
/// A value may take several times the memory of a file or a name.
constexpr size_t kValueWeight = 8;

}  // namespace

Delegation::Delegation(InodeRef inode, uint64_t serial, size_t& weight)
    : inode_(std::move(inode)), serial_(serial), weight_(weight) {
  ++weight_;
}

Delegation::~Delegation() {
  forget_names();
  forget_values();
  --weight_;
}

Delegation::Known& Delegation::known() {
  if (!known_) known_ = std::make_unique<Known>();
  return *known_;
}

std::optional<FileId> Delegation::find(const std::string& name) const {
  if (!known_) return std::nullopt;
  const auto found = known_->names.find(name);
  if (found != known_->names.end()) return found->second.id;
  return known_->has_all_names ? std::optional(FileId::kNone) : std::nullopt;
}

void Delegation::learn(const std::string& name, FileId file) {
  if (find(name) != file) change(name, file);
}

void Delegation::change(const std::string& name, FileId file) {
  Known& now = known();
  now.order.reset();
  weight_ -= now.names.size();
  if (file == FileId::kNone && now.has_all_names) {
    now.names.erase(name);
  } else {
    now.names[name] = {file};
  }
  weight_ += now.names.size();
}

void Delegation::learn_all(const std::vector<ListedName>& listing) {
  forget_names();
  Known& now = known();
  now.has_all_names = true;
  now.names.reserve(listing.size());
  auto& order = now.order.emplace();
  order.reserve(listing.size());
  for (const ListedName& entry : listing)
    order.push_back(&*now.names.try_emplace(entry.name, Target{entry.id, entry.type}).first);
  weight_ += now.names.size();
}

void Delegation::forget_names() {
  if (!known_) return;
  known_->has_all_names = false;
  known_->order.reset();
  weight_ -= std::exchange(known_->names, {}).size();
}

std::optional<std::vector<ListedName>> Delegation::listing() const {
  if (!known_ || !known_->order) return std::nullopt;
  std::vector<ListedName> entries;
  entries.reserve(known_->order->size());
  for (const auto* entry : *known_->order)
    entries.push_back({entry->first, entry->second.id, entry->second.type});
  return entries;
}

const Result<Buffer>* Delegation::find_value(const std::string& key) const {
  if (!known_) return nullptr;
  const auto found = known_->values.find(key);
  return found == known_->values.end() ? nullptr : &found->second;
}

// A copy, so that it holds none of a link's registered memory.
void Delegation::learn_value(const std::string& key, const Result<Buffer>& value) {
  if (value ? value->size() > kMaxValueBytes : value.code() != ENODATA) return;
  const Result<Buffer> kept = value ? Buffer::copy_of(value->view()) : value;
  if (known().values.try_emplace(key, kept).second) weight_ += kValueWeight;
}

void Delegation::forget_values() {
  if (known_) weight_ -= kValueWeight * std::exchange(known_->values, {}).size();
}

}  // namespace rdmafs::client
