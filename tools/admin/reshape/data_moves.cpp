#include "tools/admin/reshape/data_moves.h"

#include <map>

#include "tools/admin/client_list.h"
#include "tools/admin/reshape/reshaping.h"
#include "tools/admin/tree_session.h"
#include "tools/common/amount.h"

namespace rdmafs::tools {
namespace {

using fs::Definition;
using fs::GroupIndex;

Result<> check_all_serve(const Survey& survey) {
  for (const GroupIndex group : survey.definition.groups_in_use()) {
    if (survey.primary(group) == nullptr)
      return fail(EHOSTDOWN, "group {} is away: {}", group, survey.trouble(group));
  }
  return {};
}

Result<> mark_as_draining(const std::vector<const Survey::Brick*>& bricks, Definition& definition) {
  for (const Survey::Brick* brick : bricks) {
    fs::Group& group = definition.groups[brick->group];
    if (brick->group == 0) {
      return fail(
          EBUSY,
          "{} is in group 0, which has the volume's names; see `rdmafs volume replace-brick`",
          brick->name());
    }
    if (std::ranges::count(bricks, brick->group, &Survey::Brick::group) !=
        std::ssize(group.members)) {
      return fail(
          EINVAL,
          "name all {} bricks of group {} to drain it, or say `replica N` to keep fewer copies",
          group.members.size(), brick->group);
    }
    group.is_draining = true;
  }
  return {};
}

Result<> check_is_no_home(TreeSession& tree, const Definition& definition) {
  for (const GroupIndex asked : definition.groups_in_use()) {
    if (asked != 0 && !definition.groups[asked].is_draining) continue;
    const auto subvolumes = tree.list(asked);
    if (!subvolumes) return propagate(subvolumes);
    for (const fs::Subvolume& one : *subvolumes) {
      const GroupIndex home = fs::home_of(one.root);
      if (home >= definition.groups.size() || !definition.groups[home].is_draining) continue;
      return fail(
          EBUSY,
          "group {} is the home of the subvolume {}; move that with `cp -a` and remove it, or see "
          "`rdmafs volume replace-brick`",
          home, asked == 0 ? printable(one.path) : "that `rdmafs fsck` names");
    }
  }
  return {};
}

Result<> check_has_no_trash(const Survey& survey, const Definition& definition) {
  for (const GroupIndex group : definition.groups_in_use()) {
    if (!definition.groups[group].is_draining) continue;
    if (const uint64_t names = survey.primary(group)->report->trash.names; names != 0) {
      return fail(EBUSY,
                  "group {} has {} in the trash, which would be lost; wait for that to expire, or "
                  "see `rdmafs trash empty`",
                  group, counted(names, "name"));
    }
  }
  return {};
}

/// Of several objects, or of the room in several groups.
struct Sizes {
  uint64_t total = 0;
  uint64_t largest = 0;

  void add(uint64_t bytes, uint64_t largest_part) {
    total += bytes;
    largest = std::max(largest, largest_part);
  }
};

Result<> measure_objects(TreeSession& tree, GroupIndex group, Sizes& objects) {
  for (std::optional next = fs::ListNameless::Cursor{}; next;) {
    const auto reply = tree.call<fs::ListNameless>(group, {*next, true});
    if (!reply) return propagate(reply);
    objects.add(reply->bytes, reply->largest_bytes);
    next = reply->next;
    if (next)
      tree.console().show_progress([&] { return "measuring: " + amount_text(objects.total); });
  }
  return {};
}

/// Of the groups that stay. Each has as much as its fullest brick, and a shared disk counts once.
Sizes room_in(const Survey& survey, const Definition& definition) {
  std::map<GroupIndex, fs::GetSpace::Reply> fullest;
  for (const Survey::Brick& brick : survey.bricks) {
    if (!definition.groups[brick.group].takes_objects() || !brick.report || !brick.report->space)
      continue;
    fs::GetSpace::Reply& known =
        fullest.try_emplace(brick.group, *brick.report->space).first->second;
    if (brick.report->space->room_for_moves() < known.room_for_moves())
      known = *brick.report->space;
  }
  std::set<uint64_t> filesystems;
  Sizes room;
  for (const auto& [group, space] : fullest) {
    if (filesystems.insert(space.filesystem).second)
      room.add(space.room_for_moves(), space.room_for_moves());
  }
  return room;
}

// The disks' own figures cost nothing, but they include whatever else is on them.
Result<> check_fits(TreeSession& tree, const Survey& survey, const Definition& definition) {
  const Sizes room = room_in(survey, definition);
  uint64_t used = 0;
  std::vector<GroupIndex> draining = definition.groups_in_use();
  std::erase_if(draining, [&](GroupIndex group) { return !definition.groups[group].is_draining; });
  for (const GroupIndex group : draining) {
    const auto& space = survey.primary(group)->report->space;
    used += space ? space->total_bytes - space->free_bytes : room.largest + 1;
  }
  if (used <= room.largest) return {};
  Sizes objects;
  for (const GroupIndex group : draining) {
    if (auto measured = measure_objects(tree, group, objects); !measured) return measured;
  }
  if (objects.total > room.total) {
    return fail(ENOSPC,
                "{} would have to move, and the other groups have room for {}; remove files and "
                "empty the trash, or add a group",
                amount_text(objects.total), amount_text(room.total));
  }
  if (objects.largest <= room.largest) return {};
  return fail(ENOSPC,
              "one file has {} there, and no other group has room for more than {}; remove files "
              "and empty the trash, or add a group",
              amount_text(objects.largest), amount_text(room.largest));
}

Result<> begin_move(Admin& admin, const fs::VolumeAddress& volume, bool force,
                    Definition& definition) {
  definition.move_id = admin.loop().random() % INT64_MAX + 1;
  return force ? Result<>() : check_no_release_1(admin, volume, "moving files");
}

}  // namespace

Result<> drain_groups(Admin& admin, const fs::VolumeAddress& volume,
                      const std::vector<Address>& bricks, bool force) {
  const auto drain = [&](const Survey& survey, Definition& definition) -> Result<> {
    const auto leaving = find_leaving(admin, survey, bricks);
    Result<> done = leaving ? mark_as_draining(*leaving, definition) : propagate(leaving);
    if (!done || definition == survey.definition) return done;
    TreeSession tree(admin, volume);
    done = check_not_reshaping(survey.definition);
    if (done) done = check_all_serve(survey);
    if (done) done = tree.open();
    if (done) done = check_is_no_home(tree, definition);
    if (done) done = check_has_no_trash(survey, definition);
    if (done) done = check_fits(tree, survey, definition);
    return done ? begin_move(admin, volume, force, definition) : done;
  };
  return without_value(admin.redefine(volume, drain));
}

Result<uint64_t> rebalance(Admin& admin, const fs::VolumeAddress& volume, bool force) {
  uint64_t id = 0;
  const auto spread = [&](const Survey& survey, Definition& definition) -> Result<> {
    const bool has_begun = definition.move_id != 0 && !definition.is_draining();
    id = has_begun ? definition.move_id : definition.completed_move_id;
    if (has_begun || definition.groups_in_use().size() == 1) return {};
    Result<> done = check_not_reshaping(definition);
    if (done) done = check_all_serve(survey);
    if (done) done = begin_move(admin, volume, force, definition);
    id = definition.move_id;
    return done;
  };
  const auto survey = admin.redefine(volume, spread);
  return survey ? Result<uint64_t>(id) : propagate(survey);
}

}  // namespace rdmafs::tools
