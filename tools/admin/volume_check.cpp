#include "tools/admin/volume_check.h"

#include <ranges>

#include "net/loop/scope.h"
#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

using fs::FileId;
using fs::GroupIndex;

std::string object_label(GroupIndex group, FileId object) {
  const fs::Series series = fs::series_of(object);
  return fmt::format("the part in group {} of {}{}", group, fs::name_by_number(object),
                     series == 0 ? "" : fmt::format(", series {}", series));
}

}  // namespace

VolumeCheck::VolumeCheck(Console& console, fs::VolumeConnection& volume, const Survey& survey,
                         bool repair)
    : console_(console),
      loop_(console.loop()),
      volume_(volume),
      survey_(survey),
      repair_(repair),
      unclaimed_(survey.definition.groups.size()) {
  findings_.differences.resize(unclaimed_.size());
}

void VolumeCheck::show_progress(const char* activity) {
  console_.show_progress([&] {
    return fmt::format("{}: {} and {} so far", activity, counted(findings_.files, "file"),
                       counted(findings_.objects, "object"));
  });
}

void VolumeCheck::report(bool mended, std::string line) {
  (mended ? findings_.mended : findings_.faults).push_back(std::move(line));
}

Task<Result<VolumeCheck::Findings>> VolumeCheck::run() {
  const std::vector<GroupIndex> groups = survey_.definition.groups_in_use();
  for (const GroupIndex group : groups) {
    const auto listed = co_await list_objects(group);
    if (!listed) co_return propagate(listed);
  }
  for (const GroupIndex group :
       std::span(groups).first(survey_.definition.level >= 2 ? groups.size() : 1)) {
    const auto walked = co_await walk(group);
    if (!walked) co_return propagate(walked);
  }
  const auto joined = co_await check_junctions();
  if (!joined) co_return propagate(joined);
  for (size_t group = 0; saw_every_file_ && group < unclaimed_.size(); ++group) {
    for (const FileId object : unclaimed_[group]) {
      const auto checked = co_await check_unclaimed(group, object);
      if (!checked) co_return propagate(checked);
    }
  }
  co_await charge_objects();
  for (CopyCheck::Difference& difference : std::views::join(findings_.differences)) {
    const auto named = differing_objects_.find(difference.label);
    if (named != differing_objects_.end()) difference.label = named->second;
  }
  for (const Survey::Brick& brick : survey_.bricks) {
    if (!survey_.is_healthy(brick))
      findings_.remarks.push_back(brick.name() + " is not in sync, and was left out.");
  }
  if (busy_ != 0)
    findings_.remarks.push_back(fmt::format(
        "The copies of {} kept changing, and were not compared.", counted(busy_, "file")));
  if (!saw_every_file_ && unclaimed_.size() > 1)
    findings_.remarks.emplace_back(
        "Some files were out of reach, so unclaimed objects and subvolumes were not looked for.");
  console_.clear_progress();
  co_return std::move(findings_);
}

Task<Result<>> VolumeCheck::take_results(GroupIndex group, CopyCheck& copies) {
  auto finished = co_await copies.finish();
  busy_ += copies.busy();
  for (const CopyCheck::Difference& difference : copies.differences()) {
    findings_.differences[group].push_back(difference);
    if (!difference.label.starts_with('/')) differing_objects_[difference.label] = difference.label;
    if (!difference.right.empty()) mendable_.insert(difference.label);
  }
  for (const auto& [label, code] : copies.unreadable()) {
    if (!label.starts_with('/')) {
      unreadable_objects_[label] = code;  // It is reported by its file's path.
    } else if (!troubled_paths_.contains(label)) {
      report(false, fmt::format("{}: cannot be read: {}; restore it from a backup, or remove it",
                                label, errno_text(code)));
    }
  }
  co_return finished;
}

// ---- Objects

Task<Result<>> VolumeCheck::list_objects(GroupIndex group) {
  CopyCheck copies(loop_, volume_, survey_, group);
  auto nameless = co_await copies.list_nameless();
  if (!nameless) co_return propagate(nameless);
  for (std::optional next = fs::ListNameless::Cursor{}; next;) {
    const fs::ListNameless::Request request{*next};
    const auto reply = co_await call<fs::ListNameless>(group, request);
    const auto ids = reply ? decode<std::vector<FileId>>(reply->payload.view()) : propagate(reply);
    if (!ids) co_return propagate(ids);
    nameless->insert(ids->begin(), ids->end());
    next = reply->next;
  }
  for (const FileId id : *nameless) {
    if (!fs::is_object(id)) continue;
    unclaimed_[group].insert(id);
    ++findings_.objects;
    CopyCheck::Subject subject{id, object_label(group, id)};
    auto added = co_await copies.add(std::move(subject));
    if (!added) co_return added;
    show_progress("reading objects");
  }
  co_return co_await take_results(group, copies);
}

