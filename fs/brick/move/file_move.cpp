#include "fs/brick/move/file_move.h"

#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

/// What has been copied is kept through a failover or a restart of another group.
constexpr Duration kAbsenceLimit = 20s;
constexpr Duration kRetryPause = 200ms;

/// Names the new objects, and enters them and the old ones in the record.
Layout make_target(const GetLayout::Reply& file, const MovePlan& plan, MoveRecord& record) {
  const Layout old = file.layout.value_or(Layout());
  const auto next_series = [&] {
    do {
      ++record.last_series;
    } while (record.last_series == 0 || std::ranges::count(old.series, record.last_series) != 0);
    return record.last_series;
  };
  record.was_whole = !file.layout;
  for (size_t object = 0; object < old.objects.size(); ++object)
    record.objects.push_back(old.place(object));

  Layout target{.version = Layout::kMovedVersion, .key = file.attributes.id};
  const Series series = next_series();
  for (size_t object = 0; object < plan.groups.size(); ++object) {
    ObjectPlace place{plan.groups[object], series};
    if (old.objects.size() == plan.groups.size() && old.objects[object].group == place.group) {
      place = old.place(object);
    } else {
      if (target.find(place)) place.series = next_series();
      record.objects.push_back(place);
    }
    target.objects.push_back({place.group});
    target.series.push_back(place.series);
  }
  target.histories.resize(target.objects.size());
  return target;
}

}  // namespace

FileMove::FileMove(MoveContext& context, MovingFiles::Watch& watch, const GetLayout::Reply& file,
                   const MovePlan& plan, MoveRecord last)
    : context_(context),
      loop_(context.store.loop()),
      watch_(watch),
      record_(std::move(last)),
      copy_(context, file, make_target(file, plan, record_)),
      first_mtime_(file.attributes.mtime) {}

Task<Result<>> FileMove::run(std::function<bool()> is_wanted) {
  auto begun = co_await begin();
  if (!begun) co_return begun;
  for (TimePoint last_step = loop_.now(); is_wanted();) {
    const auto is_switched = co_await advance(is_wanted);
    if (is_switched == true) co_return {};
    if (is_switched) {
      last_step = loop_.now();
    } else if (is_switched.is(kGroupAway) && loop_.now() - last_step < kAbsenceLimit) {
      co_await sleep_for(loop_, kRetryPause);
    } else {
      co_return propagate(is_switched);
    }
  }
  co_return fail(ECANCELED);
}

Task<Result<>> FileMove::begin() {
  const RecordMove::Request request{watch_.file(), record_};
  const auto recorded = co_await context_.store.change<RecordMove>(request);
  lacks_room_at_home_ = lacks_xattr_room(recorded.code());
  if (!recorded) co_return propagate(recorded);
  const Sync::Request sync{watch_.file()};
  const auto synced = co_await context_.store.sync(sync);
  if (!synced) co_return propagate(synced);
  if (record_.was_whole) verifiers_.push_back({context_.groups.own(), synced->verifier});
  for (const ObjectPlace place : record_.leftovers(copy_.target())) {
    if (std::ranges::count(verifiers_, place.group, &GroupVerifier::group) == 0)
      verifiers_.push_back({place.group, context_.groups.verifier(place.group)});
  }
  co_return {};
}

Task<Result<>> FileMove::run_round(ObjectCopy::Round round) {
  has_seen_changes_ |= watch_.changes().any;
  return copy_.run_round(watch_.take(), std::move(round));
}

Task<Result<bool>> FileMove::advance(const std::function<bool()>& is_wanted) {
  const TimePoint end = loop_.now() + kRoundTime;
  const ObjectCopy::Round round{
      [&] { return !is_wanted() || (watch_.changes().any && loop_.now() >= end); }};
  const auto copied = co_await run_round(round);
  if (!copied) co_return propagate(copied);
  const uint64_t left = copy_.bytes_left() + watch_.changes().written.bytes();
  const bool is_gaining = left < std::exchange(left_, left);
  if (!is_wanted() || (copy_.bytes_left() > 0 && is_gaining)) co_return false;
  const auto synced = co_await copy_.sync();
  if (!synced) co_return propagate(synced);
  co_return co_await try_to_finish();
}

