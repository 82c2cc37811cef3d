#include "fs/brick/stripe/layout_manager.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kCutRetryInterval = 1s;

void cut_history(ObjectHistory& history, uint64_t length) {
  if (length == 0) history = {};  // The object may be made anew.
  history.cut_to(length);
}

}  // namespace

LayoutManager::LayoutManager(ReplicatedStore& store, DataGroups& groups,
                             const std::set<FileId>& deleting)
    : store_(store),
      groups_(groups),
      deleting_(deleting),
      fence_id_(store.loop().random()),
      file_locks_(store.loop()),
      laying_out_(store.loop()),
      background_(store.loop()) {
  background_.spawn(finish_cuts());
}

bool LayoutManager::is_any_away(const Layout& layout, const std::vector<size_t>& objects) {
  return std::ranges::any_of(
      objects, [&](size_t object) { return !groups_.is_up(layout.objects[object].group); });
}

Task<Result<LayoutManager::State>> LayoutManager::load(FileId file) {
  if (deleting_.contains(file)) co_return fail(ESTALE);
  const GetLayout::Request request{file};
  co_return co_await store_.read(request);
}

Task<bool> LayoutManager::has_changed(const Layout& layout) {
  const auto now = co_await load(layout.key);
  co_return !now ? now.code() == ESTALE
                 : now->layout && now->layout->generation != layout.generation;
}

Task<Result<LayoutManager::State>> LayoutManager::load_settled(FileId file) {
  auto state = co_await load(file);
  if (!state || !state->layout || !state->layout->cut_at) co_return state;
  const uint64_t at = std::min(*state->layout->cut_at, state->attributes.size);
  std::vector<size_t> objects = state->layout->present_in();
  co_return co_await shape(std::move(*state), std::move(objects), at);
}

Task<Result<LayoutManager::State>> LayoutManager::load_fenced(FileId file) {
  while (true) {
    auto state = co_await load_settled(file);
    if (!state || !state->layout || state->layout->fence_id == fence_id_) co_return state;
    // Readers would wait for the cut, also those who need nothing from that group.
    if (is_any_away(*state->layout, state->layout->present_in())) co_return fail(kGroupAway);
    has_cuts_ = true;
    const RaiseGeneration::Request request{file, fence_id_};
    const auto raised = co_await store_.change<RaiseGeneration>(request);
    if (!raised) co_return propagate(raised);
  }
}

Task<Result<LayoutManager::State>> LayoutManager::add_layout(State state, uint64_t end) {
  if (state.layout || end <= kStripeUnit || state.attributes.size > kStripeUnit) co_return state;
  const uint64_t file = number(state.attributes.id);
  const RangeLock::Guard noted(laying_out_, {file, file + 1});
  const auto groups = co_await groups_.choose_groups();
  if (groups.empty()) co_return fail(kGroupAway);
  SetLayout::Request request{state.attributes.id,
                             {.key = state.attributes.id, .fence_id = fence_id_}};
  for (const GroupIndex group : groups) request.layout.objects.push_back({group});
  if (store_.keeps_histories()) request.layout.histories.resize(groups.size());
  auto laid_out = co_await store_.change<SetLayout>(std::move(request));
  co_return lacks_xattr_room(laid_out.code()) ? state : laid_out;  // It then stays whole.
}

Task<Result<LayoutManager::State>> LayoutManager::add_objects(State state, uint64_t begin,
                                                              uint64_t end) {
  std::vector<size_t> absent;
  if (state.layout) absent = state.layout->absent_in(begin, end);
  if (absent.empty()) co_return state;
  co_return co_await shape(std::move(state), std::move(absent), 0);
}

