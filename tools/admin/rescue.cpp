// rdmafs rescue: rebuilds plain files from the directories of stopped bricks.

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <set>

#include "fs/store/format/stripe_labels.h"
#include "fs/store/format/subvolume_labels.h"
#include "fs/store/ids/id_labels.h"
#include "fs/store/ids/id_names.h"
#include "fs/store/scrub/digests.h"
#include "fs/system/linux_host.h"
#include "tools/admin/rescue_sources.h"
#include "tools/common/amount.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/common/mounts.h"
#include "tools/common/progress.h"

namespace rdmafs::tools {
namespace {

using fs::LocalFile;

Result<LocalFile> open_target(const std::string& path, const Words& bricks) {
  std::error_code error;
  const std::string full =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error) / "";
  for (const std::string& brick : bricks) {
    if (full.starts_with((std::filesystem::canonical(brick, error) / "").string())) {
      return fail(EINVAL, "{} lies inside the brick {}; rescue to another directory", path, brick);
    }
  }
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST)
    return fail_errno("cannot make {}", path);
  auto target = LocalFile::open_directory(fs::linux_host().disk(), path);
  if (!target) return propagate(target, "cannot open " + path);
  bool empty = true;
  std::ignore = target->list(
      0, [&](const fs::LocalEntry& entry) { return empty = entry.name == "lost+found"; });
  if (!empty)
    return fail(ENOTEMPTY, "{} is not empty; name a new directory, so that nothing is overwritten",
                path);
  return target;
}

Result<> open_regular(LocalFile& file, int access) {
  auto opened = file.reopen(access | O_NOATIME);
  if (opened) file = std::move(*opened);
  return without_value(opened);
}

Result<> copy_attributes(const LocalFile& from, const fs::Attributes& attributes,
                         const LocalFile& to) {
  Result<> done = to.apply({.uid = attributes.uid, .gid = attributes.gid});
  for (const std::string& name : from.xattr_names().value_or(std::vector<std::string>())) {
    const auto value = from.get_xattr(name);
    if (done) done = value ? to.set_xattr(name, *value, 0) : propagate(value);
  }
  fs::AttributeChanges last{.atime = attributes.atime, .mtime = attributes.mtime};
  if (!S_ISLNK(attributes.mode)) last.mode = attributes.mode;
  const auto applied = to.apply(last);
  return done ? applied : done;
}

/// The path may have any length.
Result<LocalFile> find_path(const LocalFile& top, const std::string& path) {
  auto file = top.find(".");
  for (const auto& step : std::filesystem::path(path)) {
    if (file) file = file->find(step);
  }
  return file;
}

Result<> check_not_rotten(const fs::BrickDirectory& brick, fs::FileId file) {
  const auto digest = fs::Digests::find(brick, file).value_or(std::nullopt);
  if (!digest || digest->health != fs::Health::kRotten) return {};
  return fail(EIO, "a scrub has found this copy damaged");
}

class Rescue : Immovable {
 public:
  Rescue(const Sources& sources, const LocalFile& target) : sources_(sources), target_(target) {}

  /// Returns whether every file came out whole.
  bool run();
  /// Likewise, for one file or directory, which gets its path in the target. It fails if there is
  /// none such.
  Result<bool> run(const std::vector<std::string>& names);

 private:
  /// A directory that is being copied.
  struct Level {
    std::vector<std::string> names_left;
    /// How much of the path leads to it.
    size_t path_bytes = 0;
  };

  /// A subvolume outside group 0, which is copied once that group's tree has been.
  struct Junction {
    fs::FileId root{};
    std::string path;
  };

  Result<LocalFile> enter_home(fs::GroupIndex home, const std::string& top);
  Result<> copy_tree(Result<LocalFile> source, std::string path);
  bool finish();
  /// Returns whether the directory is a junction, and if so notes it.
  bool note_junction(const LocalFile& parent, const std::string& name, const std::string& path);
  void name_lone_roots();
  Level list(const LocalFile& directory, const std::string& path);
  /// Of a directory, it only makes the copy.
  Result<> copy_entry(const LocalFile& from, const LocalFile& to, const std::string& path,
                      const std::string& name);
  Result<> copy_regular(const LocalFile& from, const LocalFile& to, uint64_t size);
  Result<> copy_object(const fs::Layout& layout, size_t index, const LocalFile& to, uint64_t end);
  /// Copies the data before `end`, leaving holes. `place` maps an offset in `from` to one in `to`.
  Result<> copy_data(const LocalFile& from, uint64_t end, const LocalFile& to,
                     const std::function<uint64_t(uint64_t)>& place);
  void show_progress();
  void complain_of(const std::string& path, const std::string& why);
  void check(const std::string& path, const Result<>& done) {
    if (!done) complain_of(path, done.error().text());
  }

