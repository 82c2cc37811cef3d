#include "fs/brick/stripe/stripe_sync.h"

#include <algorithm>

namespace rdmafs::fs {
namespace {

/// Until its objects are known to be synced, a file cannot tell their loss from a power cut.
constexpr Duration kSyncInterval = 20s;
constexpr size_t kMostWritten = 1 << 16;

bool has_unsynced(const Layout& layout) {
  return std::ranges::any_of(layout.histories, [](const ObjectHistory& history) {
    return history.written != history.synced;
  });
}

}  // namespace

StripeSync::StripeSync(ReplicatedStore& store, DataGroups& groups, LayoutManager& layouts)
    : store_(store), groups_(groups), layouts_(layouts), background_(store.loop()) {
  background_.spawn(sync_written());
}

void StripeSync::note_written(FileId file) {
  if (written_.size() < kMostWritten) written_.insert(file);
}

Task<Result<Sync::Reply>> StripeSync::sync(Sync::Request request) {
  const auto state = co_await layouts_.load(request.file);
  if (!state) co_return propagate(state);
  std::vector<size_t> objects;
  if (state->layout) objects = state->layout->present_in(0, state->attributes.size);
  std::vector<Task<Result<Sync::Reply>>> calls;
  for (const size_t object : objects)
    calls.push_back(groups_.call_object<Sync>(*state->layout, object, request));
  const auto of_objects = co_await all_of(store_.loop(), std::move(calls));
  if (auto all = first_failure(of_objects); !all) {
    const bool has_changed = co_await layouts_.has_changed(*state->layout);
    const bool is_gone = all.code() == EIO && !all.error().message.empty();
    co_return has_changed&& is_gone ? fail(kGroupAway) : propagate(all);
  }

  std::vector<GroupVerifier> verifiers;
  for (size_t n = 0; n < objects.size(); ++n)
    verifiers.push_back({state->layout->objects[objects[n]].group, of_objects[n]->verifier});
  // The note comes first, so that the file's own sync covers it.
  if (state->layout) co_await note_synced(*state->layout, verifiers);
  for (size_t n = 0; state->layout && n < state->layout->moved_from.size(); ++n) {
    const GroupVerifier& then = state->layout->moved_from[n];
    if (then.group != groups_.own() &&
        std::ranges::count(verifiers, then.group, &GroupVerifier::group) == 0)
      verifiers.push_back(then);
  }
  auto synced = co_await store_.sync(request);
  if (synced) synced->objects = std::move(verifiers);
  co_return synced;
}

// `layout` is from before the sync. A failure only leaves the file's record less exact.
Task<> StripeSync::note_synced(const Layout& layout, const std::vector<GroupVerifier>& verifiers) {
  NoteSynced::Request request{layout.key, layout.generation};
  bool is_news = false;
  for (size_t n = 0; n < layout.histories.size(); ++n) {
    const ObjectHistory& history = layout.histories[n];
    const auto group = std::ranges::find(verifiers, layout.objects[n].group, &GroupVerifier::group);
    request.marks.push_back(group == verifiers.end() ? history.synced
                                                     : history.owed(group->verifier));
    is_news |= request.marks.back() != history.synced;
  }
  if (!is_news || layout.cut_at) co_return;  // The cut may have ended, and lowered the marks.
  [[maybe_unused]]
  const auto noted = co_await store_.change<NoteSynced>(std::move(request));
}

// A file is left alone while it is being written, and its data has mostly reached the disks by
// then.
Task<> StripeSync::sync_written() {
  while (true) {
    const std::set<FileId> files = std::exchange(written_, {});
    co_await sleep_for(store_.loop(), kSyncInterval);
    for (const FileId file : files) {
      if (written_.contains(file)) continue;
      const Sync::Request request{file};
      const auto state = co_await layouts_.load(file);
      if (!state || !state->layout || !has_unsynced(*state->layout)) continue;
      const auto synced = co_await sync(request);
      if (synced.is(kGroupAway)) written_.insert(file);
    }
  }
}

}  // namespace rdmafs::fs
