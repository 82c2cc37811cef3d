#include "fs/brick/access/access_control.h"

#include <algorithm>

#include "fs/protocol/client_rpcs.h"
#include "fs/protocol/delegation_notices.h"
#include "net/loop/jobs.h"

namespace rdmafs::fs {
namespace {

/// Longer than `rdmafs key rotate` can take, so that two rotations never overlap.
constexpr int64_t kRotationSeconds = 300;

Result<> check_is_private(const Peer& peer) {
  if (peer.report().is_encrypted) return {};
  return fail(EPERM, "secrets travel only over encrypted links");
}

}  // namespace

AccessControl::AccessControl(Loop& loop, const BrickDirectory& directory, const Keyring& keyring,
                             StoredKeys stored, std::function<void()> changed)
    : loop_(loop),
      directory_(directory),
      keyring_(keyring),
      in_file_(keyring.from_file()),
      changed_(std::move(changed)),
      stored_(std::move(stored)),
      keys_{in_file_},
      storing_(loop),
      background_(loop) {}

void AccessControl::follow(std::shared_ptr<const Definition> definition) {
  definition_ = std::move(definition);
  choose_keys();
  for (auto& entry : sessions_) entry.second.key = {};  // So that it is judged anew.
}

void AccessControl::choose_keys() {
  StoredKeys::InForce chosen = stored_.choose(in_file_, table());
  if (chosen.current != keys_.current) {
    loop_.log().info("using the key from `rdmafs key rotate`, in place of the one in {}",
                     in_file_.path());
    keyring_.rotate_to(chosen.current);
  }
  keys_ = std::move(chosen);
  keyring_.set_next(keys_.next);
  if (stored_.finish(keys_.current)) background_.spawn(store_finished());
}

// Until this has worked, the definition says which key is in force.
Task<> AccessControl::store_finished() {
  RangeLock::Guard guard(storing_);
  co_await guard.wait();
  const auto saved = co_await store(stored_);
  if (!saved) loop_.log().warn("cannot drop the old key: {}", saved.error().text());
}

Task<Result<>> AccessControl::store(const StoredKeys& keys) {
  const auto job = [&directory = directory_, keys] { return keys.save(directory); };
  return offload(loop_, JobClass::kChange, job);
}

// ---- Keys

std::optional<Token> AccessControl::next_key() const {
  return keys_.next ? std::optional(keys_.next->identity().volume_key) : std::nullopt;
}

Result<Key> AccessControl::find_key(const std::optional<KeyIdentity>& named) const {
  if (!named || !named->is_derived())
    return keys_.next && named == keys_.next->identity() ? *keys_.next : keys_.current;
  if (named->volume_key == keys_.current.identity().volume_key) return keys_.current.derive(*named);
  return fail(EACCES,
              "the client's key is from before a rotation, or from another volume; ask for a new "
              "one, and put it in the key file");
}

const IssuedKey* AccessControl::issued(const KeyIdentity& key) const {
  return key.issued ? table().find(*key.issued) : nullptr;
}

std::string AccessControl::key_name(const KeyIdentity& key) const {
  return issued(key) != nullptr ? issued(key)->name : "";
}

Result<Rights> AccessControl::rights_of(const KeyIdentity& key) const {
  const auto known = find_key(key);
  if (!known || known->identity() != key) return fail(EACCES, "its key has been replaced");
  if (key.pass && std::ranges::count(table().passes, *key.pass) == 0) {
    return fail(EACCES,
                "the volume's key has been rotated, and this client may not carry on; put a "
                "present key in the key file");
  }
  if (!key.issued) return Rights{.has_volume_key = !key.pass};
  const IssuedKey* entry = issued(key);
  if (entry == nullptr) {
    return fail(EACCES,
                "the client's key has been revoked, or is another volume's; ask for a new one, and "
                "put it in the key file");
  }
  if (entry->expires && entry->has_expired(wall_clock())) {
    return fail(EACCES, "the key '{}' has expired; ask for a new one, and put it in the key file",
                entry->name);
  }
  return entry->rights();
}

// ---- Sessions

// The holder of a pass may have other sessions than the one that it was given for, but not
// another client's.
Token AccessControl::session_for(const Token& client, const KeyIdentity& key,
                                 const Rights& rights) {
  const Token id = session_id(client, rights);
  return key.pass && id != key.pass ? rdmafs::fingerprint(view_of(id), view_of(*key.pass)) : id;
}

AccessControl::Session& AccessControl::session_of(const Peer& peer) {
  Session& session = sessions_[peer.id()];
  if (session.key == peer.key()) return session;
  const IssuedKey* entry = issued(peer.key());
  return session = {peer.key(), rights_of(peer.key()),
                    entry != nullptr ? entry->expires : std::nullopt};
}

const Result<Rights>& AccessControl::rights_of(const Peer& peer) { return session_of(peer).rights; }

void AccessControl::review(Peer& peer) {
  Session& session = session_of(peer);
  if (session.rights && session.expires) session.rights = rights_of(peer.key());
  if (session.rights || std::exchange(session.is_shut_out, true)) return;
  peer.disconnect();
  if (peer.key().volume_key != keys_.current.identity().volume_key) return;
  loop_.log().warn("evicting the client {} at {}: {}", short_name(peer.id()), peer.address().host,
                   session.rights.error().text());
  peer.evict(with_drift(kDelegationPeriod));
}

void AccessControl::forget(const Peer& peer) {
  sessions_.erase(peer.id());
  passes_given_.erase(peer.id());
}

// ---- Rotation

Task<Result<SetNextKey::Reply>> AccessControl::handle(Peer& peer, SetNextKey::Request request) {
  if (auto hidden = check_is_private(peer); !hidden) co_return propagate(hidden);
  const auto next = Key::parse(request.secret.substr(0, 256));
  if (!next || next->identity().is_derived() || directory_.level() < 2) co_return fail(EINVAL);
  RangeLock::Guard guard(storing_);
  co_await guard.wait();
  if (*next == keys_.current || *next == keys_.next) co_return Empty();
  const int64_t now = wall_clock();
  if (keys_.next && now >= stored_.begun() && now < stored_.begun() + kRotationSeconds) {
    co_return fail(EBUSY,
                   "another rotation has begun; run it again with its file, or wait {} seconds",
                   stored_.begun() + kRotationSeconds - now);
  }
  const StoredKeys wanted = stored_.with_next(in_file_, keys_.current, *next, now);
  const auto saved = co_await store(wanted);
  if (!saved) co_return propagate(saved);
  stored_ = wanted;
  loop_.log().info("a rotation of the key has begun, from {}", peer.address().host);
  follow(definition_);
  changed_();
  co_return Empty();
}

Task<Result<GetPass::Reply>> AccessControl::handle(Peer& peer, GetPass::Request request) {
  if (auto hidden = check_is_private(peer); !hidden) co_return propagate(hidden);
  const Result<Rights> rights = rights_of(peer);
  if (!rights) co_return propagate(rights);
  if (!keys_.next) co_return fail(ENOENT);
  const Token client = session_id(client_id_from(request.client_secret), *rights);
  const Key pass = keys_.next->derive({*next_key(), peer.key().issued, client});
  if (sessions_.contains(client)) passes_given_[client] = *next_key();
  co_return GetPass::Reply{pass.identity(), pass.secret()};
}

bool AccessControl::has_given_pass(const Token& client) const {
  const auto given = passes_given_.find(client);
  return given != passes_given_.end() && given->second == next_key();
}

}  // namespace rdmafs::fs
