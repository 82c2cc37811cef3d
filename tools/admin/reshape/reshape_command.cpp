// The subcommands of `rdmafs volume` that change a volume's shape.

#include "fs/options/option_table.h"
#include "tools/admin/reshape/copies.h"
#include "tools/admin/reshape/data_moves.h"
#include "tools/admin/reshape/reshaping.h"
#include "tools/admin/volume_words.h"

namespace rdmafs::tools {
namespace {

constexpr const char* kWaitHelp = "Show progress, and return when it is done";
constexpr const char* kForceHelp = "Go on, though clients of release 1 cannot read moved files";
/// Fewer copies need no copying, only a hand-over and perhaps a grace period.
constexpr Duration kHandOverLimit = 60s;

Duration limit_for(bool wait) { return wait ? Duration::max() : 0s; }

using IsAchieved = std::function<bool(const Survey&)>;

/// Whether the volume has all of these bricks, or with `wanted` false, none.
IsAchieved has_bricks(const std::vector<Address>& bricks, bool wanted = true) {
  return [bricks, wanted](const Survey& survey) {
    return std::ranges::all_of(
        bricks, [&](const Address& one) { return survey.find(one).has_value() == wanted; });
  };
}

/// Waits for up to `limit`, and says how things stand.
Result<> follow(Admin& admin, const fs::VolumeAddress& volume, Duration limit, const char* done,
                const IsAchieved& is_achieved) {
  const auto survey = await_reshaping(admin, volume, limit);
  if (!survey) return propagate(survey);
  if (survey->definition.is_reshaping())
    return announce(
        {},
        "Begun. The bricks go on by themselves; `rdmafs volume status` shows how far they are.");
  return is_achieved(*survey) ? announce({}, done) : fail(ECANCELED, "it has been called off");
}

/// GlusterFS ends these commands with a verb. Only `start` has no counterpart to point to.
Result<> drop_verb(Words& words) {
  const std::string verb = words.empty() ? "" : fs::folded(words.back());
  if (verb == "start") words.pop_back();
  if (verb == "stop") return fail(EINVAL, "to stop it, run `rdmafs volume cancel`");
  if (verb == "status") return fail(EINVAL, "`rdmafs volume status` shows how far it is");
  if (verb == "commit")
    return fail(EINVAL, "nothing needs committing; the bricks leave once they are empty");
  return {};
}

Result<> read_bricks(const Words& words, VolumePlan& plan) {
  auto read = read_plan(words, plan);
  return read && !plan.settings.empty()
             ? fail(EINVAL, "transport is the whole volume's; use `rdmafs volume set`")
             : read;
}

}  // namespace

int add_brick_command(Words words) {
  VolumePlan plan;
  Words rest;
  std::string etcd;
  bool wait = false;
  Arguments arguments(
      "rdmafs volume add-brick",
      "Adds running, blank bricks as new groups, for new large files to use. With a "
      "higher replica count, they become mirrors of the groups that are there.");
  arguments.require_volume();
  arguments.allow("BRICKS", rest, "[replica N] HOST[:PORT]...; those of one group in a row");
  arguments.allow("--etcd", etcd, "URL,... of etcd's members, for a volume's first mirrors");
  arguments.flag("--wait", wait, kWaitHelp);
  const auto check = [&] {
    plan.etcd = split_urls(etcd);
    return read_bricks(rest, plan);
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    auto added = add_bricks(admin, arguments.volume(), plan);
    if (!added || plan.copies == 0) return announce(added, "Added.");
    return follow(admin, arguments.volume(), limit_for(wait), "Added.", has_bricks(plan.bricks));
  });
}

int remove_brick_command(Words words) {
  VolumePlan plan;
  Words rest;
  bool wait = false;
  bool force = false;
  Arguments arguments("rdmafs volume remove-brick",
                      "Moves the data of whole groups to the others, and then drops their bricks. "
                      "With a lower replica count, it takes those bricks out of their groups.");
  arguments.require_volume();
  arguments.allow("BRICKS", rest, "[replica N] HOST[:PORT]...");
  arguments.flag("--wait", wait, kWaitHelp);
  arguments.flag("--force", force, kForceHelp);
  const auto check = [&] {
    const auto dropped = drop_verb(rest);
    return dropped ? read_bricks(rest, plan) : dropped;
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) -> Result<> {
    const fs::VolumeAddress& volume = arguments.volume();
    const auto before = admin.survey(volume);
    if (!before) return propagate(before);
    const bool drains = plan.copies == 0 || plan.copies == before->definition.copies();
    auto begun = drains ? drain_groups(admin, volume, plan.bricks, force)
                        : remove_copies(admin, volume, plan.copies, plan.bricks);
    if (!begun) return begun;
    return follow(admin, volume, drains || wait ? limit_for(wait) : kHandOverLimit,
                  "Removed. Those bricks can be stopped.", has_bricks(plan.bricks, false));
  });
}

