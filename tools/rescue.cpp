// rdmafs rescue: rebuilds plain files from the directories of stopped bricks.

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>

#include "fs/store/brick_directory.h"
#include "fs/store/id_names.h"
#include "fs/store/member_record.h"
#include "fs/store/record_file.h"
#include "fs/store/stripe_labels.h"
#include "tools/amount.h"
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/progress.h"

namespace rdmafs::tools {
namespace {

using fs::LocalFile;
using Sources = std::map<fs::GroupIndex, std::unique_ptr<fs::BrickDirectory>>;

/// All zeros for a brick without mirrors.
fs::MemberRecord membership_of(const fs::BrickDirectory& brick) {
  if (::faccessat(brick.private_directory(), fs::MemberRecord::kName, F_OK, 0) != 0) return {};
  const auto file = fs::RecordFile::open(brick.private_directory(), fs::MemberRecord::kName);
  return decode<fs::MemberRecord>(file ? file->read().value_or("") : "")
      .value_or(fs::MemberRecord());
}

/// Of several copies, the one that was in sync last ranks highest, unless it is being rebuilt.
std::pair<uint64_t, bool> rank_of(const fs::BrickDirectory& brick) {
  const fs::MemberRecord record = membership_of(brick);
  return {record.in_sync_at, record.boot != 0};
}

void announce(fs::GroupIndex group, const fs::BrickDirectory& brick) {
  const fs::MemberRecord record = membership_of(brick);
  fmt::print(
      "Group {} comes from {}{}.\n", group, printable(brick.path()),
      record.in_sync_at < record.epoch ? ", which was out of sync and may lack changes" : "");
}

/// One brick of each group.
Result<Sources> open_sources(const Words& paths) {
  std::vector<std::unique_ptr<fs::BrickDirectory>> bricks;
  std::shared_ptr<const fs::Definition> latest;
  for (const std::string& path : paths) {
    auto brick = fs::BrickDirectory::inspect(path);
    if (!brick) return propagate(brick);
    const auto definition = bricks.emplace_back(std::move(*brick))->definition();
    if (latest && latest->id != definition->id) {
      return fail(EINVAL, "{} and {} are of different volumes; name the bricks of one",
                  paths.front(), path);
    }
    if (!latest || latest->version < definition->version) latest = definition;
  }
  Sources sources;
  for (auto& brick : bricks) {
    const auto group = latest->group_of(brick->id());
    if (!group)
      return fail(EINVAL, "{} was replaced by another brick; name that one", brick->path());
    auto& chosen = sources[*group];
    if (!chosen || rank_of(*chosen) < rank_of(*brick)) chosen = std::move(brick);
  }
  if (!sources.contains(0))
    return fail(EINVAL, "none of these is of group 0, which has the names; add one that is");
  return sources;
}

Result<Fd> open_target(const std::string& path, const Words& bricks) {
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
  Fd target(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!target) return fail_errno("cannot open {}", path);
  bool empty = true;
  std::ignore = fs::for_each_entry(target.get(), 0, [&](const fs::LocalEntry& entry) {
    return empty = entry.name == "lost+found";
  });
  if (!empty)
    return fail(ENOTEMPTY, "{} is not empty; name a new directory, so that nothing is overwritten",
                path);
  return target;
}

Result<> open_regular(LocalFile& file, int access) {
  auto fd = check_fd(::open(file.proc_path().c_str(), access | O_NOATIME | O_CLOEXEC));
  if (fd) file = LocalFile::regular(std::move(*fd));
  return without_value(fd);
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

class Rescue : Immovable {
 public:
  Rescue(const Sources& sources, int target) : sources_(sources), target_(target) {}

  /// Returns whether every file came out whole.
  bool run();

 private:
  void copy_directory(const LocalFile& from, const LocalFile& to, const std::string& path);
  Result<> copy_entry(const LocalFile& from, const LocalFile& to, const std::string& path,
                      const std::string& name);
  Result<> copy_regular(const LocalFile& from, const LocalFile& to, uint64_t size);
  Result<> copy_object(const fs::Layout& layout, size_t index, const LocalFile& to, uint64_t end);
  /// Copies the data before `end`, leaving holes. `place` maps an offset in `from` to one in `to`.
  Result<> copy_data(const LocalFile& from, uint64_t end, const LocalFile& to,
                     const std::function<uint64_t(uint64_t)>& place);
  void show_progress();
  void complain_of(const std::string& path, const std::string& why);

  const Sources& sources_;
  const int target_;
  const Buffer room_ = Buffer::allocate(fs::kStripeUnit);
  /// For files with several names: by inode, the first path.
  std::map<fs::FileId, std::string> linked_;
  Progress progress_;
  uint64_t files_ = 0;
  uint64_t bytes_ = 0;
  uint64_t faults_ = 0;
};

bool Rescue::run() {
  auto from = LocalFile::at(sources_.at(0)->top(), ".");
  auto to = LocalFile::at(target_, ".");
  const auto attributes = from && to ? from->attributes() : fail(EIO);
  if (attributes) copy_directory(*from, *to, ".");
  Result<> done = attributes ? copy_attributes(*from, *attributes, *to) : propagate(attributes);
  if (done) done = check(::syncfs(target_));
  if (!done) complain_of(".", done.error().text());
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

void Rescue::copy_directory(const LocalFile& from, const LocalFile& to, const std::string& path) {
  std::vector<std::string> names;
  const auto listed = fs::for_each_entry(from.fd(), 0, [&](const fs::LocalEntry& entry) {
    if (path != "." || entry.name != fs::kPrivateName) names.push_back(entry.name);
    return true;
  });
  if (!listed) complain_of(path, listed.error().text());
  for (const std::string& name : names) {
    const std::string inner = fmt::format("{}/{}", path, name);
    if (auto copied = copy_entry(from, to, inner, name); !copied)
      complain_of(inner, copied.error().text());
    ++files_;
    show_progress();
  }
}

Result<> make_like(const LocalFile& file, const fs::Attributes& attributes, int directory,
                   const char* name) {
  if (S_ISDIR(attributes.mode))
    return ::mkdirat(directory, name, 0700) == 0 || errno == EEXIST ? Result<>() : fail(errno);
  if (!S_ISLNK(attributes.mode))
    return check(::mknodat(directory, name, (attributes.mode & S_IFMT) | 0600, attributes.device));
  std::string target(fs::ReadLink::kMaxTargetBytes + 1, '\0');
  if (::readlinkat(file.fd(), "", target.data(), target.size() - 1) < 0) return fail(errno);
  return check(::symlinkat(target.c_str(), directory, name));
}

Result<> Rescue::copy_entry(const LocalFile& from, const LocalFile& to, const std::string& path,
                            const std::string& name) {
  auto file = LocalFile::at(from.fd(), name);
  const auto attributes = file ? file->attributes() : Result<fs::Attributes>(propagate(file));
  if (!attributes) return propagate(attributes);
  if (const auto first = linked_.find(attributes->id); first != linked_.end()) {
    return check(::linkat(target_, first->second.c_str(), to.fd(), name.c_str(), 0));
  }
  const auto made = make_like(*file, *attributes, to.fd(), name.c_str());
  auto copy = made ? LocalFile::at(to.fd(), name) : propagate(made);
  if (!copy) return propagate(copy);

  Result<> whole;
  if (S_ISDIR(attributes->mode)) copy_directory(*file, *copy, path);
  if (S_ISREG(attributes->mode)) {
    whole = open_regular(*file, O_RDONLY);
    if (whole) whole = open_regular(*copy, O_RDWR);
    if (whole) whole = copy_regular(*file, *copy, attributes->size);
  }
  auto described = copy_attributes(*file, *attributes, *copy);
  if (whole) {
    if (!S_ISDIR(attributes->mode) && attributes->links > 1) linked_[attributes->id] = path;
    return described;
  }
  // Zeros must not pass for what is lost.
  std::string partial = name.substr(0, NAME_MAX - 32) + ".partial";
  while (LocalFile::at(from.fd(), partial) || LocalFile::at(to.fd(), partial)) partial += '~';
  if (::renameat(to.fd(), name.c_str(), to.fd(), partial.c_str()) != 0) {
    ::unlinkat(to.fd(), name.c_str(), 0);
    return whole;
  }
  return fail(EIO, "{}; what is left of it is in {}", whole.error().text(), partial);
}

Result<> Rescue::copy_regular(const LocalFile& from, const LocalFile& to, uint64_t size) {
  Result<> done = to.apply({.size = size});
  if (done) done = copy_data(from, size, to, [](uint64_t offset) { return offset; });
  const auto layout =
      done ? fs::read_layout(from, from.read_id().value_or(fs::FileId())) : propagate(done);
  if (!layout || !*layout) return without_value(layout);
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
  auto object = LocalFile::at(sources_.at(group)->private_directory(),
                              fs::object_path(fs::object_id(layout.key)));
  Result<> done = object ? open_regular(*object, O_RDONLY) : propagate(object);
  if (done && !layout.cut_at && fs::read_generation(*object) != layout.generation) {
    done = fail(ESTALE, "it is from another time than the file");
  }
  if (done) {
    done = copy_data(*object, layout.object_offset(index, end), to,
                     [&](uint64_t offset) { return layout.file_offset(index, offset); });
  }
  return done ? done : propagate(done, fmt::format("cannot copy its part in group {}", group));
}

Result<> Rescue::copy_data(const LocalFile& from, uint64_t end, const LocalFile& to,
                           const std::function<uint64_t(uint64_t)>& place) {
  for (uint64_t offset = 0; offset < end;) {
    const off_t data = ::lseek(from.fd(), static_cast<off_t>(offset), SEEK_DATA);
    const off_t hole = data < 0 ? data : ::lseek(from.fd(), data, SEEK_HOLE);
    if (hole < 0) return errno == ENXIO ? Result<>() : fail(errno);
    offset = data;
    const uint64_t stop =
        std::min({end, static_cast<uint64_t>(hole), (offset / room_.size() + 1) * room_.size()});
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
  Arguments arguments(
      "rdmafs rescue",
      "Copies a volume's files, whole, out of the directories of its stopped bricks, which it does "
      "not change. A file that has lost data is saved as NAME.partial.");
  arguments.allow("BRICK_DIR", bricks, "One brick of each group, in any order");
  arguments.require("--to", path, "A new or empty directory");
  if (const auto status = arguments.parse(std::move(words))) return *status;
  if (bricks.empty())
    return complain({EINVAL, "no brick was named; see `rdmafs rescue --help`"}, kWrongUsage);
  // Only root sees the layouts. Anybody else would take a striped file's holes for its data.
  if (::geteuid() != 0) return complain({EPERM, "only root can read a brick; run this as root"});
  const auto sources = open_sources(bricks);
  const auto target = sources ? open_target(path, bricks) : propagate(sources);
  if (!target) return complain(target.error());
  for (const auto& [group, brick] : *sources) announce(group, *brick);
  return Rescue(*sources, target->get()).run() ? kSuccess : kFailure;
}

}  // namespace rdmafs::tools
