#pragma once

#include <deque>
#include <map>

#include "fs/cluster/group_connection.h"
#include "fs/cluster/pass_fetcher.h"
#include "fs/protocol/admin_rpcs.h"

namespace rdmafs::fs {

/// Connections to every brick of a volume, kept in step with its definition.
class VolumeConnection : Immovable {
 public:
  struct Config {
    /// The volume's name. An empty one lets blank bricks answer too.
    std::string volume;
    /// These override the volume's options.
    std::vector<Setting> settings;
    /// For a brick: its own id. It reaches itself over TCP, as not every adapter can loop back.
    Token self{};
    /// For each group that home() has returned; see GroupConnection::Restore. A client that has
    /// this hook also carries on through a key rotation.
    std::function<Task<uint64_t>(GroupIndex)> restore;
    std::function<void(GroupIndex, const Frame&)> notice;
    /// The definition or the options have changed.
    std::function<void()> redefined;
    /// To carry on as another process's client; see resume().
    std::optional<SavedConnection> saved;
  };

  VolumeConnection(Loop& loop, const Network& network, Config config);

  /// Learns the definition from the first of these bricks that answers.
  Task<Result<>> open(std::vector<Address> bricks);
  /// Takes a definition, unless it is older. For a brick, this stands in for open().
  void adopt(const Definition& definition);
  /// For the process that is to take over. No request may be sent from here on, if it does.
  [[nodiscard]] SavedConnection save() const;
  /// With Config::saved, this stands in for open(). It connects in the background.
  void resume();
  /// Waits for the first attempt at each brick. One that is down is no failure.
  Task<Result<>> settle();
  Task<> close();

  [[nodiscard]] const Definition& definition() const { return definition_; }
  /// The options in force, with those of group 0's serving brick.
  [[nodiscard]] const Options& options() const { return options_; }

  /// As the brick that answered open() has stated them.
  [[nodiscard]] const Rights& rights() const { return rights_; }

  /// Group 0, which is there from the start.
  GroupConnection& first_group() { return groups_.front(); }
  /// A group in which the client is going to hold files. If it has just been added, calls wait for
  /// news of it.
  GroupConnection& home(GroupIndex index);
  /// May be null for a group that is not in the latest definition known here.
  GroupConnection* group(GroupIndex index) {
    return index < groups_.size() ? &groups_[index] : nullptr;
  }
  [[nodiscard]] const std::shared_ptr<BrickConnection>& brick(const Token& id) const {
    return bricks_.at(id);
  }

  /// See GroupConnection::call(). It also waits for news of a group that has just been added.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call(GroupIndex index, typename Rpc::Request request,
                                         GroupConnection::Allowed allowed = {}) {
    while (index >= groups_.size()) co_await redefined_.wait();
    co_return co_await groups_[index].call<Rpc>(std::move(request), std::move(allowed));
  }

 private:
  std::shared_ptr<BrickConnection> connect(const Member& member);
  void start(BrickConnection& brick);
  void place(const Member& member, const Definition& before);
  void update_options();
  Task<> follow_definition();
  Task<> fetch_definition(std::shared_ptr<BrickConnection> brick);

  Loop& loop_;
  const Network& network_;
  const Config config_;
  const Token client_secret_ = config_.saved ? config_.saved->client_secret : loop_.token();
  const uint64_t first_sequence_ = config_.saved ? config_.saved->first_sequence : 0;
  const Token client_ = client_id_from(client_secret_);
  Rights rights_;
  Definition definition_;
  Options options_;
  std::map<Token, std::shared_ptr<BrickConnection>> bricks_;
  std::deque<GroupConnection> groups_;
  /// From a brick that has taken another's address.
  std::optional<Definition> offered_;
  bool has_news_ = false;
  Condition news_;
  Condition redefined_;
  PassFetcher passes_;
  Scope following_;
};

}  // namespace rdmafs::fs
