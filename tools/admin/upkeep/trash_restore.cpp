#include "tools/admin/upkeep/trash_restore.h"

#include <set>

#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

using fs::FileId;

constexpr size_t kLinksAtOnce = 32;

std::string parent_path(const std::string& path) { return path.substr(0, path.rfind('/')); }
std::string last_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

/// Whether an error concerns one name, so that the others can go on.
bool is_local(const Error& error) { return error.code != EHOSTDOWN; }

std::string fault_text(const Error& error) {
  switch (error.code) {
    case EEXIST:
      return "something else has that name; move that away, or restore with --to";
    case EXDEV:
      return "that is in another subvolume; restore it into one in the same group";
    case ESTALE:
      return "it has left the trash";
    default:
      return error.text();
  }
}

class Restore : Immovable {
 public:
  Restore(GroupSession& session, std::string from, std::string to)
      : session_(session), from_(std::move(from)), to_(std::move(to)) {}

  Result<Restored> run(const std::vector<TrashItem>& trash);

 private:
  struct Link {
    const TrashItem* item;
    fs::Name name;
  };

  void choose(const std::vector<TrashItem>& trash);
  Result<> put_back(const TrashItem& item);
  /// Finds the directory, or makes it and those above it from their records.
  Result<FileId> directory_at(const std::string& path);
  Result<FileId> enter(FileId parent, const std::string& path);
  Result<> send_links();
  bool is_made_from(const fs::Attributes& file, const fs::TrashRecord& record);
  Result<> remake(const TrashItem& item, const fs::Name& name);
  Result<FileId> make(const fs::TrashRecord& record, const fs::Name& name);
  Result<FileId> take_id(fs::GroupIndex home);
  Result<> finish();
  Result<> note(const TrashItem& item, const Result<>& outcome);
  [[nodiscard]] std::string target_of(const TrashItem& item) const {
    return to_ + item.path.substr(from_.size());
  }
  template <class Rpc>
  Result<typename Rpc::Reply> call(FileId subject, typename Rpc::Request request) {
    return session_.call<Rpc>(fs::home_of(subject), std::move(request));
  }

  GroupSession& session_;
  const std::string from_;
  const std::string to_;
  /// By path, what is to come back.
  std::map<std::string, const TrashItem*> chosen_;
  /// By the path that it would get, the newest record of each removed directory.
  std::map<std::string, const TrashItem*> removed_directories_;
  /// By its old id, the first of the chosen to have left each directory.
  std::map<FileId, const TrashItem*> first_out_;

  std::map<std::string, FileId> directories_{{"", FileId::kRoot}};
  /// By their old ids, the files that have been made anew.
  std::map<FileId, FileId> remade_;
  std::vector<std::pair<FileId, const TrashItem*>> made_directories_;
  std::set<FileId> changed_directories_;
  std::map<fs::GroupIndex, fs::GrantIds::Reply> ids_;
  std::vector<Link> links_;
  std::vector<const TrashItem*> done_;
  Restored result_;
};

void Restore::choose(const std::vector<TrashItem>& trash) {
  for (const TrashItem& item : trash) {
    const bool is_inside = is_within(item.path, from_);
    if (is_inside && item.is_kept) chosen_[item.path] = &item;
    if (S_ISDIR(item.record.mode) && (is_inside || is_within(parent_path(to_), item.path)))
      removed_directories_[is_inside ? target_of(item) : item.path] = &item;
  }
  // Where a file has taken the place of a directory, what left that directory stays in the trash.
  for (const auto& [path, item] : chosen_) {
    if (S_ISDIR(item->record.mode)) continue;
    auto below = chosen_.lower_bound(path + "/");
    while (below != chosen_.end() && is_within(below->first, path))
      below = below->second < item ? chosen_.erase(below) : std::next(below);
  }
  for (const auto& one : chosen_) {
    const TrashItem*& first = first_out_[one.second->record.name.parent];
    if (first == nullptr || one.second->place < first->place) first = one.second;
  }
}

