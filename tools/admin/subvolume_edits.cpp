#include "tools/admin/subvolume_edits.h"

#include <fmt/format.h>

#include <unordered_map>

#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

using fs::FileId;

std::string path_of(std::span<const std::string> names) {
  return fmt::format("/{}", fmt::join(names, "/"));
}

/// An administrator's session with the group that holds the names. Calls block, and outlast a
/// restart or a failover.
class TreeSession : Immovable {
 public:
  TreeSession(Admin& admin, const fs::VolumeAddress& address)
      : admin_(admin),
        address_(address),
        volume_(admin.loop(), admin.network(), {.volume = address.name}) {}
  ~TreeSession() { console().run_to_end(volume_.close()); }

  Result<> open() {
    auto opened = console().run(volume_.open(address_.servers(admin_.options())));
    if (!opened || volume_.definition().level >= 2) return opened;
    return fail(EOPNOTSUPP, "subvolumes need level 2; see `rdmafs volume upgrade --help`");
  }

  Console& console() { return admin_.console(); }

  /// A command that is quick shows none.
  void show_progress(std::string_view activity, uint64_t files) {
    if (admin_.loop().now() - begun_ < 1s) return;
    console().show_progress(
        [&] { return fmt::format("{}: {} so far", activity, counted(files, "file")); });
  }

  template <class Rpc>
  Result<typename Rpc::Reply> call(typename Rpc::Request request) {
    auto reply =
        console().run(within(admin_.loop(), 60s, volume_.call<Rpc>(0, std::move(request))));
    if (reply) return std::move(*reply);
    return fail(EHOSTDOWN, "group 0 does not answer; run this again when it is back");
  }

  /// The last name of the address, whose parent must exist.
  Result<fs::Name> last_name() {
    const std::span<const std::string> names = address_.subdirectory;
    FileId parent = FileId::kRoot;
    for (size_t n = 0; n + 1 < names.size(); ++n) {
      const auto found = call<fs::Lookup>({{parent, names[n]}});
      if (!found) return propagate(found, path_of(names.first(n + 1)));
      parent = found->id;
    }
    return fs::Name{parent, names.back()};
  }

  Result<std::vector<fs::Subvolume>> list(FileId first, uint32_t count) {
    const auto reply = call<fs::ListSubvolumes>({first, count});
    if (!reply) return propagate(reply);
    return fs::decode_at_most<fs::Subvolume>(count, reply->payload.view());
  }

  /// Fails with EINVAL if the directory is none.
  Result<fs::Subvolume> subvolume_at(FileId directory) {
    const auto listed = list(directory, 1);
    if (!listed) return propagate(listed);
    if (!listed->empty() && listed->front().root == directory) return listed->front();
    return fail(EINVAL, "it is not a subvolume; see `rdmafs subvolume list`");
  }

 private:
  Admin& admin_;
  const fs::VolumeAddress& address_;
  const TimePoint begun_ = admin_.loop().now();
  fs::VolumeConnection volume_;
};

/// Looks below a directory for a file that also has a name outside it.
class LinkSearch {
 public:
  explicit LinkSearch(TreeSession& tree) : tree_(tree) {}

  Result<> run(FileId top, const std::string& path) {
    for (left_ = {{top, path}}; !left_.empty();) {
      const auto next = std::move(left_.back());
      left_.pop_back();
      if (auto listed = list(next.first, next.second); !listed && listed.code() != ESTALE)
        return listed;
    }
    for (const auto& [id, file] : linked_) {
      if (file.names_seen >= file.links) continue;
      return fail(EXDEV, "{} has a hard link outside it; replace that with a copy, or remove it",
                  file.path);
    }
    return {};
  }

 private:
  struct Linked {
    std::string path;
    uint32_t links = UINT32_MAX;
    uint32_t names_seen = 0;
  };

  Result<> list(FileId directory, const std::string& path) {
    for (std::optional<uint64_t> next = 0; next;) {
      tree_.show_progress("looking for hard links", files_);
      const auto reply = tree_.call<fs::ListNames>({directory, *next});
      if (!reply) return propagate(reply);
      next = reply->next;
      fs::DirectoryEntry entry;
      for (Decoder listed(reply->payload.view()); !listed.done() && listed.get(entry);)
        note(entry.attributes, path + "/" + entry.name);
    }
    return {};
  }

  void note(const fs::Attributes& file, std::string path) {
    ++files_;
    if (file.id == FileId::kNone) return;
    if (S_ISDIR(file.mode)) {
      left_.emplace_back(file.id, std::move(path));
    } else if (file.links > 1) {
      Linked& linked = linked_[file.id];
      linked = {std::move(path), std::min(linked.links, file.links), linked.names_seen + 1};
    }
  }

  TreeSession& tree_;
  std::vector<std::pair<FileId, std::string>> left_;
  std::unordered_map<FileId, Linked> linked_;
  uint64_t files_ = 0;
};

Result<FileId> make_directory(TreeSession& tree, const fs::Name& name) {
  while (true) {
    const auto ids = tree.call<fs::GrantIds>({});
    if (!ids) return propagate(ids);
    const auto made = tree.call<fs::Create>({name, FileId{ids->first}, S_IFDIR | 0755});
    if (made) return made->file.id;
    if (!made.is(fs::kIdTaken)) return propagate(made);
  }
}

