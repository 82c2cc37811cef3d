#pragma once

#include <functional>
#include <memory>

#include "fs/cluster/volume_connection.h"
#include "fs/options/volume_address.h"
#include "tools/admin/console.h"

namespace rdmafs::tools {

/// A snapshot of a volume: each brick's answer to Describe.
struct Survey {
  struct Brick {
    /// With the address at which this host reaches it.
    fs::Member member;
    fs::GroupIndex group = 0;
    Result<fs::Describe::Report> report;

    [[nodiscard]] std::string name() const { return member.address.text(); }
  };

  /// The latest definition that any brick has.
  fs::Definition definition;
  std::vector<Brick> bricks;

  /// Null while the group has none.
  [[nodiscard]] const Brick* primary(fs::GroupIndex group) const;
  /// As far as the best informed member of its group knows.
  [[nodiscard]] bool is_in_sync(const Brick& brick) const;
  /// Whether it runs, is in sync, and serves or follows.
  [[nodiscard]] bool is_healthy(const Brick& brick) const;
  [[nodiscard]] bool is_healthy() const;
  /// Whether a brick of the group that answers runs release 1.
  [[nodiscard]] bool has_release_1(fs::GroupIndex group) const;
  /// Why a group has no primary.
  [[nodiscard]] std::string trouble(fs::GroupIndex group) const;
  /// The bricks that do not answer, or have an earlier definition.
  [[nodiscard]] std::vector<std::string> uninformed() const;
  /// By the address that the volume has for it.
  [[nodiscard]] Result<const Brick*> find(const Address& address) const;
};

/// Sends an administrator's requests to bricks. Calls block, and go over TCP.
class Admin : Immovable {
 public:
  /// How long a brick may take over one request.
  static constexpr Duration kErrandLimit = 20s;

  /// On the terminal.
  static Result<std::unique_ptr<Admin>> open(const std::vector<fs::Setting>& settings);
  Admin(Console& console, const Key& key, fs::Options options);

  Console& console() { return console_; }
  Loop& loop() { return loop_; }
  [[nodiscard]] const fs::Network& network() const { return network_; }
  [[nodiscard]] const fs::Options& options() const { return options_; }

  /// Call before sending a secret.
  void require_encryption() { network_.requires_encryption = true; }

  /// Asks whatever brick is there, even a blank one.
  Result<fs::Describe::Report> describe(const Address& address);
  Result<Survey> survey(const fs::VolumeAddress& volume);
  /// Surveys until `done` returns true or the time is up, and returns the last survey.
  Result<Survey> await(const fs::VolumeAddress& volume, Duration limit,
                       const std::function<bool(const Survey&)>& done);

  /// Lets `change` edit the definition, stores the result on group 0, and sends it to every brick
  /// that answers. If another command has changed the definition meanwhile, it starts again.
  using Change = std::function<Result<>(const Survey&, fs::Definition&)>;
  Result<Survey> redefine(const fs::VolumeAddress& volume, const Change& change);
  /// Likewise, and it outlasts a brick that restarts meanwhile. `change` must recognise its own
  /// effect.
  Result<Survey> redefine_patiently(const fs::VolumeAddress& volume, const Change& change);
  /// Runs `step` again for as long as it fails for want of a brick, up to `limit`.
  Result<> retry(Duration limit, const std::function<Result<>()>& step);
  Result<> offer(const fs::Member& brick, const fs::Definition& definition);

  /// For calls that are to run side by side.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> start(const fs::Member& brick,
                                          const typename Rpc::Request& request, Duration limit) {
    return fs::decode_reply<typename Rpc::Reply>(
        call_once(brick, fs::pack_listed<Rpc>(request), 0, limit));
  }
  template <class Rpc>
  Result<typename Rpc::Reply> ask(const fs::Member& brick, const typename Rpc::Request& request,
                                  fs::Term term = 0) {
    return unpack<typename Rpc::Reply>(
        console_.run(call_once(brick, fs::pack_listed<Rpc>(request), term)));
  }

 private:
  Task<Result<Packed>> call_once(fs::Member brick, PackedRequest request, fs::Term term,
                                 Duration limit = kErrandLimit);
  Task<Result<fs::Describe::Report>> ask_to_describe(fs::Member brick);
  Result<Survey> spread(Survey seen);
  Result<Survey::Brick> find_entry(const fs::VolumeAddress& volume);

  std::unique_ptr<Console> own_console_;
  Console& console_;
  Loop& loop_;
  fs::Network network_;
  const fs::Options options_;
};

}  // namespace rdmafs::tools