Task<Result<>> VolumeCheck::check_objects(std::string path, fs::Layout layout, bool indexed) {
  for (size_t n = 0; n < layout.objects.size(); ++n) {
    const FileId id = layout.id_of(n);
    const GroupIndex group = layout.objects[n].group;
    if (group < unclaimed_.size()) unclaimed_[group].erase(id);
    const std::string label = object_label(group, id);
    if (const auto differing = differing_objects_.find(label);
        differing != differing_objects_.end())
      differing->second = fmt::format("{}, in its part in group {}", path, group);
    if (!layout.objects[n].exists || mendable_.contains(label)) continue;
    if (unreadable_objects_.contains(label)) {
      report(false, fmt::format("{}: its part in group {} cannot be read: {}; restore the file "
                                "from a backup, or remove it",
                                path, group, errno_text(unreadable_objects_[label])));
      continue;
    }
    const auto lost = co_await is_lost(layout, n, indexed);
    if (!lost) co_return propagate(lost);
    if (*lost)
      report(false, fmt::format("{}: has lost data, its part in group {}; restore the file from a "
                                "backup, or remove it",
                                path, group));
  }
  if (repair_ && survey_.definition.level >= 2) to_charge_.push_back(layout.key);
  co_return {};
}

// A copy that lacks an object would refuse its charge, and be overwritten from the primary. So this
// waits for a pass in which the copies agree.
Task<> VolumeCheck::charge_objects() {
  const bool agree =
      std::ranges::all_of(findings_.differences, [](const auto& some) { return some.empty(); });
  size_t charged = 0;
  for (; agree && charged < to_charge_.size(); ++charged) {
    show_progress("setting the owners of objects");
    const fs::ChargeFile::Request request{to_charge_[charged]};
    const auto done = co_await call<fs::ChargeFile>(fs::home_of(request.file), request);
    if (done.code() == EHOSTDOWN) break;
    if (!done) {
      findings_.remarks.push_back(fmt::format("File {} may count against the wrong quota: {}.",
                                              fs::number(request.file), done.error().text()));
    }
  }
  if (charged < to_charge_.size())
    findings_.remarks.emplace_back("Some objects were not given their files' owners and projects.");
}

Task<Result<bool>> VolumeCheck::is_lost(fs::Layout layout, size_t object, bool indexed) {
  fs::Read::Request of_object{layout.id_of(object), 0, 1};
  if (!layout.cut_at) of_object.expected = layout.expected(object);
  const auto read = co_await call<fs::Read>(layout.objects[object].group, of_object);
  // One that has been deleted can be read for as long as the brick has it open.
  const fs::GetAttributes::Request of_name{of_object.file};
  const auto named = co_await call<fs::GetAttributes>(layout.objects[object].group, of_name);
  if (!named && named.code() != ESTALE) co_return propagate(named);
  if (named && read.code() != ESTALE) co_return read ? Result<bool>(false) : propagate(read);
  const fs::GetLayout::Request of_file{layout.key, true};
  const auto file = co_await call<fs::GetLayout>(fs::home_of(layout.key), of_file);
  if (!file) co_return file.code() == ESTALE ? Result<bool>(!indexed) : propagate(file);
  // It may have been cut or removed meanwhile.
  co_return file->layout && file->layout->generation == layout.generation &&
      file->attributes.links != 0 && layout.object_offset(object, file->attributes.size) != 0;
}

std::optional<std::string> VolumeCheck::doubt_of_tree(GroupIndex group) const {
  for (const Survey::Brick& brick : survey_.bricks) {
    if (brick.group == group && !survey_.is_healthy(brick))
      return brick.name() + " is not in sync, and may have its file";
  }
  if (lost_subvolumes_.contains(group))
    return "its file may come back with " + lost_subvolumes_.at(group);
  return std::nullopt;
}

Task<std::string> VolumeCheck::name_of(FileId file) {
  const fs::FindPaths::Request request{{file}};
  const auto reply = co_await call<fs::FindPaths>(fs::home_of(file), request);
  const auto paths =
      reply ? decode<std::vector<std::string>>(reply->payload.view()) : propagate(reply);
  const bool is_found = paths && !paths->empty() && !paths->front().empty();
  co_return is_found ? printable(paths->front()) : fs::name_by_number(file);
}