  const Sources& sources_;
  const LocalFile& target_;
  const Buffer room_ = Buffer::allocate(fs::kStripeUnit);
  /// For files with several names: by inode, the first path.
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
  /// The brick whose tree is being copied.
  const fs::BrickDirectory* home_ = nullptr;
  std::optional<fs::IdLabels> labels_;
  std::vector<Junction> junctions_;
  Progress progress_;
  uint64_t files_ = 0;
  uint64_t bytes_ = 0;
  uint64_t faults_ = 0;
};

bool Rescue::run() {
  check(".", copy_tree(enter_home(0, "."), "."));
  name_lone_roots();
  return finish();
}

Result<bool> Rescue::run(const std::vector<std::string>& names) {
  // The directories on the way, with their paths. The last is the file's.
  std::vector<std::pair<LocalFile, std::string>> way;
  auto from = enter_home(0, ".");
  std::string path = ".";
  for (const std::string& name : names) {
    if (!from) break;
    const LocalFile& parent = way.emplace_back(std::move(*from), path).first;
    from = path == "." && name == fs::kPrivateName ? fail(ENOENT) : parent.find(name);
    path += "/" + name;
    if (!from || !note_junction(parent, name, path)) continue;
    const fs::FileId root = std::exchange(junctions_, {}).back().root;
    from = enter_home(fs::home_of(root), fs::name_at_home(root).text);
  }
  const auto status = from ? from->status() : propagate(from);
  if (!status) return propagate(status, "cannot find " + printable(path.substr(1)));

  for (size_t n = 0; n < names.size(); ++n) {
    const auto to = find_path(target_, way[n].second);
    const auto copied = to ? copy_entry(way[n].first, *to, path, names[n]) : propagate(to);
    check(way[n].second + "/" + names[n], copied);
  }
  ++files_;
  if (S_ISDIR(status->st_mode)) check(path, copy_tree(std::move(from), path));
  for (const auto& [directory, above] : way) {
    const auto attributes = directory.attributes();
    const auto copy = attributes ? find_path(target_, above) : propagate(attributes);
    check(above, copy ? copy_attributes(directory, *attributes, *copy) : propagate(copy));
  }
  return finish();
}

bool Rescue::finish() {
  for (const auto& [root, path] : junctions_)
    check(path, copy_tree(enter_home(fs::home_of(root), fs::name_at_home(root).text), path));
  check(".", target_.sync(fs::SyncScope::kFilesystem));
  progress_.clear();
  fmt::print("Rescued {} with {} of data; {} not whole.\n", counted(files_, "file"),
             amount_text(bytes_), faults_);
  return faults_ == 0;
}

void Rescue::show_progress() {
  progress_.update([&] {
    return fmt::format("{} and {} so far", counted(files_, "file"), amount_text(bytes_));
  });
}

void Rescue::complain_of(const std::string& path, const std::string& why) {
  ++faults_;
  progress_.clear();
  fmt::print("{}: {}\n", printable(path), printable(why));
}

Rescue::Level Rescue::list(const LocalFile& directory, const std::string& path) {
  Level level{{}, path.size()};
  const auto listed = directory.list(0, [&](const fs::LocalEntry& entry) {
    if (path != "." || entry.name != fs::kPrivateName) level.names_left.push_back(entry.name);
    return true;
  });
  if (!listed) complain_of(path, listed.error().text());
  return level;
}

Result<> step_both(LocalFile& from, LocalFile& to, const std::string& name) {
  auto next_from = from.find(name);
  auto next_to = next_from ? to.find(name) : propagate(next_from);
  if (!next_to) return propagate(next_to);
  from = std::move(*next_from);
  to = std::move(*next_to);
  return {};
}

Result<LocalFile> Rescue::enter_home(fs::GroupIndex home, const std::string& top) {
  if (!sources_.contains(home))
    return fail(ENOENT, "its names are in group {}, of which no brick was named", home);
  home_ = sources_.at(home).get();
  labels_.emplace(*home_);
  auto source = home_->top().find(top);
  if (!source) return propagate(source, fmt::format("cannot find it in group {}", home));
  return source;
}