Result<Restored> Restore::run(const std::vector<TrashItem>& trash) {
  choose(trash);
  if (chosen_.empty()) {
    return fail(ENOENT, "the trash has nothing at or below {}; see `rdmafs trash list`",
                printable(from_.empty() ? "/" : from_));
  }
  for (const auto& one : chosen_) {
    if (auto done = put_back(*one.second); !done) return propagate(done);
    if (session_.age() < 1s) continue;
    session_.console().show_progress([&] {
      return fmt::format("restored {} of {}", done_.size(), counted(chosen_.size(), "name"));
    });
  }
  if (auto finished = finish(); !finished) return propagate(finished);
  return std::move(result_);
}

Result<> Restore::note(const TrashItem& item, const Result<>& outcome) {
  if (outcome) {
    done_.push_back(&item);
    if (!S_ISDIR(item.record.mode)) ++result_.files;
  } else if (is_local(outcome.error())) {
    result_.faults.push_back(fmt::format("{}: {}", target_of(item), fault_text(outcome.error())));
  } else {
    return outcome;
  }
  return {};
}

Result<> Restore::put_back(const TrashItem& item) {
  const std::string target = target_of(item);
  if (S_ISDIR(item.record.mode)) return note(item, without_value(directory_at(target)));
  const auto parent = target.empty() ? fail(EEXIST) : directory_at(parent_path(target));
  if (!parent) return note(item, propagate(parent));
  const fs::Name name{*parent, last_name(target)};
  changed_directories_.insert(*parent);
  if (!S_ISREG(item.record.mode)) return note(item, remake(item, name));
  if (fs::home_of(*parent) != item.home) return note(item, fail(EXDEV));
  links_.push_back({&item, name});
  return links_.size() < kLinksAtOnce ? Result<>() : send_links();
}

Result<> Restore::send_links() {
  const std::vector<Link> links = std::exchange(links_, {});
  std::vector<Task<Result<fs::Relinked>>> calls;
  calls.reserve(links.size());
  for (const Link& link : links) {
    // As one in doubt, it succeeds if an earlier run has made the link.
    const fs::HardLink::Request request{link.item->record.file, link.name, true, true};
    calls.push_back(session_.start<fs::HardLink>(link.item->home, request));
  }
  Console& console = session_.console();
  const auto replies = console.run(all_of(console.loop(), std::move(calls)));
  for (size_t n = 0; n < links.size(); ++n) {
    if (auto noted = note(*links[n].item, without_value(replies[n])); !noted) return noted;
  }
  return {};
}

Result<FileId> Restore::directory_at(const std::string& path) {
  std::string known = path;
  while (!directories_.contains(known)) known = parent_path(known);
  FileId id = directories_.at(known);
  while (known != path) {
    known = path.substr(0, path.find('/', known.size() + 1));
    auto next = enter(id, known);
    if (!next) return next;
    id = directories_[known] = *next;
  }
  return id;
}

Result<FileId> Restore::enter(FileId parent, const std::string& path) {
  const fs::Name name{parent, last_name(path)};
  const auto found = call<fs::Lookup>(parent, {name});
  if (found && S_ISDIR(found->mode)) return found->id;
  if (found) return fail(ENOTDIR, "{} is in the way; move it, or restore with --to", path);
  if (found.code() != ENOENT) return propagate(found);

  const auto removed = removed_directories_.find(path);
  // A directory that still exists has no record, so its copy at another place is a private one.
  const bool is_copy = to_ != from_ && is_within(path, to_);
  if (removed == removed_directories_.end() && !is_copy)
    return fail(ENOENT, "{} does not exist; make it, or restore with --to", path);
  auto made = make(removed != removed_directories_.end() ? removed->second->record
                                                         : fs::TrashRecord{.mode = S_IFDIR | 0700},
                   name);
  if (!made) return made;
  ++result_.directories;
  changed_directories_.insert({parent, *made});
  if (removed != removed_directories_.end()) made_directories_.emplace_back(*made, removed->second);
  return made;
}

bool Restore::is_made_from(const fs::Attributes& file, const fs::TrashRecord& record) {
  if (file.mode != record.mode || file.mtime != record.mtime || file.device != record.device ||
      file.uid != record.uid || file.gid != record.gid)
    return false;
  if (!S_ISLNK(file.mode)) return true;
  const auto target = call<fs::ReadLink>(file.id, {file.id});
  return target && target->payload.view() == record.link_target;
}