Task<Result<>> VolumeCheck::check_unclaimed(GroupIndex group, FileId object) {
  const fs::GetLayout::Request of_file{fs::owner_of(object), true};
  const GroupIndex home =
      fs::home_of(of_file.file) < unclaimed_.size() ? fs::home_of(of_file.file) : 0;
  const auto file = co_await call<fs::GetLayout>(home, of_file);
  if (!file && file.code() != ESTALE) co_return propagate(file);
  if (file && file->layout && file->layout->find(group, object)) co_return {};
  // A move may be making it, or have yet to free it.
  const fs::ObjectPlace place{group, fs::series_of(object)};
  if (file && std::ranges::count(file->moving, place) != 0) co_return {};
  const fs::GetAttributes::Request of_object{object};
  const auto found = co_await call<fs::GetAttributes>(group, of_object);
  if (!found) co_return found.code() == ESTALE ? Result<>() : propagate(found);

  if (file && !file->layout && file->attributes.size > fs::kStripeUnit && place.series == 0) {
    const std::string name = co_await name_of(fs::owner_of(object));
    report(false, fmt::format("{}: has lost its layout, and reads as zeros where group {} has its "
                              "data; restore its extended attributes or the file",
                              name, group));
    co_return {};
  }
  // A primary that was cut off can make one late, for a file that has gone meanwhile.
  if (found->size == 0 && !repair_) co_return {};
  const auto doubt = doubt_of_tree(home);
  const bool moves = repair_ && !doubt;
  if (moves) {
    const fs::RemoveObjects::Request request{{object}, true};
    const auto moved = co_await call<fs::RemoveObjects>(group, request);
    if (!moved) co_return propagate(moved);
  }
  report(moves, fmt::format("group {}: no file claims the object {:016x} of {}{}", group,
                            fs::number(object) & ~fs::kObjectBit, amount_text(found->size),
                            moves   ? "; moved it to .rdmafs/quarantine"
                            : doubt ? "; it stays, since " + *doubt
                                    : ""));
  co_return {};
}

// ---- The tree

Task<Result<>> VolumeCheck::walk(GroupIndex group) {
  CopyCheck copies(loop_, volume_, survey_, group);
  std::vector<Directory> left{{group, FileId::kRoot, ""}};
  const CopyCheck::Subject top{FileId::kRoot, "/", std::nullopt, true};
  auto done = co_await copies.add(top);
  while (done && !left.empty()) {
    Directory next = std::move(left.back());
    left.pop_back();
    auto visited = co_await visit(std::move(next), left, copies);
    done = std::move(visited);
  }
  if (!done) co_return done;
  auto compared = co_await take_results(group, copies);
  saw_every_file_ &= copies.differences().empty();
  co_return compared;
}

Task<Result<>> VolumeCheck::visit(Directory directory, std::vector<Directory>& left,
                                  CopyCheck& copies) {
  for (std::optional<uint64_t> next = 0; next;) {
    show_progress("reading the tree");
    const fs::Audit::Request request{directory.id, *next, repair_};
    const auto reply = co_await call<fs::Audit>(directory.group, request);
    if (reply.code() == ESTALE) break;
    const auto entries =
        reply ? decode<std::vector<fs::Audit::Entry>>(reply->payload.view()) : propagate(reply);
    if (!entries) co_return propagate(entries, "cannot list " + directory.path + "/");
    next = reply->next;
    for (const fs::Audit::Entry& entry : *entries) {
      const std::string path = place(directory, entry);
      if (directory.group == 0 || directory.id != FileId::kRoot) ++findings_.files;
      if (entry.unindexed)
        report(repair_,
               fmt::format("{}: {} the index", path, repair_ ? "put back in" : "missing from"));
      if (!entry.trouble.empty())
        report(false, fmt::format("{}: {}", *troubled_paths_.insert(path).first, entry.trouble));
      const bool reachable = entry.id != FileId::kNone && (repair_ || !entry.unindexed);
      if (entry.is_directory && reachable) left.push_back({directory.group, entry.id, path});
      if ((entry.is_directory && entry.unindexed && !repair_) || !entry.trouble.empty())
        saw_every_file_ = false;
      if (entry.layout && entry.layout->is_valid()) {
        auto checked = co_await check_objects(path, *entry.layout, reachable);
        if (!checked) co_return checked;
      }
      if (!reachable) continue;
      CopyCheck::Subject subject{entry.id, path, fs::Name{directory.id, entry.name},
                                 entry.is_directory};
      auto added = co_await copies.add(std::move(subject));
      if (!added) co_return added;
    }
  }
  co_return {};
}

}  // namespace rdmafs::tools
