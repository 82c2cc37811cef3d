// The part of VolumeCheck that matches group 0's junctions with the other groups' subvolumes.

#include "tools/admin/volume_check.h"

namespace rdmafs::tools {

using fs::FileId;

std::string VolumeCheck::place(const Directory& directory, const fs::Audit::Entry& entry) {
  std::string path = directory.path + "/" + entry.name;
  if (directory.group == 0 && fs::home_of(directory.id) != 0)
    report(false,
           path + ": lies in group 0's brick, where a subvolume hides it; move it out there");
  if (!entry.is_directory || fs::home_of(entry.id) == 0) return path;
  if (directory.group == 0) {
    junctions_[entry.id] = path;
  } else if (directory.id == FileId::kRoot && fs::home_of(entry.id) == directory.group) {
    roots_.insert(entry.id);
    if (junctions_.contains(entry.id)) return junctions_[entry.id];
  }
  return path;
}

Task<Result<bool>> VolumeCheck::exists(fs::GroupIndex group, FileId directory) {
  if (group >= unclaimed_.size()) co_return false;
  const fs::GetAttributes::Request request{directory};
  const auto found = co_await call<fs::GetAttributes>(group, request);
  if (!found && found.code() != ESTALE) co_return propagate(found);
  co_return found && found->links != 0;
}

Task<Result<>> VolumeCheck::check_junctions() {
  if (!saw_every_file_) co_return {};
  for (const FileId root : roots_) {
    if (junctions_.contains(root)) continue;
    auto checked = co_await check_lone_root(root);
    if (!checked) co_return checked;
  }
  for (const auto& junction : junctions_) {
    if (roots_.contains(junction.first)) continue;
    auto checked = co_await check_lone_junction(junction.first, junction.second);
    if (!checked) co_return checked;
  }
  co_return {};
}

// A junction outlasts its root, so asking in this order raises no false alarm.
Task<Result<>> VolumeCheck::check_lone_root(FileId root) {
  const auto has_junction = co_await exists(0, root);
  if (has_junction != false) co_return without_value(has_junction);
  const auto has_root = co_await exists(fs::home_of(root), root);
  if (has_root != true) co_return without_value(has_root);

  const std::string fault =
      fmt::format("group {}: the subvolume {} has no name", fs::home_of(root), fs::number(root));
  const auto doubt = doubt_of_tree(0);
  if (!repair_ || doubt) {
    report(false, doubt ? fmt::format("{}; {}", fault, *doubt) : fault);
    co_return {};
  }
  const auto named = co_await name_root(root);
  const std::string path = fmt::format("/{}/{}", fs::shelter_name(root), fs::kNameInShelter);
  report(named.has_value(),
         named ? fmt::format("{}; it is now {}", fault, path)
               : fmt::format("{}; cannot make {}: {}", fault, path, named.error().text()));
  co_return {};
}

Task<Result<>> VolumeCheck::name_root(FileId root) {
  const fs::GrantIds::Request grant;
  const auto ids = co_await call<fs::GrantIds>(0, grant);
  if (!ids) co_return propagate(ids);
  const fs::Create::Request making{
      {FileId::kRoot, fs::shelter_name(root)}, FileId{ids->first}, S_IFDIR | 0700};
  const auto made = co_await call<fs::Create>(0, making);
  if (!made && made.code() != EEXIST) co_return propagate(made);
  const fs::Lookup::Request lookup{making.name};
  const auto shelter = co_await call<fs::Lookup>(0, lookup);
  if (!shelter) co_return propagate(shelter);
  if (shelter->uid != 0 || (shelter->mode & (S_IRWXG | S_IRWXO)) != 0) co_return fail(EEXIST);
  const fs::Create::Request joining{{shelter->id, fs::kNameInShelter}, root, S_IFDIR | 0755};
  const auto joined = co_await call<fs::Create>(0, joining);
  co_return without_value(joined);
}

// Only an administrator knows whether it was being made, was being removed, or has been lost.
Task<Result<>> VolumeCheck::check_lone_junction(FileId junction, std::string path) {
  const auto has_root = co_await exists(fs::home_of(junction), junction);
  if (has_root != false) co_return without_value(has_root);
  const auto has_junction = co_await exists(0, junction);
  if (has_junction != true) co_return without_value(has_junction);
  lost_subvolumes_[fs::home_of(junction)] = path;
  report(false,
         fmt::format("{}: the subvolume has no directory in group {}; restore that group, or "
                     "run `rdmafs subvolume create` or `remove` on it",
                     path, fs::home_of(junction)));
  co_return {};
}

}  // namespace rdmafs::tools
