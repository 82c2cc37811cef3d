#include "fs/brick/scrub/mender.h"

#include "fs/brick/path_finder.h"
#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kFirstPause = 5s;
/// Each try reads the file on every copy.
constexpr Duration kLongestPause = std::chrono::hours(6);
constexpr Duration kPartLimit = 30s;
/// Finding a path may take a walk of the home's tree.
constexpr Duration kWalkLimit = std::chrono::hours(1);
/// How often one part is tried while clients keep changing the file.
constexpr int kTriesPerPart = 50;

}  // namespace

void Mender::begin_pass() {
  repaired_count_ = 0;
  repaired_.clear();
  for (auto& one : cases_) one.second.next_try = {};
}

std::string Mender::name_of(FileId file) const {
  const auto known = cases_.find(file);
  if (known != cases_.end() && !known->second.path.empty()) return known->second.path;
  return name_by_number(file);
}

void Mender::report(ScrubStatus& status) const {
  size_t bytes = 0;
  const auto list = [&](std::vector<std::string>& paths, const std::string& path) {
    bytes += path.size() + 2;
    if (bytes <= ScrubStatus::kMaxPathBytes) paths.push_back(path);
  };
  for (const FileId file : store_.digests.damaged()) {
    const auto known = cases_.find(file);
    if ((known != cases_.end() && known->second.is_removed) || store_.open_files.is_orphan(file))
      continue;
    ++status.damaged_count;
    list(status.damaged, name_of(file));
  }
  status.repaired_count = repaired_count_;
  for (const std::string& path : repaired_) list(status.repaired, path);
}

Task<> Mender::work() {
  std::vector<FileId> due = store_.digests.damaged();
  for (auto next = cases_.begin(); next != cases_.end();)
    next = std::ranges::binary_search(due, next->first) ? std::next(next) : cases_.erase(next);
  std::erase_if(due, [&](FileId file) { return cases_[file].next_try > loop_.now(); });
  if (due.empty()) co_return;

  VolumeConnection volume(loop_, network_,
                          {.settings = {{"transport", "tcp"}}, .self = store_.directory->id()});
  if (store_.directory->is_striped() || store_.directory->is_mirrored())
    volume.adopt(*store_.directory->definition());
  [[maybe_unused]] const auto settled = co_await volume.settle();
  for (const FileId file : due) co_await see_to(volume, file);
  co_await volume.close();
}

Task<> Mender::see_to(VolumeConnection& volume, FileId file) {
  const bool is_new = cases_[file].pause == Duration();
  co_await check_(file);
  if (!is_damaged(file)) co_return;
  const auto paths = co_await find_path(volume, owner_of(file));
  if (paths && !paths->empty()) {
    cases_[file].path = paths->front();
    cases_[file].is_removed = paths->front().empty();
  }
  Result<> mended = fail(EIO, "it has no mirror");
  if (store_.directory->is_mirrored() && volume.definition().version != 0) {
    auto outcome = co_await mend(volume, file);
    mended = std::move(outcome);
  }
  if (mended) co_await check_(file);
  const std::string name = printable(name_of(file));
  if (!is_damaged(file)) {
    rare<"a scrub mends a file">();
    loop_.log().warn("{} was damaged on this disk, and has been mended; check the disk", name);
    if (++repaired_count_ <= ScrubStatus::kMaxPathBytes) repaired_.push_back(name_of(file));
    co_return;
  }
  if (is_new) {
    loop_.log().error(
        "{} is damaged on this disk, and cannot be mended yet: {}; if that lasts, "
        "restore it from a backup",
        name, mended ? "no mirror has the right bytes" : mended.error().text());
  }
  Case& known = cases_[file];
  known.pause = std::clamp(2 * known.pause, kFirstPause, kLongestPause);
  known.next_try = loop_.now() + known.pause;
}

Task<Result<std::vector<std::string>>> Mender::find_path(VolumeConnection& volume, FileId file) {
  const FindPaths::Request request{{file}};
  const GroupIndex home = home_of(file);
  if (home == 0 && store_.directory->group() == 0) {
    ReplicatedStore own_copy(loop_, store_, nullptr);
    const JunctionPath none;
    co_return co_await find_paths(own_copy, request.files, none);
  }
  const auto is_up = [&] { return volume.group(home) != nullptr && volume.group(home)->is_up(); };
  for (const TimePoint end = loop_.now() + 1s; !is_up() && loop_.now() < end;)
    co_await sleep_for(loop_, 10ms);
  if (!is_up()) co_return fail(EHOSTDOWN);
  auto finding = volume.call<FindPaths>(home, request);
  const auto reply = co_await within(loop_, kWalkLimit, std::move(finding));
  if (!reply || !*reply) co_return fail(EHOSTDOWN);
  co_return decode_at_most<std::string>(1, (*reply)->payload.view());
}

// Each mirror checks its own copy first, so that none gives rot of its own.
Task<Result<>> Mender::mend(VolumeConnection& volume, FileId file) {
  const GroupIndex group = store_.directory->group();
  const std::vector<Member> members = volume.definition().groups[group].members;
  for (const Member& member : members) {
    if (member.id == store_.directory->id() || volume.definition().find(member.id) == nullptr)
      continue;
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it must outlast the call.
    const std::shared_ptr<BrickConnection> mirror = volume.brick(member.id);
    if (!mirror->is_up()) continue;
    const CheckFile::Request request{file};
    const auto checked = co_await mirror->call<CheckFile>(request);
    if (!checked) co_return propagate(checked, member.address.text());
  }
  int tries = 0;
  for (std::optional<uint64_t> next = 0; next;) {
    const MendPart::Request request{file, *next};
    auto mending = volume.call<MendPart>(group, request);
    const auto part = co_await within(loop_, kPartLimit, std::move(mending));
    if (!part) co_return fail(ETIMEDOUT, "its group takes no changes");
    if (part->code() == EAGAIN && ++tries < kTriesPerPart) continue;
    if (part->code() == EIO) co_return fail(EIO, "no mirror in sync has a sound copy");
    if (!*part) co_return propagate(*part);
    tries = 0;
    next = (*part)->next;
  }
  co_return {};
}

}  // namespace rdmafs::fs
