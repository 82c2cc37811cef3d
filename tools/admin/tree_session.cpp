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

Result<> TreeSession::open() {
  auto opened = console().run(volume_.open(address_.servers(admin_.options())));
  if (!opened || volume_.definition().level >= 2) return opened;
  return fail(EOPNOTSUPP, "subvolumes need level 2; see `rdmafs volume upgrade --help`");
}

// The time counts from the session's start, so that several groups that are down cost it once.
bool TreeSession::is_up(fs::GroupIndex group) {
  constexpr Duration kConnectionTime = 3s;
  const auto serves = [&] { return group < group_count() && volume_.group(group)->is_up(); };
  while (!serves() && admin_.loop().now() - begun_ < kConnectionTime)
    console().run_to_end(sleep_for(admin_.loop(), 2ms));
  return serves();
}

void TreeSession::show_progress(std::string_view activity, uint64_t files) {
  if (admin_.loop().now() - begun_ < 1s) return;
  console().show_progress(
      [&] { return fmt::format("{}: {} so far", activity, counted(files, "file")); });
}

Result<> TreeSession::sync(fs::GroupIndex group, std::initializer_list<fs::FileId> directories) {
  for (const fs::FileId directory : directories) {
    if (auto synced = call<fs::Sync>(group, {directory}); !synced) return propagate(synced);
  }
  return {};
}

std::string TreeSession::path() const { return path_of(address_.subdirectory); }

Result<fs::Name> TreeSession::last_name() {
  const std::span<const std::string> names = address_.subdirectory;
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
    return call_group<fs::ListSubvolumes>(admin_.loop(), volume_, group, request);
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
