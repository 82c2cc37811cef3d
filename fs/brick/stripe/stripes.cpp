#include "fs/brick/stripe/stripes.h"

#include <fcntl.h>

namespace rdmafs::fs {

// ---- Changes

// Commits go side by side, but none may move the end from under an append.
Task<Result<Changed>> Stripes::commit(Commit::Request request, Origin origin) {
  ++commits_;
  const FileId file = request.file;
  std::optional<PerFileLocks::Guard> guard(std::in_place, layouts_.file_locks(), file,
                                           Range{commits_, commits_ + 1});
  co_await guard->wait();
  request.fence_id = layouts_.fence_id();
  auto changed = co_await record(std::move(request), origin);
  guard.reset();
  if (!changed.is(kStaleLayout)) co_return changed;
  const auto fenced = co_await layouts_.fence(file);
  co_return fenced ? changed : propagate(fenced);
}

Task<Result<Changed>> Stripes::record(Commit::Request request, Origin origin) {
  const FileId file = request.file;
  const bool versioned = request.versioned = store_.keeps_histories();
  auto changed = co_await store_.change<Commit>(std::move(request), origin);
  if (versioned) sync_.note_written(file);
  if (changed.code() == EDQUOT) layouts_.trim_later(file);
  co_return changed;
}

Task<Result<Changed>> Stripes::truncate(SetAttributes::Request request, Origin origin) {
  PerFileLocks::Guard guard(layouts_.file_locks(), request.file);
  co_await guard.wait();
  auto before = co_await layouts_.load(request.file);
  if (!before) co_return propagate(before);
  if (request.drops_set_id && set_id_bits(before->attributes.mode) != 0) co_return fail(kHasSetId);
  const auto state = co_await layouts_.add_layout(std::move(*before), *request.changes.size);
  if (!state) co_return propagate(state);
  if (!state->layout) co_return co_await store_.change<SetAttributes>(request, origin);

  const RaiseGeneration::Request reshape{request.file, layouts_.fence_id(), request.changes};
  auto changed = co_await store_.change<RaiseGeneration>(reshape, origin);
  const auto settled = co_await layouts_.load_settled(request.file);
  if (!settled)
    layouts_.finish_later();  // The truncation stands, and whoever needs the objects waits.
  if (changed && settled && settled->attributes.change == changed->attributes.change) {
    changed->attributes = settled->attributes;
  }
  co_return changed;
}

Task<Result<Changed>> Stripes::store_and_commit(Commit::Request request,
                                                std::vector<Task<Result<Commit::Stored>>> stores,
                                                Origin origin) {
  const auto stored = co_await all_of(store_.loop(), std::move(stores));
  if (auto all = first_failure(stored); !all) {
    layouts_.renew_fence_id();
    // The cut frees what the objects have taken past the file's end, and counts what they keep.
    if (is_out_of_room(all.code())) {
      [[maybe_unused]] const auto cut = co_await layouts_.load_fenced(request.file);
    }
    co_return propagate(all);
  }
  for (const auto& object : stored) request.stored.push_back(*object);
  auto changed = co_await record(std::move(request), origin);
  if (!changed && changed.code() != EDQUOT) layouts_.renew_fence_id();
  co_return changed;
}

Task<Result<Changed>> Stripes::append(Append::Request request, Origin origin) {
  PerFileLocks::Guard guard(layouts_.file_locks(), request.file);
  co_await guard.wait();
  constexpr int kAttempts = 16;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    auto plain = co_await store_.change<Append>(request, origin);
    if (!plain.is(kStaleLayout)) co_return plain;
    auto striped = co_await append_striped(request, origin);
    if (!striped.is(kStaleLayout)) co_return striped;
  }
  co_return fail(kGroupAway);  // Somebody keeps writing past the end. Others get their turn.
}

Task<Result<Changed>> Stripes::append_striped(Append::Request request, Origin origin) {
  if (request.in_doubt) {
    const auto now = co_await layouts_.load(request.file);
    if (now && !request.has_not_run(now->attributes)) co_return fail_in_doubt();
  }
  auto fenced = co_await layouts_.load_fenced(request.file);
  const uint64_t offset = fenced ? fenced->attributes.size : 0;
  const uint64_t size = request.payload.size();
  const auto state = co_await layouts_.make_room(std::move(fenced), offset, offset + size);
  if (!state) co_return propagate(state);
  if (!state->layout) co_return fail(kStaleLayout);

  const Layout& layout = *state->layout;
  Commit::Request whole{request.file, layout.generation, offset, size, Commit::Kind::kAppend};
  std::vector<Task<Result<Commit::Stored>>> stores;
  for (const Layout::Piece& piece : layout.split(offset, size)) {
    const Buffer bytes = request.payload.slice(piece.file_offset - offset, piece.size);
    if (piece.object) {
      stores.push_back(layouts_.change_object<Write>(layout, *piece.object,
                                                     {.offset = piece.offset, .payload = bytes}));
    } else {
      whole.payload = bytes;
    }
  }
  co_return co_await store_and_commit(std::move(whole), std::move(stores), origin);
}

