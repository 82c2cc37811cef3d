#include "tests/chaos/checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>

namespace rdmafs::test {
namespace {

using Events = std::vector<const Event*>;

class Checker {
 public:
  Checker(const std::vector<Event>& events, const Remains& remains)
      : events_(events), remains_(remains) {}

  std::vector<Violation> run() && {
    check_errors();
    for (const auto& [path, appends] : by_path(Op::kAppend)) check_log(path, appends);
    auto stores = by_path(Op::kStore);
    for (const auto& [path, loads] : by_path(Op::kLoad)) check_loads(stores[path], loads);
    for (const auto& [path, holds] : by_path(Op::kHold)) check_holds(holds);
    for (const auto& [path, claims] : by_path(Op::kClaim)) check_claims(claims);
    check_files();
    return std::move(violations_);
  }

 private:
  void report(Breach breach, std::string evidence) {
    violations_.push_back({breach, std::move(evidence)});
  }
  void report(Breach breach, const Event& event, const Event& earlier) {
    report(breach, fmt::format("{}, despite {}", describe(event), describe(earlier)));
  }

  [[nodiscard]] std::map<std::string, Events> by_path(Op op) const {
    std::map<std::string, Events> groups;
    for (const Event& event : events_) {
      if (event.op == op) groups[event.path].push_back(&event);
    }
    return groups;
  }

  [[nodiscard]] bool is_in_doubt(const Event& event) const {
    return event.op == Op::kAppend && event.error == EIO &&
           std::ranges::any_of(events_, [&](const Event& other) {
             return other.op == Op::kAmnesia && other.began <= event.ended &&
                    event.began <= other.ended;
           });
  }

  static bool met_its_own_effect(const Event& event) {
    if (event.op == Op::kCreate) return event.error == EEXIST;
    return (event.op == Op::kRename || event.op == Op::kUnlink) && event.error == ENOENT;
  }

  void check_errors() {
    std::set<Op> idle{Op::kAppend, Op::kStore,  Op::kLoad,   Op::kHold,
                      Op::kCreate, Op::kRename, Op::kUnlink, Op::kClaim};
    for (const Event& event : events_) {
      if (event.error == 0) {
        idle.erase(event.op);
      } else if (met_its_own_effect(event)) {
        report(Breach::kRepeated, describe(event));
      } else if (!(event.op == Op::kClaim && event.error == EEXIST) && !is_in_doubt(event)) {
        report(Breach::kError, describe(event));
      }
    }
    for (const Op op : idle) report(Breach::kIdle, std::string(name_of(op)));
  }

  void check_log(const std::string& path, const Events& appends) {
    std::map<uint64_t, const Event*> by_record;
    for (const Event* append : appends) by_record[append->value] = append;
    const auto log = remains_.logs.find(path);
    const std::vector<uint64_t> none;
    std::set<uint64_t> found;
    const Event* latest = nullptr;
    for (const uint64_t record : log == remains_.logs.end() ? none : log->second) {
      if (!by_record.contains(record)) {
        report(Breach::kInvented, fmt::format("record {} in {}", record, path));
        continue;
      }
      const Event* append = by_record[record];
      if (!found.insert(record).second) {
        report(Breach::kRepeated, describe(*append));
      } else if (latest != nullptr && append->error == 0 && append->ended < latest->began) {
        report(Breach::kReordered, *latest, *append);
      }
      if (latest == nullptr || append->began > latest->began) latest = append;
    }
    for (const Event* append : appends) {
      if (append->error == 0 && !found.contains(append->value)) {
        report(Breach::kLost, describe(*append));
      }
    }
  }

  void check_loads(const Events& stores, const Events& loads) {
    Events closed = stores;
    std::erase_if(closed, [](const Event* store) { return store->error != 0; });
    for (const Event* load : loads) {
      if (load->error != 0) continue;
      const auto unfinished = std::ranges::lower_bound(closed, load->began, {}, &Event::ended);
      if (unfinished != closed.begin() && load->value < unfinished[-1]->value) {
        report(Breach::kStale, *load, *unfinished[-1]);
      }
      const auto unbegun = std::ranges::upper_bound(stores, load->ended, {}, &Event::began);
      if (load->value > (unbegun == stores.begin() ? 0 : unbegun[-1]->value)) {
        report(Breach::kInvented, describe(*load));
      }
    }
  }

  void check_holds(const Events& holds) {
    const Event* last = nullptr;
    const Event* longest = nullptr;
    for (const Event* hold : holds) {
      if (hold->error != 0) {
        last = nullptr;  // It may have counted or not.
        continue;
      }
      if (longest != nullptr && hold->began < longest->ended) {
        report(Breach::kTwoHolders, *hold, *longest);
      } else if (last != nullptr && hold->value != last->value + 1) {
        report(hold->value <= last->value ? Breach::kStale : Breach::kInvented, *hold, *last);
      }
      last = hold;
      if (longest == nullptr || hold->ended > longest->ended) longest = hold;
    }
  }

  void check_claims(const Events& claims) {
    const Event* winner = nullptr;
    for (const Event* claim : claims) {
      if (claim->error != 0) continue;
      if (winner != nullptr) report(Breach::kTwoHolders, *claim, *winner);
      winner = claim;
    }
    if (std::ranges::all_of(claims, [](const Event* claim) { return claim->error == EEXIST; })) {
      report(Breach::kRepeated, "nobody won " + describe(*claims.front()));
    }
  }

  /// The last word on a name: what it holds, or that it is gone.
  struct Fate {
    const Event* cause;
    bool exists;
  };

  [[nodiscard]] std::map<std::string, Fate> fates() const {
    std::map<std::string, Fate> fates;
    for (const Event& event : events_) {
      if (event.error != 0) continue;
      if (event.op == Op::kCreate || event.op == Op::kClaim) fates[event.path] = {&event, true};
      if (event.op == Op::kRename || event.op == Op::kUnlink) fates[event.path] = {&event, false};
      if (event.op == Op::kRename) fates[event.path + std::string(kRenamedSuffix)] = {&event, true};
    }
    return fates;
  }

  void check_files() {
    const std::map<std::string, Fate> expected = fates();
    for (const auto& [path, fate] : expected) {
      const auto file = remains_.files.find(path);
      const bool exists = file != remains_.files.end();
      if (exists != fate.exists || (exists && file->second != fate.cause->value)) {
        const std::string state = exists ? fmt::format("holds {}", file->second) : "is missing";
        report(Breach::kLost, fmt::format("{} {}, despite {}", path, state, describe(*fate.cause)));
      }
    }
    for (const auto& [path, value] : remains_.files) {
      if (!expected.contains(path)) report(Breach::kInvented, path);
    }
  }

  const std::vector<Event>& events_;
  const Remains& remains_;
  std::vector<Violation> violations_;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Violation& violation) {
  static constexpr std::array kNames{"lost",       "applied twice", "out of order", "never written",
                                     "stale read", "two holders",   "failed",       "never done"};
  return out << kNames.at(static_cast<size_t>(violation.breach)) << ": " << violation.evidence;
}

std::vector<Violation> check_history(const std::vector<Event>& events, const Remains& remains) {
  return Checker(events, remains).run();
}

}  // namespace rdmafs::test