// Gives these objects the layout's generation, and truncates them at the file offset `at`. An
// object that is lost is skipped, so that a damaged file can still be truncated.
Task<Result<LayoutManager::State>> LayoutManager::shape(State state, std::vector<size_t> objects,
                                                        uint64_t at) {
  Layout& layout = *state.layout;
  if (is_any_away(layout, objects)) co_return fail(kGroupAway);
  if (!objects.empty()) {
    const Sync::Request request{layout.key};
    const auto synced = co_await store_.sync(request);
    if (!synced) co_return propagate(synced);
  }
  std::optional<QuotaIds> ids;  // A cut goes without, since no quota may stop it.
  if (!layout.cut_at) {
    const auto found = co_await quota_ids(layout.key);
    if (!found) co_return propagate(found);
    ids = *found;
  }
  std::vector<Task<Result<Commit::Stored>>> calls;
  for (const size_t object : objects) {
    calls.push_back(change_object<ShapeObject>(
        layout, object, {.most_bytes = layout.object_offset(object, at), .ids = ids}));
  }
  const auto shaped = co_await all_of(store_.loop(), std::move(calls));
  for (size_t n = 0; n < objects.size(); ++n) {
    if (shaped[n].code() == ESTALE) continue;
    if (!shaped[n]) co_return propagate(shaped[n]);
    // The file no longer needs one that is cut down to nothing.
    const bool needed =
        !layout.cut_at || layout.object_offset(objects[n], at) > 0 || shaped[n]->blocks > 0;
    layout.objects[objects[n]] = {shaped[n]->where.group, needed, shaped[n]->blocks};
    if (!layout.histories.empty())
      cut_history(layout.histories[objects[n]], layout.object_offset(objects[n], at));
  }
  layout.cut_at.reset();
  SetLayout::Request request{layout.key, layout};
  co_return co_await store_.change<SetLayout>(std::move(request));
}

Task<Result<LayoutManager::State>> LayoutManager::make_room(Result<State> state, uint64_t begin,
                                                            uint64_t end) {
  if (!state) co_return state;
  if (end > INT64_MAX) co_return fail(EFBIG);
  auto laid_out = co_await add_layout(std::move(*state), end);
  if (!laid_out) co_return laid_out;
  co_return co_await add_objects(std::move(*laid_out), begin, end);
}

Task<Result<GetLayout::Reply>> LayoutManager::handle(GetLayout::Request request) {
  if (request.as_stored) co_return co_await store_.read(request);
  auto state = co_await load(request.file);
  if (!state || !state->layout || !state->layout->cut_at) co_return state;
  PerFileLocks::Guard guard(file_locks_, request.file);
  co_await guard.wait();
  co_return co_await load_settled(request.file);
}

Task<Result<Prepare::Reply>> LayoutManager::handle(Prepare::Request request) {
  PerFileLocks::Guard guard(file_locks_, request.file);
  co_await guard.wait();
  auto state = co_await load_settled(request.file);
  // After a power cut here, an object that the layout has forgotten may be there with old bytes.
  if (state && state->layout && !state->layout->absent_in(request.begin, request.end).empty()) {
    auto fenced = co_await load_fenced(request.file);
    state = std::move(fenced);
  }
  co_return co_await make_room(std::move(state), request.begin, request.end);
}

Task<Result<>> LayoutManager::fence(FileId file) {
  PerFileLocks::Guard guard(file_locks_, file);
  co_await guard.wait();
  const auto state = co_await load_fenced(file);
  co_return without_value(state);
}

Task<Result<std::optional<QuotaIds>>> LayoutManager::quota_ids(FileId file) {
  if (!store_.keeps_histories()) co_return std::nullopt;
  const auto job = [&local = store_.local(), file] { return local.layouts.quota_ids(file); };
  const auto ids = co_await store_.run_read(job, file);
  if (!ids) co_return propagate(ids);
  co_return *ids;
}

