#include "client/volume/file_data.h"

#include <algorithm>

#include "net/loop/backoff.h"
#include "net/loop/copying.h"

namespace rdmafs::client {
namespace {

using fs::kStaleLayout;
using fs::Layout;

/// For a request that has met kStaleLayout, because the file has been truncated, fenced or moved.
Backoff stale_layout_backoff(Loop& loop) { return {loop, 1ms, 10ms}; }

/// Whether what these reads did not get is a hole by the `later` layout too. It is not if the file
/// has been cut, or an object has been made or has come to owe those bytes.
bool has_same_holes(const Layout& layout, const Layout& later,
                    const std::vector<Layout::Piece>& pieces,
                    const std::vector<Result<fs::Bytes>>& parts) {
  if (later.generation != layout.generation) return false;
  for (size_t n = 0; n < pieces.size(); ++n) {
    if (!pieces[n].object || parts[n]->payload.size() == pieces[n].size) continue;
    const size_t object = *pieces[n].object;
    const uint64_t owed = later.expected(object).history.written.length;
    const bool has_grown = owed > layout.expected(object).history.written.length &&
                           owed > pieces[n].offset + parts[n]->payload.size();
    if (has_grown || later.objects[object].exists != layout.objects[object].exists) return false;
  }
  return true;
}

/// Puts the parts of a read side by side, with zeros for what they lack.
void assemble(const std::vector<Layout::Piece>& pieces, const std::vector<Result<fs::Bytes>>& parts,
              const Buffer& whole) {
  for (size_t n = 0; n < pieces.size(); ++n) {
    char* const start = whole.data() + (pieces[n].file_offset - pieces.front().file_offset);
    std::fill(copy_bytes(parts[n]->payload.view(), start), start + pieces[n].size, 0);
  }
}

/// How much of a read lies inside the file.
uint32_t size_within(uint64_t file_size, uint64_t offset, uint32_t size) {
  return static_cast<uint32_t>(std::min<uint64_t>(size, file_size - std::min(file_size, offset)));
}

}  // namespace

FileData::KnownPtr FileData::known() const {
  return known_ && known_->data_version == inode_.data_version() ? known_ : nullptr;
}

bool FileData::seems_plain(uint64_t offset, uint64_t size) const {
  if (fs::in_first_unit(offset, size)) return true;
  const KnownPtr latest = known();
  return latest ? !latest->layout : context_.volume.definition().groups.size() == 1;
}

Buffer FileData::allocate(uint64_t offset, size_t size) {
  fs::GroupConnection* group = &home();
  if (const KnownPtr latest = known(); latest && latest->layout && offset >= fs::kStripeUnit) {
    const size_t object = *latest->layout->split(offset, 1).front().object;
    group = context_.volume.group(latest->layout->objects[object].group);
  }
  return group != nullptr ? group->allocate(size) : Buffer::allocate(size);
}

// ---- The layout

Result<FileData::KnownPtr> FileData::learn(const Result<fs::GetLayout::Reply>& reply,
                                           uint32_t data_version) {
  if (!reply) return propagate(reply);
  if (reply->layout && !reply->layout->is_valid()) {
    return fail(EIO, "the file's layout is from a later release; upgrade this client");
  }
  return known_ = std::make_shared<const Known>(
             Known{reply->layout, reply->attributes.size, data_version, questions_});
}

Task<Result<FileData::KnownPtr>> FileData::refresh() {
  const uint64_t asked_before = questions_;
  RangeLock::Guard guard(asking_);
  co_await guard.wait();
  if (known() && known_->question > asked_before) co_return known_;
  ++questions_;
  const uint32_t version = inode_.data_version();
  const fs::GetLayout::Request request{inode_.id()};
  const auto reply = co_await home().call<fs::GetLayout>(request);
  co_return learn(reply, version);
}

Task<Result<FileData::KnownPtr>> FileData::prepare(uint64_t begin, uint64_t end) {
  const auto will_do = [&] {
    const KnownPtr latest = known();
    return latest && (latest->layout ? latest->layout->absent_in(begin, end).empty()
                                     : latest->size > fs::kStripeUnit);
  };
  if (will_do()) co_return known_;
  const auto want = [&] {
    wanted_ = wanted_ ? Range{std::min(wanted_->begin, begin), std::max(wanted_->end, end)}
                      : Range{begin, end};
  };
  want();
  RangeLock::Guard guard(asking_);
  co_await guard.wait();
  if (will_do()) co_return known_;
  want();
  const fs::Prepare::Request request{inode_.id(), wanted_->begin, wanted_->end};
  wanted_.reset();
  ++questions_;
  const uint32_t version = inode_.data_version();
  const auto reply = co_await home().call<fs::Prepare>(request);
  co_return learn(reply, version);
}

Task<Error> FileData::explain_missing(KnownPtr known, size_t object) {
  const auto now = co_await refresh();
  if (!now) co_return now.error();
  if (!(*now)->layout || (*now)->layout->generation != known->layout->generation)
    co_return fail(kStaleLayout).value();
  Error loss = fs::lost_object(*known->layout, object).value();
  if (!std::exchange(loss_logged_, true))
    context_.loop.log().error("{}: {}", context_.inodes.describe(inode_), loss.message);
  co_return loss;
}

// ---- Reading

Task<Result<Buffer>> FileData::read(uint64_t offset, uint32_t size) {
  for (Backoff backoff = stale_layout_backoff(context_.loop);;) {
    if (seems_plain(offset, size)) {
      const fs::Read::Request request{inode_.id(), offset, size};
      auto reply = co_await home().call<fs::Read>(request);
      if (reply) co_return std::move(reply->payload);
      if (!reply.is(kStaleLayout)) co_return propagate(reply);
      forget();
    }
    // Whatever lies below a size that the home has stated was stored before it did so.
    Result<KnownPtr> latest = known();
    if (!*latest || offset + size > std::max((*latest)->size, inode_.attributes().size)) {
      auto fresh = co_await refresh();
      if (!fresh) co_return propagate(fresh);
      latest = std::move(fresh);
      size = size_within((*latest)->size, offset, size);
    }
    if (size == 0) co_return Buffer();
    if (!(*latest)->layout) continue;
    auto bytes = co_await read_striped(*latest, offset, size);
    if (!bytes.is(kStaleLayout)) co_return bytes;
    co_await backoff.pause();
  }
}

Task<Result<fs::Bytes>> FileData::read_piece(const Layout& layout, Layout::Piece piece) {
  if (piece.object && !layout.objects[*piece.object].exists) co_return fs::Bytes();
  const fs::GroupIndex group =
      piece.object ? layout.objects[*piece.object].group : fs::home_of(layout.key);
  fs::Read::Request request{piece.object ? layout.id_of(*piece.object) : layout.key, piece.offset,
                            piece.size};
  if (piece.object) request.expected = layout.expected(*piece.object);
  co_return co_await context_.volume.call<fs::Read>(group, request);
}

Task<Result<Buffer>> FileData::read_striped(KnownPtr known, uint64_t offset, uint32_t size) {
  const Layout& layout = *known->layout;
  const std::vector<Layout::Piece> pieces = layout.split(offset, size);
  std::vector<Task<Result<fs::Bytes>>> calls;
  for (const Layout::Piece& piece : pieces) calls.push_back(read_piece(layout, piece));
  const auto parts = co_await all_of(context_.loop, std::move(calls));

  size_t got = 0;
  for (size_t n = 0; n < pieces.size(); ++n) {
    if (parts[n].code() == ESTALE && pieces[n].object) {
      const Error why = co_await explain_missing(known, *pieces[n].object);
      co_return fail(why);
    }
    if (!parts[n]) co_return propagate(parts[n]);
    got += parts[n]->payload.size();
  }
  if (got == size && pieces.size() == 1) co_return parts.front()->payload;
  if (got < size) {
    const auto now = co_await refresh();
    if (!now) co_return propagate(now);
    if (!(*now)->layout || !has_same_holes(layout, *(*now)->layout, pieces, parts))
      co_return fail(kStaleLayout);
    size = size_within((*now)->size, offset, size);
  }
  const Buffer whole = Buffer::allocate(pieces.back().file_offset + pieces.back().size - offset);
  const auto work = [&] { assemble(pieces, parts, whole); };
  co_await copy_payload(context_.loop, whole.size(), work);
  co_return whole.slice(0, size);
}

// ---- Writing

Task<Result<fs::Changed>> FileData::write(fs::Write::Request request, Allowed allowed) {
  const uint64_t size = request.payload.size();
  if (seems_plain(request.offset, size)) {
    auto written = co_await home().call<fs::Write>(request, allowed);
    if (!written.is(kStaleLayout)) co_return written;
    forget();
  }
  for (Backoff backoff = stale_layout_backoff(context_.loop);;) {
    const auto latest = co_await prepare(request.offset, request.offset + size);
    if (!latest) co_return propagate(latest);
    auto writing = (*latest)->layout ? write_striped(*latest, request, allowed)
                                     : home().call<fs::Write>(request, allowed);
    auto written = co_await writing;
    if (!written.is(kStaleLayout)) co_return written;
    if (known_ == *latest) forget();
    co_await backoff.pause();
  }
}

Task<Result<fs::Changed>> FileData::write_striped(KnownPtr known, fs::Write::Request request,
                                                  Allowed allowed) {
  const Layout& layout = *known->layout;
  fs::Commit::Request commit{.file = request.file,
                             .generation = layout.generation,
                             .offset = request.offset,
                             .size_bytes = request.payload.size(),
                             .then = request.then,
                             .drops_set_id = request.drops_set_id};
  std::vector<size_t> objects;
  std::vector<Task<Result<fs::Changed>>> calls;
  for (const Layout::Piece& piece : layout.split(request.offset, request.payload.size())) {
    const Buffer bytes = request.payload.slice(piece.file_offset - request.offset, piece.size);
    if (!piece.object) {
      commit.payload = bytes;
      continue;
    }
    objects.push_back(*piece.object);
    calls.push_back(context_.volume.call<fs::Write>(layout.objects[*piece.object].group,
                                                    {.file = layout.id_of(*piece.object),
                                                     .offset = piece.offset,
                                                     .generation = layout.generation,
                                                     .payload = bytes,
                                                     .expected = layout.expected(*piece.object)},
                                                    allowed));
  }
  const auto stored = co_await all_of(context_.loop, std::move(calls));
  for (size_t n = 0; n < objects.size(); ++n) {
    if (stored[n].code() == ESTALE || stored[n].is(kStaleLayout)) {
      const Error why = co_await explain_missing(known, objects[n]);
      co_return fail(why);
    }
    if (!stored[n]) co_return propagate(stored[n]);
    commit.stored.push_back(fs::Commit::Stored::from(layout.place(objects[n]), *stored[n]));
  }
  co_return co_await home().call<fs::Commit>(std::move(commit), allowed);
}

}  // namespace rdmafs::client