Result<fs::Subvolume> store_limits(TreeSession& tree, const fs::SetSubvolume::Request& request,
                                   FileId parent) {
  if (auto set = tree.call<fs::SetSubvolume>(request); !set) return propagate(set);
  for (const FileId directory : {request.file, parent}) {
    if (auto synced = tree.call<fs::Sync>({directory}); !synced) return propagate(synced);
  }
  return tree.subvolume_at(request.file);
}

/// Finds or makes the directory, and checks one that is to be adopted.
Result<FileId> prepare_root(TreeSession& tree, const fs::Name& name, const std::string& path,
                            bool* is_new) {
  const auto found = tree.call<fs::Lookup>({name});
  *is_new = found.code() == ENOENT;
  if (*is_new) return make_directory(tree, name);
  if (!found) return propagate(found);
  if (!S_ISDIR(found->mode)) return fail(ENOTDIR);
  const auto present = tree.subvolume_at(found->id);
  const auto fit =
      present.code() == EINVAL ? LinkSearch(tree).run(found->id, path) : without_value(present);
  return fit ? Result<FileId>(found->id) : propagate(fit);
}

Result<fs::Subvolume> await_count(TreeSession& tree, Result<fs::Subvolume> seen) {
  for (Duration pause = 2ms; seen && seen->counted_files;
       pause = std::min<Duration>(2 * pause, 1s)) {
    tree.show_progress("counting", *seen->counted_files);
    tree.console().run_to_end(sleep_for(tree.console().loop(), pause));
    seen = tree.subvolume_at(seen->root);
  }
  return seen;
}

/// Runs `edit` on the address's last name, and says in any error what was being done.
template <class T>
Result<T> edit_name(Admin& admin, const fs::VolumeAddress& address, std::string_view verb,
                    const std::function<Result<T>(TreeSession&, const fs::Name&)>& edit) {
  TreeSession tree(admin, address);
  if (auto opened = tree.open(); !opened) return propagate(opened);
  const auto name = tree.last_name();
  auto outcome = name ? edit(tree, *name) : propagate(name);
  admin.console().clear_progress();
  if (outcome) return outcome;
  return propagate(outcome, fmt::format("cannot {} {}", verb, path_of(address.subdirectory)));
}

}  // namespace

Result<fs::Subvolume> create_subvolume(Admin& admin, const fs::VolumeAddress& address,
                                       const SubvolumeLimits& limits) {
  const auto create = [&](TreeSession& tree, const fs::Name& name) -> Result<fs::Subvolume> {
    bool is_new = false;
    const auto root = prepare_root(tree, name, path_of(address.subdirectory), &is_new);
    if (!root) return propagate(root);
    const auto nonce = static_cast<uint32_t>(admin.loop().random());
    auto made = store_limits(tree, {*root, limits.bytes, limits.files, nonce}, name.parent);
    const bool is_refused = made.code() == EINVAL || made.code() == EMLINK;
    if (is_new && is_refused) std::ignore = tree.call<fs::Remove>({name, *root, true});
    return await_count(tree, std::move(made));
  };
  return edit_name<fs::Subvolume>(admin, address, "make a subvolume of", create);
}

Result<fs::Subvolume> limit_subvolume(Admin& admin, const fs::VolumeAddress& address,
                                      const SubvolumeLimits& limits) {
  const auto limit = [&](TreeSession& tree, const fs::Name& name) -> Result<fs::Subvolume> {
    const auto root = tree.call<fs::Lookup>({name});
    if (!root) return propagate(root);
    return store_limits(tree, {root->id, limits.bytes, limits.files}, name.parent);
  };
  return edit_name<fs::Subvolume>(admin, address, "set the limits of", limit);
}

Result<> remove_subvolume(Admin& admin, const fs::VolumeAddress& address) {
  const auto remove = [](TreeSession& tree, const fs::Name& name) -> Result<> {
    const auto root = tree.call<fs::Lookup>({name});
    const auto present = root ? tree.subvolume_at(root->id) : propagate(root);
    if (!present) return propagate(present);
    const auto removed = tree.call<fs::Remove>({name, root->id, true});
    if (removed.code() == ENOTEMPTY)
      return fail(ENOTEMPTY, "it is not empty; remove its files through a mount first");
    return removed ? without_value(tree.call<fs::Sync>({name.parent})) : propagate(removed);
  };
  return edit_name<void>(admin, address, "remove", remove);
}

Result<std::vector<fs::Subvolume>> list_subvolumes(Admin& admin, const fs::VolumeAddress& address) {
  TreeSession tree(admin, address);
  if (auto opened = tree.open(); !opened) return propagate(opened);
  const std::string prefix = path_of(address.subdirectory) + "/";
  std::vector<fs::Subvolume> all;
  for (FileId first{};;) {
    const auto page = tree.list(first, fs::ListSubvolumes::kMaxAtOnce);
    if (!page) return propagate(page);
    if (page->empty()) break;
    first = FileId{fs::number(page->back().root) + 1};
    std::ranges::copy_if(*page, std::back_inserter(all), [&](const fs::Subvolume& one) {
      return address.subdirectory.empty() || (one.path + "/").starts_with(prefix);
    });
  }
  std::ranges::sort(all, {}, &fs::Subvolume::path);
  return all;
}

}  // namespace rdmafs::tools
