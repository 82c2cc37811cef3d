#include "tools/admin/subvolume_edits.h"

#include "tools/admin/link_search.h"
#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

using fs::FileId;
using fs::GroupIndex;
using fs::home_of;

/// As root's mkdir does.
fs::Create::Request directory_request(const fs::Name& name, FileId id) {
  return {.name = name, .file = id, .mode = S_IFDIR | 0777, .umask = 022};
}

// ---- Choosing a home

struct HomeCandidate {
  GroupIndex group = 0;
  uint64_t available_bytes = 0;
};

std::vector<HomeCandidate> find_candidates(TreeSession& tree) {
  std::vector<HomeCandidate> all;
  for (auto group = static_cast<GroupIndex>(tree.group_count()); group-- > 0;) {
    if (!tree.definition().groups[group].takes_objects()) continue;
    const auto space =
        tree.is_up(group) ? tree.call<fs::GetSpace>(group, {.this_group = true}) : fail(EHOSTDOWN);
    if (space && space->free_files >= space->total_files / 100)
      all.push_back({group, space->available_bytes});
  }
  return all;
}

/// New subvolumes are empty, so by room alone a batch of them would all go to one group. Groups
/// within 5% of the most room therefore take turns, and group 0, which has other names, goes last.
Result<GroupIndex> choose_home(TreeSession& tree) {
  std::vector<HomeCandidate> candidates = find_candidates(tree);
  uint64_t most = 0;
  for (const HomeCandidate& one : candidates) most = std::max(most, one.available_bytes);
  std::erase_if(candidates, [&](const auto& one) { return one.available_bytes < most / 20 * 19; });
  if (candidates.size() < 2) return candidates.empty() ? 0 : candidates.front().group;
  const auto present = tree.list(0);
  if (!present) return propagate(present);
  std::map<GroupIndex, size_t> counts;
  for (const fs::Subvolume& one : *present) ++counts[home_of(one.root)];
  return std::ranges::min(candidates, {}, [&](const auto& one) { return counts[one.group]; }).group;
}

// ---- Making the directories

/// In group 0. With another home, it is a junction.
Result<fs::Described> make_directory(TreeSession& tree, const fs::Name& name,
                                     std::optional<GroupIndex> wanted) {
  const auto home = wanted ? *wanted : choose_home(tree);
  if (!home) return propagate(home);
  if (!tree.is_up(*home) && *home != 0) return fail(EHOSTDOWN, "{}", group_away_text(*home));
  constexpr int kAttempts = 8;
  for (int attempt = 1;; ++attempt) {
    const auto ids = tree.call<fs::GrantIds>(*home, {});
    if (!ids) return propagate(ids);
    const auto made = tree.call<fs::Create>(0, directory_request(name, FileId{ids->first}));
    if (made) return fs::Described{made->file};
    if (!made.is(fs::kIdTaken) || attempt == kAttempts) return propagate(made);
  }
}

/// Gives a root that is not yet declared what its junction has inherited from the parent.
Result<> inherit(TreeSession& tree, const fs::Attributes& junction) {
  const GroupIndex home = home_of(junction.id);
  const auto declared = tree.subvolume_at(home, junction.id);
  if (declared.code() != EINVAL) return without_value(declared);
  for (const char* name : {"system.posix_acl_access", "system.posix_acl_default"}) {
    if ((junction.xattr_kinds & fs::xattr_kind(name)) == 0) continue;
    const auto acl = tree.call<fs::GetXattr>(0, {junction.id, name});
    if (!acl) return propagate(acl);
    const auto set =
        tree.call<fs::SetXattr>(home, {.file = junction.id, .name = name, .payload = acl->payload});
    if (!set) return propagate(set);
  }
  const fs::AttributeChanges changes{.gid = junction.gid, .mode = junction.mode & ALLPERMS};
  return without_value(tree.call<fs::SetAttributes>(home, {junction.id, changes}));
}

/// The root goes first, and is refused unless it is empty.
Result<> remove_with_junction(TreeSession& tree, const fs::Name& name, FileId root) {
  const GroupIndex home = home_of(root);
  // A power cut can have left a new root with another id.
  const auto found = tree.call<fs::Lookup>(home, {fs::name_at_home(root)});
  const auto removed = found
                           ? tree.call<fs::Remove>(home, {fs::name_at_home(root), found->id, true})
                           : propagate(found);
  if (!removed && removed.code() != ENOENT) return propagate(removed);
  if (auto synced = tree.sync(home, {FileId::kRoot}); !synced) return synced;
  const auto unnamed = tree.call<fs::Remove>(0, {name, root, true});
  if (unnamed.code() != ENOTEMPTY) return without_value(unnamed);
  return fail(EBUSY, "it hides files in group 0's brick; `rdmafs fsck` names them");
}

