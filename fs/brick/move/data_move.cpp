#include "fs/brick/move/data_move.h"

#include "net/base/text.h"
#include "net/loop/backoff.h"

namespace rdmafs::fs {
namespace {

/// Each file waits for several syncs, and the others use the links meanwhile.
constexpr size_t kMovesAtOnce = 8;
constexpr Duration kLookInterval = 250ms;

}  // namespace

DataMove::DataMove(ReplicatedStore& store, DataGroups& groups, Stripes& stripes,
                   MovingFiles& moving)
    : context_(store, groups, stripes),
      loop_(store.loop()),
      moving_(moving),
      leftovers_(store, groups, stripes, moving),
      background_(loop_) {
  background_.spawn(run());
}

void DataMove::close() {
  moving_.close();
  background_.cancel();
  running_.clear();
  leftovers_.close();
}

uint64_t DataMove::wanted_id() const {
  return context_.store.local().directory->definition()->move_id;
}

void DataMove::note_renamed(const DirtyItems& items) {
  if (!renamed_) return;
  for (const DirtyItem& item : items) {
    if (item.kind == DirtyItem::Kind::kFile) renamed_->push_back(item.file);
  }
}

std::optional<MoveProgress> DataMove::progress() const {
  if (wanted_id() == 0) return std::nullopt;
  if (!is_wanted()) return MoveProgress{wanted_id()};
  MoveProgress shown = progress_;
  for (const auto& [file, running] : running_) {
    const uint64_t copied = std::min(running.move->bytes_copied(), running.plan.total_bytes());
    shown.bytes_moved += copied;
    shown.bytes_left -= std::min(copied, shown.bytes_left);
  }
  Store& local = context_.store.local();
  if (shown.trouble.empty() && local.directory->own_group().is_draining &&
      !std::ranges::all_of(local.open_files.orphans(), is_object)) {
    shown.trouble = "waiting for the files of a removed subvolume to be closed";
  }
  if (copying_since_) shown.elapsed_ms = (loop_.now() - *copying_since_) / 1ms;
  return shown;
}

// A rebalance waits for every group, or it would have to be run again for one that was away.
Result<MoveGoal> DataMove::goal() const {
  const auto definition = context_.store.local().directory->definition();
  MoveGoal goal{.spreads = !definition->is_draining(), .rooms = context_.groups.rooms_for_moves()};
  for (size_t group = 0; group < definition->groups.size(); ++group) {
    if (!definition->groups[group].takes_objects()) {
      goal.emptied.insert(group);
    } else if (std::ranges::count(goal.rooms, group, &Room::group) == 0) {
      return fail(kGroupAway, fmt::format("group {} is away", group));
    }
  }
  for (Room& room : goal.rooms) {
    for (const auto& [file, running] : running_) {
      for (size_t n = 0; n < running.plan.groups.size(); ++n) {
        if (running.plan.groups[n] == room.group)
          room.available_bytes -= std::min(room.available_bytes, running.plan.bytes[n]);
      }
    }
  }
  return goal;
}

// ---- Passes

Task<> DataMove::run() {
  while (true) {
    co_await sleep_for(loop_, kLookInterval);
    if (is_wanted() || wanted_id() == 0) continue;
    progress_ = {wanted_id()};
    is_done_ = false;
    copying_since_.reset();
    context_.groups.follow(*context_.store.local().directory->definition());
    co_await context_.stripes.layouts().await_new_layouts();
    co_await context_.groups.refresh_space(loop_.now());
    Scope watching(loop_);
    watching.spawn(watch_groups());
    co_await run_passes();
  }
}

Task<> DataMove::watch_groups() {
  while (true) {
    co_await sleep_for(loop_, kLookInterval);
    co_await context_.groups.refresh_space(loop_.now());
  }
}

Task<> DataMove::run_passes() {
  for (Backoff backoff(loop_, 1s, 16s); is_wanted();) {
    failures_ = stuck_ = progress_.files_left = progress_.bytes_left = progress_.files_seen = 0;
    progress_.is_scanning = true;
    queue_.clear();
    const auto scanned = co_await scan();
    renamed_.reset();
    note_failure("the search for files", scanned);
    progress_.is_scanning = !scanned;
    if (!copying_since_) copying_since_ = loop_.now();
    const uint64_t moved_before = progress_.files_moved;
    Scope workers(loop_);
    for (size_t n = 0; n < kMovesAtOnce; ++n) workers.spawn(work());
    co_await workers.join();
    progress_.files_stuck = stuck_;
    // A drained brick will be wiped, so one more pass checks that nothing refers to it.
    const bool is_drain = context_.store.local().directory->definition()->is_draining();
    if (failures_ == 0 && is_drain && progress_.files_moved != moved_before) continue;
    is_done_ = failures_ == 0 && is_wanted();
    if (is_done_) co_return progress_.trouble.clear();
    const TimePoint next = loop_.now() + backoff.next();
    while (is_wanted() && loop_.now() < next) co_await sleep_for(loop_, kLookInterval);
  }
}

// A failure that needs an administrator is not hidden behind one that will pass.
void DataMove::note_failure(const std::string& subject, const Result<>& outcome) {
  if (outcome || outcome.code() == ECANCELED) return;
  ++failures_;
  const bool is_stuck = outcome.error().outcome == nullptr;
  stuck_ += is_stuck ? 1 : 0;
  if (stuck_ > (is_stuck ? 1 : 0)) return;
  const std::string trouble = fmt::format("{}: {}", printable(subject), outcome.error().text());
  if (std::exchange(progress_.trouble, trouble) != trouble && is_stuck)
    loop_.log().error("cannot move {}", trouble);
}

// ---- Finding files

Task<Result<>> DataMove::scan() {
  const auto wanted = goal();
  if (!wanted) co_return propagate(wanted);
  Store& local = context_.store.local();
  renamed_ = local.open_files.orphans();
  const auto walk = std::make_shared<MoveScan>();
  for (bool has_listed = false; is_wanted();) {
    // The objects show the files that somebody has renamed in the brick's own directory.
    if (walk->is_finished() && std::exchange(has_listed, true)) co_return {};
    for (const GroupIndex group : wanted->emptied) {
      if (!walk->is_finished()) break;
      auto noted = co_await note_owners(group);
      if (!noted) co_return noted;
    }
    const auto job = [&store = local, walk, named = std::exchange(*renamed_, {})] {
      return walk->step(store, named);
    };
    const auto found = co_await offload(loop_, JobClass::kBackground, job);
    for (const MoveScan::Found& one : found) consider(one, *wanted);
    progress_.files_seen = walk->files_seen();
  }
  co_return fail(ECANCELED);
}

Task<Result<>> DataMove::note_owners(GroupIndex group) {
  for (std::optional next = ListNameless::Cursor{}; next;) {
    const ListNameless::Request request{*next};
    const auto reply = co_await context_.groups.call<ListNameless>(group, request);
    if (reply.code() == ESTALE) break;  // It has been dropped.
    const auto ids = reply ? decode<std::vector<FileId>>(reply->payload.view()) : propagate(reply);
    if (!ids) co_return propagate(ids);
    for (const FileId id : *ids) {
      if (is_object(id) && home_of(owner_of(id)) == context_.groups.own())
        renamed_->push_back(owner_of(id));
    }
    next = reply->next;
  }
  co_return {};
}

// Room is looked at again when the file's turn comes.
void DataMove::consider(const MoveScan::Found& found, const MoveGoal& goal) {
  if (!found.file) return note_failure(found.path, propagate(found.file));
  const auto plan = plan_move(*found.file, goal);
  if (plan && !*plan && found.file->moving.empty()) return;
  queue_.push_back(
      {found.file->attributes.id, found.path, plan && *plan ? (*plan)->total_bytes() : 0});
  ++progress_.files_left;
  progress_.bytes_left += queue_.back().bytes;
}

// ---- Moving them

Task<> DataMove::work() {
  while (is_wanted() && !queue_.empty()) {
    const Item item = std::move(queue_.front());
    queue_.pop_front();
    const auto is_moved = co_await move(item.file);
    if (!is_moved && is_moved.code() != ESTALE) {
      note_failure(item.path, propagate(is_moved));
      continue;
    }
    --progress_.files_left;
    progress_.bytes_left -= item.bytes;
    progress_.files_moved += is_moved == true ? 1 : 0;
  }
}

Task<Result<bool>> DataMove::move(FileId file) {
  if (moving_.is_watched(file)) co_return fail(kStaleLayout);
  MovingFiles::Watch watch(moving_, file);
  const auto last = co_await leftovers_.clear(watch);
  if (!last) co_return propagate(last);
  const GetLayout::Request request{file};
  const auto state = co_await context_.stripes.layouts().handle(request);
  const auto wanted = state ? goal() : propagate(state);
  const auto plan = wanted ? plan_move(*state, *wanted) : propagate(wanted);
  if (!plan || !*plan) co_return plan ? Result<bool>(false) : propagate(plan);

  Running& running = running_[file];
  running.plan = **plan;
  FileMove& move = running.move.emplace(context_, watch, *state, running.plan, *last);
  const std::function goes_on = [this] { return is_wanted(); };
  const auto moved = co_await move.run(goes_on);
  if (moved) progress_.bytes_moved += move.bytes_copied();
  // As when it was first written, a file whose attributes leave no room for a layout stays whole.
  const auto has_room = [&](const Room& room) {
    return room.group == home_of(file) && room.available_bytes > 0;
  };
  const bool has_full_attributes =
      move.lacks_room_at_home() && std::ranges::any_of(wanted->rooms, has_room);
  running_.erase(file);
  const auto cleared = co_await leftovers_.clear(watch);  // This also syncs the new layout.
  if (has_full_attributes && !state->layout) co_return false;
  if (has_full_attributes)
    co_return fail(ENOSPC, "its extended attributes leave no room to record the move; remove some");
  if (!moved || !cleared) co_return moved ? propagate(cleared) : propagate(moved);
  co_return true;
}

}  // namespace rdmafs::fs
