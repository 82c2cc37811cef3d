#include <cstdio>

#include "client/fuse/adapter.h"

namespace rdmafs::client::fuse {
namespace {

/// On the kernel's last attempt, how often to chase a name that others keep replacing.
constexpr int kChases = 64;

Names& names_of(Call& call) { return call.adapter.volume.names(); }

Result<> reply_entry(Call& call, const Result<InodeRef>& inode, Duration age = {}) {
  if (!inode) return propagate(inode);
  const fuse_entry_param entry = call.adapter.nodes.entry(*inode, age);
  if (!call.reply(fuse_reply_entry, &entry)) call.adapter.nodes.forget(entry.ino, 1);
  return {};
}

// The kernel checks some changes against the owner that a lookup gave it, however old that is.
Task<> complete(Call& call, InodeRef found) {
  // If it fails, the next call that needs the attributes waits for them.
  [[maybe_unused]] const auto fresh = co_await call.adapter.volume.metadata().complete(found);
}

// The file is held for this one attempt, so the kernel must not keep the name for later ones.
Task<Result<>> look_up_for_last_attempt(Call& call, InodeRef directory, std::string name) {
  const auto inode = co_await names_of(call).lookup_and_hold(directory, std::move(name));
  if (inode) call.adapter.calls.settle_on(call, (*inode)->id());
  if (inode && (*inode)->is_behind_junction()) co_await complete(call, *inode);
  co_return reply_entry(call, inode, call.adapter.volume.options().entry_timeout);
}

// For a file handle, whose node the kernel may have forgotten.
Task<Result<>> look_up_dots(Call& call, fuse_ino_t node, bool wants_parent) {
  const FileId top = call.adapter.volume.top()->id();
  const FileId file = node == FUSE_ROOT_ID ? top : FileId{node};
  auto finding =
      wants_parent && file != top ? names_of(call).find_parent(file) : names_of(call).find(file);
  const auto inode = co_await finding;
  // The volume's top has the number of the mount's.
  if (inode && (*inode)->id() == FileId::kRoot && top != FileId::kRoot) co_return fail(ESTALE);
  if (inode && (*inode)->attributes().links == 0) co_return fail(ESTALE);
  co_return reply_entry(call, inode);
}

Task<Result<>> lookup(Call& call, fuse_ino_t parent, std::string name) {
  if (name == "." || name == "..") {
    const bool wants_parent = name == "..";
    co_return co_await look_up_dots(call, parent, wants_parent);
  }
  Volume& volume = call.adapter.volume;
  const InodeRef directory = inode_of(call, parent);
  if (call.adapter.calls.is_last_attempt(call)) {
    co_return co_await look_up_for_last_attempt(call, directory, std::move(name));
  }
  const auto inode = co_await volume.names().lookup(directory, std::move(name));
  if (inode && (*inode)->is_behind_junction()) co_await complete(call, *inode);
  if (inode.code() == ENOENT && volume.options().negative_timeout > Duration::zero()) {
    const fuse_entry_param absent{.entry_timeout = seconds(volume.options().negative_timeout)};
    call.reply(fuse_reply_entry, &absent);
  }
  co_return reply_entry(call, inode);
}

Task<Result<>> make(Call& call, fuse_ino_t parent, std::string name, NewFile file) {
  const InodeRef directory = inode_of(call, parent);
  const auto inode = co_await names_of(call).create(directory, std::move(name), std::move(file));
  co_return reply_entry(call, inode);
}

Task<Result<>> make_node(Call& call, fuse_ino_t parent, std::string name, mode_t mode,
                         dev_t device) {
  NewFile file = new_file(call, mode);
  file.device = device;
  return make(call, parent, std::move(name), std::move(file));
}

Task<Result<>> make_directory(Call& call, fuse_ino_t parent, std::string name, mode_t mode) {
  return make(call, parent, std::move(name), new_file(call, S_IFDIR | mode));
}

Task<Result<>> make_symlink(Call& call, std::string target, fuse_ino_t parent, std::string name) {
  NewFile file = new_file(call, S_IFLNK | ACCESSPERMS);
  file.link_target = std::move(target);
  return make(call, parent, std::move(name), std::move(file));
}

Task<Result<>> make_link(Call& call, fuse_ino_t node, fuse_ino_t parent, std::string name) {
  const InodeRef inode = inode_of(call, node);
  const InodeRef directory = inode_of(call, parent);
  const auto linked = co_await names_of(call).link(inode, directory, std::move(name));
  co_return linked ? reply_entry(call, inode) : linked;
}

// ESTALE first goes to the kernel, which then checks its permissions against the file that has the
// name now. In a sticky directory those depend on the file, so there it is never chased.
Task<Result<>> chase(Call& call, InodeRef directory, std::function<Task<Result<>>()> attempt) {
  const bool sticky = (directory->attributes().mode & S_ISVTX) != 0 && call.caller.uid != 0;
  const int attempts = call.adapter.calls.is_last_attempt(call) && !sticky ? kChases : 1;
  for (int n = 1;; ++n) {
    auto done = co_await attempt();
    if (done.code() != ESTALE || n == attempts) co_return done;
  }
}

template <bool kDirectory>
Task<Result<>> remove_name(Call& call, fuse_ino_t parent, std::string name) {
  const InodeRef directory = inode_of(call, parent);
  return chase(call, directory, [&call, directory, name = std::move(name)] {
    return names_of(call).remove(directory, name, kDirectory);
  });
}

Task<Result<>> move_name(Call& call, fuse_ino_t parent, std::string name, fuse_ino_t new_parent,
                         std::string new_name, unsigned flags) {
  using Mode = fs::Rename::Mode;
  constexpr std::array<unsigned, 4> kByMode{0, RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_WHITEOUT};
  const auto* known = std::ranges::find(kByMode, flags);
  if (known == kByMode.end()) co_return fail(EINVAL);
  const auto mode = static_cast<Mode>(known - kByMode.begin());
  const NewFile made = mode == Mode::kWhiteout ? new_file(call, S_IFCHR) : NewFile();
  const WhiteoutOwner whiteout{made.uid, made.gid};
  const InodeRef from = inode_of(call, parent);
  const InodeRef to = inode_of(call, new_parent);
  const std::function attempt = [&] {
    return names_of(call).rename(from, name, to, new_name, mode, whiteout);
  };
  co_return co_await chase(call, from, attempt);
}

void forget_many(fuse_req_t request, size_t count, fuse_forget_data* forgotten) {
  for (const fuse_forget_data& node : std::span(forgotten, count)) {
    adapter_of(request).nodes.forget(node.ino, node.nlookup);
  }
  fuse_reply_none(request);
}

void forget(fuse_req_t request, fuse_ino_t node, uint64_t lookups) {
  fuse_forget_data forgotten{node, lookups};
  forget_many(request, 1, &forgotten);
}

}  // namespace

void add_name_operations(fuse_lowlevel_ops& operations) {
  operations.lookup = dispatch<lookup>;
  operations.forget = forget;
  operations.forget_multi = forget_many;
  operations.mknod = dispatch<make_node>;
  operations.mkdir = dispatch<make_directory>;
  operations.symlink = dispatch<make_symlink>;
  operations.link = dispatch<make_link>;
  operations.unlink = dispatch<remove_name<false>>;
  operations.rmdir = dispatch<remove_name<true>>;
  operations.rename = dispatch<move_name>;
}

}  // namespace rdmafs::client::fuse
