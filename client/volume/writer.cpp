#include "client/volume/writer.h"

#include <algorithm>

namespace rdmafs::client {
namespace {

/// Well inside the second for which other clients may see old attributes.
constexpr Duration kLongestHold = 200ms;

/// Room for most files that are written in one go. A stream gets whole requests.
constexpr size_t kFirstExtentBytes = size_t{256} << 10;

/// However small a request is, it counts as this much, which bounds their number too.
constexpr size_t kLeastChargeBytes = size_t{128} << 10;

template <class T>
void overwrite(T& target, const auto& maybe) {
  if (maybe) target = *maybe;
}

/// Such a write is sent as it is: gathering would cost the loop a copy, and gain little.
bool is_large(const Loop& loop, const Buffer& data) {
  return data.size() >= size_t{512} << 10 || loop.is_bulk(data.size());
}

/// The kernel sends the start of an unaligned write by itself, up to the end of its page.
bool may_be_start_of_write(uint64_t offset, size_t size) {
  constexpr uint64_t kSmallestPageBytes = 4096;
  return offset % kSmallestPageBytes != 0 && (offset + size) % kSmallestPageBytes == 0;
}

bool is_now(const std::optional<fs::Time>& time) { return time && time->nanoseconds == UTIME_NOW; }

Error lost_writes() { return {EIO, "the brick lost writes that it had not yet synced"}; }

}  // namespace

Writer::Writer(Writers& writers, InodeRef inode)
    : writers_(writers),
      context_(writers.context_),
      inode_(std::move(inode)),
      data_(context_, *inode_),
      submit_timer_(context_.loop, [this] { submit(); }),
      ordering_(context_.loop) {
  writers_.writers_[inode_->id()] = this;
  if (hears_of_loss()) writers_.keep_unreported(inode_->id(), EIO);
}

Writer::~Writer() { writers_.writers_.erase(inode_->id()); }

Result<> Writer::check(Cursor cursor) const {
  if (cursor.fence != fence_) return fail(EIO, "the client lost its locks on this file");
  if (cursor.failures != failures_) return fail(failure_);
  return {};
}

Task<Result<>> Writer::write_behind(Cursor cursor, uint64_t offset, Buffer data,
                                    bool drops_set_id) {
  if (auto allowed = check(cursor); !allowed) co_return allowed;
  if ((inode_->attributes().flags() & fs::kImmutable) != 0) co_return fail(EPERM);
  ++changes_begun_;
  const bool continues = extent_ && extent_->end() == offset;
  const bool large = is_large(context_.loop, data);
  if (deferred_ || !continues || large) submit();
  promised_size_ = std::max(promised_size_, offset + data.size());
  if (large) {
    start({.offset = offset, .payload = data, .drops_set_id = drops_set_id}, kMaxPayloadBytes);
  } else {
    gather(offset, data, drops_set_id);
  }
  stream_end_ = offset + data.size();
  data = {};
  while (!has_room()) co_await writers_.freed_.wait();
  co_return {};
}

// A stream goes no deeper than the link has registered memory for, since the rest would be copied.
// A striped one is copied in any case, and needs depth for all of its links.
bool Writer::has_room() const {
  constexpr size_t kNextRequestBytes = kMaxPayloadBytes + 4096;
  if (ordering_.empty()) return true;  // Files that wait for a brick must not hold up the rest.
  fs::GroupConnection& lender = context_.volume.first_group();  // See Volume::allocate().
  const size_t bytes = writers_.held_bytes_ + writers_.sent_bytes_;
  if (bytes >= Writers::kMaxBytes && bytes >= lender.window_bytes()) return false;
  return !sending_large_ || extent_ || writers_.sent_bytes_ == 0 ||
         lender.can_lend(kNextRequestBytes);
}

// One write is never split between two requests, so that it lands whole or not at all.
void Writer::gather(uint64_t offset, const Buffer& data, bool drops_set_id) {
  if (extent_ && extent_->size + data.size() > extent_->room.size()) submit();
  if (!extent_) {
    // With many files being written at once, holding data back would only make others wait.
    const bool crowded = writers_.held_bytes_ >= Writers::kMaxBytes / 2;
    const bool streaming = offset > 0 && offset == stream_end_;
    const bool expects_more = offset == 0 || may_be_start_of_write(offset, data.size());
    const size_t wanted = streaming ? kMaxPayloadBytes : expects_more ? kFirstExtentBytes : 0;
    const size_t room = crowded ? data.size() : std::max(wanted, data.size());
    extent_ = {offset, data_.allocate(offset, room)};
    writers_.held_bytes_ += room;
    submit_timer_.start(kLongestHold);
  }
  copy_bytes(data.view(), extent_->room.data() + extent_->size);
  extent_->size += data.size();
  extent_->drops_set_id |= drops_set_id;
  if (extent_->size == extent_->room.size()) submit();
}

bool Writer::defer(const fs::AttributeChanges& changes) {
  // Set-id bits, ACLs and the brick's clock all make the outcome more than we can foretell.
  const uint32_t modes = attributes().mode | changes.mode.value_or(0);
  if (!just_created_ || changes.size || is_now(changes.mtime) ||
      (modes & (S_ISUID | S_ISGID)) != 0 ||
      (inode_->attributes().xattr_kinds & (fs::kAccessAcl | fs::kCapability)) != 0) {
    return false;
  }
  if (!holding()) submit_timer_.start(kLongestHold);
  if (!deferred_) deferred_.emplace();
  overwrite(deferred_->uid, changes.uid);
  overwrite(deferred_->gid, changes.gid);
  overwrite(deferred_->mode, changes.mode);
  overwrite(deferred_->atime,
            is_now(changes.atime) ? fs::Time::from(context_.loop.wall_clock()) : changes.atime);
  overwrite(deferred_->mtime, changes.mtime);
  return true;
}

void Writer::submit() {
  if (!holding()) return;
  submit_timer_.stop();
  const Extent extent = std::exchange(extent_, std::nullopt).value_or(Extent{});
  writers_.held_bytes_ -= extent.room.size();
  // Once attributes are under way, no later change can be foretold on top of them.
  if (deferred_) just_created_ = false;
  start({.offset = extent.offset,
         .then = std::exchange(deferred_, std::nullopt),
         .payload = extent.room.slice(0, extent.size),
         .drops_set_id = extent.drops_set_id},
        extent.room.size());
}

void Writer::start(fs::Write::Request request, size_t memory_bytes) {
  request.file = inode_->id();
  sending_large_ = is_large(context_.loop, request.payload) &&
                   data_.seems_plain(request.offset, request.payload.size());
  memory_bytes = std::max(memory_bytes, kLeastChargeBytes);
  writers_.sent_bytes_ += memory_bytes;
  context_.background.spawn(finish(shared_from_this(), std::move(request), memory_bytes));
}

Task<> Writer::finish([[maybe_unused]] std::shared_ptr<Writer> self, fs::Write::Request request,
                      size_t memory_bytes) {
  const Range range =
      request.then ? Range{} : Range{request.offset, request.offset + request.payload.size()};
  const auto written = co_await send<fs::Write>(fence_, range, std::move(request));
  if (!written) note_failure(written.error());
  writers_.sent_bytes_ -= memory_bytes;
  writers_.freed_.notify_all();
}

Task<> Writer::drain(Range range) {
  // A write beyond the range counts too if it makes the file longer: it turns the range into data.
  if (promised_size_ > inode_->attributes().size) range.end = Range{}.end;
  if (deferred_ || (extent_ && range.overlaps({extent_->offset, extent_->end()}))) submit();
  return ordering_.wait_for_earlier(range);
}

Task<Result<>> Writer::flush(Cursor cursor) {
  just_created_ = false;
  co_await drain();
  if (hears_of_loss()) note_failure(lost_writes());
  co_return cursor.failures == failures_ ? Result<>() : fail(failure_);
}

Task<Result<>> Writer::sync(Cursor* cursor, bool data_only) {
  co_await drain();
  const uint64_t covered = changes_done_;
  const fs::Sync::Request request{inode_->id(), data_only};
  const auto synced = co_await data_.home().call<fs::Sync>(request);
  if (!synced) {
    note_failure(synced.error());
  } else {
    note_verifier({fs::home_of(request.file), synced->verifier});
    for (const fs::GroupVerifier& object : synced->objects) note_verifier(object);
  }
  if (covered == changes_done_) inode_->unsynced.clear();
  const auto unreported = writers_.unreported_.extract(inode_->id());
  if (std::exchange(cursor->failures, failures_) != failures_) co_return fail(failure_);
  co_return unreported ? fail(unreported.mapped()) : Result<>();
}

void Writer::report_again(const Error& error) {
  writers_.keep_unreported(inode_->id(), error.code);
}

void Writer::save(Cursor cursor, SavedFile& saved) const {
  saved.has_missed_failure = cursor.failures != failures_;
  saved.is_fenced = cursor.fence != fence_;
  saved.failure = failure_.code;
}

// Only whether the counts differ matters, and the Writer's never come near these.
Writer::Cursor Writer::restore(const SavedFile& saved) {
  if (saved.failure != 0) failure_ = Error(saved.failure);
  return {saved.has_missed_failure ? UINT64_MAX : failures_, saved.is_fenced ? UINT64_MAX : fence_};
}

void Writer::raise_fence() {
  submit();  // Under the old fence, so it fails and is reported.
  ++fence_;
  inode_->outdate_data();
}

void Writer::note_outcome(const Result<fs::Changed>& changed, bool empties) {
  if (changed) {
    inode_->update_after_own_change(changed->attributes);
    const auto note_write = [this](fs::GroupVerifier now) {
      note_verifier(now);
      inode_->unsynced.add(now);
    };
    note_write({fs::home_of(inode_->id()), changed->verifier});
    std::ranges::for_each(changed->objects, note_write);
    if (empties) writers_.forget(inode_->id());
    ++changes_done_;
  }
  const bool last_in_line = ordering_.size() == 1;
  if (last_in_line && !holding()) promised_size_ = 0;
}

void Writer::note_verifier(fs::GroupVerifier now) {
  if (inode_->unsynced.drop_lost(now)) note_failure(lost_writes());
}

// A reply can bring a new verifier before the news does, so only a replaced verifier counts.
bool Writer::hears_of_loss() {
  const auto is_replaced = [&](const fs::GroupVerifier& then) {
    const fs::GroupConnection* group = context_.volume.group(then.group);
    return group != nullptr && group->has_replaced(then.verifier);
  };
  if (std::ranges::none_of(inode_->unsynced.all(), is_replaced)) return false;
  inode_->unsynced.clear();
  return true;
}

void Writer::note_failure(Error error) {
  if (failures_++ == 0 || error.code != failure_.code) {
    context_.loop.log().warn("a write to {} failed: {}", context_.inodes.describe(*inode_),
                             error.text());
  }
  writers_.keep_unreported(inode_->id(), error.code);
  failure_ = std::move(error);
  inode_->outdate_data();  // Caches may hold what the brick does not.
}

fs::Attributes Writer::attributes() const {
  fs::Attributes attributes = inode_->attributes();
  if (promised_size_ > attributes.size) {
    // A file that has a size and no blocks looks like one big hole to cp and tar.
    attributes.blocks += (promised_size_ - attributes.size + 511) / 512;
    attributes.size = promised_size_;
  }
  if (!deferred_) return attributes;
  overwrite(attributes.uid, deferred_->uid);
  overwrite(attributes.gid, deferred_->gid);
  overwrite(attributes.atime, deferred_->atime);
  overwrite(attributes.mtime, deferred_->mtime);
  if (deferred_->mode) attributes.mode = (attributes.mode & S_IFMT) | (*deferred_->mode & ALLPERMS);
  attributes.ctime = fs::Time::from(context_.loop.wall_clock());
  return attributes;
}

std::shared_ptr<Writer> Writers::of(const InodeRef& inode) {
  const auto existing = find(inode->id());
  return existing ? existing : std::make_shared<Writer>(*this, inode);
}

std::shared_ptr<Writer> Writers::find(FileId id) const {
  const auto found = writers_.find(id);
  return found == writers_.end() ? nullptr : found->second->shared_from_this();
}

void Writers::keep_unreported(FileId id, int code) {
  if (unreported_.size() < kMaxUnreported) unreported_.try_emplace(id, code);
}

void Writers::note_names_changed(Inode& directory) {
  const fs::GroupVerifier now{fs::home_of(directory.id()),
                              context_.home(directory.id()).verifier()};
  if (directory.unsynced.drop_lost(now)) keep_unreported(directory.id(), EIO);
  directory.unsynced.add(now);
  if (const auto writer = find(directory.id())) ++writer->changes_done_;
}

bool Writers::settle() {
  std::vector<std::shared_ptr<Writer>> busy;
  for (const auto& entry : writers_) {
    if (!entry.second->idle()) busy.push_back(entry.second->shared_from_this());
  }
  for (const auto& writer : busy) writer->submit();
  return busy.empty() && sent_bytes_ == 0;
}

std::vector<SavedFailure> Writers::save() const {
  std::vector<SavedFailure> saved;
  saved.reserve(unreported_.size());
  for (const auto& [file, code] : unreported_) saved.push_back({file, code});
  return saved;
}

void Writers::restore(const std::vector<SavedFailure>& unreported) {
  for (const SavedFailure& failure : unreported) keep_unreported(failure.file, failure.code);
}

Task<> Writers::drain(FileId id) {
  const auto writer = find(id);
  if (writer) co_await writer->drain();
}

Task<> Writers::drain_all() {
  std::vector<std::shared_ptr<Writer>> all;
  all.reserve(writers_.size());
  for (const auto& entry : writers_) all.push_back(entry.second->shared_from_this());
  for (const auto& writer : all) writer->submit();
  for (const auto& writer : all) co_await writer->drain();
}

}  // namespace rdmafs::client
