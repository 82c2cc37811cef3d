#pragma once

#include <map>
#include <memory>

#include "fs/protocol/key_rpcs.h"
#include "fs/store/format/stored_keys.h"
#include "net/loop/range_lock.h"
#include "net/loop/scope.h"
#include "net/rpc/keyring.h"
#include "net/rpc/service.h"

namespace rdmafs::fs {

/// Decides which keys a brick accepts and what each may do, and ends the sessions whose keys no
/// longer count. It also takes the brick through a rotation; see fs/protocol/key_rpcs.h.
class AccessControl : Immovable {
 public:
  /// `keyring` has the key from the brick's file. It is kept to the keys in force, for the brick's
  /// own sessions with others. `changed` is called when there is a new next key.
  AccessControl(Loop& loop, const BrickDirectory& directory, const Keyring& keyring,
                StoredKeys stored, std::function<void()> changed);

  /// Call whenever the directory has a new definition, and then review().
  void follow(std::shared_ptr<const Definition> definition);
  /// Call for each session now and then. It closes the links of a key that was replaced, and evicts
  /// the holder of one that was revoked or has expired.
  void review(Peer& peer);
  void forget(const Peer& peer);
  /// Call before the store closes.
  void stop() { background_.cancel(); }

  /// The id of the session that a client with this id and key joins.
  static Token session_for(const Token& client, const KeyIdentity& key, const Rights& rights);

  /// See Service.
  [[nodiscard]] Result<Key> find_key(const std::optional<KeyIdentity>& named) const;
  /// Fails with EACCES and the cause, if the key does not count.
  [[nodiscard]] Result<Rights> rights_of(const KeyIdentity& key) const;
  /// The same, quickly. It is valid until the next call that is not const.
  const Result<Rights>& rights_of(const Peer& peer);

  /// The fingerprint of the next key, if there is one.
  [[nodiscard]] std::optional<Token> next_key() const;
  /// Whether the client has fetched a pass for that key from this brick.
  [[nodiscard]] bool has_given_pass(const Token& client) const;
  /// Empty for the volume key, and for a key that is no longer listed.
  [[nodiscard]] std::string key_name(const KeyIdentity& key) const;

  // The handlers of the RPCs that go To::kAccessControl.
  Task<Result<SetNextKey::Reply>> handle(Peer& peer, SetNextKey::Request request);
  Task<Result<GetPass::Reply>> handle(Peer& peer, GetPass::Request request);

 private:
  struct Session {
    KeyIdentity key;
    Result<Rights> rights;
    std::optional<int64_t> expires;
    /// Whether review() has acted on a refusal.
    bool is_shut_out = false;
  };

  void choose_keys();
  Task<> store_finished();
  Task<Result<>> store(const StoredKeys& keys);
  Session& session_of(const Peer& peer);
  [[nodiscard]] const KeyTable& table() const { return definition_->keys; }
  [[nodiscard]] const IssuedKey* issued(const KeyIdentity& key) const;
  [[nodiscard]] int64_t wall_clock() const { return directory_.host().wall_clock().seconds; }

  Loop& loop_;
  const BrickDirectory& directory_;
  const Keyring keyring_;
  const Key in_file_;
  const std::function<void()> changed_;
  StoredKeys stored_;
  /// A blank brick has an empty one.
  std::shared_ptr<const Definition> definition_ = std::make_shared<const Definition>();
  StoredKeys::InForce keys_;

  /// Both by the sessions' ids.
  std::map<Token, Session> sessions_;
  std::map<Token, Token> passes_given_;  // To the fingerprint of the key that it is derived from.
  RangeLock storing_;
  Scope background_;
};

}  // namespace rdmafs::fs
