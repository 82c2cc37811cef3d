#include "tests/simulation/excuses.h"

#include <sstream>

namespace rdmafs::simulation {
namespace {

/// How long after a fault a client may take to give up its old link and make a new one.
constexpr Duration kReconnection = 14s;

Excuses::View parse_view(const std::string& line) {
  Excuses::View view;
  std::istringstream words(line);
  for (std::string word; words >> word && word != "in_sync";) {
    if (word == "epoch") words >> view.epoch;
    if (word == "tenure") words >> view.term;
    if (word == "primary") words >> view.primary;
  }
  for (std::string id; words >> id;) view.in_sync.insert(id);
  return view;
}

}  // namespace

bool Excuses::may_have_lost_lease() const {
  const Duration present = silence_.count > 0 ? time_.now() - silence_began_ : 0s;
  const Duration longest = std::max(longest_silence_, present);
  return clients_were_forgotten_ || (longest > 0s && longest + kReconnection >= shape_.lease);
}

bool Excuses::allows(int code) const {
  if (are_void_) return true;
  if (code == ENOSPC) return disk_was_full_;
  if (code == ENOMEM) return memory_was_short_;
  if (code == ENOLCK) return disk_was_full_ || disk_has_failed_ || memory_was_short_;
  if (code == ESTALE) return index_lacks_files_;
  return code == EIO && (losses_ > 0 || disk_has_failed_ || hidden_call_has_failed_);
}

void Excuses::declare_loss(std::string_view why) {
  history_.note("checker", "unsynced changes may be lost: {}", why);
  ++losses_;
}

void Excuses::void_promises(std::string_view why) {
  history_.note("checker", "from now on only the better copy is promised: {}", why);
  are_void_ = true;
}

void Excuses::note_exit(Member& member) {
  member.lacks_replies = true;
  const bool seems_crashed =
      std::exchange(member.has_lost_writes, false) || member.has_future_files;
  if (seems_crashed && (shape_.copies > 1 || shape_.is_reshaped)) note_unsynced_at_risk(member);
  if (copies == 1 && member.group == shape_.home) replies_were_lost_ = true;
}

void Excuses::note_unsynced_at_risk(Member& member) {
  if (must_hide_faults) return;
  member.may_lack_unsynced = true;
  // A brick that is leaving may then be the better copy, and does not take over by itself.
  may_need_promotion |= shape_.is_reshaped && !shape_.is_calm;
  if (copies == 1 || views_[member.group].in_sync == std::set{member.host.id()})
    declare_loss(member.host.machine.name + " has no mirror in sync");
}

void Excuses::note_disk_error(Member& member, BrickHost::Call call) {
  const bool is_hidden = call == BrickHost::Call::kRead || call == BrickHost::Call::kSync;
  disk_has_failed_ |= !is_hidden || !must_hide_faults;
  hidden_call_has_failed_ |= is_hidden;
  // A change that fails half-way leaves its sender in doubt. A record that cannot be written makes
  // a copy seem older than it is.
  replies_were_lost_ |= disk_has_failed_;
  may_need_promotion |= !shape_.is_calm;
  member.last_disk_error = time_.now();
  member.has_lost_writes |= call != BrickHost::Call::kRead;
  if (call != BrickHost::Call::kRead) note_unsynced_at_risk(member);
}

// A change can fail half-way, and so can the writing of a record.
void Excuses::note_memory_shortage() {
  memory_was_short_ = replies_were_lost_ = true;
  may_need_promotion |= !shape_.is_calm;
}

// These are under "Not promised", provided that the brick says so.
void Excuses::note_log(std::string_view line) {
  index_lacks_files_ |= line.find("give ESTALE until") != line.npos;
  clients_were_forgotten_ |= line.ends_with("clients lose their locks");
}

void Excuses::note_lost_objects() {
  has_lost_objects_ = true;
  declare_loss("a brick without mirrors has lost objects");
}

void Excuses::forget_view(size_t group) {
  forgotten_keys_.insert(keys_[group]);
  views_[group] = {};
}

void Excuses::note_swap(const std::string& key, const std::string& value) {
  if (forgotten_keys_.contains(key)) return;
  const size_t group = std::stoul(key.substr(key.rfind('/') + 1));
  keys_[group] = key;
  const View view = parse_view(value);
  const View before = std::exchange(views_[group], view);
  std::string names;
  for (Member& member : members_) {
    const std::string& id = member.host.id();
    if (!view.in_sync.contains(id)) continue;
    names += fmt::format(" {}{}", member.host.machine.name, id == view.primary ? " (primary)" : "");
    const auto status = member.host.status();
    if (id == view.primary) {
      // A promotion leaps over many epochs.
      note_primary(member, before, view.term == before.epoch + 1);
    } else if (!before.in_sync.contains(id) && status && status->role == fs::Role::kBackup) {
      member.is_damaged = member.lacks_replies = false;
      member.may_lack_unsynced = !status->intact || time_.now() - member.last_disk_error < 1s;
    }
  }
  history_.note("etcd", "group {} at epoch {}:{}", group, view.epoch, names);
}

void Excuses::note_primary(Member& primary, const View& before, bool is_elected) {
  const std::string& name = primary.host.machine.name;
  if (primary.is_damaged && !are_void_) {
    const auto can_disprove = [&](const Member& other) {
      return before.in_sync.contains(other.host.id()) && !other.is_damaged &&
             !other.may_lack_unsynced && was_in_reach(other);
    };
    // Otherwise the workloads will show whether it really lacked nothing.
    if (std::ranges::none_of(members_, can_disprove))
      void_promises(name + " has taken over after a rollback");
    primary.is_damaged = are_void_;
  }
  const bool was_out_of_sync = before.epoch != 0 && !before.in_sync.contains(primary.host.id());
  const auto is_intact = [&](const Member& other) {
    return before.in_sync.contains(other.host.id()) && !other.may_lack_unsynced;
  };
  const auto could_win = [&](const Member& other) {
    return is_intact(other) && !other.is_damaged && was_in_reach(other);
  };
  const bool had_to_yield =
      is_elected && was_in_reach(primary) && std::ranges::any_of(members_, could_win);
  // A copy that had no memory to record its progress seems rolled back when it restarts.
  const bool has_no_witness = memory_was_short_ || std::ranges::none_of(members_, is_intact);
  if ((primary.may_lack_unsynced && !had_to_yield) || (was_out_of_sync && has_no_witness))
    declare_loss(name + " is primary");
  if (primary.lacks_replies && primary.group == shape_.home) replies_were_lost_ = true;
  // A swap can land after the process that sent it has gone.
  if (was_in_reach(primary)) primary.may_lack_unsynced = primary.lacks_replies = false;
}

bool Excuses::was_in_reach(const Member& member) {
  const auto is_over = [&](const Trouble& trouble) {
    return trouble.count == 0 && time_.now() - trouble.ended > 3s;
  };
  return member.host.is_running() && is_over(troubles_[""]) &&
         is_over(troubles_[member.host.machine.name]);
}

void Excuses::begin_trouble(const Machine* machine, bool silences) {
  ++troubles_[machine != nullptr ? machine->name : ""].count;
  if (silences && silence_.count++ == 0 && time_.now() - silence_.ended > kReconnection)
    silence_began_ = time_.now();
}

void Excuses::end_trouble(const Machine* machine, bool silences) {
  Trouble& trouble = troubles_[machine != nullptr ? machine->name : ""];
  trouble = {trouble.count - 1, time_.now()};
  if (!silences) return;
  silence_ = {silence_.count - 1, time_.now()};
  longest_silence_ = std::max(longest_silence_, time_.now() - silence_began_);
}

}  // namespace rdmafs::simulation
