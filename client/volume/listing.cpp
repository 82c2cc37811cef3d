#include "client/volume/listing.h"

#include <linux/limits.h>

#include <algorithm>

namespace rdmafs::client {

// The rest comes in a second pass, as after a new binding.
Listing::Listing(const Context& context, SavedListing saved)
    : Listing(context, context.inodes.restore(saved.directory)) {
  entries_ = std::move(saved.entries);
  begun_ = true;
  if (saved.is_complete) {
    next_.reset();
  } else {
    for (const Entry& entry : entries_) known_.insert(entry.name);
  }
}

Task<Result<>> Listing::reach(size_t index) {
  RangeLock::Guard guard(fetching_);
  co_await guard.wait();
  while (index >= entries_.size() && next_) {
    auto fetched = co_await fetch();
    if (!fetched) co_return fetched;
  }
  co_return {};
}

Task<Result<>> Listing::fetch() {
  Delegations& delegations = context_.delegations;
  const bool is_first = entries_.empty() && next_ == uint64_t{0};
  if (is_first) {
    const auto held = co_await delegations.confirm(directory_->id());
    stamp_ = delegations.stamp(*directory_);
    if (held != nullptr && take_delegated(*held)) co_return {};
  }
  const uint32_t edits = directory_->edits;
  const fs::ListNames::Request request{directory_->id(), *next_, delegations.are_wanted()};
  const Delegations::Ticket ticket = delegations.ticket(directory_->id());
  fs::GroupConnection& home = context_.home(directory_->id());
  const uint64_t asked_in = home.binding();
  const auto reply = co_await home.call<fs::ListNames>(request);
  const bool position_lost = request.position != 0 && binding_ != home.binding();
  binding_ = asked_in;  // The reply may be from a binding that has ended since.
  if (position_lost) {
    for (const Entry& entry : entries_) known_.insert(entry.name);
    next_ = 0;
    co_return {};
  }
  if (reply.code() == ESTALE && directory_->gone()) {
    next_.reset();
    co_return {};
  }
  if (!reply) co_return propagate(reply);
  batch_time_ = context_.loop.now();
  batch_edits_ = edits;
  directory_->update(reply->directory, batch_time_);
  next_ = reply->next;
  const Delegation* granted = reply->delegated ? delegations.accept(ticket, directory_) : nullptr;
  if (granted != nullptr && is_first) stamp_.is_held = true;
  auto taken = take_batch(reply->payload.view(), ticket);
  if (taken) keep_if_whole();
  co_return taken;
}

// Files that are no longer delegated would each take a lookup, so for many the brick is asked.
bool Listing::take_delegated(const Delegation& directory) {
  auto known = directory.learnt ? directory.learnt->listing() : std::nullopt;
  if (!known) return false;
  const auto is_lost = [this](const Entry& entry) {
    return !is_junction(entry) && context_.delegations.trusted(entry.id) == nullptr;
  };
  if (std::ranges::count_if(*known, is_lost) > 1 + std::ssize(*known) / 32) return false;
  entries_ = std::move(*known);
  next_.reset();
  batch_time_ = context_.loop.now();
  batch_edits_ = directory_->edits;
  return true;
}

void Listing::keep_if_whole() {
  if (next_ || std::ranges::count(entries_, FileId::kNone, &Entry::id) != 0) return;
  if (Delegation* held = context_.delegations.unchanged(*directory_, stamp_))
    context_.delegations.learnt(*held).learn_all(entries_);
}

Result<> Listing::take_batch(std::string_view bytes, Delegations::Ticket ticket) {
  batch_.clear();
  for (Decoder decoder(bytes); !decoder.done();) {
    fs::DirectoryEntry entry;
    if (!decoder.get(entry) || entry.name.empty() || entry.name.size() > NAME_MAX)
      return malformed();
    if (known_.contains(entry.name)) continue;
    entries_.push_back(
        {std::move(entry.name), entry.attributes.id, entry.attributes.mode & S_IFMT});
    batch_.push_back(entry.attributes);
    if (entry.delegated && !is_junction(entries_.back()))
      context_.delegations.accept(ticket, context_.inodes.intern(entry.attributes, batch_time_));
  }
  return {};
}

void Listing::rewind() {
  const bool first = !begun_;
  begun_ = true;
  if ((first && batch_is_fresh()) || !fetching_.empty()) return;
  entries_.clear();
  known_.clear();
  batch_.clear();
  next_ = 0;
}

std::optional<Listing::FreshEntry> Listing::fresh_entry(size_t index) {
  Delegations& delegations = context_.delegations;
  if (delegations.unchanged(*directory_, stamp_) != nullptr) {
    if (const Delegation* held = delegations.trusted(entries_[index].id)) {
      context_.inodes.set_name(*held->inode, directory_->id(), entries_[index].name);
      return FreshEntry{held->inode};
    }
  }
  const size_t first = entries_.size() - batch_.size();
  if (index < first || entries_[index].id == FileId::kNone || is_junction(entries_[index]) ||
      !batch_is_fresh())
    return std::nullopt;
  InodeRef inode = context_.inodes.intern(batch_[index - first], batch_time_);
  context_.inodes.set_name(*inode, directory_->id(), entries_[index].name);
  return FreshEntry{std::move(inode), context_.loop.now() - batch_time_};
}

// What is listed must be good for a while yet once the kernel has it, so this is stricter.
bool Listing::is_outdated() const {
  const bool old = context_.loop.now() - batch_time_ > context_.options.entry_timeout / 4;
  return fetching_.empty() && (old || directory_->edits != batch_edits_);
}

// A name that this client has since removed must not come back from an older batch.
bool Listing::batch_is_fresh() const {
  return directory_->edits == batch_edits_ &&
         context_.loop.now() - batch_time_ < context_.options.entry_timeout;
}

}  // namespace rdmafs::client
