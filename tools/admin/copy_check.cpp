#include "tools/admin/copy_check.h"

#include <algorithm>

#include <ranges>
#include "net/loop/scope.h"

namespace rdmafs::tools {
namespace {

using fs::DirtyItem;
using fs::Fingerprint;

constexpr Duration kPrintLimit = 120s;

bool all_agree(const auto& values) {
  return std::ranges::count(values, values.front()) == std::ssize(values);
}

/// A copy that has what more than half of those with a vote have.
std::optional<size_t> majority_of(const std::vector<std::optional<uint64_t>>& votes) {
  const auto voters = std::ssize(votes) - std::ranges::count(votes, std::optional<uint64_t>());
  for (size_t n = 0; n < votes.size(); ++n) {
    if (votes[n] && 2 * std::ranges::count(votes, votes[n]) > voters) return n;
  }
  return std::nullopt;
}

/// Changing a file behind the brick's back moves its time on, or leaves it. So the copy that has
/// more in it is to blame only if it is also the newer one.
bool seems_cut_short(const Fingerprint::Print& one, const Fingerprint::Print& other) {
  return one.mtime >= other.mtime && (one.size < other.size || one.blocks < other.blocks);
}

/// Takes the vote from each copy that has no layout, or no data, where another has. One that was
/// emptied at a later time may be right, and keeps its vote.
void drop_emptied(const std::vector<Fingerprint::Print>& prints,
                  std::vector<std::optional<uint64_t>>& votes) {
  const auto has_layout = [&](size_t n) { return votes[n] && prints[n].has_layout; };
  const auto copies = std::views::iota(size_t{0}, prints.size());
  const bool is_striped = std::ranges::any_of(copies, has_layout);
  for (const size_t one : copies) {
    if (is_striped && !has_layout(one)) votes[one].reset();
  }
  for (const size_t one : copies) {
    const auto has_data = [&](size_t other) {
      return votes[other] && prints[other].blocks != 0 &&
             prints[one].mtime == prints[other].mtime &&
             seems_cut_short(prints[one], prints[other]);
    };
    if (prints[one].blocks == 0 && std::ranges::any_of(copies, has_data)) votes[one].reset();
  }
}

// One copy may have a hole where another has zeros.
uint64_t next_part(const std::vector<Fingerprint::Print>& prints) {
  uint64_t next = UINT64_MAX;
  for (const auto& print : prints) next = std::min(next, print.next.value_or(UINT64_MAX));
  return next;
}

bool have_one_digest(const std::vector<Fingerprint::Print>& prints) {
  return std::ranges::count(prints, prints.front().digest, &Fingerprint::Print::digest) ==
         std::ssize(prints);
}

/// Whether all can read it and agree, or it is gone from all.
bool is_in_order(const std::vector<Fingerprint::Print>& prints) {
  return have_one_digest(prints) &&
         (prints.front().error() == 0 || prints.front().error() == ESTALE);
}

}  // namespace

CopyCheck::CopyCheck(Loop& loop, fs::VolumeConnection& volume, const Survey& survey,
                     fs::GroupIndex group)
    : loop_(loop), volume_(volume), group_(group) {
  for (const Survey::Brick& brick : survey.bricks) {
    if (brick.group == group && (survey.is_healthy(brick) || &brick == survey.primary(group)))
      copies_.push_back(&brick);
  }
  can_look_closer_ = copies_.size() > 1 && !survey.has_release_1(group);
}

template <class Rpc>
Task<Result<typename Rpc::Reply>> CopyCheck::ask(size_t copy, typename Rpc::Request request) {
  const Survey::Brick& brick = *copies_[copy];
  if (volume_.definition().find(brick.member.id) == nullptr)
    co_return fail(EAGAIN, "{} was replaced meanwhile; run this again", brick.name());
  const std::shared_ptr<fs::BrickConnection> connection = volume_.brick(brick.member.id);
  auto calling = connection->call<Rpc>(std::move(request));
  auto reply = co_await within(loop_, kPrintLimit, std::move(calling));
  if (reply && !reply->is(kMayHaveRun) && !reply->is(kNeverSent)) co_return std::move(*reply);
  co_return fail(EHOSTDOWN, "{} stopped answering; run this again when it is back", brick.name());
}

Task<Result<std::set<fs::FileId>>> CopyCheck::list_nameless() {
  std::set<fs::FileId> all;
  for (size_t copy = 0; can_look_closer_ && copy < copies_.size(); ++copy) {
    for (std::optional next = fs::ListNameless::Cursor{}; next;) {
      const fs::ListCopy::Request request{*next};
      const auto reply = co_await ask<fs::ListCopy>(copy, request);
      const auto ids =
          reply ? decode<std::vector<fs::FileId>>(reply->payload.view()) : propagate(reply);
      if (!ids) co_return propagate(ids);
      all.insert(ids->begin(), ids->end());
      next = reply->next;
    }
  }
  co_return all;
}

// ---- Fingerprints

Task<Result<>> CopyCheck::add(Subject subject) {
  waiting_.push_back({std::move(subject)});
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

Task<Result<std::vector<std::vector<CopyCheck::Print>>>> CopyCheck::fetch(
    Fingerprint::Request request) {
  std::vector<Task<Result<Fingerprint::Reply>>> calls;
  for (size_t copy = 0; copy < copies_.size(); ++copy)
    calls.push_back(ask<Fingerprint>(copy, request));
  const auto replies = co_await all_of(loop_, std::move(calls));
  std::vector<std::vector<Print>> prints(request.parts.size());
  for (const auto& reply : replies) {
    if (!reply) co_return propagate(reply);
    if (reply->prints.size() != prints.size()) co_return malformed();
    for (size_t part = 0; part < prints.size(); ++part) prints[part].push_back(reply->prints[part]);
  }
  co_return prints;
}

Task<Result<>> CopyCheck::compare_waiting() {
  std::vector<Entry> entries = std::exchange(waiting_, {});
  Fingerprint::Request request;
  for (const Entry& entry : entries) request.parts.push_back({entry.subject.file, entry.offset});
  auto all = co_await fetch(std::move(request));
  if (!all) co_return propagate(all);
  for (size_t n = 0; n < entries.size(); ++n) {
    std::vector<Print>& prints = (*all)[n];
    if (!is_in_order(prints)) {
      if (lies_under_wrong_name(entries[n].subject.label)) continue;
      auto steady = co_await await_steady(entries[n]);
      if (!steady) co_return propagate(steady);
      if (steady->empty()) continue;
      prints = std::move(*steady);
    }
    const auto goes_on = co_await settle(entries[n], prints);
    if (!goes_on) co_return propagate(goes_on);
    if (*goes_on && next_part(prints) != UINT64_MAX)
      waiting_.push_back({std::move(entries[n].subject), next_part(prints)});
  }
  co_return {};
}

// A change reaches the copies at different moments. Only a difference that stays as it is counts.
Task<Result<std::vector<CopyCheck::Print>>> CopyCheck::await_steady(Entry entry) {
  constexpr int kLooks = 8;
  constexpr int kSteadyLooks = 4;
  std::vector<Print> prints;
  for (int look = 0, steady = 0; look < kLooks; ++look) {
    co_await sleep_for(loop_, 50ms * steady);
    const Fingerprint::Request request{{{entry.subject.file, entry.offset}}};
    const auto fetched = co_await fetch(request);
    if (!fetched) co_return propagate(fetched);
    steady = std::exchange(prints, fetched->front()) == fetched->front() ? steady + 1 : 0;
    if (is_in_order(prints) || steady == kSteadyLooks) co_return prints;
  }
  ++busy_;
  co_return std::vector<Print>();
}

// ---- Which copy is right

Task<Result<bool>> CopyCheck::settle(Entry entry, std::vector<Print> prints) {
  const Subject& subject = entry.subject;
  if (is_in_order(prints)) co_return true;
  Votes votes;
  int error = 0;
  for (const Print& print : prints) {
    votes.push_back(print.error() == 0 ? std::optional(print.digest) : std::nullopt);
    if (print.error() != 0 && (error == 0 || error == ESTALE)) error = print.error();
  }
  if (std::ranges::count(votes, std::optional<uint64_t>()) == std::ssize(votes)) {
    unreadable_[subject.label] = error;
    co_return false;
  }
  if (subject.is_directory && error == 0 && can_look_closer_) {
    const auto names_differ = co_await settle_names(subject);
    if (!names_differ || *names_differ) co_return names_differ;
  }
  if (fs::is_object(subject.file) && can_look_closer_) {
    const auto checked = co_await drop_short_objects(subject.file, &votes);
    if (!checked) co_return propagate(checked);
  }
  std::vector items{DirtyItem::attributes_of(subject.file)};
  if (!subject.is_directory)
    items.push_back({DirtyItem::Kind::kFile, subject.file, {}, entry.offset, next_part(prints)});
  if (error == ESTALE && subject.name) items.push_back(DirtyItem::named(*subject.name));
  if (can_look_closer_) drop_emptied(prints, votes);
  auto right = majority_of(votes);
  for (size_t copy = 0; right && can_look_closer_ && copy < prints.size(); ++copy) {
    if (votes[copy] && seems_cut_short(prints[*right], prints[copy])) right.reset();
  }
  note(subject.label, votes, right, std::move(items));
  co_return right.has_value();
}

// An object that is behind what its file's layout records has no vote, unless all are.
Task<Result<>> CopyCheck::drop_short_objects(fs::FileId object, Votes* votes) {
  const fs::FileId owner = fs::owner_of(object);
  if (fs::home_of(owner) >= volume_.definition().groups.size()) co_return {};
  auto asking = volume_.call<fs::GetLayout>(fs::home_of(owner), {owner, true});
  const auto file = co_await within(loop_, kPrintLimit, std::move(asking));
  if (!file || !*file || !(*file)->layout || (*file)->layout->cut_at) co_return {};
  const fs::Layout& layout = *(*file)->layout;
  const auto listed = layout.is_valid() ? layout.find(group_, object) : std::nullopt;
  if (!listed) co_return {};
  const fs::ReadCopy::Request request{std::nullopt, {object, 0, 1, layout.expected(*listed)}};
  Votes left = *votes;
  for (size_t copy = 0; copy < copies_.size(); ++copy) {
    const auto read = co_await ask<fs::ReadCopy>(copy, request);
    if (read.code() == EHOSTDOWN) co_return propagate(read);
    if (read.code() == ESTALE) left[copy].reset();
  }
  if (std::ranges::any_of(left, [](const auto& vote) { return vote.has_value(); }))
    *votes = std::move(left);
  co_return {};
}

Task<Result<CopyCheck::Listing>> CopyCheck::list_differing(fs::FileId directory) {
  Listing listing;
  for (size_t copy = 0; copy < copies_.size(); ++copy) {
    for (std::optional<uint64_t> next = 0; next;) {
      const fs::AuditCopy::Request request{directory, *next};
      const auto reply = co_await ask<fs::AuditCopy>(copy, request);
      if (reply.code() == ESTALE) co_return Listing();
      const auto entries =
          reply ? decode<std::vector<fs::Audit::Entry>>(reply->payload.view()) : propagate(reply);
      if (!entries) co_return propagate(entries);
      for (const fs::Audit::Entry& entry : *entries) {
        Listed& listed = listing[entry.name];
        listed.ids.resize(copies_.size());
        listed.ids[copy] = fs::number(entry.id);
        listed.is_directory |= entry.is_directory;
      }
      next = reply->next;
    }
  }
  std::erase_if(listing, [](const auto& entry) { return all_agree(entry.second.ids); });
  co_return listing;
}

Task<Result<bool>> CopyCheck::settle_names(Subject directory) {
  const auto first = co_await list_differing(directory.file);
  if (!first) co_return propagate(first);
  co_await sleep_for(loop_, 200ms);
  const auto second = co_await list_differing(directory.file);
  if (!second) co_return propagate(second);
  for (const auto& entry : *second) {
    const auto before = first->find(entry.first);
    if (before == first->end() || before->second != entry.second) continue;
    const auto right = co_await choose_for_name(entry.second);
    if (!right) co_return propagate(right);
    const std::string path = (directory.label == "/" ? "" : directory.label) + "/" + entry.first;
    wrong_names_.insert(path);
    note(path, entry.second.ids, *right, {DirtyItem::named({directory.file, entry.first})});
  }
  co_return !first->empty() || !second->empty();
}

// A file that clients have seen is kept wherever any copy has it, unless the others have it under
// another name. Then the majority decides, and in a tie a file gets both names.
Task<Result<std::optional<size_t>>> CopyCheck::choose_for_name(Listed listed) {
  constexpr uint64_t kAbsent = UINT64_MAX;
  Votes with_absence = listed.ids;
  for (auto& vote : with_absence) vote = vote.value_or(kAbsent);
  const auto majority = majority_of(with_absence);
  const auto is_labelled = [](const auto& id) { return id.value_or(0) != 0; };
  const auto holder = std::ranges::find_if(listed.ids, is_labelled);
  if (holder == listed.ids.end() ||
      std::ranges::count_if(listed.ids, is_labelled) != std::ranges::count(listed.ids, *holder))
    co_return majority;

  const Fingerprint::Request request{{{fs::FileId{**holder}, INT64_MAX}}};
  const auto prints = co_await fetch(request);
  if (!prints) co_return propagate(prints);
  bool has_moved = false;
  for (size_t copy = 0; copy < copies_.size(); ++copy)
    has_moved |= listed.ids[copy] != *holder && prints->front()[copy].error() != ESTALE;
  if (has_moved && (majority || listed.is_directory)) co_return majority;
  co_return holder - listed.ids.begin();
}

void CopyCheck::note(std::string label, const Votes& votes, std::optional<size_t> right,
                     std::vector<DirtyItem> items) {
  Difference& difference =
      differences_.emplace_back(Difference{std::move(label), {}, {}, std::move(items)});
  if (!right) return;

  for (size_t copy = 0; copy < copies_.size(); ++copy) {
    (votes[copy] == votes[*right] ? difference.right : difference.wrong).push_back(copies_[copy]);
  }
}

bool CopyCheck::lies_under_wrong_name(std::string_view path) const {
  for (; path.starts_with('/'); path = path.substr(0, path.rfind('/'))) {
    if (wrong_names_.contains(path)) return true;
  }
  return false;
}

}  // namespace rdmafs::tools
