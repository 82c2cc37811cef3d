#include "client/fuse/resumable_listings.h"

#include <algorithm>

namespace rdmafs::client::fuse {

std::shared_ptr<Listing> ResumableListings::find(Tag tag, FileId directory) const {
  const auto found = std::ranges::find(kept_, tag, &Kept::tag);
  return found != kept_.end() && found->listing->directory()->id() == directory ? found->listing
                                                                                : nullptr;
}

void ResumableListings::keep(Tag tag, std::shared_ptr<Listing> listing, TimePoint now) {
  if (const auto old = std::ranges::find(kept_, tag, &Kept::tag); old != kept_.end())
    kept_.erase(old);
  kept_.push_front({tag, std::move(listing), now});
  trim(now);
}

void ResumableListings::trim(TimePoint now) {
  size_t names = 0;
  auto next = kept_.begin();
  for (; next != kept_.end() && names < kMaxNames && now - next->used < kLifetime; ++next)
    names += std::max(next->listing->size(), kLeastNames);
  kept_.erase(next, kept_.end());
}

}  // namespace rdmafs::client::fuse