Task<Result<Changed>> Stripes::allocate(Allocate::Request request, Origin origin) {
  PerFileLocks::Guard guard(layouts_.file_locks(), request.file);
  co_await guard.wait();
  auto plain = co_await store_.change<Allocate>(request, origin);
  if (!plain.is(kStaleLayout)) co_return plain;
  if (request.offset > INT64_MAX || request.size_bytes > INT64_MAX) co_return fail(EINVAL);

  const uint64_t end = request.offset + request.size_bytes;
  const uint64_t needed = (request.flags & FALLOC_FL_PUNCH_HOLE) != 0 ? 0 : end;
  auto fenced = co_await layouts_.load_fenced(request.file);
  const auto state = co_await layouts_.make_room(std::move(fenced), request.offset, needed);
  if (!state) co_return propagate(state);
  const uint64_t in_tree = kStripeUnit - std::min(request.offset, kStripeUnit);
  if (in_tree > 0 || !state->layout) {
    Allocate::Request first = request;
    first.generation = kAnyGeneration;
    if (state->layout) first.size_bytes = in_tree;
    auto done = co_await store_.change<Allocate>(first);
    if (!done || !state->layout) co_return done;
  }

  const Layout& layout = *state->layout;
  std::vector<Task<Result<Commit::Stored>>> stores;
  for (const size_t object : layout.present_in(request.offset, end)) {
    const uint64_t from = layout.object_offset(object, request.offset);
    const uint64_t size = layout.object_offset(object, end) - from;
    stores.push_back(
        layouts_.change_object<Allocate>(layout, object, {{}, request.flags, from, size}));
  }
  const uint64_t least_size = (request.flags & FALLOC_FL_KEEP_SIZE) != 0 ? 0 : end;
  Commit::Request whole{request.file, layout.generation, 0, least_size, Commit::Kind::kAllocate};
  co_return co_await store_and_commit(std::move(whole), std::move(stores), origin);
}

// ---- Seeking

// Where in the file the object's next hole or data is; with none, past any end.
Task<Result<uint64_t>> Stripes::seek_in(const Layout& layout, size_t object,
                                        Seek::Request request) {
  request.offset = layout.object_offset(object, request.offset);
  request.expected = layout.expected(object);
  if (layout.objects[object].exists) {
    const auto found = co_await groups_.call_object<Seek>(layout, object, request);
    if (found) co_return layout.file_offset(object, found->offset);
    if (found.code() != ENXIO) co_return propagate(found);
  }
  co_return request.hole ? layout.file_offset(object, request.offset) : UINT64_MAX;
}

Task<Result<Seek::Reply>> Stripes::seek(Seek::Request request) {
  const GetLayout::Request question{request.file};
  const auto state = co_await layouts_.handle(question);
  if (!state) co_return propagate(state);
  auto in_tree = co_await store_.read(request);
  const uint64_t size = state->attributes.size;
  if (!state->layout && size > kStripeUnit) {  // A move may have taken those bytes away meanwhile.
    const auto now = co_await layouts_.load(request.file);
    if (now && now->layout) co_return fail(kGroupAway);
  }
  if (!state->layout || size <= kStripeUnit || request.offset >= size ||
      (in_tree ? in_tree->offset < kStripeUnit : in_tree.code() != ENXIO)) {
    co_return in_tree;
  }
  std::vector<Task<Result<uint64_t>>> calls;
  for (const size_t object : state->layout->objects_in(request.offset, size)) {
    calls.push_back(seek_in(*state->layout, object, request));
  }
  const auto found = co_await all_of(store_.loop(), std::move(calls));
  if (auto all = first_failure(found); !all) {
    const bool has_changed = co_await layouts_.has_changed(*state->layout);
    co_return has_changed ? fail(kGroupAway) : propagate(all);  // The client then asks again.
  }
  uint64_t nearest = size;
  for (const auto& offset : found) nearest = std::min(nearest, *offset);
  if (nearest == size && !request.hole) co_return fail(ENXIO);
  co_return Seek::Reply{nearest};
}

}  // namespace rdmafs::fs