// It may still have another name, or have been given one a moment ago.
Result<> Restore::remake(const TrashItem& item, const fs::Name& name) {
  const fs::TrashRecord& record = item.record;
  const auto there = call<fs::Lookup>(name.parent, {name});
  if (there && is_made_from(*there, record)) {
    remade_.try_emplace(record.file, there->id);  // By an earlier run.
    return {};
  }
  if (there.code() != ENOENT) return there ? fail(EEXIST) : propagate(there);
  const FileId twin = remade_.contains(record.file) ? remade_.at(record.file) : record.file;
  if (fs::home_of(twin) == fs::home_of(name.parent)) {
    const auto linked = call<fs::HardLink>(twin, {twin, name});
    if (linked.code() != ESTALE) return without_value(linked);
  }
  const auto made = make(record, name);
  if (made) remade_[record.file] = *made;
  return without_value(made);
}

Result<FileId> Restore::take_id(fs::GroupIndex home) {
  fs::GrantIds::Reply& ids = ids_[home];
  if (ids.count == 0) {
    const auto granted = session_.call<fs::GrantIds>(home, {});
    if (!granted) return propagate(granted);
    ids = *granted;
  }
  --ids.count;
  return FileId{ids.first++};
}

// What it has inherited from its new parent gives way to what it had.
Result<FileId> Restore::make(const fs::TrashRecord& record, const fs::Name& name) {
  Result<fs::Relinked> created = fail(fs::kIdTaken);
  while (created.is(fs::kIdTaken)) {
    const auto id = take_id(fs::home_of(name.parent));
    if (!id) return propagate(id);
    created = call<fs::Create>(*id, {.name = name,
                                     .file = *id,
                                     .mode = record.mode,
                                     .uid = record.uid,
                                     .gid = record.gid,
                                     .device = record.device,
                                     .payload = Buffer::copy_of(record.link_target)});
  }
  if (!created) return propagate(created);
  const FileId id = created->file.id;
  for (const char* acl : {"system.posix_acl_access", "system.posix_acl_default"}) {
    if ((created->file.xattr_kinds & fs::xattr_kind(acl)) == 0) continue;
    const auto removed = call<fs::SetXattr>(id, {id, acl, fs::SetXattr::Mode::kRemove});
    if (!removed && removed.code() != ENODATA) return propagate(removed);
  }
  for (const fs::Xattr& xattr : record.xattrs) {
    const auto set = call<fs::SetXattr>(
        id, {.file = id, .name = xattr.name, .payload = Buffer::copy_of(xattr.value)});
    if (!set) return propagate(set);
  }
  fs::AttributeChanges changes{.uid = record.uid, .gid = record.gid};
  if (!S_ISLNK(record.mode)) changes.mode = record.mode;
  if (!S_ISDIR(record.mode)) changes.mtime = record.mtime;
  const auto set = call<fs::SetAttributes>(id, {id, changes});
  return set ? Result<FileId>(id) : propagate(set);
}

// The records go last, once the names would outlast a power cut.
Result<> Restore::finish() {
  if (auto sent = send_links(); !sent) return sent;
  for (const auto& [id, item] : made_directories_) {
    const auto first = first_out_.find(item->record.file);
    const fs::Time mtime =
        first == first_out_.end() ? item->record.mtime : first->second->record.parent_mtime;
    const auto set = call<fs::SetAttributes>(id, {id, {.mtime = mtime}});
    if (!set && set.code() != ESTALE) return propagate(set);
    if (item->is_kept && !is_within(item->path, from_)) done_.push_back(item);
  }
  for (const FileId directory : changed_directories_) {
    const auto synced = call<fs::Sync>(directory, {directory});
    if (!synced && synced.code() != ESTALE) return propagate(synced);
  }
  session_.console().clear_progress();
  return drop_from_trash(session_, std::move(done_));
}

}  // namespace

Result<Restored> restore_from_trash(GroupSession& session, const std::string& from,
                                    const std::string& to) {
  const auto trash = read_trash(session);
  return trash ? Restore(session, from, to).run(*trash) : propagate(trash);
}

}  // namespace rdmafs::tools
