#include "client/listing.h"

#include <linux/limits.h>

namespace rdmafs::client {

Task<Result<>> Listing::reach(size_t index) {
  while (index >= entries_.size() && next_) {
    auto fetched = co_await fetch();
    if (!fetched) co_return fetched;
  }
  co_return {};
}

Task<Result<>> Listing::fetch() {
  const uint32_t edits = directory_->edits;
  const fs::List::Request request{directory_->id(), *next_};
  const auto reply = co_await context_.brick.call<fs::List>(request);
  const uint64_t session = context_.brick.session_number();
  if (std::exchange(session_, session) != session && *next_ != 0) {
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
  co_return take_batch(reply->payload.view());
}

Result<> Listing::take_batch(std::string_view bytes) {
  batch_.clear();
  for (Decoder decoder(bytes); !decoder.done();) {
    fs::DirectoryEntry entry;
    if (!decoder.get(entry) || entry.name.empty() || entry.name.size() > NAME_MAX)
      return malformed();
    if (known_.contains(entry.name)) continue;
    entries_.push_back(
        {std::move(entry.name), entry.attributes.id, entry.attributes.mode & S_IFMT});
    batch_.push_back(entry.attributes);
  }
  return {};
}

void Listing::rewind() {
  if (!std::exchange(begun_, true) && batch_is_fresh()) return;
  entries_.clear();
  known_.clear();
  batch_.clear();
  next_ = 0;
}

std::optional<Listing::Sighting> Listing::sight(size_t index) {
  const size_t first = entries_.size() - batch_.size();
  if (index < first || entries_[index].id == FileId::kNone || !batch_is_fresh())
    return std::nullopt;
  InodeRef inode = context_.inodes.intern(batch_[index - first], batch_time_);
  context_.inodes.set_name(*inode, directory_->id(), entries_[index].name);
  return Sighting{std::move(inode), context_.loop.now() - batch_time_};
}

// A name that this client has since removed must not come back from an older batch.
bool Listing::batch_is_fresh() const {
  return directory_->edits == batch_edits_ &&
         context_.loop.now() - batch_time_ < context_.options.entry_timeout;
}

}  // namespace rdmafs::client
