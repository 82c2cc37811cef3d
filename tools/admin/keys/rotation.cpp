#include "tools/admin/keys/rotation.h"

namespace rdmafs::tools {
namespace {

/// For each step: time for a brick to restart, or for a group to fail over.
constexpr Duration kStepLimit = 30s;
/// For a client that is up to fetch its pass.
constexpr Duration kPassLimit = 10s;

class Rotator {
 public:
  Rotator(Admin& admin, const fs::VolumeAddress& volume, const RotationPlan& plan)
      : admin_(admin), volume_(volume), plan_(plan), next_(plan.key.identity().volume_key) {}

  Result<Rotation> run() {
    admin_.require_encryption();
    const bool is_own_key = admin_.network().keys.current() == plan_.key;
    admin_.network().keys.set_next(plan_.key);
    const auto seen = admin_.survey(volume_);
    if (!seen) return propagate(seen);
    if (!plan_.save && (is_own_key || !has_begun(*seen))) return fail(EEXIST);
    if (seen->definition.keys.volume_key != next_) {
      Result<> done = prepare(*seen);
      if (done) done = admin_.retry(kStepLimit, [this] { return give_next_key(); });
      if (done) done = await_passes();
      if (!done) return propagate(done, "the old key is still in force");
      if (auto stored = put_in_force(); !stored) return propagate(stored);
    }
    Result<Survey> after;
    std::ignore = admin_.retry(kStepLimit, [&] {
      after = admin_.redefine(volume_, [](const Survey&, fs::Definition&) { return Result<>(); });
      return after && !after->uninformed().empty()
                 ? fail(EHOSTDOWN, "a brick has yet to hear of it")
                 : without_value(after);
    });
    if (!after)
      return propagate(after, "the new key is in force, but may not have reached every brick");
    return Rotation{*after, outcome_for_clients(after->definition.keys)};
  }

 private:
  [[nodiscard]] bool has_next_key(const Survey::Brick& brick) const {
    return brick.report && brick.report->greeting.news.next_key == next_;
  }

  [[nodiscard]] bool has_begun(const Survey& survey) const {
    return survey.definition.keys.volume_key == next_ ||
           std::ranges::any_of(survey.bricks, [&](const auto& one) { return has_next_key(one); });
  }

  static Result<> check_all_answer(const Result<Survey>& survey) {
    if (!survey) return propagate(survey);
    for (const Survey::Brick& brick : survey->bricks) {
      if (!brick.report) return propagate(brick.report, "every brick must take the new one");
    }
    return {};
  }

  Result<> prepare(const Survey& seen) {
    Result<> ready = check_has_level_2(seen.definition, "a rotation");
    if (ready)
      ready = admin_.retry(kStepLimit, [this] { return check_all_answer(admin_.survey(volume_)); });
    if (ready && !plan_.force)
      ready = admin_.retry(kStepLimit,
                           [this] { return check_no_release_1(admin_, volume_, "a rotation"); });
    return ready && plan_.save ? plan_.save(plan_.key) : ready;
  }

  Result<> give_next_key() {
    const auto survey = admin_.survey(volume_);
    if (auto up = check_all_answer(survey); !up) return up;
    for (const Survey::Brick& brick : survey->bricks) {
      const auto taken = admin_.ask<fs::SetNextKey>(brick.member, {plan_.key.secret()});
      if (!taken) return propagate(taken);
    }
    return {};
  }

  Result<> find_clients() {
    return admin_.retry(kStepLimit, [this] {
      auto found = find_all_clients(admin_, volume_);
      if (found) clients_ = *found;
      return without_value(found);
    });
  }

  Result<> await_passes() {
    const TimePoint deadline = admin_.loop().now() + kPassLimit;
    while (true) {
      if (auto found = find_clients(); !found) return found;
      std::vector<ClientReport> late = clients_;
      std::erase_if(late, [this](const auto& one) {
        return one.has_next_pass || one.is_release_1() || one.key.volume_key == next_;
      });
      if (late.empty()) return {};
      if (admin_.loop().now() >= deadline) {
        return plan_.force ? Result<>()
                           : fail(EBUSY,
                                  "these clients do not answer, and would be shut out: {}; run "
                                  "this again with the same file, or add --force",
                                  name_clients(late));
      }
      admin_.console().run_to_end(sleep_for(admin_.loop(), 100ms));
    }
  }

  // The holder of a pass is listed even if it is not connected, and so is one that came too late.
  std::vector<ClientReport> outcome_for_clients(const fs::KeyTable& table) {
    std::map<Token, ClientReport> all;
    for (const Token& holder : table.passes) all[holder].id = holder;
    const auto present = find_all_clients(admin_, volume_).value_or(std::vector<ClientReport>());
    for (const auto& list : {present, clients_}) {
      for (const ClientReport& one : list) {
        const bool has_new_key = one.key.volume_key == next_ && !one.key.pass;
        if (!has_new_key && !one.address.empty()) all[one.id] = one;
      }
    }
    std::vector<ClientReport> clients;
    for (auto& [id, client] : all) {
      client.has_next_pass = std::ranges::count(table.passes, id) != 0;
      clients.push_back(client);
    }
    return clients;
  }

  // Issued keys that were outdated before are dropped, unless a mount still goes by one.
  void update(fs::KeyTable& table) const {
    std::erase_if(table.issued, [&](const fs::IssuedKey& key) {
      const auto uses_it = [&](const ClientReport& one) { return one.key.issued == key.id; };
      return key.volume_key != own_volume_key(admin_) && std::ranges::none_of(clients_, uses_it);
    });
    table.volume_key = next_;
    table.passes.clear();
    for (const ClientReport& client : clients_) {
      if (client.has_next_pass) table.passes.push_back(client.id);
    }
  }

  Result<> put_in_force() {
    const auto change = [&](const Survey& survey, fs::Definition& definition) -> Result<> {
      if (definition.keys.volume_key == next_) return {};
      for (const Survey::Brick& brick : survey.bricks) {
        if (brick.report && !has_next_key(brick))
          return fail(EBUSY, "{} lacks the new key; run this again with the same file",
                      brick.name());
      }
      update(definition.keys);
      return {};
    };
    bool is_first = true;
    const auto stored = admin_.retry(kStepLimit, [&] {
      // More may have mounted since the last attempt.
      const Result<> ready = std::exchange(is_first, false) ? Result<>() : await_passes();
      return ready ? without_value(admin_.redefine(volume_, change)) : ready;
    });
    return stored ? stored : propagate(stored, "the rotation is not finished");
  }

  Admin& admin_;
  const fs::VolumeAddress& volume_;
  const RotationPlan& plan_;
  const Token next_;
  std::vector<ClientReport> clients_;
};

}  // namespace

Result<Rotation> rotate_key(Admin& admin, const fs::VolumeAddress& volume,
                            const RotationPlan& plan) {
  return Rotator(admin, volume, plan).run();
}

}  // namespace rdmafs::tools
