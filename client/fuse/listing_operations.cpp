#include <fcntl.h>

#include "client/fuse/adapter.h"

namespace rdmafs::client::fuse {
namespace {

/// "." and ".." come first, so a listing's index is this much less than its offset.
constexpr size_t kDots = 2;

using Tag = ResumableListings::Tag;

/// Marks the handle of a directory that was opened without O_DIRECTORY, as the NFS server does and
/// opendir() does not. Only its offsets carry a tag, in their upper half.
constexpr uint64_t kResumable = uint64_t{1} << 63;
constexpr int kTagShift = 32;

Tag tag_of(uint64_t handle) { return (handle & kResumable) != 0 ? handle % INT32_MAX + 1 : 0; }

/// A reply to READDIR or READDIRPLUS that is being filled.
class Page {
 public:
  Page(Call& call, size_t size, bool plus, Tag tag)
      : call_(call), bytes_(size, '\0'), plus_(plus), tag_(tag) {}

  /// Returns false if the page is full.
  bool add(Listing& listing, size_t offset) {
    const Inode& directory = *listing.directory();
    const FileId parent = directory.parent() == FileId::kNone ? directory.id() : directory.parent();
    const Listing::Entry entry = offset == 0   ? Listing::Entry{".", directory.id(), S_IFDIR}
                                 : offset == 1 ? Listing::Entry{"..", parent, S_IFDIR}
                                               : listing.at(offset - kDots);
    fuse_entry_param details{};
    // The C library hides an entry whose inode number is 0.
    details.attr.st_ino = entry.id == FileId::kNone ? UINT32_MAX : fs::number(entry.id);
    details.attr.st_mode = entry.type;
    if (write(entry.name, details, offset, 0) > bytes_.size() - used_) return false;

    const auto seen = plus_ && offset >= kDots ? listing.fresh_entry(offset - kDots) : std::nullopt;
    if (seen) {
      details = call_.adapter.nodes.entry(seen->inode, seen->age);
      counted_.push_back(details.ino);
    }
    used_ += write(entry.name, details, offset, bytes_.size() - used_);
    return true;
  }

  void send() {
    if (call_.reply(fuse_reply_buf, bytes_.data(), used_)) return;
    for (const fuse_ino_t node : counted_) call_.adapter.nodes.forget(node, 1);
  }

 private:
  /// Returns the room that the entry takes, and writes it only if that is at most `room`.
  size_t write(const std::string& name, const fuse_entry_param& details, size_t offset,
               size_t room) {
    const auto next = static_cast<off_t>(uint64_t{tag_} << kTagShift | (offset + 1));
    char* at = bytes_.data() + used_;
    return plus_ ? fuse_add_direntry_plus(call_.request(), at, room, name.c_str(), &details, next)
                 : fuse_add_direntry(call_.request(), at, room, name.c_str(), &details.attr, next);
  }

  Call& call_;
  std::string bytes_;
  size_t used_ = 0;
  bool plus_;
  Tag tag_;
  std::vector<fuse_ino_t> counted_;
};

// Fetching now lets the kernel retry if the directory has been replaced, which it cannot later.
Task<Result<>> open_directory(Call& call, fuse_ino_t node, fuse_file_info info) {
  Adapter& adapter = call.adapter;
  const InodeRef directory = inode_of(call, node);
  const auto listing = co_await adapter.volume.lister().open(directory);
  if (!listing) co_return propagate(listing);
  info.fh = ++adapter.listings_opened | (has(info, O_DIRECTORY) ? 0 : kResumable);
  if (call.reply(fuse_reply_open, &info)) adapter.listings[info.fh] = *listing;
  co_return {};
}

template <bool kPlus>
Task<Result<>> read_directory(Call& call, fuse_ino_t /*node*/, size_t size, off_t from,
                              fuse_file_info info) {
  ResumableListings& resumable = call.adapter.resumable_listings;
  std::shared_ptr<Listing> listing = call.adapter.listings.at(info.fh);
  Tag tag = tag_of(info.fh);
  const auto earlier_tag = static_cast<Tag>(from >> kTagShift);
  if (auto earlier = resumable.find(earlier_tag, listing->directory()->id())) {
    listing = std::move(earlier);
    tag = earlier_tag;
  }
  size_t offset = from & UINT32_MAX;
  if (from == 0) listing->rewind();
  const size_t first_index = std::max(offset, kDots) - kDots;
  const auto fetched = co_await listing->reach(first_index);
  // A directory that has been removed is empty.
  if (!fetched && fetched.code() != ESTALE) co_return fetched;
  if (call.abandoned()) co_return {};

  if (tag != 0) resumable.keep(tag, listing, call.adapter.loop.now());
  Page page(call, size, kPlus, tag);
  while (offset < kDots + listing->size() && page.add(*listing, offset)) ++offset;
  page.send();
  co_return {};
}

Task<Result<>> close_directory(Call& call, fuse_ino_t /*node*/, fuse_file_info info) {
  call.adapter.listings.erase(info.fh);
  co_return {};
}

Task<Result<>> sync_directory(Call& call, fuse_ino_t node, int /*data_only*/,
                              fuse_file_info /*info*/) {
  return call.adapter.volume.metadata().sync(inode_of(call, node));
}

}  // namespace

void add_listing_operations(fuse_lowlevel_ops& operations) {
  operations.opendir = dispatch<open_directory>;
  operations.readdir = dispatch<read_directory<false>>;
  operations.readdirplus = dispatch<read_directory<true>>;
  operations.releasedir = dispatch<close_directory>;
  operations.fsyncdir = dispatch<sync_directory>;
}

}  // namespace rdmafs::client::fuse