Result<> make_root(TreeSession& tree, const fs::Name& name, FileId junction) {
  if (auto synced = tree.sync(0, {junction, name.parent}); !synced) return synced;
  const auto made = tree.call<fs::Create>(home_of(junction),
                                          directory_request(fs::name_at_home(junction), junction));
  if (!made.is(fs::kIdTaken)) return without_value(made);
  return fail(EAGAIN, "group {} restarted meanwhile; run this again", home_of(junction));
}

/// Fails with ENOENT if the name is free. A junction without a root is removed first, since its id
/// may have been used. `home` then becomes that junction's, unless it is set.
Result<fs::Described> find_directory(TreeSession& tree, const fs::Name& name,
                                     std::optional<GroupIndex>& home) {
  auto found = tree.call<fs::Lookup>(0, {name});
  if (!found || home_of(found->id) == 0) return found;
  const auto root = tree.call<fs::GetAttributes>(home_of(found->id), {found->id});
  if (root) return found;
  if (root.code() != ESTALE) return propagate(root);
  if (auto removed = remove_with_junction(tree, name, found->id); !removed)
    return propagate(removed);
  home = home.value_or(home_of(found->id));
  return fail(ENOENT);
}

/// For a directory that exists already.
Result<> check_adoptable(TreeSession& tree, const fs::Attributes& directory,
                         std::optional<GroupIndex> wanted) {
  if (!S_ISDIR(directory.mode)) return fail(ENOTDIR);
  const GroupIndex home = home_of(directory.id);
  if (wanted && wanted != home) {
    return fail(EEXIST,
                "it exists in group {}, and cannot move; leave --group out, or name a new "
                "directory",
                home);
  }
  if (home != 0) return {};
  const auto present = tree.subvolume_at(0, directory.id);
  if (present.code() != EINVAL) return without_value(present);
  return check_links_stay_inside(tree, directory.id, tree.path());
}

// ---- Declaring and counting

Result<> declare(TreeSession& tree, const fs::SetSubvolume::Request& request, FileId parent) {
  const GroupIndex home = home_of(request.file);
  const auto set = tree.call<fs::SetSubvolume>(home, request);
  if (set.code() == ESTALE && home != 0)
    return fail(ESTALE, "it has no directory in group {}; see `rdmafs subvolume list`", home);
  if (!set) return propagate(set);
  return tree.sync(home, {request.file, home == 0 ? parent : FileId::kRoot});
}

Result<SubvolumeReport> report_on(TreeSession& tree, FileId root) {
  auto seen = tree.subvolume_at(home_of(root), root);
  if (!seen) return propagate(seen);
  seen->path = tree.path();
  return SubvolumeReport{*seen};
}

Result<SubvolumeReport> await_count(TreeSession& tree, FileId root) {
  for (Duration pause = 2ms;; pause = std::min<Duration>(2 * pause, 1s)) {
    auto seen = report_on(tree, root);
    if (!seen || !seen->counted_files) return seen;
    tree.show_progress("counting", *seen->counted_files);
    tree.console().run_to_end(sleep_for(tree.console().loop(), pause));
  }
}

/// Runs `edit` on the address's last name, and says in any error what was being done.
template <class T>
Result<T> edit_name(Admin& admin, const fs::VolumeAddress& address, std::string_view verb,
                    const std::function<Result<T>(TreeSession&, const fs::Name&)>& edit) {
  TreeSession tree(admin, address);
  if (auto opened = tree.open_tree(); !opened) return propagate(opened);
  const auto name = tree.last_name();
  auto outcome = name ? edit(tree, *name) : propagate(name);
  admin.console().clear_progress();
  if (outcome) return outcome;
  return propagate(outcome, fmt::format("cannot {} {}", verb, tree.path()));
}

/// Fills in the junctions of one home.
Result<> ask_home(TreeSession& tree, std::span<SubvolumeReport> junctions) {
  const GroupIndex home = home_of(junctions.front().root);
  const auto listed = tree.is_up(home) ? tree.list(home) : fail(EHOSTDOWN);
  if (!listed && listed.code() != EHOSTDOWN) return propagate(listed);
  for (SubvolumeReport& one : junctions) {
    one.state = listed ? SubvolumeReport::State::kUnfinished : SubvolumeReport::State::kAway;
    one.counted_files.reset();
    if (!listed) continue;
    const auto found = std::ranges::lower_bound(*listed, one.root, {}, &fs::Subvolume::root);
    if (found == listed->end() || found->root != one.root) continue;
    one = {{one.root, one.path, found->used, found->limit, found->counted_files}};
  }
  return {};
}

}  // namespace

