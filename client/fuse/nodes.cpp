#include "client/fuse/nodes.h"
#include "net/loop/jobs.h"

namespace rdmafs::client::fuse {
namespace {

/// What stdio and its like take as their buffer size.
constexpr blksize_t kPreferredIoBytes = 64 << 10;

struct stat to_stat(const fs::Attributes& attributes) {
  struct stat status{};
  status.st_ino = fs::number(attributes.id);
  status.st_mode = attributes.mode;
  status.st_nlink = attributes.links;
  status.st_uid = attributes.uid;
  status.st_gid = attributes.gid;
  status.st_rdev = attributes.device;
  status.st_size = static_cast<off_t>(attributes.size);
  status.st_blksize = kPreferredIoBytes;
  status.st_blocks = static_cast<blkcnt_t>(attributes.blocks);
  status.st_atim = attributes.atime.to_timespec();
  status.st_mtim = attributes.mtime.to_timespec();
  status.st_ctim = attributes.ctime.to_timespec();
  return status;
}

}  // namespace

bool Node::tell(const fs::Attributes& attributes) {
  // The ctime covers changes made in the brick's directory itself, which no counter sees.
  const uint64_t stamp = attributes.change ^ (uint64_t{attributes.ctime.nanoseconds} << 32);
  const bool news = stamp != told_stamp || attributes.size != told_size;
  was_resized = told_stamp != 0 && attributes.size != told_size;
  told_stamp = stamp;
  told_size = attributes.size;
  return news;
}

Nodes::Nodes(Loop& loop, Volume& volume)
    : loop_(loop),
      volume_(volume),
      locked_pages_(loop),
      dropping_(loop),
      in_kernel_(loop),
      drops_(loop) {
  nodes_[FUSE_ROOT_ID] = {.inode = volume.top(), .lookups = 1};
  volume.delegations().on_recall([this](const Inode& inode) {
    // That would make the kernel discard a reply that it has yet to take, and with it the size.
    const Node* node = find(number_of(inode));
    if (node != nullptr && !node->was_resized) drop_attributes(number_of(inode));
  });
}

Nodes::~Nodes() { volume_.delegations().on_recall(nullptr); }

Task<> Nodes::detach() {
  session_ = nullptr;
  return in_kernel_.wait_for_earlier();
}

std::vector<SavedNode> Nodes::save() const {
  std::vector<SavedNode> saved;
  saved.reserve(nodes_.size());
  for (const auto& [number, node] : nodes_) {
    saved.push_back({node.inode->save(), node.lookups, node.told_stamp, node.told_size,
                     node.has_pages, node.pages_are_stale(), node.was_resized});
  }
  return saved;
}

void Nodes::restore(const std::vector<SavedNode>& nodes) {
  nodes_.reserve(nodes.size());
  volume_.inodes().reserve(nodes.size());
  for (const SavedNode& saved : nodes) {
    const InodeRef inode = volume_.inodes().restore(saved.inode);
    nodes_[number_of(*inode)] = {
        inode,           saved.lookups,    saved.told_stamp, saved.told_size, inode->data_version(),
        saved.has_pages, saved.was_resized};
    if (saved.pages_are_stale) inode->outdate_data();
  }
}

Node* Nodes::find(fuse_ino_t number) {
  const auto found = nodes_.find(number);
  return found == nodes_.end() ? nullptr : &found->second;
}

fuse_ino_t Nodes::number_of(const Inode& inode) const {
  return &inode == volume_.top().get() ? FUSE_ROOT_ID : fs::number(inode.id());
}

fuse_entry_param Nodes::entry(const InodeRef& inode, Duration age) {
  const fuse_ino_t number = number_of(*inode);
  Node& node = nodes_[number];
  node.inode = inode;
  ++node.lookups;
  const Described described = describe(*inode);
  return {.ino = number,
          .attr = described.status,
          .attr_timeout = described.seconds_to_live,
          .entry_timeout = seconds(volume_.options().entry_timeout - age)};
}

void Nodes::forget(fuse_ino_t number, uint64_t lookups) {
  Node* node = find(number);
  if (node == nullptr || number == FUSE_ROOT_ID) return;
  node->lookups -= std::min(lookups, node->lookups);
  if (node->lookups != 0) return;
  volume_.delegations().give_up(node->inode->id());  // So our memory shrinks with the kernel's.
  nodes_.erase(number);
}

Nodes::Described Nodes::describe(Inode& inode) {
  const Metadata::View view = volume_.metadata().view(inode);
  if (view.settled) inode.revalidate();
  if (Node* node = find(number_of(inode))) {
    // Told of a new size, the kernel drops the pages itself. Our dropping them at the same moment
    // would make it discard the reply, and with it the size.
    if (node->pages_are_stale() && view.attributes.size == node->told_size) {
      drops_.spawn(drop_stale_pages(number_of(inode)));
    }
    node->tell(view.attributes);
  }
  return {to_stat(view.attributes), seconds(view.time_to_live)};
}

Task<> Nodes::catch_up(fuse_ino_t number) {
  co_await drop_stale_pages(number);
  Node* node = find(number);
  if (node != nullptr && node->tell(volume_.metadata().view(*node->inode).attributes)) {
    drop_attributes(number);
  }
}

void Nodes::outdate(Inode& inode) {
  inode.outdate_data();
  drops_.spawn(drop_stale_pages(number_of(inode)));
}

void Nodes::note_pages(fuse_ino_t number) {
  Node& node = at(number);
  if (!std::exchange(node.has_pages, true)) node.pages_version = node.inode->data_version();
}

void Nodes::offer_pages(fuse_ino_t number, const Buffer& contents) {
  const Node* node = find(number);
  if (contents.empty() || session_ == nullptr || node == nullptr || node->has_pages) return;
  note_pages(number);
  fuse_bufvec pages{.count = 1, .buf = {{.size = contents.size(), .mem = contents.data()}}};
  fuse_lowlevel_notify_store(session_, number, 0, &pages, {});
}

void Nodes::drop_attributes(fuse_ino_t number) {
  if (session_ != nullptr) fuse_lowlevel_notify_inval_inode(session_, number, -1, 0);
}

// A thread that waits for a locked page cannot be killed, and keeps this process from ending. So
// the waiting is done here, and while a group is away, for the requests that come later too.
Task<> Nodes::await_unlocked_pages(fs::FileId file) {
  for (bool first = true; locked_pages_.is_busy(file) && (first || volume_.absence());
       first = false) {
    fs::PerFileLocks::Guard guard(locked_pages_, file);
    co_await guard.wait();
  }
}

Task<> Nodes::drop_stale_pages(fuse_ino_t number) {
  Node* node = find(number);
  if (node == nullptr || !node->pages_are_stale()) co_return;
  const InodeRef inode = node->inode;
  fs::PerFileLocks::Guard guard(dropping_, inode->id());
  co_await guard.wait();
  node = find(number);
  if (node != nullptr && node->pages_are_stale()) co_await await_unlocked_pages(inode->id());
  node = find(number);
  if (session_ == nullptr || node == nullptr || !node->pages_are_stale()) co_return;

  const uint32_t version = inode->data_version();
  const RangeLock::Guard using_session(in_kernel_);
  const auto job = [session = session_, number] {
    fuse_lowlevel_notify_inval_inode(session, number, 0, 0);
  };
  co_await offload(loop_, JobClass::kBackground, job);
  node = find(number);
  if (node != nullptr) node->pages_version = version;
}

}  // namespace rdmafs::client::fuse