// A file or an object that is gone counts against nobody.
Task<Result<>> LayoutManager::charge_objects(Result<State> state) {
  if (!state || !state->layout)
    co_return state.code() == ESTALE ? Result<>() : without_value(state);
  const Layout& layout = *state->layout;
  const auto ids = co_await quota_ids(layout.key);
  if (!ids || !*ids) co_return without_value(ids);
  const std::vector<size_t> objects = layout.present_in();
  if (is_any_away(layout, objects)) co_return fail(kGroupAway);
  std::vector<Task<Result<Changed>>> calls;
  for (const size_t object : objects) {
    calls.push_back(
        groups_.call<ChargeObject>(layout.objects[object].group, {layout.id_of(object), **ids}));
  }
  auto charged = co_await all_of(store_.loop(), std::move(calls));
  std::erase_if(charged, [](const auto& outcome) { return outcome.code() == ESTALE; });
  co_return first_failure(charged);
}

Task<Result<>> LayoutManager::charge(FileId file) {
  PerFileLocks::Guard guard(file_locks_, file);
  co_await guard.wait();
  auto state = co_await load(file);
  auto charged = co_await charge_objects(std::move(state));
  if (charged) co_return charged;
  uncharged_.insert(file);
  const auto job = [&local = store_.local(), file] { local.layouts.cuts().add(file); };
  co_await offload(store_.loop(), JobClass::kBackground, job);
  finish_later();
  co_return charged;
}

// Every group of the layout is asked, since a power cut may have taken the note of an object.
Task<Result<>> LayoutManager::remove_objects(FileId file) {
  PerFileLocks::Guard guard(file_locks_, file);
  co_await guard.wait();
  const auto job = [&local = store_.local(), file] { return local.moves.read(file); };
  const auto state = co_await store_.run_read(job, file);
  const bool unusable = state.code() == EIO && !state.error().message.empty();  // Left to fsck.
  if (!state && state.code() != ESTALE && !unusable) co_return propagate(state);
  if (!state) co_return {};
  std::vector<ObjectPlace> objects = state->record.leftovers(state->layout);
  for (size_t n = 0; state->layout && n < state->layout->objects.size(); ++n)
    objects.push_back(state->layout->place(n));
  if (objects.empty()) co_return {};
  const auto is_away = [&](ObjectPlace place) { return groups_.is_away(place.group); };
  if (std::ranges::any_of(objects, is_away)) co_return fail(kGroupAway);

  const Sync::Request removal{file};
  const auto synced = co_await store_.sync(removal);
  if (!synced) co_return propagate(synced);
  co_return co_await groups_.remove(file, std::move(objects));
}

// This only marks the cut.
Task<> LayoutManager::trim(FileId file) {
  PerFileLocks::Guard guard(file_locks_, file);
  co_await guard.wait();
  const auto state = co_await load(file);
  if (!state || !state->layout) co_return;
  if (is_any_away(*state->layout, state->layout->present_in())) co_return trim_later(file);
  has_cuts_ = true;
  const RaiseGeneration::Request request{file, fence_id_};
  [[maybe_unused]] const auto raised = co_await store_.change<RaiseGeneration>(request);
}

Task<> LayoutManager::finish_cuts() {
  const auto job = [&local = store_.local()] { return local.layouts.cuts().list(); };
  while (true) {
    co_await sleep_for(store_.loop(), kCutRetryInterval);
    const std::set<FileId> overlong = std::exchange(to_trim_, {});
    for (const FileId file : overlong) co_await trim(file);
    if (!std::exchange(has_cuts_, false)) continue;
    const auto listed = co_await store_.run_read(job);
    has_cuts_ |= !listed;
    std::set<FileId> files = uncharged_;
    if (listed) files.insert(listed->begin(), listed->end());
    for (const FileId file : files) {
      const bool finished = co_await finish_cut(file);
      has_cuts_ |= !finished;
    }
  }
}

Task<bool> LayoutManager::finish_cut(FileId file) {
  PerFileLocks::Guard guard(file_locks_, file);
  co_await guard.wait();
  auto state = co_await load_settled(file);
  const auto charged = co_await charge_objects(std::move(state));
  if (!charged) co_return false;
  uncharged_.erase(file);
  const auto job = [&local = store_.local(), file] { local.layouts.cuts().remove(file); };
  co_await offload(store_.loop(), JobClass::kBackground, job);
  co_return true;
}

}  // namespace rdmafs::fs
