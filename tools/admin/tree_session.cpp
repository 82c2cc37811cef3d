#include "tools/admin/tree_session.h"

#include <fmt/format.h>

#include "fs/cluster/subvolume_list.h"
#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

std::string path_of(std::span<const std::string> names) {
  return fmt::format("/{}", fmt::join(names, "/"));
}

}  // namespace

Result<> TreeSession::open_tree() {
  auto opened = open();
  if (!opened || level() >= 2) return opened;
  return fail(EOPNOTSUPP, "subvolumes need level 2; see `rdmafs volume upgrade --help`");
}

void TreeSession::show_progress(std::string_view activity, uint64_t files) {
  if (age() < 1s) return;
  console().show_progress(
      [&] { return fmt::format("{}: {} so far", activity, counted(files, "file")); });
}

Result<> TreeSession::sync(fs::GroupIndex group, std::initializer_list<fs::FileId> directories) {
  for (const fs::FileId directory : directories) {
    if (auto synced = call<fs::Sync>(group, {directory}); !synced) return propagate(synced);
  }
  return {};
}

std::string TreeSession::path() const { return path_of(address().subdirectory); }

Result<fs::Name> TreeSession::last_name() {
  const std::span<const std::string> names = address().subdirectory;
  fs::FileId parent = fs::FileId::kRoot;
  for (size_t n = 0; n + 1 < names.size(); ++n) {
    const auto found = call<fs::Lookup>(0, {{parent, names[n]}});
    if (!found) return propagate(found, path_of(names.first(n + 1)));
    if (fs::crosses_homes(parent, found->id))
      return fail(EINVAL, "it lies inside another subvolume, and they do not nest");
    parent = found->id;
  }
  return fs::Name{parent, names.back()};
}

Result<std::vector<fs::Subvolume>> TreeSession::list(fs::GroupIndex group) {
  const fs::AskForSubvolumes ask = [&](fs::ListSubvolumes::Request request) {
    return start<fs::ListSubvolumes>(group, request);
  };
  return console().run(fs::fetch_subvolumes(ask, std::nullopt));
}

Result<fs::Subvolume> TreeSession::subvolume_at(fs::GroupIndex group, fs::FileId root) {
  const auto reply = call<fs::ListSubvolumes>(group, {root, 1});
  const auto listed =
      reply ? fs::decode_at_most<fs::Subvolume>(1, reply->payload.view()) : propagate(reply);
  if (!listed) return propagate(listed);
  if (!listed->empty() && listed->front().root == root) return listed->front();
  return fail(EINVAL, "it is not a subvolume; see `rdmafs subvolume list`");
}

}  // namespace rdmafs::tools
