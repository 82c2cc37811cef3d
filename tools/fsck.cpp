// rdmafs fsck: checks a volume while it is in use.

#include <set>
#include <unordered_set>

#include "tools/amount.h"
#include "tools/cli.h"
#include "tools/commands.h"
#include "tools/copy_check.h"
#include "tools/progress.h"
#include "tools/setup.h"
#include "tools/volume_edits.h"

namespace rdmafs::tools {
namespace {

using fs::FileId;
using fs::GroupIndex;

/// Objects are listed before the tree is walked, so one that is made meanwhile is not suspected.
/// Whatever then looks wrong is asked about once more, since files also move and go.
class Fsck : Immovable {
 public:
  Fsck(Loop& loop, fs::VolumeConnection& volume, const Survey& survey, bool repair)
      : loop_(loop),
        volume_(volume),
        survey_(survey),
        repair_(repair),
        unclaimed_(survey.definition.groups.size()) {}

  Task<Result<>> run();

  /// Copies that two others outvote.
  [[nodiscard]] const std::set<const Survey::Brick*>& outvoted() const { return outvoted_; }
  /// Prints the summary, and returns whether any fault is left.
  [[nodiscard]] bool sum_up() const;

 private:
  struct Directory {
    FileId id{};
    std::string path;
  };

  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call(GroupIndex group, typename Rpc::Request request);
  Task<Result<>> list_objects(GroupIndex group);
  Task<Result<>> walk(CopyCheck& copies);
  Task<Result<>> visit(Directory directory, std::vector<Directory>& left, CopyCheck& copies);
  Task<Result<>> check_objects(std::string path, fs::Layout layout, bool indexed);
  Task<Result<>> check_unclaimed(GroupIndex group, FileId object);
  Task<Result<>> report_differences(CopyCheck& copies);
  void show_progress(const char* activity);
  void report(bool mended, const std::string& line);

