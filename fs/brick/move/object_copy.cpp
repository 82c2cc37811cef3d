#include "fs/brick/move/object_copy.h"

#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

constexpr size_t kExtentsAtOnce = 256;

bool has_same_objects(const std::optional<Layout>& one, const std::optional<Layout>& other) {
  if (!one || !other) return !one && !other;
  return one->series == other->series &&
         std::ranges::equal(one->objects, other->objects, {}, &Layout::Object::group,
                            &Layout::Object::group);
}

}  // namespace

ObjectCopy::ObjectCopy(MoveContext& context, GetLayout::Reply source, Layout target)
    : context_(context),
      layouts_(context.stripes.layouts()),
      source_(std::move(source)),
      target_(std::move(target)) {}

// The changes were taken before the file is loaded, so it shows at least those.
Task<Result<>> ObjectCopy::run_round(FileChanges changes, Round round) {
  const auto loaded = co_await reload();
  take_in(changes);
  if (!loaded) co_return loaded;
  auto done = co_await shape();
  while (done && !to_punch_.empty()) {
    auto punched = co_await punch(to_punch_.front());
    if (punched) to_punch_.take_front();
    done = std::move(punched);
  }
  has_failed_ = false;
  for (bool is_first = true; done && bytes_left() > 0 && (is_first || !round.is_over());
       is_first = false) {
    auto explored = co_await explore();
    if (!explored) co_return explored;
    std::vector<Task<Result<>>> workers;
    while (workers.size() < MoveContext::kUnitsAtOnce) workers.push_back(copy_units(round));
    const auto copied = co_await all_of(context_.store.loop(), std::move(workers));
    done = first_failure(copied);
  }
  co_return done;
}

Task<Result<>> ObjectCopy::reload() {
  const GetLayout::Request request{target_.key};
  auto now = co_await layouts_.handle(request);
  if (!now) co_return propagate(now);
  if (!has_same_objects(now->layout, source_.layout)) co_return fail(kStaleLayout);
  source_ = std::move(*now);
  co_return {};
}

void ObjectCopy::take_in(const FileChanges& changes) {
  const uint64_t size = std::max(source_.attributes.size, kStripeUnit);
  const uint64_t kept = std::max(std::min({changes.cut_at, size, covered_}), kStripeUnit);
  if (kept < covered_) {
    rare<"a file is truncated while it is being moved">();
    target_.cut_at = std::min(target_.cut_at.value_or(kept), kept);
    for (RangeSet* ranges : {&to_punch_, &unexplored_, &to_copy_}) ranges->cut(kept);
  }
  to_punch_.add(changes.cleared, {kStripeUnit, kept});
  unexplored_.add(changes.cleared, {kStripeUnit, kept});
  to_copy_.add(changes.written, {kStripeUnit, kept});
  unexplored_.add({kept, size});
  covered_ = size;
}

// ---- The new objects

// They count against no quota until the file uses them, so a user at a limit holds up no move.
Task<Result<>> ObjectCopy::shape() {
  const std::optional<uint64_t> cut_at = target_.cut_at;
  if (cut_at) ++target_.generation;
  for (size_t object = 0; object < target_.objects.size(); ++object) {
    const bool exists = target_.objects[object].exists;
    if (!is_new(object) || (exists ? !cut_at : target_.object_offset(object, covered_) == 0))
      continue;
    const ShapeObject::Request request{.most_bytes =
                                           exists ? target_.object_offset(object, *cut_at) : 0};
    const auto shaped = co_await layouts_.change_object<ShapeObject>(target_, object, request);
    ObjectHistory& history = target_.histories[object];
    if (shaped && !exists) history.verifier = shaped->where.verifier;
    history.cut_to(request.most_bytes);
    if (auto noted = note(object, shaped); !noted) co_return noted;
    target_.objects[object] = {shaped->where.group, true, shaped->blocks};
  }
  target_.cut_at.reset();
  co_return {};
}

Task<Result<>> ObjectCopy::punch(Range range) {
  for (const size_t object : target_.present_in(range.begin, range.end)) {
    if (!is_new(object)) continue;
    const uint64_t from = target_.object_offset(object, range.begin);
    const Allocate::Request request{{},
                                    FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                    from,
                                    target_.object_offset(object, range.end) - from};
    const auto punched = co_await layouts_.change_object<Allocate>(target_, object, request);
    if (auto noted = note(object, punched); !noted) co_return noted;
    target_.objects[object].blocks = punched->blocks;
  }
  co_return {};
}