int replace_brick_command(Words words) {
  std::array<std::string, 2> names;
  std::array<Address, 2> bricks;
  Words rest;
  bool force = false;
  bool wait = false;
  bool detaches = false;
  Arguments arguments(
      "rdmafs volume replace-brick",
      "Puts a blank brick in another's place. If that still works, it serves until "
      "it has been copied. Given a brick that has moved, it records the new address.");
  arguments.require_volume();
  arguments.require("OLD", names[0], "HOST[:PORT]");
  arguments.require("NEW", names[1], "HOST[:PORT], which may be the same");
  arguments.allow("WORDS", rest, "GlusterFS's `commit force`, which changes nothing");
  arguments.flag("--force", force, "Accept the loss of a brick that has no mirror");
  arguments.flag("--wait", wait, "Return only when OLD can be stopped, as it does anyway");
  arguments.flag("--no-wait", detaches, "Return once the copying has begun");
  const auto check = [&]() -> Result<> {
    for (const std::string& word : rest) {
      if (word != "commit" && word != "force")
        return fail(EINVAL, "'{}' is one word too many; name one brick and its replacement", word);
    }
    const auto read = read_brick(names[0], bricks[0]);
    return read ? read_brick(names[1], bricks[1]) : read;
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) {
    const auto replaced = replace_brick(admin, arguments.volume(), bricks[0], bricks[1],
                                        force ? IfDown::kAcceptLoss : IfDown::kUseMirror);
    if (replaced == Replaced::kNothingToDo) {
      return announce({},
                      fmt::format("Nothing to do: the volume has {} already, and no brick at {}.",
                                  bricks[1].text(), bricks[0].text()));
    }
    if (replaced != Replaced::kBeingCopied) return announce(without_value(replaced), "Replaced.");
    return follow(admin, arguments.volume(), limit_for(wait || !detaches), "Replaced.",
                  has_bricks({bricks[1]}));
  });
}

int rebalance_command(Words words) {
  Words rest;
  bool wait = false;
  bool force = false;
  Arguments arguments(
      "rdmafs volume rebalance",
      "Spreads large files over the groups that were added after they were written.");
  arguments.require_volume();
  arguments.allow("WORD", rest, "GlusterFS's `start`, which changes nothing");
  arguments.flag("--wait", wait, kWaitHelp);
  arguments.flag("--force", force, kForceHelp);
  const auto check = [&]() -> Result<> {
    auto dropped = drop_verb(rest);
    if (!dropped || rest.empty()) return dropped;
    return fail(EINVAL, "'{}' is one word too many; name only the volume", rest.front());
  };
  return administer(arguments, std::move(words), check, [&](Admin& admin) -> Result<> {
    const auto id = rebalance(admin, arguments.volume(), force);
    if (!id) return propagate(id);
    return follow(admin, arguments.volume(), limit_for(wait), "Rebalanced.",
                  [&](const Survey& survey) { return survey.definition.completed_move_id == *id; });
  });
}

int cancel_command(Words words) {
  Arguments arguments("rdmafs volume cancel",
                      "Calls off an add-brick, remove-brick, replace-brick or rebalance that is "
                      "under way. The volume keeps the bricks that it had, and loses nothing.");
  arguments.require_volume();
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) -> Result<> {
    const auto was_reshaping = cancel_reshaping(admin, arguments.volume());
    if (was_reshaping != true)
      return announce(without_value(was_reshaping), "Nothing is under way.");
    const auto survey = await_reshaping(admin, arguments.volume(), kHandOverLimit);
    if (survey && survey->definition.is_changing_members())
      return fail(
          EAGAIN,
          "it is called off, but the new bricks have yet to leave; see `rdmafs volume status`");
    return announce(without_value(survey), "Called off.");
  });
}

}  // namespace rdmafs::tools