Result<SubvolumeReport> create_subvolume(Admin& admin, const fs::VolumeAddress& address,
                                         const SubvolumeLimits& limits,
                                         std::optional<GroupIndex> home) {
  const auto create = [&](TreeSession& tree, const fs::Name& name) -> Result<SubvolumeReport> {
    if (home >= tree.group_count()) {
      return fail(EINVAL, "the volume has {}, counted from 0, so --group cannot be {}",
                  counted(tree.group_count(), "group"), *home);
    }
    if (home && !tree.definition().groups[*home].takes_objects())
      return fail(EINVAL, "group {} has been removed, or is being drained; name another", *home);
    const auto found = find_directory(tree, name, home);
    const bool is_new = found.code() == ENOENT;
    if (!found && !is_new) return propagate(found);
    const auto root = is_new ? make_directory(tree, name, home) : found;
    if (!root) return propagate(root);
    Result<> done = is_new ? Result<>() : check_adoptable(tree, *root, home);
    const bool is_junction = home_of(root->id) != 0;
    if (is_new && is_junction) done = make_root(tree, name, root->id);
    if (done && is_junction) done = inherit(tree, *root);
    const auto nonce = static_cast<uint32_t>(admin.loop().random());
    if (done) done = declare(tree, {root->id, limits.bytes, limits.files, nonce}, name.parent);
    const bool is_refused = done.code() == EINVAL || done.code() == EMLINK;
    if (is_new && is_refused && !is_junction)
      std::ignore = tree.call<fs::Remove>(0, {name, root->id, true});
    return done ? await_count(tree, root->id) : propagate(done);
  };
  return edit_name<SubvolumeReport>(admin, address, "make a subvolume of", create);
}

Result<SubvolumeReport> limit_subvolume(Admin& admin, const fs::VolumeAddress& address,
                                        const SubvolumeLimits& limits) {
  const auto limit = [&](TreeSession& tree, const fs::Name& name) -> Result<SubvolumeReport> {
    const auto root = tree.call<fs::Lookup>(0, {name});
    if (!root) return propagate(root);
    const auto set = declare(tree, {root->id, limits.bytes, limits.files}, name.parent);
    return set ? report_on(tree, root->id) : propagate(set);
  };
  return edit_name<SubvolumeReport>(admin, address, "set the limits of", limit);
}

Result<> remove_subvolume(Admin& admin, const fs::VolumeAddress& address) {
  const auto remove = [](TreeSession& tree, const fs::Name& name) -> Result<> {
    const auto root = tree.call<fs::Lookup>(0, {name});
    if (!root) return propagate(root);
    Result<> done;
    if (home_of(root->id) != 0) {
      done = remove_with_junction(tree, name, root->id);
    } else {
      done = without_value(tree.subvolume_at(0, root->id));
      if (done) done = without_value(tree.call<fs::Remove>(0, {name, root->id, true}));
    }
    if (done.code() == ENOTEMPTY)
      return fail(ENOTEMPTY, "it is not empty; remove its files through a mount first");
    return done ? tree.sync(0, {name.parent}) : done;
  };
  return edit_name<void>(admin, address, "remove", remove);
}

Result<std::vector<SubvolumeReport>> list_subvolumes(Admin& admin,
                                                     const fs::VolumeAddress& address) {
  TreeSession tree(admin, address);
  const auto opened = tree.open_tree();
  const auto listed = opened ? tree.list(0) : propagate(opened);
  if (!listed) return propagate(listed);
  const std::string prefix = tree.path() + "/";
  std::vector<SubvolumeReport> all;
  for (const fs::Subvolume& one : *listed) {
    if (address.subdirectory.empty() || (one.path + "/").starts_with(prefix)) all.push_back({one});
  }
  for (auto first = all.begin(); first != all.end();) {  // They are in the order of their homes.
    const GroupIndex home = home_of(first->root);
    const auto last = std::find_if(
        first, all.end(), [&](const SubvolumeReport& one) { return home_of(one.root) != home; });
    if (auto asked = home != 0 ? ask_home(tree, {first, last}) : Result<>(); !asked)
      return propagate(asked);
    first = last;
  }
  std::ranges::sort(all, {}, &fs::Subvolume::path);
  return all;
}

}  // namespace rdmafs::tools