// Users decide how deep the tree is, so only the directory in hand is kept open.
Result<> Rescue::copy_tree(Result<LocalFile> source, std::string path) {
  auto copy = source ? find_path(target_, path) : propagate(source);
  if (!copy) return propagate(copy);
  LocalFile from = std::move(*source);
  LocalFile to = std::move(*copy);
  for (std::vector levels{list(from, path)};;) {
    Level& level = levels.back();
    path.resize(level.path_bytes);
    if (level.names_left.empty()) {
      const auto attributes = from.attributes();
      const auto described =
          attributes ? copy_attributes(from, *attributes, to) : propagate(attributes);
      if (!described) complain_of(path, described.error().text());
      levels.pop_back();
      if (levels.empty()) return {};
      if (auto left = step_both(from, to, ".."); !left) return left;
      continue;
    }
    const std::string name = std::move(level.names_left.back());
    level.names_left.pop_back();
    path += "/" + name;
    Result<> copied = copy_entry(from, to, path, name);
    const auto status = from.status(name);
    if (copied && status && S_ISDIR(status->st_mode) && !note_junction(from, name, path)) {
      copied = step_both(from, to, name);
      if (copied) levels.push_back(list(from, path));
    }
    if (!copied) complain_of(path, copied.error().text());
    ++files_;
    show_progress();
  }
}

bool Rescue::note_junction(const LocalFile& parent, const std::string& name,
                           const std::string& path) {
  const auto directory = parent.find(name);
  const auto id = directory ? labels_->read(*directory) : propagate(directory);
  if (!id || !home_->is_junction(*id) || fs::is_part_of_subvolume(*directory) == true) return false;
  junctions_.push_back({*id, path});
  if (!list(*directory, path).names_left.empty())
    complain_of(path,
                "group 0's brick has files there, which the subvolume hides; copy them by hand");
  return true;
}

void Rescue::name_lone_roots() {
  std::set<fs::FileId> named;
  for (const Junction& junction : junctions_) named.insert(junction.root);
  for (const auto& [group, brick] : sources_) {
    for (const fs::FileId root : group == 0 ? std::vector<fs::FileId>() : list_roots(*brick)) {
      if (named.contains(root)) continue;
      std::string name = fs::shelter_name(root);
      while (target_.find(name)) name += '~';
      // If these fail, so does the copying.
      std::ignore = target_.make_node(name, S_IFDIR | 0700);
      name = fmt::format("{}/{}", name, fs::kNameInShelter);
      std::ignore = target_.make_node(name, S_IFDIR | 0700);
      junctions_.push_back({root, "./" + name});
      progress_.clear();
      fmt::print("A subvolume of group {} has no name, and goes into {}.\n", group, name);
    }
  }
}

Result<> make_like(const LocalFile& file, const fs::Attributes& attributes,
                   const LocalFile& directory, const std::string& name) {
  if (S_ISLNK(attributes.mode)) {
    const auto target = file.read_link();
    return target ? directory.make_symlink(name, *target) : propagate(target);
  }
  const bool is_directory = S_ISDIR(attributes.mode);
  const auto made = directory.make_node(
      name, (attributes.mode & S_IFMT) | (is_directory ? 0700 : 0600), attributes.device);
  return is_directory && made.code() == EEXIST ? Result<>() : made;
}

Result<> Rescue::copy_entry(const LocalFile& from, const LocalFile& to, const std::string& path,
                            const std::string& name) {
  auto file = from.find(name);
  const auto attributes = file ? file->attributes() : Result<fs::Attributes>(propagate(file));
  if (!attributes) return propagate(attributes);
  const auto status = file->status();
  if (!status) return propagate(status);
  const std::pair inode(status->st_dev, status->st_ino);
  if (const auto first = linked_.find(inode); first != linked_.end()) {
    const auto copied = find_path(target_, first->second);
    return copied ? copied->link_at(to, name) : propagate(copied);
  }
  const auto made = make_like(*file, *attributes, to, name);
  auto copy = made ? to.find(name) : propagate(made);
  if (!copy || S_ISDIR(attributes->mode)) return without_value(copy);

  Result<> whole;

  if (S_ISREG(attributes->mode)) {
    whole = open_regular(*file, O_RDONLY);
    if (whole) whole = open_regular(*copy, O_RDWR);
    if (whole) whole = copy_regular(*file, *copy, attributes->size);
  }
  auto described = copy_attributes(*file, *attributes, *copy);
  if (whole) {
    if (attributes->links > 1) linked_[inode] = path;
    return described;
  }
  // Zeros must not pass for what is lost.
  std::string partial = name.substr(0, NAME_MAX - 32) + ".partial";
  while (from.find(partial) || to.find(partial)) partial += '~';
  if (!to.rename(name, to, partial)) {
    std::ignore = to.unlink(name);
    return whole;
  }
  return fail(EIO, "{}; what is left of it is in {}", whole.error().text(), partial);
}

