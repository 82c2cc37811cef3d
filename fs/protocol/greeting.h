#pragma once

#include <optional>
#include <vector>

#include "fs/protocol/definition.h"
#include "fs/protocol/types.h"

// What a brick tells its clients about itself, without being asked.

namespace rdmafs::fs {

/// A notice with the brick's current state. It is sent on each new link and whenever any of it
/// changes.
struct News {
  static constexpr uint16_t kId = 17;

  /// Rises within one session, since notices may overtake one another.
  uint64_t number = 0;
  uint64_t definition_version = 0;
  /// The brick's term, while it takes file requests. This is how clients find the primary.
  std::optional<Term> serving;
  WriteVerifier verifier = 0;
  /// The fingerprint of the key that a rotation is about to put in force.
  std::optional<Token> next_key;

  bool operator==(const News&) const = default;
  static auto fields(auto& m) {
    return std::tie(m.number, m.definition_version, m.serving, m.verifier, m.next_key);
  }
};

/// The brick's part of the handshake. Any brick, even a blank one, greets a client that names no
/// volume.
struct Greeting {
  Token brick{};
  News news;
  /// The brick's own -o options that serve as its clients' defaults.
  std::vector<Setting> settings;
  /// Empty from a blank brick.
  std::optional<Definition> definition;
  /// Of the brick's software. The defaults are those of release 1, which sends neither.
  std::string version = "0.1.0";
  Level newest_level = 1;
  /// What the key that the client has proved allows.
  Rights rights;

  /// The options for a client of this brick whose own settings are `own`.
  [[nodiscard]] Options options(const Definition& volume, std::span<const Setting> own) const {
    std::vector<Setting> defaults = settings;
    defaults.insert(defaults.end(), volume.settings.begin(), volume.settings.end());
    return resolve_options(defaults, own);
  }

  static auto fields(auto& m) {
    return std::tie(m.brick, m.news, m.settings, m.definition, m.version, m.newest_level, m.rights);
  }
};

/// Follows the encoded fields of every file request to a brick whose term is not 0.
struct RequestTag {
  /// The brick refuses a request of any term but its own.
  Term term = 0;
  /// For a change, these find its cached reply, also on a later primary: a slot, and a number that
  /// rises with each use of the slot. They are apart from the session's slots, since they must
  /// outlast the session. They are 0 unless the request is kGetsCachedReply and goes to the home.
  uint16_t slot = 0;
  uint64_t sequence = 0;

  static auto fields(auto& m) { return std::tie(m.term, m.slot, m.sequence); }
};

}  // namespace rdmafs::fs
