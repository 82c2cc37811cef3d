#include "tests/simulation/subvolume_counts.h"

#include "fs/store/format/subvolume_labels.h"

namespace rdmafs::simulation {
namespace {

void add_up(const sim::Image& image, sim::NodeId directory, std::set<sim::NodeId>& seen,
            fs::Usage& sum) {
  for (const auto& [name, id] : image[directory].entries) {
    if (seen.insert(id).second)
      sum = sum + fs::Usage{S_ISREG(image[id].mode) ? image[id].size : 0, 1};
    add_up(image, id, seen, sum);
  }
}

std::optional<std::string> miscount_of(const Member& member, const std::string& name,
                                       bool must_exist) {
  const BrickHost& host = member.host;
  const sim::Image& image = host.filesystem.image();
  const auto root = host.find_in_top(name);
  if (!root) return host.machine.name + " lacks " + name;
  const auto listed = host.subvolumes();
  if (!must_exist && !image[*root].xattrs.contains(fs::kDeclarationXattr)) {
    if (listed.empty()) return std::nullopt;
    return host.machine.name + " lists a subvolume that it does not have";
  }
  if (listed.size() != 1 || listed.front().counted_files ||
      (member.group == 0 && listed.front().path != "/" + name))
    return fmt::format("{} has no finished count of {}", host.machine.name, name);
  std::set<sim::NodeId> seen;
  fs::Usage found;
  add_up(image, *root, seen, found);
  const fs::Usage counted = listed.front().used;
  if (counted == found) return std::nullopt;
  return fmt::format("{} counts {} bytes in {} files, but has {} in {}", host.machine.name,
                     counted.bytes, counted.files, found.bytes, found.files);
}

}  // namespace

Task<std::optional<std::string>> find_miscount(World& world, size_t group, std::string name,
                                               bool must_exist) {
  std::optional<std::string> miscount;
  const std::function are_right = [&] {
    return std::ranges::none_of(world.group(group), [&](const Member* member) {
      return (miscount = miscount_of(*member, name, must_exist)).has_value();
    });
  };
  co_await world.until(are_right, 60s);
  co_return miscount;
}

}  // namespace rdmafs::simulation
