#include "fs/brick/scrub/scrubber.h"

#include "fs/store/tree_walk.h"
#include "net/loop/jobs.h"

namespace rdmafs::fs {
namespace {

constexpr const char* kScheduleFile = "scrub";
constexpr Duration kScheduleInterval = 1s;
/// Until then, no file has a digest.
constexpr Duration kFirstPassDelay = std::chrono::hours(24);
/// A file that has just changed may well change again, and would pay for dropping its digest.
constexpr Duration kRest = std::chrono::minutes(10);
/// More than a tick of the clock that stamps files.
constexpr Duration kShortestRest = 20ms;
/// What a small file or a seek counts for, against the rate.
constexpr uint64_t kLeastChargeBytes = 16 << 10;

}  // namespace

Scrubber::Scrubber(Loop& loop, Store& store, const Network& network, const Options& options)
    : loop_(loop),
      store_(store),
      options_(options),
      mender_(loop, store, network, std::bind_front(&Scrubber::check_now, this)),
      saving_(loop),
      wanted_(loop),
      background_(loop) {
  const LocalFile& folder = store.directory->private_directory();
  if (is_able() && folder.status(kScheduleFile)) {
    const auto file = RecordFile::open(folder, kScheduleFile);
    schedule_ = decode<Schedule>(file ? file->read().value_or("") : "").value_or(Schedule());
  }
  background_.spawn(run());
}

std::optional<ScrubStatus> Scrubber::status() const {
  if (!is_able()) return std::nullopt;
  ScrubStatus status{schedule_.is_running, schedule_.checked, schedule_.finished};
  mender_.report(status);
  return status;
}

bool Scrubber::is_due() const {
  const Duration wait = schedule_.pass == 0 ? std::min(options_.scrub_interval, kFirstPassDelay)
                                            : options_.scrub_interval;
  return wait > 0s && std::chrono::seconds(std::abs(clock() - schedule_.begun)) >= wait;
}

// The number is random, so that no digest has it even if the schedule was lost.
void Scrubber::begin_pass(bool is_requested) {
  if (!schedule_.is_running) schedule_.begun_before = schedule_.begun;
  schedule_.pass = static_cast<uint32_t>(loop_.random()) | 1;
  schedule_.is_running = true;
  schedule_.is_requested = is_requested;
  schedule_.begun = clock();
  schedule_.checked = 0;
  mender_.begin_pass();
}

// Without its schedule, a brick only scrubs at another time.
Task<> Scrubber::save() {
  RangeLock::Guard guard(saving_);
  co_await guard.wait();
  const auto job = [&directory = *store_.directory, bytes = encode(schedule_)] {
    const auto file = RecordFile::open(directory.private_directory(), kScheduleFile);
    if (file) std::ignore = file->write(bytes);
  };
  co_await offload(loop_, JobClass::kBackground, job);
}

Task<Result<>> Scrubber::start() {
  if (!is_able()) co_return fail(EOPNOTSUPP, "scrubbing needs level 2");
  if (!schedule_.is_running || !schedule_.is_requested) begin_pass(true);
  wanted_.notify_all();
  co_await save();
  co_return {};
}

Task<> Scrubber::run() {
  while (true) {
    if (!schedule_.is_running) co_await wanted_.wait_until(loop_.now() + kScheduleInterval);
    if (!is_able()) continue;
    const bool is_new = schedule_.begun == 0;
    if (is_new) schedule_.begun = clock();
    const bool begins = !schedule_.is_running && is_due();
    if (begins) begin_pass(false);
    if (is_new || begins) co_await save();
    if (schedule_.is_running) co_await run_pass();
    co_await mender_.work();
  }
}

Task<> Scrubber::run_pass() {
  const uint32_t pass = schedule_.pass;
  schedule_.checked = 0;
  has_complained_ = false;
  co_await sleep_for(loop_, 2 * kShortestRest);  // For what was written just before.
  for (const auto walk = std::make_shared<TreeWalk>(); !walk->is_finished();) {
    const auto job = [&store = store_, walk] {
      return walk->step(store, !store.directory->is_mirrored());
    };
    const auto found = co_await offload(loop_, JobClass::kBackground, job);
    std::vector<FileId> files;
    for (const TreeWalk::Found& one : found) {
      if (one.is_regular) files.push_back(one.id);
    }
    const bool goes_on = co_await check_all(std::move(files), pass);
    if (!goes_on) co_return;
  }
  for (std::optional next = ListNameless::Cursor{}; next;) {
    const auto job = [&store = store_, from = *next] {
      return store.handle(ListNameless::Request{from});
    };
    const auto some = co_await offload(loop_, JobClass::kBackground, job);
    if (!some) break;
    next = some->next;
    auto files = decode<std::vector<FileId>>(some->payload.view());
    const bool goes_on = co_await check_all(std::move(*files), pass);
    if (!goes_on) co_return;
  }
  co_await mender_.work();
  const auto pruning = [&store = store_, since = Time{schedule_.begun_before}] {
    store.digests.prune(since);
  };
  co_await offload(loop_, JobClass::kBackground, pruning);
  if (schedule_.pass != pass) co_return;
  schedule_.is_running = false;
  schedule_.finished = clock();
  co_await save();
}

Task<bool> Scrubber::check_all(std::vector<FileId> files, uint32_t pass) {
  co_await pay_for(kLeastChargeBytes);
  for (const FileId file : files) {
    if (!schedule_.is_requested && options_.scrub_interval == 0s) {
      schedule_.is_running = false;
      co_await save();
    }
    if (schedule_.pass != pass || !schedule_.is_running) co_return false;
    const Duration rest = std::clamp(options_.scrub_interval / 2, kShortestRest, kRest);
    const FileCheck::Config config{pass, schedule_.is_requested ? kShortestRest : rest, true};
    const bool is_checked = co_await check(file, config, true);
    if (is_checked && schedule_.pass == pass) ++schedule_.checked;
    if (store_.digests.health_of(file) != Health::kSound) co_await mender_.work();
  }
  co_return schedule_.pass == pass;
}

Task<> Scrubber::check_now(FileId file) {
  const FileCheck::Config config{schedule_.pass, kShortestRest};
  if (is_able()) co_await check(file, config, false);
}

Task<bool> Scrubber::check(FileId file, FileCheck::Config config, bool keeps_to_rate) {
  const auto check = std::make_shared<FileCheck>(store_, file, config);
  while (!check->is_done()) {
    const auto job = [&store = store_, check] { return store.checked(check->step(), false); };
    const auto bytes = co_await offload(loop_, JobClass::kBackground, job);
    if (!bytes && !std::exchange(has_complained_, true)) {
      loop_.log().warn("the scrub has to leave out some files: {}; check the disk and its room",
                       bytes.error().text());
    }
    const uint64_t read = bytes.value_or(0);
    const uint64_t charge = read == 0 ? kLeastChargeBytes / 8 : std::max(read, kLeastChargeBytes);
    if (keeps_to_rate) co_await pay_for(charge);
  }
  co_return check->is_checked();
}

Task<> Scrubber::pay_for(uint64_t bytes) {
  constexpr Duration kCredit = 100ms;
  const Duration cost = Duration(1s) * bytes / options_.scrub_rate_bytes;
  paid_until_ = std::max(paid_until_, loop_.now() - kCredit) + cost;
  if (paid_until_ > loop_.now() + 5ms) co_await sleep_for(loop_, paid_until_ - loop_.now());
}

}  // namespace rdmafs::fs