Result<> Rescue::copy_regular(const LocalFile& from, const LocalFile& to, uint64_t size) {
  const auto layout = fs::read_layout(from, labels_->read(from).value_or(fs::FileId()));
  Result<> usable = without_value(layout);
  if (layout && !*layout && home_->is_striped()) usable = fs::check_never_striped(from);
  const bool is_whole = usable && !*layout;
  Result<> done = to.apply({.size = size});
  if (usable) usable = check_not_rotten(*home_, labels_->read(from).value_or(fs::FileId()));
  if (done)
    done = copy_data(from, is_whole ? size : std::min(size, fs::kStripeUnit), to,
                     [](uint64_t offset) { return offset; });
  if (!done || !usable || is_whole) return done ? usable : done;
  const uint64_t end = std::min((*layout)->cut_at.value_or(size), size);
  for (const size_t index : (*layout)->present_in(0, end)) {
    if (auto copied = copy_object(**layout, index, to, end); !copied) done = copied;
  }
  return done;
}

Result<> Rescue::copy_object(const fs::Layout& layout, size_t index, const LocalFile& to,
                             uint64_t end) {
  const fs::GroupIndex group = layout.objects[index].group;
  if (!sources_.contains(group))
    return fail(ENOENT, "it has a part in group {}, of which no brick was named", group);
  auto object = sources_.at(group)->private_directory().find(fs::object_path(layout.id_of(index)));
  Result<> done = object ? open_regular(*object, O_RDONLY) : propagate(object);
  const auto label = done ? fs::read_object_label(*object) : propagate(done);
  if (done && !label) done = propagate(label);
  if (done && !layout.cut_at && label->generation != layout.generation) {
    done = fail(ESTALE, "it is from another time than the file");
  }
  if (done) {
    done = copy_data(*object, layout.object_offset(index, end), to,
                     [&](uint64_t offset) { return layout.file_offset(index, offset); });
  }
  if (done) done = check_not_rotten(*sources_.at(group), layout.id_of(index));
  // Nothing here tells whether the group lost power, so only what was synced is owed.
  if (done && !layout.cut_at &&
      !fs::check_reaches(*object, *label, layout.expected(index).history.synced)) {
    done = fail(ESTALE, "it is older than the file");
  }
  return done ? done : propagate(done, fmt::format("cannot copy its part in group {}", group));
}

Result<> Rescue::copy_data(const LocalFile& from, uint64_t end, const LocalFile& to,
                           const std::function<uint64_t(uint64_t)>& place) {
  for (uint64_t offset = 0; offset < end;) {
    const auto data = from.seek(offset, SEEK_DATA);
    const auto hole = data ? from.seek(*data, SEEK_HOLE) : data;
    if (!hole) return hole.code() == ENXIO ? Result<>() : propagate(hole);
    offset = *data;
    const uint64_t stop = std::min({end, *hole, (offset / room_.size() + 1) * room_.size()});
    if (stop <= offset) break;
    const auto got = from.read(offset, {room_.data(), stop - offset});
    if (auto written = got ? to.write(place(offset), room_.view().substr(0, *got)) : propagate(got);
        !written)
      return written;
    bytes_ += *got;
    offset = stop;
    show_progress();
  }
  return {};
}

}  // namespace

int rescue_command(Words words) {
  Words bricks;
  std::string path;
  std::string wanted;
  Arguments arguments(
      "rdmafs rescue",
      "Copies a volume's files, whole, out of the directories of its stopped bricks, which it does "
      "not change. A file that has lost data is saved as NAME.partial.");
  arguments.allow("BRICK_DIR", bricks, "One brick of each group, in any order");
  arguments.require("--to", path, "A new or empty directory");
  arguments.allow("--path", wanted, "Only this file or directory, from the volume's top");
  if (const auto status = arguments.parse(std::move(words))) return *status;
  if (bricks.empty())
    return complain({EINVAL, "no brick was named; see `rdmafs rescue --help`"}, kWrongUsage);
  // Only root sees the layouts. Anybody else would take a striped file's holes for its data.
  if (::geteuid() != 0) return complain({EPERM, "only root can read a brick; run this as root"});
  const auto sources = open_sources(bricks);
  const auto target = sources ? open_target(path, bricks) : propagate(sources);
  if (!target) return complain(target.error());
  for (const auto& [group, brick] : *sources) announce(group, *brick);
  Rescue rescue(*sources, *target);
  const std::vector<std::string> names = names_in(wanted);
  const Result<bool> is_whole = names.empty() ? rescue.run() : rescue.run(names);
  if (!is_whole) return complain(is_whole.error());
  return *is_whole ? kSuccess : kFailure;
}

}  // namespace rdmafs::tools