Result<> ObjectCopy::note(size_t object, const Result<Commit::Stored>& stored, uint64_t length) {
  if (!stored) {
    target_.cut_at = target_.cut_at.value_or(covered_);  // The change may yet land.
    const bool is_lost = stored.code() == EIO || stored.code() == ESTALE;
    return is_lost ? fail(kStaleLayout, stored.error().text()) : propagate(stored);
  }
  ObjectHistory& history = target_.histories[object];
  if (stored->where.verifier != history.verifier) {
    rare<"a group loses writes while a file is moved there">();
    return fail(kStaleLayout);
  }
  history.written.raise_to({stored->version, length});
  target_.objects[object].blocks = std::max(target_.objects[object].blocks, stored->blocks);
  return {};
}

Task<Result<>> ObjectCopy::sync() {
  const Sync::Request request{};
  for (const size_t object : target_.present_in()) {
    if (!is_new(object)) continue;
    const auto synced = co_await context_.groups.call_object<Sync>(target_, object, request);
    if (!synced) co_return propagate(synced);
    ObjectHistory& history = target_.histories[object];
    if (synced->verifier != history.verifier) co_return fail(kStaleLayout);
    history.synced = history.written;
  }
  co_return {};
}

// ---- Copying

// Holes stay holes, and cost no time.
Task<Result<>> ObjectCopy::explore() {
  for (size_t count = 0; count < kExtentsAtOnce && !unexplored_.empty(); ++count) {
    const Range range = unexplored_.front();
    Seek::Request request{target_.key, range.begin};
    const auto data = co_await context_.stripes.seek(request);
    if (!data && data.code() != ENXIO) co_return propagate(data);
    if (!data || data->offset >= range.end) {
      unexplored_.take_front();
      continue;
    }
    request = {target_.key, data->offset, true};
    const auto hole = co_await context_.stripes.seek(request);
    if (!hole && hole.code() != ENXIO) co_return propagate(hole);
    const uint64_t end = std::max(hole ? hole->offset : range.end, data->offset + 1);
    to_copy_.add({data->offset, unexplored_.take_front(end).end});
  }
  co_return {};
}

Task<Result<>> ObjectCopy::copy_units(const Round& round) {
  while (!has_failed_ && !to_copy_.empty()) {
    const Range range =
        to_copy_.take_front((to_copy_.front().begin / kStripeUnit + 1) * kStripeUnit);
    const Layout::Piece piece = target_.split(range.begin, range.end - range.begin).front();
    if (!is_new(*piece.object)) continue;
    auto copying = round.is_urgent ? copy(piece) : copy_in_turn(piece);
    auto copied = co_await copying;
    if (!copied) {
      has_failed_ = true;
      to_copy_.add(range);
      co_return copied;
    }
    if (round.is_over()) break;
  }
  co_return {};
}

Task<Result<>> ObjectCopy::copy_in_turn(Layout::Piece piece) {
  Loop& loop = context_.store.loop();
  Semaphore::Permit permit(context_.in_flight);
  co_await permit.wait();
  if (!context_.groups.is_any_busy()) co_return co_await copy(piece);
  RangeLock::Guard turn(context_.giving_way);
  co_await turn.wait();
  const TimePoint begun = loop.now();
  auto copied = co_await copy(piece);
  const Duration took = loop.now() - begun;
  if (copied) co_await sleep_for(loop, took);
  co_return copied;
}

// A read is short only after a truncation, which the next round hears of, or in a hole.
Task<Result<>> ObjectCopy::copy(Layout::Piece piece) {
  if (has_failed_) co_return fail(kGroupAway);
  const auto bytes = co_await read(piece.file_offset, piece.size);
  if (!bytes || bytes->payload.empty()) co_return without_value(bytes);
  const Write::Request request{.offset = piece.offset, .payload = bytes->payload};
  const auto stored = co_await layouts_.change_object<Write>(target_, *piece.object, request);
  if (stored) bytes_copied_ += request.payload.size();
  co_return note(*piece.object, stored, piece.offset + request.payload.size());
}

Task<Result<Bytes>> ObjectCopy::read(uint64_t offset, uint32_t size) {
  if (!source_.layout) {
    const Read::Request request{target_.key, offset, size};
    const Buffer room = Buffer::allocate(size);
    co_return co_await context_.store.read_bytes(request, room);
  }
  const Layout& layout = *source_.layout;
  const Layout::Piece piece = layout.split(offset, size).front();
  const Read::Request request{{}, piece.offset, size, layout.expected(*piece.object)};
  // An object that a later change has made, or a later cut, is met in the next round.
  if (!layout.objects[*piece.object].exists) co_return Bytes();
  auto bytes = co_await context_.groups.call_object<Read>(layout, *piece.object, request);
  if (bytes) co_return bytes;
  const bool has_changed = co_await layouts_.has_changed(layout);
  co_return has_changed ? fail(kGroupAway) : bytes;
}

}  // namespace rdmafs::fs
