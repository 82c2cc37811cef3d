#include "fs/brick/trash.h"

#include "net/base/rare.h"

namespace rdmafs::fs {
namespace {

constexpr uint32_t kRecordsPerLog = 512;
constexpr Duration kTrashInterval = 1s;
constexpr Duration kFreeingLimit = 3s;

}  // namespace

bool is_short_of_room(const GetSpace::Reply& space) {
  return space.available_bytes < space.total_bytes / 20 ||
         space.free_files < space.total_files / 20;
}

Trash::Hold::Hold(Trash& trash, FileId file) : trash_(trash), file_(file) {
  trash_.held_.insert(file_);
}

Trash::Hold::~Hold() {
  trash_.held_.erase(trash_.held_.find(file_));
  if (log_ != FileId::kNone) --trash_.logs_.at(log_).writers;
  trash_.parts_.released(file_);
}

// A term never adds to an earlier one's log, whose end may be torn.
std::optional<Trashing> Trash::Hold::begin_removal() {
  if (!trash_.is_on() || file_ == FileId::kNone) return std::nullopt;
  const Time now = trash_.store_.local().directory->host().wall_clock();
  if (trash_.current_ == FileId::kNone || trash_.in_current_ == kRecordsPerLog) {
    const uint64_t milliseconds = now.seconds * 1000 + now.nanoseconds / 1'000'000;
    const uint64_t last = trash_.logs_.empty() ? 0 : number(trash_.logs_.rbegin()->first);
    trash_.current_ = FileId{std::max(kFirstTrashLog | milliseconds, last + 1)};
    trash_.in_current_ = 0;
    trash_.filled_.notify_all();
  }
  ++trash_.in_current_;
  log_ = trash_.current_;
  ++trash_.logs_[log_].writers;
  return Trashing{log_, now};
}

void Trash::Hold::end_removal(const std::optional<TrashPlace>& place, const Attributes& left) {
  if (place) trash_.add(left.id, *place, S_ISREG(left.mode) ? left.size : 0);
}

Trash::Trash(Parts parts)
    : parts_(std::move(parts)),
      store_(parts_.store),
      is_loaded_(!store_.keeps_histories()),
      dropping_(store_.loop()),
      filled_(store_.loop()),
      background_(store_.loop()) {}

void Trash::close() {
  is_closed_ = true;
  background_.cancel();
}

bool Trash::is_on() const {
  return parts_.options.trash_time > 0s && store_.local().directory->level() >= 2;
}

bool Trash::has_record(FileId file) const {
  const auto next = records_.lower_bound({file, {}});
  return next != records_.end() && next->first.first == file;
}

bool Trash::holds(FileId file) const {
  return !is_loaded_ || held_.contains(file) || has_record(file);
}

bool Trash::hides(FileId file) const {
  OpenFiles& open_files = store_.local().open_files;
  return (!is_loaded_ || has_record(file)) && open_files.is_orphan(file) &&
         !open_files.is_needed(file);
}

bool Trash::is_due(const Time& removed) const {
  const Time now = store_.local().directory->host().wall_clock();
  return !is_on() ||
         std::chrono::seconds(now.seconds - removed.seconds) > parts_.options.trash_time;
}

bool Trash::is_freeing() const { return std::ranges::any_of(last_dropped_, parts_.is_being_freed); }

void Trash::add(FileId file, const TrashPlace& place, uint64_t size) {
  if (!records_.try_emplace({file, place}, size).second) return;
  ++logs_[place.log].kept;
  ++totals_.names;
  totals_.bytes += size;
  large_ += size > kStripeUnit ? 1 : 0;
}

Task<Result<>> Trash::load() {
  const auto listing = [&local = store_.local()] { return local.trash.list(); };
  const auto logs = co_await store_.run_read(listing);
  if (!logs) co_return propagate(logs);
  for (const FileId log : *logs) logs_.try_emplace(log);
  for (const FileId log : *logs) {
    const auto reading = [&local = store_.local(), log] { return local.trash.read(log); };
    const auto entries = co_await store_.run_read(reading);
    if (!entries) co_return propagate(entries);
    for (const TrashEntry& entry : *entries) {
      if (entry.is_kept) add(entry.record.file, entry.place, entry.record.size);
    }
  }
  is_loaded_ = true;
  for (const FileId orphan : store_.local().open_files.orphans()) parts_.released(orphan);
  co_return {};
}

Task<> Trash::run() {
  Loop& loop = store_.loop();
  for (bool is_first = true; !is_loaded_; is_first = false) {
    const auto loaded = co_await load();
    if (loaded) break;
    if (is_first && !loaded.is(kNotServing)) {
      loop.log().error("cannot read the trash, so no removed file is freed: {}; check the disk",
                       loaded.error().text());
    }
    co_await sleep_for(loop, kTrashInterval);
  }
  while (true) {
    while (logs_.empty()) co_await filled_.wait();
    // Only once an interval: a mirror that has filled up gains room only when it is healed.
    co_await give_way();
    const bool has_expired = co_await expire();
    co_await delete_spent_logs();
    if (!has_expired) co_await sleep_for(loop, kTrashInterval);
  }
}

Task<bool> Trash::expire() {
  const bool has_too_many = records_.size() > kMaxNames;
  if (!has_too_many && !is_due(oldest_)) co_return false;
  RangeLock::Guard guard(dropping_);
  co_await guard.wait();
  const uint64_t bytes = has_too_many ? UINT64_MAX : 0;
  co_return co_await drop_oldest(bytes);
}

Task<Result<Empty>> Trash::drop(DropTrash::Request request) {
  if (!is_loaded_) co_return fail(kGroupAway);
  auto dropped = co_await store_.change<DropTrash>(request);
  if (!dropped) co_return dropped;
  for (const DropTrash::Record& record : request.records) {
    const auto known = records_.extract({record.file, {request.log, record.offset}});
    if (!known) continue;
    --logs_.at(request.log).kept;
    --totals_.names;
    totals_.bytes -= known.mapped();
    large_ -= known.mapped() > kStripeUnit ? 1 : 0;
    parts_.released(record.file);
  }
  co_return dropped;
}

Task<bool> Trash::drop_oldest(uint64_t bytes) {
  const auto oldest = std::ranges::find_if(logs_, [](auto& log) { return log.second.kept != 0; });
  if (oldest == logs_.end()) co_return false;
  DropTrash::Request request{oldest->first};
  const auto reading = [&local = store_.local(), log = request.log] {
    return local.trash.read(log);
  };
  const auto entries = co_await store_.run_read(reading);
  if (!entries) co_return false;

  oldest_ = {};
  uint64_t taken = 0;
  for (const TrashEntry& entry : *entries) {
    const auto known = records_.find({entry.record.file, entry.place});
    if (known == records_.end()) continue;
    if (request.records.size() == DropTrash::kMaxRecords) break;
    if (taken >= bytes && !is_due(entry.record.removed)) {
      if (request.records.empty()) oldest_ = entry.record.removed;
      break;
    }
    request.records.push_back({entry.place.offset, entry.record.file});
    taken += known->second;
  }
  // Records that the disk has lost must not keep all later ones for ever.
  const bool has_lost_records = request.records.empty() && oldest_ == Time();
  for (auto next = records_.begin(); has_lost_records && next != records_.end(); ++next) {
    const auto& [file, place] = next->first;
    if (place.log == request.log && request.records.size() < DropTrash::kMaxRecords &&
        (entries->empty() || place < entries->back().place || request.log != current_)) {
      request.records.push_back({place.offset, file});
    }
  }
  if (request.records.empty()) co_return false;
  last_dropped_.clear();
  for (const DropTrash::Record& record : request.records) last_dropped_.push_back(record.file);
  const auto dropped = co_await drop(std::move(request));
  co_return dropped.has_value();
}

// It drops nothing while that would free nothing, as in a grace period or while a group is away.
Task<bool> Trash::give_way() {
  const uint64_t times_before = times_yielded_;
  RangeLock::Guard guard(dropping_);
  co_await guard.wait();
  if (times_yielded_ != times_before) co_return true;
  if (is_closed_ || !is_loaded_ || records_.empty() || is_freeing() ||
      store_.local().open_files.is_needed(FileId::kNone)) {
    co_return false;
  }
  const GetSpace::Request own;
  const auto space = co_await store_.read(own);
  if (!space) co_return false;
  if (!is_short_of_room(*space)) {
    const bool has_objects = large_ != 0;
    const bool is_other_short = co_await parts_.is_other_brick_short(has_objects);
    if (!is_other_short) co_return false;
  }

  rare<"the trash gives way">();
  const bool has_dropped = co_await drop_oldest(space->total_bytes / 100 + 1);
  if (!has_dropped) co_return false;
  Loop& loop = store_.loop();
  for (const TimePoint end = loop.now() + kFreeingLimit; is_freeing() && loop.now() < end;)
    co_await sleep_for(loop, 2ms);
  const auto closing = [&local = store_.local()] { local.deferred_closes.clear(); };
  co_await offload(loop, JobClass::kBackground, closing);
  co_await sleep_for(loop, 20ms);  // Other bricks close their files a moment later.
  ++times_yielded_;
  co_return true;
}

// Only from the oldest on, since a directory's record gives earlier ones their paths.
Task<> Trash::delete_spent_logs() {
  while (!logs_.empty() && logs_.begin()->second.kept == 0 && logs_.begin()->second.writers == 0) {
    const FileId log = logs_.begin()->first;
    if (log == current_) current_ = FileId::kNone;
    const RemoveObjects::Request request{{log}};
    const auto removed = co_await store_.change<RemoveObjects>(request);
    if (!removed || logs_.at(log).kept != 0 || logs_.at(log).writers != 0) break;
    logs_.erase(log);
  }
}

}  // namespace rdmafs::fs
