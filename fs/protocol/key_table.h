#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fs/protocol/types.h"
#include "net/rpc/key.h"

// Who may join a volume, and with which rights. docs/security.md explains the three kinds of key.

namespace rdmafs::fs {

// With these, the table takes under 128 KiB of the volume's definition.
constexpr size_t kMaxIssuedKeys = 500;
constexpr size_t kMaxKeyNameBytes = 64;
constexpr size_t kMaxPasses = 4096;

/// What a session may do. The defaults are those of the volume key.
struct Rights {
  /// Whether it may administer the volume, and act as a brick.
  bool has_volume_key = true;
  /// Of an issued key.
  std::string key_name;
  /// The root of the one subvolume that it may use, or none for the whole volume.
  FileId scope = FileId::kNone;
  bool is_read_only = false;

  [[nodiscard]] bool is_confined() const { return scope != FileId::kNone; }

  static auto fields(auto& m) {
    return std::tie(m.has_volume_key, m.key_name, m.scope, m.is_read_only);
  }
};

/// From `rdmafs key issue`. The secret is kept nowhere but in the holder's file.
struct IssuedKey {
  Token id{};
  /// The fingerprint of the volume key that it is derived from. After a rotation the entry stays,
  /// for the mounts that carry on.
  Token volume_key{};
  std::string name;
  FileId scope = FileId::kNone;
  bool is_read_only = false;
  /// The first second in which it is refused, since 1970.
  std::optional<int64_t> expires;

  [[nodiscard]] Rights rights() const { return {false, name, scope, is_read_only}; }
  [[nodiscard]] bool has_expired(int64_t now) const { return expires && now >= *expires; }

  bool operator==(const IssuedKey&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.id, m.volume_key, m.name, m.scope, m.is_read_only, m.expires);
  }
};

/// Part of a volume's definition, from level 2 on. It holds no secret. A derived key counts only
/// while it is listed here, so revoking one leaves nothing behind.
struct KeyTable {
  /// The fingerprint of the volume key, once that has been rotated.
  std::optional<Token> volume_key;
  std::vector<IssuedKey> issued;
  /// The clients that were up at the last rotation.
  std::vector<Token> passes;

  [[nodiscard]] Result<> check() const;
  [[nodiscard]] const IssuedKey* find(const Token& id) const;

  bool operator==(const KeyTable&) const = default;
  static auto fields(auto& m) { return std::tie(m.volume_key, m.issued, m.passes); }
};

Result<> check_key_name(std::string_view name);

/// A client picks a secret, and takes this for its id. So only that client can ask for its pass.
Token client_id_from(const Token& secret);

/// The id by which bricks know the client. It depends on an issued key's name and rights, so that
/// the holder of one key cannot take over the session, locks or cached replies of another's.
Token session_id(const Token& client, const Rights& rights);

}  // namespace rdmafs::fs
