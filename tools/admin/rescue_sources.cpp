#include "tools/admin/rescue_sources.h"

#include "fs/protocol/copy_progress.h"
#include "fs/store/format/member_record.h"
#include "fs/store/format/record_file.h"
#include "fs/system/linux_host.h"
#include "net/base/text.h"

namespace rdmafs::tools {
namespace {

/// All zeros for a brick without mirrors.
template <class Record>
Record read_record(const fs::BrickDirectory& brick, const char* name) {
  if (!brick.private_directory().status(name)) return {};
  const auto file = fs::RecordFile::open(brick.private_directory(), name);
  return decode<Record>(file ? file->read().value_or("") : "").value_or(Record());
}

fs::MemberRecord membership_of(const fs::BrickDirectory& brick) {
  return read_record<fs::MemberRecord>(brick, fs::MemberRecord::kName);
}

/// Of two copies, the one that was in sync last is better, unless it is being rebuilt, and then the
/// one that has come further.
bool is_better(const fs::BrickDirectory& one, const fs::BrickDirectory& other) {
  const bool have_progress = membership_of(one).has_progress && membership_of(other).has_progress;
  const auto rank = [&](const fs::BrickDirectory& brick) {
    const fs::MemberRecord record = membership_of(brick);
    const auto progress = have_progress
                              ? read_record<fs::CopyProgress>(brick, fs::CopyProgress::kFileName)
                              : fs::CopyProgress();
    return std::tuple(record.in_sync_at, record.verifier != 0, progress.changed, progress.syncs);
  };
  return rank(one) > rank(other);
}

}  // namespace

void announce(fs::GroupIndex group, const fs::BrickDirectory& brick) {
  const fs::MemberRecord record = membership_of(brick);
  fmt::print(
      "Group {} comes from {}{}.\n", group, printable(brick.path()),
      record.in_sync_at < record.epoch ? ", which was out of sync and may lack changes" : "");
}

std::vector<fs::FileId> list_roots(const fs::BrickDirectory& brick) {
  std::vector<fs::FileId> roots;
  std::ignore = brick.top().list(0, [&](const fs::LocalEntry& entry) {
    const fs::FileId id{std::strtoull(entry.name.c_str(), nullptr, 10)};
    if (fs::home_of(id) != 0 && fs::name_at_home(id).text == entry.name) roots.push_back(id);
    return true;
  });
  return roots;
}

Result<Sources> open_sources(const std::vector<std::string>& paths) {
  std::vector<std::unique_ptr<fs::BrickDirectory>> bricks;
  std::shared_ptr<const fs::Definition> latest;
  for (const std::string& path : paths) {
    auto brick = fs::BrickDirectory::inspect(fs::linux_host(), path);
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
      return fail(EINVAL, "{} was replaced or removed; name the bricks that the volume had last",
                  brick->path());
    auto& chosen = sources[*group];
    if (!chosen || is_better(*brick, *chosen)) chosen = std::move(brick);
  }
  const auto has_names = [](const auto& source) {
    return source.first == 0 || !list_roots(*source.second).empty();
  };
  if (std::ranges::none_of(sources, has_names))
    return fail(EINVAL, "none of these is of group 0, which has the names; add one that is");
  return sources;
}

}  // namespace rdmafs::tools