  Loop& loop_;
  fs::VolumeConnection& volume_;
  const Survey& survey_;
  const bool repair_;
  Progress progress_;
  /// By group.
  std::vector<std::unordered_set<FileId>> unclaimed_;
  std::set<const Survey::Brick*> outvoted_;
  /// If not, an object's file may lie where the walk could not go.
  bool saw_every_file_ = true;
  uint64_t files_ = 0;
  uint64_t objects_ = 0;
  uint64_t busy_ = 0;
  uint64_t mended_ = 0;
  uint64_t faults_ = 0;
};

template <class Rpc>
Task<Result<typename Rpc::Reply>> Fsck::call(GroupIndex group, typename Rpc::Request request) {
  auto calling = volume_.call<Rpc>(group, std::move(request));
  auto reply = co_await within(loop_, 60s, std::move(calling));
  if (!reply)
    co_return fail(EHOSTDOWN, "group {} stopped answering; run this again when it is back", group);
  co_return std::move(*reply);
}

void Fsck::show_progress(const char* activity) {
  progress_.update([&] {
    return fmt::format("{}: {} and {} so far", activity, counted(files_, "file"),
                       counted(objects_, "object"));
  });
}

void Fsck::report(bool mended, const std::string& line) {
  ++(mended ? mended_ : faults_);
  progress_.clear();
  fmt::print("{}\n", printable(line));
}

Task<Result<>> Fsck::run() {
  for (size_t group = 0; group < unclaimed_.size(); ++group) {
    auto listed = co_await list_objects(group);
    if (!listed) co_return listed;
  }
  CopyCheck copies(loop_, volume_, survey_, 0);
  auto walked = co_await walk(copies);
  if (!walked) co_return walked;
  auto compared = co_await report_differences(copies);
  if (!compared) co_return compared;
  for (size_t group = 0; saw_every_file_ && group < unclaimed_.size(); ++group) {
    for (const FileId object : unclaimed_[group]) {
      auto checked = co_await check_unclaimed(group, object);
      if (!checked) co_return checked;
    }
  }
  co_return {};
}

Task<Result<>> Fsck::list_objects(GroupIndex group) {
  CopyCheck copies(loop_, volume_, survey_, group);
  for (std::optional next = fs::ListNameless::Cursor{}; next;) {
    const fs::ListNameless::Request request{*next};
    const auto reply = co_await call<fs::ListNameless>(group, request);
    const auto ids = reply ? decode<std::vector<FileId>>(reply->payload.view()) : propagate(reply);
    if (!ids) co_return propagate(ids);
    next = reply->next;
    for (const FileId id : *ids) {
      if (!fs::is_object(id)) continue;
      unclaimed_[group].insert(id);
      ++objects_;
      std::string name =
          fmt::format("the part of file {} in group {}", fs::number(fs::owner_of(id)), group);
      auto added = co_await copies.add(id, std::move(name));
      if (!added) co_return added;
      show_progress("listing objects");
    }
  }
  co_return co_await report_differences(copies);
}

Task<Result<>> Fsck::walk(CopyCheck& copies) {
  std::vector<Directory> left{{FileId::kRoot, ""}};
  auto done = co_await copies.add(FileId::kRoot, "/");
  while (done && !left.empty()) {
    Directory next = std::move(left.back());
    left.pop_back();
    auto visited = co_await visit(std::move(next), left, copies);
    done = std::move(visited);
  }
  co_return done;
}

Task<Result<>> Fsck::visit(Directory directory, std::vector<Directory>& left, CopyCheck& copies) {
  for (std::optional<uint64_t> next = 0; next;) {
    show_progress("walking the tree");
    const fs::Audit::Request request{directory.id, *next, repair_};
    const auto reply = co_await call<fs::Audit>(0, request);
    if (reply.code() == ESTALE) break;
    const auto entries =
        reply ? decode<std::vector<fs::Audit::Entry>>(reply->payload.view()) : propagate(reply);
    if (!entries) co_return propagate(entries, "cannot list " + directory.path + "/");
    next = reply->next;
    for (const fs::Audit::Entry& entry : *entries) {
      const std::string path = directory.path + "/" + entry.name;
      ++files_;
      if (entry.unindexed)
        report(repair_,
               fmt::format("{}: {} the index", path, repair_ ? "put back in" : "missing from"));
      if (!entry.trouble.empty()) report(false, fmt::format("{}: {}", path, entry.trouble));
      const bool reachable = entry.id != FileId::kNone && (repair_ || !entry.unindexed);
      if (entry.is_directory && reachable) left.push_back({entry.id, path});
      if ((entry.is_directory && entry.unindexed && !repair_) || !entry.trouble.empty())
        saw_every_file_ = false;
      if (entry.layout && entry.layout->is_valid()) {
        auto checked = co_await check_objects(path, *entry.layout, reachable);
        if (!checked) co_return checked;
      }
      if (!reachable) continue;
      auto added = co_await copies.add(entry.id, path);
      if (!added) co_return added;
    }
  }
  co_return {};
}

Task<Result<>> Fsck::check_objects(std::string path, fs::Layout layout, bool indexed) {
  const FileId id = fs::object_id(layout.key);
  for (size_t n = 0; n < layout.objects.size(); ++n) {
    const GroupIndex group = layout.objects[n].group;
    if ((group < unclaimed_.size() && unclaimed_[group].erase(id) != 0) ||
        !layout.objects[n].exists)
      continue;
    const fs::GetAttributes::Request of_object{id};
    const auto object = co_await call<fs::GetAttributes>(group, of_object);
    if (object) continue;
    if (object.code() != ESTALE) co_return propagate(object);
    const fs::GetAttributes::Request of_file{layout.key};
    const auto file = co_await call<fs::GetAttributes>(0, of_file);
    if (file && (file->links == 0 || layout.object_offset(n, file->size) == 0)) continue;
    if (!file && file.code() != ESTALE) co_return propagate(file);
    if (!file && indexed) continue;  // It has been removed meanwhile.
    report(
        false,
        fmt::format(
            "{}: has lost data, its part in group {}; restore the file from a backup, or remove it",
            path, group));
  }
  co_return {};
}

Task<Result<>> Fsck::check_unclaimed(GroupIndex group, FileId object) {
  const fs::GetLayout::Request of_file{fs::owner_of(object), true};
  const auto file = co_await call<fs::GetLayout>(0, of_file);
  if (!file && file.code() != ESTALE) co_return propagate(file);
  if (file && file->layout &&
      std::ranges::count(file->layout->objects, group, &fs::Layout::Object::group) != 0)
    co_return {};
  const fs::GetAttributes::Request of_object{object};
  const auto found = co_await call<fs::GetAttributes>(group, of_object);
  if (!found) co_return found.code() == ESTALE ? Result<>() : propagate(found);
  if (repair_) {
    const fs::RemoveObjects::Request request{{object}, true};
    const auto moved = co_await call<fs::RemoveObjects>(group, request);
    if (!moved) co_return propagate(moved);
  }
  report(repair_, fmt::format("group {}: no file claims the object {:016x} of {}{}", group,
                              fs::number(fs::owner_of(object)), amount_text(found->size),
                              repair_ ? "; moved it to .rdmafs/quarantine" : ""));
  co_return {};
}

Task<Result<>> Fsck::report_differences(CopyCheck& copies) {
  auto finished = co_await copies.finish();
  busy_ += copies.busy();
  for (const CopyCheck::Difference& difference : copies.differences()) {
    if (difference.odd == nullptr) {
      report(
          false,
          difference.name +
              ": the copies differ; overwrite the wrong one with `rdmafs volume heal --rebuild`");
      continue;
    }
    outvoted_.insert(difference.odd);
    report(repair_, fmt::format("{}: the copy on {} differs from the others", difference.name,
                                difference.odd->name()));
  }
  co_return finished;
}

bool Fsck::sum_up() const {
  progress_.clear();
  for (const Survey::Brick& brick : survey_.bricks) {
    if (!survey_.is_healthy(brick))
      fmt::print("{} is not in sync, and was left out.\n", brick.name());
  }
  if (busy_ != 0)
    fmt::print("The copies of {} kept changing, and were not compared.\n", counted(busy_, "file"));
  if (!saw_every_file_)
    fmt::print("Some files were out of reach, so unclaimed objects were not looked for.\n");
  fmt::print("Checked {} and {}: {} mended, {} left.{}\n", counted(files_, "file"),
             counted(objects_, "object"), counted(mended_, "fault"), faults_,
             faults_ != 0 && !repair_ ? " --repair mends what can be." : "");
  return faults_ != 0;
}

/// One at a time, and only one in a group, so that the majority stays.
Result<> rebuild_outvoted(Admin& admin, const fs::VolumeAddress& address,
                          const std::set<const Survey::Brick*>& outvoted) {
  for (const Survey::Brick* brick : outvoted) {
    const auto is_mirror = [&](const Survey::Brick* other) {
      return other != brick && other->group == brick->group;
    };
    if (std::ranges::any_of(outvoted, is_mirror)) {
      return fail(EIO,
                  "several copies in group {} are wrong, so none was overwritten; save the files "
                  "named above, then use `rdmafs volume heal --rebuild`",
                  brick->group);
    }
    // The check may have taken hours, in which a mirror may have gone.
    const auto survey = admin.survey(address);
    const auto same = survey ? survey->find(brick->member.address) : propagate(survey);
    if (!same) return propagate(same);
    if (auto begun = rebuild_brick(admin, *survey, **same); !begun) return begun;
    fmt::print("Rebuilding {} from its mirrors.\n", brick->name());
    const auto healed = admin.await(address, Duration::max(), [&](const Survey& now) {
      const auto found = now.find(brick->member.address);
      return !found || !(*found)->report || now.is_healthy(**found);
    });
    if (!healed) return propagate(healed);
  }
  return {};
}

/// Returns whether any fault is left.
Result<bool> check_volume(Admin& admin, const fs::VolumeAddress& address, bool repair) {
  const auto survey = admin.survey(address);
  if (!survey) return propagate(survey);
  for (size_t group = 0; group < survey->definition.groups.size(); ++group) {
    if (survey->primary(group) == nullptr)
      return fail(EHOSTDOWN, "group {} is away: {}", group, survey->trouble(group));
  }
  UvLoop& loop = admin.loop();
  fs::VolumeConnection volume(loop, admin.network(), {.volume = address.name});
  if (auto opened = loop.run(volume.open(address.servers(admin.options()))); !opened)
    return propagate(opened);
  volume.adopt(survey->definition);
  Fsck fsck(loop, volume, *survey, repair);
  Result<> done = loop.run(fsck.run());
  loop.run(volume.close());
  if (done && repair) done = rebuild_outvoted(admin, address, fsck.outvoted());
  if (!done) return propagate(done);
  return fsck.sum_up();
}

}  // namespace

int fsck_command(Words words) {
  bool repair = false;
  Arguments arguments("rdmafs fsck",
                      "Checks a volume, which may be in use: its index, its objects, and that its "
                      "copies are equal. Exits with 1 if a fault is left.");
  arguments.require_volume();
  arguments.flag(
      "--repair", repair,
      "Mend the index, quarantine unclaimed objects, and rebuild a copy that two others outvote");
  arguments.allow_options(fs::Program::kMount);
  if (const auto status = arguments.parse(std::move(words))) return *status;
  prepare_process();
  const auto admin = Admin::open(arguments.settings());
  const auto faulty = admin ? check_volume(**admin, arguments.volume(), repair) : propagate(admin);
  if (!faulty) return complain(faulty.error());
  return *faulty ? kFailure : kSuccess;
}

}  // namespace rdmafs::tools