Task<Result<bool>> FileMove::try_to_finish() {
  // Clients that need only some of the groups must not be held up by another.
  const auto is_up = [&](ObjectPlace place) { return context_.groups.is_up(place.group); };
  if (!std::ranges::all_of(record_.objects, is_up)) co_return fail(kGroupAway);
  MovingFiles::Hold hold(watch_);
  co_await hold.wait();
  const TimePoint end = loop_.now() + hold_time_;
  const ObjectCopy::Round round{[&] { return loop_.now() >= end; }, true};
  const auto copied = co_await run_round(round);
  if (!copied) co_return propagate(copied);
  left_ = copy_.bytes_left();
  if (left_ > 0) {
    if (left_ >= std::exchange(left_after_hold_, left_)) hold_time_ *= 2;
    co_return false;
  }
  const auto synced = co_await copy_.sync();
  if (!synced) co_return propagate(synced);
  const auto sound = co_await check_source();
  if (!sound) co_return propagate(sound);
  const auto switched = co_await switch_layout();
  if (!switched) co_return propagate(switched);
  co_return true;
}

// If a group has lost writes since they were copied, readers may have seen them gone.
Task<Result<>> FileMove::check_source() {
  const GetLayout::Reply& source = copy_.source();
  // Somebody has written to the brick's directory.
  if (!has_seen_changes_ && source.attributes.mtime != first_mtime_) co_return fail(kStaleLayout);
  const auto check = [&](GroupIndex group, const Result<Sync::Reply>& synced) -> Result<> {
    if (!synced) return propagate(synced);
    if (std::ranges::count(verifiers_, GroupVerifier{group, synced->verifier}) != 0) return {};
    rare<"a group loses writes while a file is moved from there">();
    return fail(kStaleLayout);
  };
  const Sync::Request request{watch_.file()};
  if (!source.layout) {
    const auto synced = co_await context_.store.sync(request);
    co_return check(context_.groups.own(), synced);
  }
  for (const size_t object : source.layout->present_in(0, source.attributes.size)) {
    const ObjectPlace place = source.layout->place(object);
    if (copy_.target().find(place)) continue;
    const auto synced = co_await context_.groups.call_object<Sync>(*source.layout, object, request);
    if (auto sound = check(place.group, synced); !sound) co_return sound;
  }
  co_return {};
}

// The cut gives every object the new generation, and drops what has not been committed to those
// that stay. If it cannot be finished now, whoever needs the objects waits for it.
Task<Result<>> FileMove::switch_layout() {
  LayoutManager& layouts = context_.stripes.layouts();
  PerFileLocks::Guard guard(layouts.file_locks(), watch_.file());
  co_await guard.wait();
  const auto now = co_await layouts.load_settled(watch_.file());
  if (!now) co_return propagate(now);
  if (now->layout.has_value() == record_.was_whole) co_return fail(kStaleLayout);

  const Layout old = now->layout.value_or(Layout());
  SwitchLayout::Request request{watch_.file(), copy_.target()};
  Layout& layout = request.layout;
  layout.generation = std::max(layout.generation, old.generation) + 1;
  layout.fence_id = layouts.fence_id();
  layout.cut_at = now->attributes.size;
  layout.moved_from = verifiers_;
  for (const GroupVerifier& earlier : old.moved_from) {
    if (layout.moved_from.size() < kMaxStripeWidth &&
        std::ranges::count(verifiers_, earlier.group, &GroupVerifier::group) == 0) {
      layout.moved_from.push_back(earlier);
    }
  }
  const auto switched = co_await context_.store.change<SwitchLayout>(std::move(request));
  lacks_room_at_home_ = lacks_xattr_room(switched.code());
  if (!switched) co_return propagate(switched);
  const auto settled = co_await layouts.load_settled(watch_.file());
  if (!settled) layouts.finish_later();
  co_return {};
}

}  // namespace rdmafs::fs
