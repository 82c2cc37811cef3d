#include "client/volume/learnt.h"

namespace rdmafs::client {
namespace {

constexpr size_t kMaxValueBytes = 4096;
/// A value may take several times the memory of a file or a name.
constexpr size_t kValueWeight = 8;

}  // namespace

Learnt::~Learnt() {
  forget_names();
  forget_values();
}

std::optional<FileId> Learnt::find(const std::string& name) {
  if (const auto found = names_.find(name); found != names_.end()) return found->second;
  return listing_ ? std::optional(listing_->find(name)) : std::nullopt;
}

void Learnt::learn(const std::string& name, FileId file) {
  if (find(name) == file) return;
  is_reordered_ = true;
  weight_ -= names_.size();
  if (listing_ && listing_->find(name) == file) {
    names_.erase(name);
  } else {
    names_[name] = file;
  }
  weight_ += names_.size();
}

void Learnt::learn_all(const std::vector<ListedName>& listing) {
  forget_names();
  if (listing.size() <= KeptListing::kMaxNames) weight_ += listing_.emplace(listing).size();
}

void Learnt::forget_names() {
  weight_ -= std::exchange(names_, {}).size() + (listing_ ? listing_->size() : 0);
  listing_.reset();
  is_reordered_ = false;
}

std::optional<std::vector<ListedName>> Learnt::listing() const {
  return listing_ && !is_reordered_ ? std::optional(listing_->all()) : std::nullopt;
}

const Result<Buffer>* Learnt::find_value(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

// A copy, so that it holds none of a link's registered memory.
void Learnt::learn_value(const std::string& key, const Result<Buffer>& value) {
  if (value ? value->size() > kMaxValueBytes : value.code() != ENODATA) return;
  const Result<Buffer> kept = value ? Buffer::copy_of(value->view()) : value;
  if (values_.try_emplace(key, kept).second) weight_ += kValueWeight;
}

void Learnt::forget_values() { weight_ -= kValueWeight * std::exchange(values_, {}).size(); }

}  // namespace rdmafs::client
