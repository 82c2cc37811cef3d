#include "tools/copy_check.h"

#include <algorithm>
#include <set>

namespace rdmafs::tools {
namespace {

using fs::Fingerprint;

constexpr Duration kPrintLimit = 120s;

std::vector<uint64_t> digests_of(const std::vector<std::vector<Fingerprint::Print>>& prints,
                                 size_t part) {
  std::vector<uint64_t> digests;
  for (const auto& copy : prints) digests.push_back(copy[part].digest);
  return digests;
}

bool all_agree(const std::vector<uint64_t>& digests) {
  return std::ranges::count(digests, digests.front()) == std::ssize(digests);
}

}  // namespace

CopyCheck::CopyCheck(Loop& loop, fs::VolumeConnection& volume, const Survey& survey,
                     fs::GroupIndex group)
    : loop_(loop), volume_(volume) {
  for (const Survey::Brick& brick : survey.bricks) {
    if (brick.group == group && survey.is_healthy(brick)) copies_.push_back(&brick);
  }
}

Task<Result<>> CopyCheck::add(fs::FileId file, std::string name) {
  if (copies_.size() > 1) waiting_.push_back({{file}, std::move(name)});
  while (waiting_.size() == Fingerprint::kMaxParts) {
    auto compared = co_await compare_waiting();
    if (!compared) co_return compared;
  }
  co_return {};
}

Task<Result<>> CopyCheck::finish() {
  while (!waiting_.empty()) {
    auto compared = co_await compare_waiting();
    if (!compared) co_return compared;
  }
  co_return {};
}

Task<Result<CopyCheck::Prints>> CopyCheck::fetch(Fingerprint::Request request) {
  std::vector<std::shared_ptr<fs::BrickConnection>> connections;
  std::vector<Task<std::optional<Result<Fingerprint::Reply>>>> calls;
  for (const Survey::Brick* copy : copies_) {
    if (volume_.definition().find(copy->member.id) == nullptr)
      co_return fail(EAGAIN, "{} was replaced meanwhile; run this again", copy->name());
    connections.push_back(volume_.brick(copy->member.id));
    calls.push_back(within(loop_, kPrintLimit, connections.back()->call<Fingerprint>(request)));
  }
  const auto replies = co_await all_of(loop_, std::move(calls));
  Prints prints;
  for (size_t n = 0; n < replies.size(); ++n) {
    if (!replies[n] || !*replies[n] || (*replies[n])->prints.size() != request.parts.size()) {
      co_return fail(EHOSTDOWN, "{} stopped answering; run this again when it is back",
                     copies_[n]->name());
    }
    prints.push_back((*replies[n])->prints);
  }
  co_return prints;
}

Task<Result<>> CopyCheck::compare_waiting() {
  std::vector<Entry> entries = std::exchange(waiting_, {});
  Fingerprint::Request request;
  for (const Entry& entry : entries) request.parts.push_back(entry.part);
  const auto prints = co_await fetch(std::move(request));
  if (!prints) co_return propagate(prints);
  for (size_t n = 0; n < entries.size(); ++n) {
    if (!all_agree(digests_of(*prints, n))) {
      const auto agree = co_await look_again(entries[n]);
      if (!agree) co_return propagate(agree);
      if (!*agree) continue;
    }
    // One copy may have a hole where another has zeros.
    uint64_t next = UINT64_MAX;
    for (const auto& copy : *prints) next = std::min(next, copy[n].next.value_or(UINT64_MAX));
    if (next != UINT64_MAX)
      waiting_.push_back({{entries[n].part.file, next}, std::move(entries[n].name)});
  }
  co_return {};
}

// A change reaches the copies at different moments. Only a difference that stays as it is counts.
Task<Result<bool>> CopyCheck::look_again(Entry entry) {
  constexpr int kLooks = 8;
  constexpr int kSteadyLooks = 4;
  std::vector<uint64_t> digests;
  int steady = 0;
  for (int look = 0; look < kLooks && steady < kSteadyLooks; ++look) {
    co_await sleep_for(loop_, 50ms * steady);
    const Fingerprint::Request request{{entry.part}};
    const auto prints = co_await fetch(request);
    if (!prints) co_return propagate(prints);
    const std::vector<uint64_t> before = std::exchange(digests, digests_of(*prints, 0));
    steady = digests == before ? steady + 1 : 0;
    if (all_agree(digests)) co_return true;
  }
  if (steady < kSteadyLooks) {
    ++busy_;
    co_return false;
  }
  Difference& difference = differences_.emplace_back(Difference{std::move(entry.name)});
  const bool has_majority = std::set(digests.begin(), digests.end()).size() < digests.size();
  for (size_t n = 0; has_majority && n < digests.size(); ++n) {
    if (std::ranges::count(digests, digests[n]) == 1) difference.odd = copies_[n];
  }
  co_return false;
}

}  // namespace rdmafs::tools
